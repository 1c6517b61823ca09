"""Multiclass normalised cuts (Yu and Shi, 2003) on a graph of superpixels."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import scipy.linalg
from annotated_types import Interval
from threadpoolctl import ThreadpoolController

from regionsvm.regions.geometry import Partition
from regionsvm.regions.pictures import NeedsContrib, shrink, to_lab
from regionsvm.regions.superpixels import MAP_PIXELS, merge, slic

_NODES_PER_SEGMENT = 8
_FEWEST_NODES = 128
# Without a floor, every small patch of a vivid colour would take a segment.
_WEAKEST_LINK = 0.01
_ROTATIONS = 30
_THREADS = ThreadpoolController()


@dataclass(frozen=True)
class NormalisedCuts(NeedsContrib):
    """Connected regions that follow strong edges.

    Parameters
    ----------
    segments : int
        The exact number of regions. An image with fewer pixels has one region per pixel.
    """

    segments: Annotated[int, Interval(ge=1, le=100)] = 16

    def divide(self, image: np.ndarray) -> Partition:
        lab = to_lab(shrink(image, MAP_PIXELS))
        nodes = slic(lab, max(_FEWEST_NODES, _NODES_PER_SEGMENT * self.segments))
        if len(nodes) <= self.segments:
            return nodes
        # Uniform images have equal eigenvalues, where the last bit decides the eigenvectors.
        with _THREADS.limit(limits=1, user_api="blas"):
            memberships = soft_cut(affinities(nodes, lab), self.segments)
        # A cluster may be empty or in pieces. These features make `merge` assemble the pieces
        # first, and then give the smallest to their neighbours.
        clusters = np.eye(self.segments)[memberships.argmax(axis=1)]
        return merge(nodes, clusters + 1e-3 * memberships, self.segments)


def affinities(nodes: Partition, lab: np.ndarray) -> np.ndarray:
    """The weights exp(−colour distance / its median) between neighbours, and zero elsewhere."""
    first, second = nodes.neighbours().T
    colours = nodes.means(lab)
    distances = np.linalg.norm(colours[first] - colours[second], axis=1)
    weights = np.zeros((len(nodes), len(nodes)))
    weights[first, second] = _WEAKEST_LINK + np.exp(-distances / max(np.median(distances), 1.0))
    return weights + weights.T


def soft_cut(weights: np.ndarray, segments: int) -> np.ndarray:
    """(n_nodes, segments) unit rows, whose largest entries name the nodes' segments.

    The relaxed problem's optima are the leading eigenvectors of D^−½ W D^−½ under any rotation.
    Rounding to a partition alternates with finding the rotation that is nearest to it.
    """
    scale = weights.sum(axis=1) ** -0.5
    leading = len(weights) - segments, len(weights) - 1
    vectors = scipy.linalg.eigh(scale[:, None] * weights * scale, subset_by_index=leading)[1]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    # Pivoted QR picks nodes that are nearly orthogonal, so the start needs no random numbers.
    pivots = scipy.linalg.qr(vectors.T, mode="r", pivoting=True)[1]
    targets = vectors[pivots[:segments]].T
    for _ in range(_ROTATIONS):
        left, _, right = np.linalg.svd(targets)
        memberships = vectors @ (left @ right)
        previous, targets = targets, vectors.T @ np.eye(segments)[memberships.argmax(axis=1)]
        if np.array_equal(previous, targets):
            break
    return memberships
