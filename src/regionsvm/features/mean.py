"""Pooling, for descriptors that need no vocabulary."""

from dataclasses import dataclass

import numpy as np

from regionsvm.features.patches import Patches, lattice
from regionsvm.regions.geometry import Geometry

_SIDE = 60
_PROBES = lattice(_SIDE, _SIDE)


@dataclass(frozen=True)
class Mean:
    """Each place in the image takes its nearest descriptor, and a region sums those by area.

    Regions may therefore be finer than the descriptors' lattice, or cut across it.
    """

    def pool(
        self, vocabulary: dict[str, np.ndarray], patches: Patches, geometry: Geometry
    ) -> tuple[np.ndarray, np.ndarray]:
        count, length = patches.descriptors.shape
        if not count:
            return np.zeros((len(geometry), length)), np.zeros(length)
        used, owners = np.unique(_nearest_patches(patches.points), return_inverse=True)
        regions, probes = geometry.members(_PROBES)
        areas = np.bincount(regions * len(used) + owners[probes], None, len(geometry) * len(used))
        # The whole image is one more row.
        areas = np.vstack([areas.reshape(-1, len(used)), np.bincount(owners)])
        # Double precision sums tokens exactly, so the order that BLAS chooses cannot matter.
        sums = (areas @ patches.descriptors[used].astype(float) / len(_PROBES)).astype(np.float32)
        return sums[:-1], sums[-1]


@dataclass(frozen=True)
class Nearest:
    """Each region takes the descriptor that is nearest to its centre, so nothing is diluted."""

    def pool(
        self, vocabulary: dict[str, np.ndarray], patches: Patches, geometry: Geometry
    ) -> tuple[np.ndarray, np.ndarray]:
        from scipy.spatial import KDTree

        regions = patches.descriptors[KDTree(patches.points).query(geometry.centres())[1]]
        return regions, regions.mean(axis=0, dtype=np.float32)


def _nearest_patches(points: np.ndarray) -> np.ndarray:
    """The number of the point that is nearest to each probe."""
    columns, rows = (len(np.unique(axis)) for axis in points.T)
    if rows * columns == len(points) and np.array_equal(points, lattice(rows, columns)):
        # On a lattice each axis can be searched by itself, which spares `predict` a slow import.
        places = _PROBES[:_SIDE, :1].astype(float)
        column = np.abs(places - points[:columns, 0]).argmin(axis=1)
        row = np.abs(places - points[::columns, 1]).argmin(axis=1)
        return (row[:, None] * columns + column).ravel()
    from scipy.spatial import KDTree

    return KDTree(points).query(_PROBES)[1]
