"""Finding files below a folder."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from regionsvm.errors import UserError

RESULTS_MARKER = ".regionsvm-dataset"

_READABLE = "jpg jpeg jpe jfif mpo png webp tif tiff bmp gif avif jp2 ppm pgm pbm pnm"
# These are found as well, so that they are reported and not passed over in silence.
_UNREADABLE = "heic heif hif jxl cr2 cr3 crw nef nrw arw dng orf raf rw2 pef srw psd dcm"
IMAGE_SUFFIXES = frozenset(f".{suffix}" for suffix in f"{_READABLE} {_UNREADABLE}".split())
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


def find_images(folder: Path) -> Iterator[Path]:
    """Every image at any depth, lazily and in order of name."""
    return (folder / name for name in find_files(folder, IMAGE_SUFFIXES))


def find_files(
    folder: Path, suffixes: Collection[str], skip: Callable[[str], bool] = lambda folder: False
) -> Iterator[str]:
    """Relative POSIX paths, outside hidden folders, our own results and the folders to `skip`.

    Links are followed, unless they lead back to a folder above.
    """

    def descend(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
        ancestors |= {os.path.realpath(folder)}
        for entry in visible_entries(folder):
            if not is_folder(entry):
                if suffix_of(entry.name) in suffixes:
                    yield prefix + entry.name
            elif not (_leads_back(entry, ancestors) or skip(entry.path)):
                yield from descend(entry.path, f"{prefix}{entry.name}/", ancestors)

    return descend(str(folder), "", frozenset())


def subfolders(parent: Path) -> dict[str, Path]:
    """The folders in `parent`, by their names in lower case."""
    return {e.name.lower(): Path(e.path) for e in visible_entries(parent) if is_folder(e)}


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files that lie in `folder` itself."""
    return [Path(e.path) for e in visible_entries(folder) if suffix_of(e.name) in suffixes]


def visible_entries(folder: Path | str) -> list[os.DirEntry[str]]:
    """A folder's entries in order of name. A folder of our results has none."""
    try:
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
    except OSError as error:
        raise UserError(f"{folder}: cannot be listed ({error.strerror})") from error
    if any(entry.name == RESULTS_MARKER for entry in entries):
        return []
    return [e for e in entries if not e.name.startswith(".") and e.name not in _SYSTEM_FOLDERS]


def is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def suffix_of(name: str) -> str:
    return name[name.rfind(".") :].lower() if "." in name else ""


def without_suffix(name: str) -> str:
    return name.rpartition(".")[0] if suffix_of(name) in IMAGE_SUFFIXES else name


def _leads_back(entry: os.DirEntry[str], ancestors: frozenset[str]) -> bool:
    if not entry.is_symlink():
        return False
    target = Path(entry.path).resolve()
    return any(Path(ancestor).is_relative_to(target) for ancestor in ancestors)
