"""Products of chosen rows, without copying them.

Each result depends on its own row alone, whatever the batch and the threads; BLAS's do not.
"""

from typing import Any

import numpy as np

from regionsvm.bags import Bags, Matrix
from regionsvm.compiled import compiled
from regionsvm.models.rows import frozen, row_add, row_dot, rows_of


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
    _squared_norms(rows_of(matrix), frozen(rows), np.zeros(matrix.shape[1], np.float32), norms)
    return norms


def weighted_sums(bags: Bags, factors: np.ndarray, out: np.ndarray, slots: np.ndarray) -> None:
    """Set `out[slots[m], k]` to the sum over bag m of `factors[i, k]` × instance i."""
    _weighted_sums(rows_of(bags.features), bags.starts, bags.stops, frozen(factors), out, slots)


def instance_sums(bags: Bags) -> np.ndarray:
    sums = np.empty((len(bags), 1, bags.n_features), np.float32)
    weighted_sums(bags, np.ones((bags.sizes.sum(), 1)), sums, np.arange(len(bags)))
    return sums[:, 0]


@compiled
def _project(matrix: Any, rows: np.ndarray, vectors: np.ndarray, products: np.ndarray) -> None:
    for k in range(len(vectors)):
        vector = vectors[k]
        for i in range(len(rows)):
            products[i, k] = row_dot(matrix, rows[i], vector)


@compiled
def _squared_norms(matrix: Any, rows: np.ndarray, scratch: np.ndarray, norms: np.ndarray) -> None:
    for i in range(len(rows)):
        row_add(matrix, rows[i], 1.0, scratch)
        norms[i] = row_dot(matrix, rows[i], scratch)
        row_add(matrix, rows[i], -1.0, scratch)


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
