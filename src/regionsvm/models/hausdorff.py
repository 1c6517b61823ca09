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
import scipy

from regionsvm.bags import Bags, Matrix, is_sparse, offsets_of
from regionsvm.compiled import LANES, add_overlaps, compiled, frozen, in_registers, rows_of
from regionsvm.models.base import check_metric
from regionsvm.models.rows import in_layout

_TINY = np.float32(1e-37)  # makes 0 / 0 zero
_SPARSE_TILE = 1024  # instances whose running sums stay in the cache
_DENSE_TILE = 1 << 16  # values that fit the second-level cache


@dataclass(frozen=True)
class Hausdorff:
    """The distance Hₖ for k = `rank`.

    Examples
    --------
    >>> first, second = Bags.from_list([[[0], [10]]]), Bags.from_list([[[1], [4]]])
    >>> [Hausdorff(rank=rank).between(first, second)[0].item() for rank in (1, "max")]
    [1.0, 6.0]
    """

    metric: str = "euclidean"
    rank: int | str = 1

    def __post_init__(self) -> None:
        # Compiled code checks no bounds, and the rank may come from a stranger's model file.
        if self.rank != "max" and int(self.rank) < 1:
            raise ValueError(f"There is no Hausdorff distance of rank {self.rank}.")

    def between(self, queries: Bags, known: Bags) -> tuple[np.ndarray, np.ndarray]:
        """Two (n_queries, n_known) arrays: the float32 distances, and their witnesses.

        A witness is the query's instance in the pair that sets the distance. The arithmetic is
        dense or sparse as `known` is, whose values the caller has checked against the metric.
        """
        rank = np.iinfo(np.int32).max if self.rank == "max" else int(self.rank)
        sparse, chi2 = is_sparse(known.features), self.metric == "chi2"
        instances, offsets = in_layout(queries.instances(), sparse), offsets_of(queries.sizes)
        check_metric(self.metric, instances)
        distances = np.empty((len(queries), len(known)), np.float32)
        witnesses = np.empty(distances.shape, np.int32)
        rows = _in_lanes(instances, chi2) if sparse else frozen(instances)
        for part in _tiles(known):
            tile, sizes = known[part].instances(), known[part].sizes
            if sparse:
                by_feature = in_layout(tile.T, True)
                masses = _masses(by_feature.data, by_feature.indices, tile.shape[0], chi2)
                arguments: tuple = None, (rows, (*rows_of(by_feature), masses))
            else:
                arguments = (rows, frozen(tile.T)), None
            distances[:, part], witnesses[:, part] = _tile_distances(
                *arguments, offsets, offsets_of(sizes), chi2, rank
            )
        return (distances if chi2 else np.sqrt(distances, out=distances)), witnesses


def _tiles(bags: Bags) -> Iterator[slice]:
    dense_width = int(np.clip(_DENSE_TILE // bags.n_features, 256, 2048))
    width = _SPARSE_TILE if is_sparse(bags.features) else dense_width
    firsts = np.unique(offsets_of(bags.sizes)[:-1] // width, return_index=True)[1]
    return (slice(*ends) for ends in pairwise([*firsts, len(bags)]))


def _in_lanes(instances: Matrix, chi2: bool) -> tuple[np.ndarray, ...]:
    """Groups of `LANES` rows: for each feature that a group uses, all its rows' values."""
    count, width = instances.shape
    padding = scipy.sparse.csr_array((-count % LANES, width))
    padded = scipy.sparse.vstack([instances, padding], "csr", "f4")
    groups = padded.tobsr((LANES, 1)).sorted_indices()
    owners = np.repeat(np.arange(count), np.diff(instances.indptr))
    masses = _masses(instances.data, owners, count, chi2)
    lanes = groups.data.reshape(-1, LANES)
    return lanes, groups.indices.astype(np.int64), groups.indptr.astype(np.int64), masses


def _masses(values: np.ndarray, owners: np.ndarray, count: int, chi2: bool) -> np.ndarray:
    """Each instance's overlap with itself, with the roundings of `add_overlaps`."""
    overlaps = values * values / (values + values) if chi2 else values.astype(float) ** 2
    return np.bincount(owners, overlaps, count).astype(float)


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
    queries: tuple, tile: tuple, row: int, chi2: bool, overlaps: np.ndarray, out: np.ndarray
) -> None:
    """Visit only the features that instances share, through an inverted index.

    Σ (a − b)² = ⟨a, a⟩ + ⟨b, b⟩ − 2⟨a, b⟩ for the overlap ⟨a, b⟩ = Σ ab, and χ² is twice that for
    ⟨a, b⟩ = Σ ab / (a + b). The windows of an image share most words, so the first row of a group
    fills `overlaps` for all of it.
    """
    lanes, features, group_offsets, masses = queries
    values, owners, feature_offsets, tile_masses = tile
    group, lane = divmod(row, LANES)
    if lane == 0:
        overlaps.fill(0)
        for entry in range(group_offsets[group], group_offsets[group + 1]):
            own, feature = in_registers(lanes[entry]), features[entry]
            start = np.uint64(feature_offsets[feature])
            stop = np.uint64(feature_offsets[feature + 1])
            if chi2:
                for posting in range(start, stop):
                    add_overlaps(overlaps, owners[posting], own, values[posting], True)
            else:
                for posting in range(start, stop):
                    add_overlaps(overlaps, owners[posting], own, values[posting], False)
    for other in range(len(out)):
        gap = masses[row] + tile_masses[other] - 2 * overlaps[other, lane]
        out[other] = max(gap, 0.0) * (2 if chi2 else 1)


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
    closest, overlaps = np.empty(width, np.int32), np.empty((width, LANES))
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
                _sparse_row(indexed[0], indexed[1], row, chi2, overlaps, pairs)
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
