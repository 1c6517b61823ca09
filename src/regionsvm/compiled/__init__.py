"""Functions that Numba compiles, and the operations on rows that they share.

Importing Numba takes a third of a second, so that waits for the first call of a compiled function.
Compiled code runs the versions of the row operations in `native.py`. The versions here define
them, and run under `NUMBA_DISABLE_JIT=1`, so that a debugger can step through everything.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any

import numpy as np

LANES = 8  # the width of `add_overlaps`


class _Compiled:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        update_wrapper(self, function)

    @cached_property
    def _dispatcher(self) -> Any:
        from regionsvm.compiled.native import dispatcher_of

        return dispatcher_of(self._function)

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this when one compiled function calls another."""
        return self._dispatcher._numba_type_

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._dispatcher(*arguments, **keywords)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile at the first call, or load from the cache.

    The function may call the row operations, and compiled functions of its own file. The cache
    would miss an edit to any other callee.
    """
    return _Compiled(function)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that memory maps and plain arrays share one compiled version."""
    view = np.ascontiguousarray(array).view(np.ndarray)
    view.flags.writeable = False
    return view


def rows_of(matrix: Any) -> Any:
    """A dense or sparse matrix in the form that the row operations take."""
    if isinstance(matrix, np.ndarray):
        # Numba has no float16, so its bits travel as integers.
        return frozen(matrix.view(np.uint16) if matrix.dtype == np.float16 else matrix)
    # Unsigned columns spare Numba a test for negative indices on every entry.
    columns = matrix.indices.view(f"u{matrix.indices.itemsize}")
    return frozen(matrix.data), frozen(columns), frozen(matrix.indptr)


def row_dot(rows: Any, row: int, vector: np.ndarray) -> float:
    """The product of `rows[row]` with `vector`."""
    columns, values = _entries(rows, row)
    return float(values @ vector[columns])


def rows_dot(rows: Any, one: int, other: int) -> float:
    """The product of two rows. The columns of a sparse row must be sorted."""
    (columns, values), (other_columns, other_values) = _entries(rows, one), _entries(rows, other)
    if not isinstance(rows, np.ndarray):
        _, here, there = np.intersect1d(columns, other_columns, return_indices=True)
        values, other_values = values[here], other_values[there]
    return float(values @ other_values)


def row_add(rows: Any, row: int, factor: float, vector: np.ndarray) -> None:
    """Add `factor` times `rows[row]` to `vector`."""
    columns, values = _entries(rows, row)
    vector[columns] += np.float32(factor) * values


def prefetch(array: np.ndarray, index: int) -> None:
    """Tell the processor that `array[index]` will soon be read."""


def row_prefetch(rows: Any, row: int) -> None:
    """Tell the processor that a row will soon be read."""


def in_registers(lanes: np.ndarray) -> Any:
    """`LANES` values as a tuple, which compiled code reads from memory only once."""
    return tuple(lanes)


def add_overlaps(sums: np.ndarray, row: int, lanes: Any, b: np.float32, chi2: bool) -> None:
    """Add ab, or ab / (a + b) for `chi2`, to `sums[row]`, for each a in `lanes`."""
    a = np.float32(lanes)
    sums[row] += a * b / (a + b) if chi2 else a.astype(float) * b


def _entries(rows: Any, row: int) -> tuple[Any, np.ndarray]:
    if isinstance(rows, np.ndarray):
        values = rows[row].view(np.float16) if rows.dtype == np.uint16 else rows[row]
        return slice(None), values.astype(np.float32)
    data, columns, offsets = rows
    return columns[offsets[row] : offsets[row + 1]], data[offsets[row] : offsets[row + 1]]
