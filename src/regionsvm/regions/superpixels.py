"""SLIC superpixels (Achanta et al.), merged to an exact number."""

import heapq
import math
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from annotated_types import Interval

from regionsvm.regions.geometry import Partition
from regionsvm.regions.pictures import NeedsContrib, require_contrib, shrink, to_lab

# A label map is stored for every image, so it is kept small.
MAP_PIXELS = 160 * 120
# Coarser pieces would cross edges that merging cannot bring back.
_FEWEST_PIECES = 50
_COMPACTNESS = 15.0
_ITERATIONS = 5


@dataclass(frozen=True)
class Superpixels(NeedsContrib):
    """Connected regions of similar size and even colour.

    Parameters
    ----------
    count : int
        The exact number of regions. An image with fewer pixels has one region per pixel.
    """

    count: Annotated[int, Interval(ge=1, le=1000)] = 50

    def divide(self, image: np.ndarray) -> Partition:
        lab = to_lab(shrink(image, MAP_PIXELS))
        pieces = slic(lab, max(self.count, _FEWEST_PIECES))
        return merge(pieces, pieces.means(lab), self.count)


def slic(lab: np.ndarray, at_least: int) -> Partition:
    """Somewhat more than `at_least` connected superpixels, or else single pixels."""
    require_contrib()
    height, width = lab.shape[:2]
    # SLIC loses some of its seeds, and OpenCV's crashes on a spacing wider than the image.
    widest = min(int((height * width / (1.3 * at_least)) ** 0.5), height, width)
    for spacing in range(widest, 1, -1):
        finder = cv2.ximgproc.createSuperpixelSLIC(lab, cv2.ximgproc.SLIC, spacing, _COMPACTNESS)
        finder.iterate(_ITERATIONS)
        finder.enforceLabelConnectivity(25)
        labels = finder.getLabels()
        if labels.max() + 1 >= at_least:
            return Partition(labels.astype(np.int16))
    return Partition(np.arange(height * width, dtype=np.int16).reshape(height, width))


def merge(partition: Partition, features: np.ndarray, count: int) -> Partition:
    """Join the two neighbours that add least to the pixels' variance, until `count` are left.

    This is Ward's clustering. `features` has one row per region, which stands for all its pixels.
    """
    means = features.tolist()
    areas = np.bincount(partition.array.ravel()).tolist()
    parents = list(range(len(areas)))
    neighbours: list[set[int]] = [set() for _ in areas]

    def offer(a: int, b: int) -> tuple[float, int, int, int]:
        # Where colours are equal the smallest pair goes first, so a blank image is cut evenly.
        weight = areas[a] * areas[b] / (areas[a] + areas[b])
        return weight * math.dist(means[a], means[b]) ** 2, areas[a] + areas[b], a, b

    offers = []
    for a, b in partition.neighbours().tolist():
        neighbours[a].add(b)
        neighbours[b].add(a)
        offers.append(offer(a, b))
    heapq.heapify(offers)

    left = len(areas)
    while left > count:
        _, area, a, b = heapq.heappop(offers)
        if parents[a] != a or parents[b] != b:
            continue
        union = parents[a] = parents[b] = len(parents)
        share = areas[b] / area
        parents.append(union)
        areas.append(area)
        means.append([x + share * (y - x) for x, y in zip(means[a], means[b], strict=True)])
        neighbours.append({n for n in neighbours[a] | neighbours[b] if parents[n] == n})
        for neighbour in neighbours[union]:
            neighbours[neighbour].add(union)
            heapq.heappush(offers, offer(neighbour, union))
        left -= 1

    for node in reversed(range(len(parents))):
        parents[node] = parents[parents[node]]
    numbers = np.unique(parents, return_inverse=True)[1]
    return Partition(numbers.astype(np.int16)[partition.array])
