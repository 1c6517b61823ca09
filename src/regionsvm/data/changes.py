"""Telling cheaply whether files or values have changed."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.files import content_hash, digest, read_json, write_json


@cache
def source_digest(pattern: str = "*.py") -> str:
    """Of the modules in this folder, so that an edit to them voids what they cached."""
    modules = sorted(Path(__file__).parent.rglob(pattern))
    return content_hash(b"".join(module.read_bytes() for module in modules))


def stamp_files(root: Path, files: Iterable[str]) -> np.ndarray:
    """(n, 3) size, mtime and ctime, or −1 where a file is out of reach.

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
    """`parse()`, kept as JSON in `store` until one of the files changes."""
    key = digest(source_digest(), files, stamp_files(root, files))
    if store.exists() and (stored := read_json(store))["key"] == key:
        return stored["value"]
    value = parse()
    write_json(store, {"key": key, "value": value})
    return value
