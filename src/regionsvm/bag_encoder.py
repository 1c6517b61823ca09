"""From a bag as its file holds it to the bag that models see, in training and in `predict`."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from regionsvm.data.arrays import Bag
from regionsvm.errors import UserError
from regionsvm.records import Record

_NEIGHBOURS = 4
_REACH = 1.25  # in units of the usual spacing, so that the diagonals of a lattice are too far
_ROWS_AT_ONCE = 256  # They stay in the processor's cache.
_LARGEST_HALF = float(np.finfo(np.float16).max)


def fit_scaling(bags: Iterable[Bag], per_bag: int, seed: int) -> Record:
    """Each feature's mean and deviation, from up to `per_bag` instances of each bag."""
    random, drawn, placed = np.random.default_rng(seed), [], False
    for features, coordinates in bags:
        drawn.append(features[random.permutation(len(features))[:per_bag]])
        placed |= coordinates is not None
    count = sum(map(len, drawn))
    mean = sum(rows.sum(axis=0, dtype=float) for rows in drawn) / count
    variance = sum(np.square(rows - mean).sum(axis=0) for rows in drawn) / count
    return {"mean": np.array(mean), "deviation": np.sqrt(variance), "placed": np.array(placed)}


@dataclass(frozen=True)
class BagEncoder:
    """Scales a bag's features, and joins the instances that lie next to each other.

    Parameters
    ----------
    standardise : bool
        Whether the features get mean 0 and equal variances that add up to 1, and are then kept in
        half precision. Otherwise they stay as they are, in single precision.
    scaling : dict of str to ndarray
        What `fit_scaling` returned.
    """

    standardise: bool
    scaling: Record

    def encode(self, bag: Bag) -> Record:
        features, coordinates = bag
        if features.shape[1] != (width := len(self.scaling["mean"])):
            raise UserError(f"it has {features.shape[1]:,} features, but training had {width:,}")
        if not self.scaling["placed"]:
            coordinates = None
        elif coordinates is None:
            raise UserError("it has no coordinates, but other bags of the training data have")
        rows = np.empty(features.shape, np.float16 if self.standardise else np.float32)
        total = np.zeros(width)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            block = slice(start, start + _ROWS_AT_ONCE)
            rows[block] = scaled = self._scaled(features[block].astype(np.float32))
            total += scaled.sum(axis=0, dtype=float)
        edges = np.zeros((0, 2), np.int32) if coordinates is None else neighbours(coordinates)
        return {
            "features": rows,
            "whole": (total / len(rows)).astype(np.float32),
            "edges": edges,
            "edge_weights": np.ones(len(edges), np.float32),
        } | ({} if coordinates is None else {"coordinates": coordinates})

    def _scaled(self, rows: np.ndarray) -> np.ndarray:
        if not self.standardise:
            return rows
        deviation = self.scaling["deviation"]
        units = deviation * np.count_nonzero(deviation) ** 0.5
        rows -= self.scaling["mean"].astype(np.float32)
        # A feature that never varied in the sample has no scale, and becomes zero.
        rows /= np.where(units > 0, units, np.inf).astype(np.float32)
        return rows.clip(-_LARGEST_HALF, _LARGEST_HALF, out=rows)


def neighbours(points: np.ndarray) -> np.ndarray:
    """The (n_edges, 2) pairs of points that are neighbours. On a lattice, they share a side.

    Each point is joined to its nearest four, if they lie about as near as nearest points do.
    """
    from scipy.spatial import KDTree

    distances, nearest = KDTree(points).query(points, 1 + _NEIGHBOURS)
    near = (distances <= _REACH * np.median(distances[:, 1])) & np.isfinite(distances)
    first, second = np.nonzero(near)[0], nearest[near]
    codes = np.minimum(first, second) * len(points) + np.maximum(first, second)
    pairs = np.divmod(np.unique(codes[first != second]), len(points))
    return np.column_stack(pairs).astype(np.int32)
