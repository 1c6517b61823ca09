"""Ranked Hausdorff distances between bags (Wang and Zucker, 2000).

    h_k(A, B) = the k-th smallest, over a in A, of  min over b in B of d(a, b)
    H_k(A, B) = max(h_k(A, B), h_k(B, A))

Rank 1 is the minimal distance and rank "max" the classical one; a rank beyond a bag's size stops
at its last instance. d is Euclidean, or χ² = Σ (a − b)² / (a + b).

Each pair of instances is summed feature by feature, in order and without BLAS, so a distance has
the same bits whatever bags stand beside it, and duplicates are exactly zero apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from regionsvm.bags import Bags, offsets_of
from regionsvm.compiled import compiled
from regionsvm.models.instances import check_count, check_metric, in_layout
from regionsvm.models.rows import frozen, rows_of

_TINY = np.float32(1e-37)  # makes 0 / 0 zero
_SPARSE_TILE = 3072  # instances whose running sums fit the first-level cache
_DENSE_TILE = 1 << 16  # values that fit the second-level cache


@dataclass(frozen=True)
class Hausdorff:
    """
    Examples
    --------
    >>> first, second = Bags.from_list([[[0], [10]]]), Bags.from_list([[[1], [4]]])
    >>> [Hausdorff(rank=rank).between(first, second)[0].item() for rank in (1, "max")]
    [1.0, 6.0]
    """

    metric: str = "euclidean"
    rank: int | str = 1

    def __post_init__(self) -> None:
        if self.rank != "max":
            check_count('rank, unless "max",', self.rank, 1)

    def between(self, queries: Bags, known: Bags) -> tuple[np.ndarray, np.ndarray]:
        """Two (n_queries, n_known) arrays: the float32 distances, and their witnesses.

        A witness is the query's instance in the pair that sets the distance. The arithmetic is
        dense or sparse as `known` is, whose values the caller has checked against the metric.
        """
        rank = np.iinfo(np.int32).max if self.rank == "max" else int(self.rank)
        is_sparse, chi2 = sparse.issparse(known.features), self.metric == "chi2"
        instances, offsets = in_layout(queries.instances(), is_sparse), offsets_of(queries.sizes)
        check_metric(self.metric, instances)
        distances = np.empty((len(queries), len(known)), np.float32)
        witnesses = np.empty(distances.shape, np.int32)
        for part in _tiles(known):
            tile, sizes = known[part].instances(), known[part].sizes
            if is_sparse:
                by_feature = rows_of(in_layout(tile.T, True))
                arguments = None, (rows_of(instances), by_feature, _masses(by_feature, tile, chi2))
            else:
                arguments = (frozen(instances), frozen(tile.T)), None
            distances[:, part], witnesses[:, part] = _tile_distances(
                *arguments, offsets, offsets_of(sizes), chi2, rank
            )
        return (distances if chi2 else np.sqrt(distances, out=distances)), witnesses


def _tiles(bags: Bags) -> Iterator[slice]:
    is_sparse = sparse.issparse(bags.features)
    width = _SPARSE_TILE if is_sparse else int(np.clip(_DENSE_TILE // bags.n_features, 256, 2048))
    firsts = np.unique(offsets_of(bags.sizes)[:-1] // width, return_index=True)[1]
    return (slice(*ends) for ends in pairwise([*firsts, len(bags)]))


def _masses(by_feature: tuple, tile: sparse.csr_array, chi2: bool) -> np.ndarray:
    """Each instance's distance from zero, summed in the order of `_sparse_row`."""
    values = by_feature[0].astype(np.float64)
    return np.bincount(by_feature[1], values if chi2 else values**2, tile.shape[0]).astype(float)


@compiled
def _dense_row(
    queries: np.ndarray, tile: np.ndarray, row: int, chi2: bool, out: np.ndarray
) -> None:
    out.fill(0)
    for feature in range(len(tile)):
        value, others = queries[row, feature], tile[feature]
        if chi2:
            for other in range(len(out)):
                gap = value - others[other]
                out[other] += gap * gap / max(value + others[other], _TINY)
        else:
            for other in range(len(out)):
                gap = value - others[other]
                out[other] += gap * gap


