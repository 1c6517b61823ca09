"""The hash, shape and thumbnail of every image or bag, computed once per version of its file."""

import os
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from regionsvm.data.arrays import BagError, read_bag
from regionsvm.data.duplicates import THUMBNAIL_SIDE, thumbnail
from regionsvm.data.walk import holds_bags, source_digest, stamp_files
from regionsvm.files import atomic, content_hash, digest

_BATCH = 128
_MAX_THREADS = 8  # Each thread holds one decoded image.


@dataclass(frozen=True)
class Scan:
    """One row per file.

    Attributes
    ----------
    hashes : (n,) str, digests of an image's bytes or a bag's numbers, or "" if it is unreadable
    shapes : (n, 2) int, as in `Dataset`
    thumbnails : (n, 16, 16) uint8, which are black for bags
    spreads : (n, 4) float, the `levels.Spread` of each deep image, or NaN for an 8-bit one
    floating : (n,) bool, whether the samples are floats
    """

    hashes: np.ndarray
    shapes: np.ndarray
    thumbnails: np.ndarray
    spreads: np.ndarray
    floating: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Scan:
        return replace(self, **{name: column[rows] for name, column in vars(self).items()})

    @property
    def deep(self) -> np.ndarray:
        return ~np.isnan(self.spreads[:, 0])


def scan_images(
    root: Path, files: np.ndarray, store: Path, decode: bool
) -> tuple[Scan, dict[int, str]]:
    """The scan, and the cause for each row that is no readable image.

    Only the files that changed since `store` was written are read. Without `decode`, only their
    headers are parsed, for the hashes and shapes.
    """
    stamps = stamp_files(root, files.tolist())
    modules = "images.py", "levels.py", "duplicates.py", "arrays.py", "scan.py"
    version = digest(decode, *map(source_digest, modules))
    scan = _recall(store, version, files, stamps)
    due = np.flatnonzero(scan.hashes == "")
    problems, are_bags = {}, holds_bags(files)

    def examine(row: int) -> None:
        from regionsvm.data import images

        path = root / str(files[row])
        try:
            str(files[row]).encode()
            if are_bags:
                bag = read_bag(path)
                scan.shapes[row], scan.hashes[row] = bag.features.shape, bag.hash()
                return
            content = images.read_bytes(path)
            if decode:
                preview = images.examine(content, path, 4 * THUMBNAIL_SIDE)
                scan.shapes[row], scan.thumbnails[row] = preview.shape, thumbnail(preview.pixels)
                scan.spreads[row], scan.floating[row] = preview.spread or np.nan, preview.floating
            else:
                scan.shapes[row] = images.upright_shape(content, path)
            scan.hashes[row] = content_hash(content)
        except UnicodeEncodeError:
            problems[row] = "its name is not valid UTF-8"
        except (images.ImageError, BagError) as error:
            problems[row] = error.cause

    try:
        with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
            for start in _with_progress(range(0, len(due), _BATCH)):
                list(pool.map(examine, due[start : start + _BATCH].tolist()))
    finally:  # An interrupted run keeps what it has examined.
        if len(due) > len(problems):
            with atomic(store) as partial:
                np.savez(partial, version=version, files=files, stamps=stamps, **vars(scan))
    if are_bags and (readable := scan.hashes != "").any():
        widths = scan.shapes[:, 1]
        usual = np.bincount(widths[readable]).argmax()
        for row in np.flatnonzero(readable & (widths != usual)).tolist():
            problems[row] = f"it has {widths[row]:,} features, but most bags have {usual:,}"
            scan.hashes[row] = ""
    return scan, dict(sorted(problems.items()))


def _with_progress(batches: range) -> Iterable[int]:
    if len(batches) < 2 or not sys.stderr.isatty():
        return batches
    from rich.console import Console
    from rich.progress import track

    return track(batches, "Checking images", console=Console(stderr=True), transient=True)


def _recall(store: Path, version: str, files: np.ndarray, stamps: np.ndarray) -> Scan:
    n = len(files)
    scan = Scan(
        hashes=np.zeros(n, "U32"),
        shapes=np.zeros((n, 2), np.int64),
        thumbnails=np.zeros((n, THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8),
        spreads=np.full((n, 4), np.nan),
        floating=np.zeros(n, bool),
    )
    if store.exists():
        with np.load(store) as stored:
            if stored["version"] == version:
                known = {file: row for row, file in enumerate(stored["files"].tolist())}
                rows = np.array([known.get(file, -1) for file in files.tolist()])
                same = (rows >= 0) & (stored["stamps"][rows] == stamps).all(axis=1)
                for name, column in vars(scan).items():
                    column[same] = stored[name][rows[same]]
    return scan
