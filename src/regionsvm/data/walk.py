"""Folders: finding the files below one, telling cheaply whether they changed, and making one."""

import os
import shutil
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.errors import UserError
from regionsvm.files import PARTIAL_PREFIX, content_hash, digest, read_json, write_json

RESULTS_MARKER = ".regionsvm-dataset"

_READABLE = "jpg jpeg jpe jfif mpo png webp tif tiff bmp gif avif jp2 ppm pgm pbm pnm"
# These are found as well, so that they are reported and not passed over in silence.
_UNREADABLE = "heic heif hif jxl cr2 cr3 crw nef nrw arw dng orf raf rw2 pef srw psd dcm"
IMAGE_SUFFIXES = frozenset(f".{suffix}" for suffix in f"{_READABLE} {_UNREADABLE}".split())
BAG_SUFFIXES = frozenset({".npy", ".npz", ".h5", ".hdf5"})
_PICKLES = frozenset({".pt", ".pth", ".pkl", ".pickle"})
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
        for entry in _visible_entries(folder):
            if not _is_folder(entry):
                if suffix_of(entry.name) in suffixes:
                    yield prefix + entry.name
            elif not (_leads_back(entry, ancestors) or skip(entry.path)):
                yield from descend(entry.path, f"{prefix}{entry.name}/", ancestors)

    return descend(str(folder), "", frozenset())


def subfolders(parent: Path) -> dict[str, Path]:
    """The folders in `parent`, by their names in lower case."""
    return {e.name.lower(): Path(e.path) for e in _visible_entries(parent) if _is_folder(e)}


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files that lie in `folder` itself."""
    return [Path(e.path) for e in _visible_entries(folder) if suffix_of(e.name) in suffixes]


def _visible_entries(folder: Path | str) -> list[os.DirEntry[str]]:
    """A folder's entries in order of name. A folder of our results has none."""
    try:
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
    except OSError as error:
        raise UserError(f"{folder}: cannot be listed ({error.strerror})") from error
    if any(entry.name == RESULTS_MARKER for entry in entries):
        return []
    return [e for e in entries if not e.name.startswith(".") and e.name not in _SYSTEM_FOLDERS]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def suffix_of(name: str) -> str:
    return name[name.rfind(".") :].lower() if "." in name else ""


def without_suffix(name: str) -> str:
    suffix = suffix_of(name)
    return name.rpartition(".")[0] if suffix in IMAGE_SUFFIXES or suffix in BAG_SUFFIXES else name


def is_bag_file(name: str) -> bool:
    """Pickles count too, so that they are refused as bags and not as images."""
    return suffix_of(name) in BAG_SUFFIXES or suffix_of(name) in _PICKLES


def holds_bags(files: np.ndarray) -> bool:
    """Whether the files of a data set are bags of features, rather than images."""
    return any(map(is_bag_file, files[:1].tolist()))


def _leads_back(entry: os.DirEntry[str], ancestors: frozenset[str]) -> bool:
    if not entry.is_symlink():
        return False
    target = Path(entry.path).resolve()
    return any(Path(ancestor).is_relative_to(target) for ancestor in ancestors)


@cache
def source_digest(pattern: str = "*.py") -> str:
    """A digest of the modules in this package, so that an edit voids what they cached."""
    modules = sorted(Path(__file__).parent.rglob(pattern))
    return content_hash(b"".join(module.read_bytes() for module in modules))


def stamp_files(root: Path, files: Iterable[str]) -> np.ndarray:
    """The (n, 3) size, mtime and ctime of the files, or −1 where one is out of reach.

    The ctime gives away a replacement that has the same size and an older or equal date.
    """
    stamps, prefix = [], f"{root}/"
    for file in files:
        try:
            status = os.stat(file if file.startswith("/") else prefix + file)  # noqa: PTH116
            stamps.append((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except OSError, ValueError:
            stamps.append((-1, -1, -1))
    return np.array(stamps, np.int64).reshape(-1, 3)


def remembered(store: Path, root: Path, files: list[str], parse: Callable[[], Any]) -> Any:
    """The result of `parse()`, which is kept as JSON in `store` until one of the files changes."""
    key = digest(source_digest(), files, stamp_files(root, files))
    if store.exists() and (stored := read_json(store))["key"] == key:
        return stored["value"]
    value = parse()
    write_json(store, {"key": key, "value": value})
    return value


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a temporary folder that becomes `path`, unless something else has become that first.

    Renaming onto a folder that holds anything fails, so this needs no lock.
    """
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}")
    partial.mkdir(parents=True)
    try:
        yield partial
        partial.rename(path)
    except OSError:
        if not path.exists():
            raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)