@compiled
def _sparse_row(
    queries: tuple, by_feature: tuple, masses: np.ndarray, row: int, chi2: bool, out: np.ndarray
) -> None:
    """Visit only the features that two instances share, through an inverted index.

    Σ (a − b)² = Σ a² + Σ b² − 2 Σ ab, and Σ (a − b)² / (a + b) = Σ a + Σ b − 2 Σ 2ab / (a + b).
    """
    values, features, row_offsets = queries
    others, owners, feature_offsets = by_feature
    shared, means = np.zeros(len(out)), np.empty(len(out), np.float32)
    mass = 0.0
    for entry in range(row_offsets[row], row_offsets[row + 1]):
        value, feature = values[entry], features[entry]
        start = np.uint64(feature_offsets[feature])
        count = np.uint64(feature_offsets[feature + 1]) - start
        if chi2:
            mass += value
            for step in range(count):  # apart from the scatter, so that the division vectorises
                other = others[start + step]
                low, high = min(value, other), max(value, other)
                means[step] = low + low * (high - low) / (high + low)
            for step in range(count):
                shared[owners[start + step]] += means[step]
        else:
            wide = np.float64(value)
            mass += wide * wide
            for step in range(count):
                shared[owners[start + step]] += wide * others[start + step]
    for other in range(len(out)):
        out[other] = max(mass + masses[other] - 2 * shared[other], 0.0)


@compiled
def _ranked(values: np.ndarray, rank: int, order: np.ndarray) -> int:
    """The position of the rank-th smallest value, or of the largest. `order` is scratch space."""
    if rank >= len(values):
        last = 0
        for position in range(len(values)):
            if values[position] > values[last]:
                last = position
        return last
    for position in range(len(values)):
        slot = min(position, rank)
        while slot and values[order[slot - 1]] > values[position]:
            order[slot] = order[slot - 1]
            slot -= 1
        order[slot] = position
    return order[rank - 1]


@compiled
def _tile_distances(
    dense: tuple | None,
    indexed: tuple | None,
    offsets: np.ndarray,
    tile_offsets: np.ndarray,
    chi2: bool,
    rank: int,
) -> tuple[np.ndarray, np.ndarray]:
    n_queries, n_known, width = len(offsets) - 1, len(tile_offsets) - 1, tile_offsets[-1]
    distances = np.empty((n_queries, n_known), np.float32)
    witnesses = np.empty((n_queries, n_known), np.int32)
    pairs, to_query = np.empty(width, np.float32), np.empty(width, np.float32)
    closest = np.empty(width, np.int32)
    for query in range(n_queries):
        size = offsets[query + 1] - offsets[query]
        to_known = np.empty((n_known, size), np.float32)
        order = np.empty(max(size, width), np.int32)
        to_query.fill(np.inf)
        closest.fill(0)
        for instance in range(size):
            row = offsets[query] + instance
            if dense is not None:
                _dense_row(dense[0], dense[1], row, chi2, pairs)
            if indexed is not None:
                _sparse_row(indexed[0], indexed[1], indexed[2], row, chi2, pairs)
            for other in range(width):
                closer = pairs[other] < to_query[other]
                closest[other] = instance if closer else closest[other]
                to_query[other] = pairs[other] if closer else to_query[other]
            if rank > 1:  # at rank 1 the two directions are equal
                for bag in range(n_known):
                    least = np.float32(np.inf)
                    for column in range(tile_offsets[bag], tile_offsets[bag + 1]):
                        least = min(least, pairs[column])
                    to_known[bag, instance] = least
        for bag in range(n_known):
            start = tile_offsets[bag]
            other = start + _ranked(to_query[start : tile_offsets[bag + 1]], rank, order)
            distances[query, bag], witnesses[query, bag] = to_query[other], closest[other]
            if rank > 1:
                own = _ranked(to_known[bag], rank, order)
                if to_known[bag, own] >= to_query[other]:
                    distances[query, bag], witnesses[query, bag] = to_known[bag, own], own
    return distances, witnesses
