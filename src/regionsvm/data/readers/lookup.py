"""Finding the files that a list of labels names."""

import os
import posixpath
import unicodedata
from functools import cache
from pathlib import Path

from regionsvm.data.changes import stamp_files
from regionsvm.data.walk import IMAGE_SUFFIXES, suffix_of, visible_entries, without_suffix


def match_files(root: Path, names: list[str]) -> list[str]:
    """The file that each name means. A name that fits no file, or several, stays as it is.

    Names may lack the suffix or `images/`, and may differ in case or in how accents are encoded,
    as they do when a list was made on another system.
    """

    def loosely(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    @cache
    def spellings(folder: str) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for entry in visible_entries(root / folder) if os.path.isdir(root / folder) else ():  # noqa: PTH112
            if suffix_of(entry.name) in IMAGE_SUFFIXES:
                for key in entry.name, without_suffix(entry.name):
                    found.setdefault(loosely(key), []).append(posixpath.join(folder, entry.name))
        return found

    def match(name: str) -> str:
        folder, key = posixpath.dirname(name), loosely(posixpath.basename(name))
        found = spellings(folder).get(key) or spellings(posixpath.join("images", folder)).get(key)
        return found[0] if found and len(found) == 1 else name

    missing = (stamp_files(root, names)[:, 0] < 0).tolist()
    return [match(name) if lost else name for name, lost in zip(names, missing, strict=True)]
