"""One bag from a file of arrays, as NumPy, CLAM and their kin store it. No pickle is loaded."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from regionsvm.data.walk import BAG_SUFFIXES, suffix_of
from regionsvm.errors import UserError

_COORDINATES = ("coords", "coordinates")
_HALF_INFINITY = 0x7C00


class BagError(UserError):
    """A file that gives no bag. `cause` is the message without the file's name."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class Bag(NamedTuple):
    features: np.ndarray  # (n_instances, n_features) float16 or float32
    coordinates: np.ndarray | None  # (n_instances, 2) float32

    def hash(self) -> str:
        """A digest of the numbers, so that a bag that is saved twice is known as a copy."""
        total = hashlib.sha256(f"{self.features.dtype}{self.features.shape}".encode())
        for array in self:
            total.update(b"" if array is None else array.data)
        return total.hexdigest()[:32]


def read_bag(path: Path) -> Bag:
    """The array `features`, or the only one beside the coordinates, which are optional."""
    if (suffix := suffix_of(path.name)) not in BAG_SUFFIXES:
        raise BagError(path, "bags are read from .npy, .npz and .h5 files, and never from pickles")
    try:
        with path.open("rb") as file:
            if suffix in (".npy", ".npz"):
                found = np.load(file, allow_pickle=False)
                return _chosen({"features": found} if isinstance(found, np.ndarray) else found)
            import h5py

            with h5py.File(file) as arrays:
                return _chosen(arrays)
    except UserError as error:
        raise BagError(path, str(error)) from None
    except MemoryError:
        raise BagError(path, "there is not enough memory for it") from None
    except Exception as error:  # Damage makes the libraries raise errors of many types.
        cause = getattr(error, "strerror", None) or "it is damaged, or holds more than numbers"
        raise BagError(path, cause) from error


def checked_bag(features: Any, coordinates: Any = None) -> Bag:
    features = _finite(features, "features", keep_half=True)
    if features.ndim == 1 or (features.ndim == 3 and len(features) == 1):
        features = np.atleast_2d(features[0] if features.ndim == 3 else features)
    if features.ndim != 2 or not features.size:
        raise UserError(f"its features have the shape {features.shape}, not (instances, features)")
    if coordinates is not None:
        coordinates = _finite(coordinates, "coordinates", keep_half=False)
        if coordinates.shape not in ((len(features), 2), (1, len(features), 2)):
            raise UserError(
                f"it has {len(features):,} instances, but coordinates of shape {coordinates.shape}"
            )
        coordinates = coordinates.reshape(-1, 2)
    return Bag(features, coordinates)


def _chosen(arrays: Any) -> Bag:
    others = [name for name in arrays if name not in _COORDINATES]
    if "features" not in others and len(others) != 1:
        raise UserError(f"it has no array called `features`, but only {', '.join(arrays)[:200]}")
    features = arrays["features" if "features" in others else others[0]]
    return checked_bag(features, next((arrays[n] for n in _COORDINATES if n in arrays), None))


def _finite(array: Any, what: str, keep_half: bool) -> np.ndarray:
    values = np.asarray(array)
    if values.dtype.kind not in "biuf":
        raise UserError(f"its {what} are not an array of real numbers")
    half = keep_half and values.dtype.char == "e"
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(values, np.float16 if half else np.float32)
    # NumPy is slow in half precision, so those values are told by their bits.
    finite = (
        values.view(np.uint16) & _HALF_INFINITY != _HALF_INFINITY if half else np.isfinite(values)
    )
    if not finite.all():
        raise UserError(f"its {what} hold NaN or infinity")
    return values
