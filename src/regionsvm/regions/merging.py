"""Ward's clustering of neighbouring regions: the way to an exact number of connected ones."""

import heapq
import math

import numpy as np

from regionsvm.regions.geometry import Partition


def region_means(partition: Partition, picture: np.ndarray) -> np.ndarray:
    """(n_regions, n_channels) means of a picture that has the partition's resolution."""
    labels = partition.array.ravel()
    sums = [np.bincount(labels, channel) for channel in picture.reshape(len(labels), -1).T]
    return np.column_stack(sums) / np.bincount(labels)[:, None]


def merge(partition: Partition, features: np.ndarray, count: int) -> Partition:
    """Join the two neighbours that add least to the pixels' variance, until `count` are left.

    `features` has a row a region, which stands for each of its pixels.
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
