"""Bags of visual words.

Descriptors and words are rounded to whole numbers whose products float32 holds exactly, so the
nearest word is the same whatever BLAS does with threads and batches.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Interval
from scipy import sparse

from regionsvm.features.patches import Patches
from regionsvm.regions.geometry import Geometry

TYPICAL_NORM = 512
AXIS_UNIT = 1024
BLOCK = 512  # the products of this many descriptors are searched while still in the cache


@dataclass(frozen=True)
class Words:
    """Counts of the nearest words in a k-means codebook.

    Parameters
    ----------
    size : int
        The number of words.
    dimensions : int or None
        If given, PCA first reduces the descriptors to this length.
    iterations : int
        The number of rounds of k-means.
    seed : int
        Decides the words that k-means starts from.
    """

    size: Annotated[int, Interval(ge=2, le=65_536)] = 1000
    dimensions: Annotated[int, Interval(ge=1, le=4096)] | None = None
    iterations: Annotated[int, Interval(ge=1, le=1000)] = 10
    seed: int = 0

    def fit(self, sample: Patches) -> dict[str, np.ndarray]:
        norm = np.sqrt(np.square(sample.descriptors, dtype=float).sum(axis=1).mean())
        # A power of two leaves descriptors that are whole numbers already as they are.
        vocabulary = {"scale": np.exp2(np.rint(np.log2([TYPICAL_NORM / (norm or 1)])), dtype="f4")}
        if self.dimensions:
            axes = principal_axes(_quantised(vocabulary, sample.descriptors), self.dimensions)
            vocabulary["axes"] = np.rint(axes * AXIS_UNIT)
        points = _quantised(vocabulary, sample.descriptors)
        return vocabulary | {"words": k_means(points, self.size, self.iterations, self.seed)}

    def pool(
        self, vocabulary: dict[str, np.ndarray], patches: Patches, geometry: Geometry
    ) -> tuple[np.ndarray, np.ndarray]:
        """Word counts of each region, and of the whole image."""
        words = nearest(_quantised(vocabulary, patches.descriptors), vocabulary["words"])
        regions, members = geometry.members(patches.points)
        counts = np.bincount(regions * self.size + words[members], None, len(geometry) * self.size)
        return counts.reshape(-1, self.size), np.bincount(words, None, self.size)


def nearest(points: np.ndarray, words: np.ndarray) -> np.ndarray:
    """The number of the word nearest to each point: the highest x·w − ½‖w‖²."""
    targets = np.column_stack([words, -np.einsum("ij,ij->i", words, words) / 2]).T
    block = np.ones((min(BLOCK, len(points)), len(targets)), np.float32)
    products = np.empty((len(block), len(words)), np.float32)
    found = np.empty(len(points), np.intp)
    for start in range(0, len(points), BLOCK):
        count = min(BLOCK, len(points) - start)
        block[:count, :-1] = points[start : start + count]
        np.matmul(block[:count], targets, out=products[:count])
        products[:count].argmax(axis=1, out=found[start : start + count])
    return found


def k_means(points: np.ndarray, size: int, iterations: int, seed: int) -> np.ndarray:
    """Lloyd's algorithm with rounded centres. One without points moves to a random point."""
    random = np.random.default_rng(seed)
    centres = points[random.choice(len(points), size, replace=len(points) < size)]
    everyone, exact = np.arange(len(points)), points.astype(float)
    for _ in range(iterations):
        owners = nearest(points, centres)
        members = sparse.csr_array((np.ones(len(points)), (owners, everyone)), (size, len(points)))
        counts = np.bincount(owners, minlength=size)[:, None]
        centres = np.rint(members @ exact / np.maximum(counts, 1)).astype(np.float32)
        empty = counts[:, 0] == 0
        centres[empty] = points[random.choice(len(points), empty.sum())]
    return centres


def principal_axes(points: np.ndarray, dimensions: int) -> np.ndarray:
    """(d, dimensions) directions of greatest variance, the greatest first."""
    _, axes = np.linalg.eigh(np.atleast_2d(np.cov(points, rowvar=False, bias=True)))
    return axes[:, ::-1][:, :dimensions].astype(np.float32)


def _quantised(vocabulary: dict[str, np.ndarray], descriptors: np.ndarray) -> np.ndarray:
    points = descriptors.astype(np.float32, copy=False) * vocabulary["scale"]
    np.rint(points, out=points)
    if "axes" in vocabulary:
        points = points @ (vocabulary["axes"] / AXIS_UNIT)
        np.rint(points, out=points)
    return points
