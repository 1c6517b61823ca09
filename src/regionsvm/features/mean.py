"""Average pooling, for descriptors that need no vocabulary."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from regionsvm.features.patches import Patches, lattice
from regionsvm.regions.geometry import Geometry

_PROBES = lattice(60, 60)


@dataclass(frozen=True)
class Mean:
    """Each place in the image takes its nearest descriptor; a region sums those by area.

    Regions may therefore be finer than the descriptors' lattice, or cut across it.
    """

    def pool(
        self, vocabulary: dict[str, np.ndarray], patches: Patches, geometry: Geometry
    ) -> tuple[np.ndarray, np.ndarray]:
        count, length = patches.descriptors.shape
        if not count:
            return np.zeros((len(geometry), length)), np.zeros(length)
        owners = _nearest_patches(patches.points.astype(np.float32).tobytes())
        regions, probes = geometry.members(_PROBES)
        # The whole image is one more row.
        regions = np.append(regions, np.full(len(owners), len(geometry)))
        areas = sparse.csr_array(
            (np.ones(len(regions), np.float32), (regions, np.append(owners[probes], owners))),
            shape=(len(geometry) + 1, count),
        )
        sums = areas @ patches.descriptors.astype(np.float32) / len(_PROBES)
        return sums[:-1], sums[-1]


@lru_cache(64)  # images of one shape share a lattice
def _nearest_patches(points: bytes) -> np.ndarray:
    from scipy.spatial import KDTree

    return KDTree(np.frombuffer(points, np.float32).reshape(-1, 2)).query(_PROBES)[1]
