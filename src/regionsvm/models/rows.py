"""A row's dot product and a row's addition, for dense and sparse matrices alike.

Compiled code takes a matrix as `rows_of(matrix)`, and touches it through these functions only.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}}


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that memory maps and plain arrays share one compiled version."""
    view = np.ascontiguousarray(array).view(np.ndarray)
    view.flags.writeable = False
    return view


def rows_of(matrix: Any) -> Any:
    if isinstance(matrix, np.ndarray):
        # Numba has no float16, so its bits travel as integers.
        return frozen(matrix.view(np.uint16) if matrix.dtype == np.float16 else matrix)
    # Unsigned columns spare Numba a test for negative indices on every entry.
    columns = matrix.indices.view(f"u{matrix.indices.itemsize}")
    return frozen(matrix.data), frozen(columns), frozen(matrix.indptr)


@intrinsic
def _as_float(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if value == types.uint16:
            return builder.fpext(builder.bitcast(arguments[0], ir.HalfType()), ir.FloatType())
        return context.cast(builder, arguments[0], value, types.float32)

    return types.float32(value), generate


def row_dot(rows: Any, row: int, vector: np.ndarray) -> float:
    """rows[row] · vector"""
    raise NotImplementedError("only compiled code can call this")


def row_add(rows: Any, row: int, factor: float, vector: np.ndarray) -> None:
    """vector += factor × rows[row]"""
    raise NotImplementedError("only compiled code can call this")


@overload(row_dot, jit_options=_OPTIONS)
def _row_dot(rows: Any, row: Any, vector: Any) -> Any:
    def dense(rows: Any, row: Any, vector: Any) -> Any:
        values = rows[row]
        total = np.float32(0)
        for column in range(len(values)):
            total += _as_float(values[column]) * vector[column]
        return total

    def sparse(rows: Any, row: Any, vector: Any) -> Any:
        data, columns, offsets = rows
        total = np.float32(0)
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            total += data[entry] * vector[columns[entry]]
        return total

    return dense if isinstance(rows, types.Array) else sparse


@overload(row_add, jit_options=_OPTIONS)
def _row_add(rows: Any, row: Any, factor: Any, vector: Any) -> Any:
    def dense(rows: Any, row: Any, factor: Any, vector: Any) -> Any:
        values = rows[row]
        scale = np.float32(factor)
        for column in range(len(values)):
            vector[column] += scale * _as_float(values[column])

    def sparse(rows: Any, row: Any, factor: Any, vector: Any) -> Any:
        data, columns, offsets = rows
        scale = np.float32(factor)
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            vector[columns[entry]] += scale * data[entry]

    return dense if isinstance(rows, types.Array) else sparse


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # to read, into every level, as data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *flags)])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, *flags])

    return types.void(array, types.intp), generate


def row_prefetch(rows: Any, row: int) -> None:
    """Ask for a sparse row that will soon be read. The processor foresees dense ones itself."""
    raise NotImplementedError("only compiled code can call this")


@overload(row_prefetch)
def _row_prefetch(rows: Any, row: Any) -> Any:
    def dense(rows: Any, row: Any) -> Any:
        pass

    def sparse(rows: Any, row: Any) -> Any:
        data, columns, offsets = rows
        for entry in range(offsets[row], offsets[row + 1], 16):
            _prefetch(data, entry)
            _prefetch(columns, entry)

    return dense if isinstance(rows, types.Array) else sparse
