"""The hash, shape and thumbnail of every image, worked out once for each version of a file."""

import os
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from regionsvm.data.changes import source_digest, stamp_files
from regionsvm.data.duplicates import THUMBNAIL_SIDE, thumbnail
from regionsvm.files import atomic, content_hash, digest

_BATCH = 128
_MAX_THREADS = 8  # each holds one decoded image


@dataclass(frozen=True)
class Inventory:
    """A row a file. `problems` gives the cause for each row that is not a readable image."""

    hashes: np.ndarray
    shapes: np.ndarray
    thumbnails: np.ndarray
    problems: dict[int, str]


def take_inventory(root: Path, files: np.ndarray, store: Path, decode: bool) -> Inventory:
    """Examine the files that changed since `store` was written; without `decode`, headers only."""
    stamps = stamp_files(root, files.tolist())
    version = digest(*map(source_digest, ("images.py", "duplicates.py", "inventory.py")))
    columns = _recall(store, version, files, stamps)
    due = np.flatnonzero((columns["hashes"] == "") | (decode & ~columns["decoded"]))
    problems = {}

    def examine(row: int) -> None:
        from regionsvm.data import images

        path = root / str(files[row])
        try:
            str(files[row]).encode()
            content = images.read_bytes(path)
            if decode:
                small, columns["shapes"][row] = images.decode_with_shape(
                    content, path, 4 * THUMBNAIL_SIDE
                )
                columns["thumbnails"][row] = thumbnail(small)
            else:
                columns["shapes"][row] = images.upright_shape(content, path)
            columns["hashes"][row], columns["decoded"][row] = content_hash(content), decode
        except UnicodeEncodeError:
            problems[row] = "its name is not valid UTF-8"
        except images.ImageError as error:
            problems[row] = error.cause

    try:
        with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
            for start in _with_progress(range(0, len(due), _BATCH)):
                list(pool.map(examine, due[start : start + _BATCH].tolist()))
    finally:  # an interrupted run keeps what it has examined
        if len(due) > len(problems):
            with atomic(store) as partial:
                np.savez(partial, version=version, files=files, stamps=stamps, **columns)  # type: ignore[arg-type]
    return Inventory(
        columns["hashes"], columns["shapes"], columns["thumbnails"], dict(sorted(problems.items()))
    )


def _with_progress(batches: range) -> Iterable[int]:
    if len(batches) < 2 or not sys.stderr.isatty():
        return batches
    from rich.console import Console
    from rich.progress import track

    return track(batches, "Checking images", console=Console(stderr=True), transient=True)


def _recall(
    store: Path, version: str, files: np.ndarray, stamps: np.ndarray
) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {
        "hashes": np.zeros(len(files), "U32"),
        "shapes": np.zeros((len(files), 2), np.int64),
        "thumbnails": np.zeros((len(files), THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8),
        "decoded": np.zeros(len(files), bool),
    }
    if store.exists():
        with np.load(store) as stored:
            if stored["version"] == version:
                known = {file: row for row, file in enumerate(stored["files"].tolist())}
                rows = np.array([known.get(file, -1) for file in files.tolist()])
                same = (rows >= 0) & (stored["stamps"][rows] == stamps).all(axis=1)
                for name, column in columns.items():
                    column[same] = stored[name][rows[same]]
    return columns
