"""Telling cheaply whether files have changed, and writing folders that two runs may both make."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.files import PARTIAL_PREFIX, content_hash, digest, read_json, write_json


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
        except (OSError, ValueError):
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
