"""One image's arrays, and many images' arrays laid end to end in memory or on disk."""

import json
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.bags import Bags, offsets_of
from regionsvm.files import atomic, read_json

type Record = dict[str, np.ndarray]


def save_arrays(path: Path, arrays: Record) -> None:
    with atomic(path) as partial, partial.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_arrays(path: Path) -> Record:
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def pack_features(regions: np.ndarray, storage: str) -> Record:
    """Dense storage is in half precision; sparse storage keeps the non-zeros in single."""
    if storage == "dense":
        import cv2  # It converts with one instruction, where NumPy takes fifty times as long.

        singles = regions.astype(np.float32, copy=False)
        return {"features": cv2.add(singles, np.zeros_like(singles), dtype=cv2.CV_16F)}
    places = np.flatnonzero(regions != 0)
    rows, columns = np.divmod(places, regions.shape[1])
    return {
        "values": regions.ravel()[places].astype(np.float32),
        "columns": columns.astype(np.int32),
        "row_sizes": np.bincount(rows, minlength=len(regions)),
        "width": np.array(regions.shape[1:]),
    }


def features_of(record: Record) -> np.ndarray:
    if "features" in record:
        return record["features"].astype(np.float32)
    sizes = record["row_sizes"]
    regions = np.zeros((len(sizes), record["width"][0]), np.float32)
    regions[np.repeat(np.arange(len(sizes)), sizes), record["columns"]] = record["values"]
    return regions


def _mapped(path: Path, dtype: np.dtype) -> np.ndarray:
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.zeros(0, dtype)


@dataclass(frozen=True)
class _OnDisk:
    path: Path
    dtype: np.dtype

    def __getitem__(self, span: slice) -> np.ndarray:
        offset = span.start * self.dtype.itemsize
        return np.fromfile(self.path, self.dtype, span.stop - span.start, offset=offset)


class Records:
    """For each field, all images' values in one flat array, and each image's shape."""

    def __init__(self, values: Record, shapes: Record) -> None:
        self.values, self.shapes = values, shapes
        self.offsets = {name: offsets_of(shape.prod(axis=1)) for name, shape in shapes.items()}

    @classmethod
    def of(cls, records: Sequence[Record]) -> Records:
        return cls(
            {name: np.concatenate([r[name].ravel() for r in records]) for name in records[0]},
            {name: np.array([r[name].shape for r in records]) for name in records[0]},
        )

    @staticmethod
    def write(folder: Path, records: Iterable[Record]) -> None:
        """Stream to disk, holding one image at a time."""
        shapes: dict[str, list[tuple[int, ...]]] = {}
        with atomic(folder) as partial, ExitStack() as stack:
            partial.mkdir()
            files, types = {}, {}
            for record in records:
                for name, array in record.items():
                    if name not in files:
                        files[name] = stack.enter_context((partial / name).open("wb"))
                        types[name], shapes[name] = array.dtype.str, []
                    files[name].write(np.ascontiguousarray(array, types[name]).tobytes())
                    shapes[name].append(array.shape)
            np.savez(partial / "shapes.npz", allow_pickle=False, **shapes)
            (partial / "types.json").write_text(json.dumps(types))

    @classmethod
    def read(cls, folder: str | Path, mapped: bool = True) -> Records:
        """Map the files into memory, so that all jobs on a machine share one copy.

        Without `mapped`, each image is read when it is asked for, and nothing stays in memory.
        """
        opener = _mapped if mapped else _OnDisk
        types = read_json(Path(folder, "types.json"))
        values: Any = {name: opener(Path(folder, name), np.dtype(types[name])) for name in types}
        return cls(values, load_arrays(Path(folder, "shapes.npz")))

    def __len__(self) -> int:
        return len(next(iter(self.shapes.values())))

    @property
    def sizes(self) -> np.ndarray:
        """The number of regions of each image."""
        return self.shapes["features" if "features" in self.shapes else "row_sizes"][:, 0]

    def field(self, name: str, image: int) -> np.ndarray:
        start, stop = self.offsets[name][image : image + 2]
        return self.values[name][start:stop].reshape(self.shapes[name][image])

    def __getitem__(self, image: int) -> Record:
        return {name: self.field(name, image) for name in self.values}

    def bags(self) -> Bags:
        values, sizes = self.values, self.sizes
        if "features" in values:
            features = values["features"].reshape(sizes.sum(), -1)
        else:
            from scipy import sparse

            pointers = offsets_of(values["row_sizes"])
            # With 64-bit pointers SciPy would copy the columns to match.
            pointers = pointers.astype(np.int32 if pointers[-1] < 2**31 else np.int64)
            shape = (sizes.sum(), values["width"][0])
            features = sparse.csr_array((values["values"], values["columns"], pointers), shape)
        return Bags(
            features,
            offsets_of(sizes),
            values["edges"].reshape(-1, 2),
            values["edge_weights"],
            self.offsets["edge_weights"],
            values["whole"].reshape(len(self), -1),
            np.arange(len(self)),
            values["coordinates"].reshape(-1, 2) if "coordinates" in values else None,
        )
