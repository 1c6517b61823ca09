"""Bags of visual words.

Descriptors and words are rounded to whole numbers whose products are exact, so the nearest word is
the same whatever the threads, the batches and the processor.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Interval

from regionsvm.compiled import frozen
from regionsvm.errors import UserError
from regionsvm.features.patches import Patches
from regionsvm.regions.geometry import Geometry

TYPICAL_NORM = 512
AXIS_UNIT = 1024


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
        words = nearest(patches.descriptors, vocabulary)
        regions, members = geometry.members(patches.points)
        counts = np.bincount(regions * self.size + words[members], None, len(geometry) * self.size)
        return counts.reshape(-1, self.size), np.bincount(words, None, self.size)


def nearest(descriptors: np.ndarray, vocabulary: dict[str, np.ndarray]) -> np.ndarray:
    """The number of the nearest of the `words`, after the vocabulary's `scale` and `axes`."""
    from regionsvm.features.word_search import LONGEST, paired, search

    vocabulary = {"scale": np.ones(1, np.float32)} | vocabulary
    words = vocabulary["words"]
    axes = vocabulary.get("axes", np.zeros((2, 0)))
    taken, given = axes.shape if axes.size else [words.shape[1]] * 2
    if (descriptors.shape[1], words.shape[1]) != (taken, given):  # Compiled code checks no bounds.
        raise UserError("The vocabulary was made for descriptors of another length.")
    squares = np.einsum("ij,ij->i", words, words, dtype=float)
    found = np.full(len(descriptors), -1)
    if squares.max() <= LONGEST**2:
        found = search(
            frozen(descriptors.astype(np.float32, copy=False)),
            np.float32(vocabulary["scale"].item()),
            paired(axes.T),
            np.float32(1 / AXIS_UNIT),
            paired(2 * words),
            squares.astype(np.int32),
        )
    # Outliers would overflow the integers, and doubles hold them exactly.
    outliers = np.flatnonzero(found < 0)
    for start in range(0, len(outliers), 256):
        rows = outliers[start : start + 256]
        products = _quantised(vocabulary, descriptors[rows]).astype(float) @ words.T
        found[rows] = (2 * products - squares).argmax(axis=1)
    return found


def k_means(points: np.ndarray, size: int, iterations: int, seed: int) -> np.ndarray:
    """Lloyd's algorithm with rounded centres. One without points moves to a random point."""
    from scipy import sparse

    random = np.random.default_rng(seed)
    centres = points[random.choice(len(points), size, replace=len(points) < size)]
    everyone, exact = np.arange(len(points)), points.astype(float)
    for _ in range(iterations):
        owners = nearest(points, {"words": centres})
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
