"""What the learners that measure closeness between instances share."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from regionsvm.bags import Bags, Matrix
from regionsvm.errors import UserError

METRICS = ("euclidean", "chi2")
_SPARSE_BELOW = 0.25  # the share of non-zeros under which skipping zeros beats vector arithmetic


def check_metric(metric: str, instances: Matrix) -> None:
    if metric not in METRICS:
        raise UserError(f"metric must be one of {METRICS}, not {metric!r}.")
    if metric == "chi2" and instances.min() < 0:
        raise UserError("The chi2 metric compares histograms, but a feature is negative.")


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise UserError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def in_layout(matrix: Matrix, is_sparse: bool) -> Matrix:
    """`matrix` as a dense array, or as a `csr_array` with sorted 32-bit columns."""
    if not is_sparse:
        return np.ascontiguousarray(matrix.toarray() if sparse.issparse(matrix) else matrix)
    matrix = sparse.csr_array(matrix)
    if not matrix.has_canonical_format or not matrix.data.all():
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix, np.int32)
    return matrix


def in_best_layout(matrix: Matrix) -> Matrix:
    """Dense or sparse by its values alone, so that a model does not depend on how they came."""
    values = matrix.data if sparse.issparse(matrix) else matrix
    cells = matrix.shape[0] * matrix.shape[1]
    return in_layout(matrix, np.count_nonzero(values != 0) < _SPARSE_BELOW * cells)


def plain_bags(instances: Matrix, offsets: np.ndarray) -> Bags:
    """Bags without edges over rows that are already checked."""
    no_edges = np.zeros((0, 2), np.int32), np.zeros(0, np.float32), np.zeros(len(offsets), np.int64)
    return Bags(instances, offsets, *no_edges, None, np.arange(len(offsets) - 1))
