"""Giving each data set a folder of its own among the results."""

import os
import re
import shutil
import unicodedata
import uuid
from contextlib import suppress
from pathlib import Path

from regionsvm.data.readers.layouts import Source, recognise
from regionsvm.data.walk import RESULTS_MARKER
from regionsvm.errors import UserError
from regionsvm.files import PARTIAL_PREFIX, digest

BUILT_IN = ("voc2007", "demo")
_LONGEST_NAME = 40


def locate(data: str, results: Path) -> Path:
    """The folder `<results>/<name>` of "voc2007", "demo" or a path, which is made if need be.

    A marker in it names its data set, and keeps it from being read as data.
    """
    if data in BUILT_IN:
        owner, name = os.fsencode(data), data
    else:
        source = recognise(Path(data).expanduser())
        owner, name = os.fsencode(source.path), _tame_name(source)
    choices = [results / name, results / f"{name}-{digest(owner)[:8]}"]
    try:
        for folder in choices:
            if _owner(folder) == owner:
                return folder
        for folder in choices:
            if _claim(folder, owner):
                return folder
    except OSError as error:
        raise UserError(f"{results}: cannot hold the results ({error.strerror})") from error
    raise UserError(f"{choices[-1]} holds other files. Move it, or choose another results folder.")


def _tame_name(source: Source) -> str:
    name = source.path.name if source.path.is_dir() else source.path.stem
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    name = "-".join(re.findall("[a-z0-9_]+", letters))[:_LONGEST_NAME].strip("-") or "data"
    reserved = name in ("reference", "demo") or (name == "voc2007" and source.layout != "voc")
    return f"{name}-data" if reserved else name


def _owner(folder: Path) -> bytes | None:
    marker = folder / RESULTS_MARKER
    return marker.read_bytes() if marker.is_file() else None


def _claim(folder: Path, owner: bytes) -> bool:
    """Renaming onto a folder that holds anything fails, so of two runs only one can win."""
    partial = folder.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}")
    partial.mkdir(parents=True)
    try:
        (partial / RESULTS_MARKER).write_bytes(owner)
        with suppress(OSError):
            partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return _owner(folder) == owner
