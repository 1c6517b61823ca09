"""The rows of dense and sparse matrices: their layouts, products and sums.

Products never copy their rows. Unlike those of BLAS, each depends on its own row alone, whatever
the batch and the number of threads.
"""

from typing import Any

import numpy as np
import scipy

from regionsvm.bags import Bags, Matrix, is_sparse, offsets_of
from regionsvm.compiled import compiled, frozen, row_add, row_dot, rows_dot, rows_of

_SPARSE_BELOW = 0.25  # the share of non-zeros under which skipping zeros beats vector arithmetic
_TILE = 8  # rows that stay in the cache while they meet every vector


def in_layout(matrix: Matrix, sparse: bool) -> Matrix:
    """`matrix` as a dense array, or as a `csr_array` with sorted 32-bit columns."""
    if not sparse:
        return np.ascontiguousarray(matrix.toarray() if is_sparse(matrix) else matrix)
    matrix = scipy.sparse.csr_array(matrix)
    if not matrix.has_canonical_format or not matrix.data.all():
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    matrix.indices, matrix.indptr = scipy.sparse.safely_cast_index_arrays(matrix, np.int32)
    return matrix


def in_best_layout(matrix: Matrix) -> Matrix:
    """Dense or sparse by its values alone, so that a model does not depend on how they came."""
    values = matrix.data if is_sparse(matrix) else matrix
    cells = matrix.shape[0] * matrix.shape[1]
    return in_layout(matrix, np.count_nonzero(values != 0) < _SPARSE_BELOW * cells)


def project(matrix: Matrix, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """`matrix[rows] @ vectors.T`"""
    # Compiled code checks no bounds, and the vectors may come from a stranger's model file.
    if vectors.shape[1:] != matrix.shape[1:]:
        raise ValueError(f"Weights of shape {vectors.shape} do not fit {matrix.shape[1]} features.")
    products = np.empty((len(rows), len(vectors)))
    _project(rows_of(matrix), frozen(rows), frozen(vectors.astype(np.float32)), products)
    return products


def squared_norms(matrix: Matrix, rows: np.ndarray) -> np.ndarray:
    norms = np.empty(len(rows))
    _squared_norms(rows_of(matrix), frozen(rows), norms)
    return norms


def moments(matrix: Matrix, rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The weighted mean of the rows, and their mean squared distance from it."""
    total, weights = np.zeros(matrix.shape[1]), weights.astype(float)
    _add_rows(rows_of(matrix), frozen(rows), weights, total)
    mean, square = total / weights.sum(), np.average(squared_norms(matrix, rows), weights=weights)
    return mean, float(max(square - np.square(mean).sum(), 0))


def weighted_sums(bags: Bags, factors: np.ndarray, out: np.ndarray, slots: np.ndarray) -> None:
    """Set `out[slots[m], k]` to the sum over bag m of `factors[i, k]` × instance i."""
    _weighted_sums(rows_of(bags.features), bags.starts, bags.stops, frozen(factors), out, slots)


def instance_sums(bags: Bags) -> np.ndarray:
    sums = np.empty((len(bags), 1, bags.n_features), np.float32)
    weighted_sums(bags, np.ones((bags.sizes.sum(), 1)), sums, np.arange(len(bags)))
    return sums[:, 0]


def best_instances(scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each bag, the position in `scores` of its first highest score."""
    starts = offsets_of(sizes)[:-1]
    best = np.flatnonzero(scores == np.repeat(np.maximum.reduceat(scores, starts), sizes))
    return best[np.searchsorted(best, starts)]


@compiled
def _project(matrix: Any, rows: np.ndarray, vectors: np.ndarray, products: np.ndarray) -> None:
    for start in range(0, len(rows), _TILE):
        for k in range(len(vectors)):
            vector = vectors[k]
            for i in range(start, min(start + _TILE, len(rows))):
                products[i, k] = row_dot(matrix, rows[i], vector)


@compiled
def _squared_norms(matrix: Any, rows: np.ndarray, norms: np.ndarray) -> None:
    for i in range(len(rows)):
        norms[i] = rows_dot(matrix, rows[i], rows[i])


@compiled
def _add_rows(matrix: Any, rows: np.ndarray, factors: np.ndarray, total: np.ndarray) -> None:
    for i in range(len(rows)):
        row_add(matrix, rows[i], factors[i], total)


@compiled
def _weighted_sums(
    matrix: Any,
    starts: np.ndarray,
    stops: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
    slots: np.ndarray,
) -> None:
    done = 0
    for bag in range(len(starts)):
        for k in range(factors.shape[1]):
            total = out[slots[bag], k]
            for column in range(len(total)):
                total[column] = 0
            for i in range(stops[bag] - starts[bag]):
                if factors[done + i, k] != 0:
                    row_add(matrix, starts[bag] + i, factors[done + i, k], total)
        done += stops[bag] - starts[bag]
