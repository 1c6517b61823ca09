"""Everything that uses Numba directly: its cache, and the machine code of the row operations."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, overload
from numba.np.unsafe.ndarray import to_fixed_tuple

from regionsvm.compiled import (
    LANES,
    add_overlaps,
    in_registers,
    prefetch,
    row_add,
    row_dot,
    row_prefetch,
    rows_dot,
)
from regionsvm.files import content_hash, exclusive

# Reordering sums lets loops vectorise. Infinities and NaN keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}}
# The row operations allocate nothing, and counting references would slow short rows down.
_INLINED = _OPTIONS | {"forceinline": True, "_nrt": False}
_THIS_FILE = content_hash(Path(__file__).read_bytes())
_LINE = 64  # bytes in a cache line
_LINES_AHEAD = 24  # The processor foresees the rest of a longer row by itself.
_INT = ir.IntType(32)
with np.errstate(invalid="ignore"):  # some of the bit patterns are NaN
    _HALVES = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


class _SharedCache(FunctionCache):
    def save_overload(self, signature: Any, data: Any) -> None:
        # Two jobs that save different signatures at once would pick the same file name.
        with suppress(OSError), exclusive(Path(self.cache_path) / "numba.lock"):
            super().save_overload(signature, data)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # Numba watches only a function's own file, and other files call the operations here.
        return (*super()._index_key(signature, codegen), _THIS_FILE)


def dispatcher_of(function: Callable[..., Any]) -> Any:
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", **_OPTIONS)
    # Where no folder can be written, each process compiles for itself.
    with suppress(RuntimeError):
        dispatcher._cache = _SharedCache(function)
    return dispatcher


@intrinsic
def _as_float(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if value != types.uint16:
            return context.cast(builder, arguments[0], value, types.float32)
        machine, _, features = context.codegen().magic_tuple()
        if "+f16c" in features or machine.startswith(("aarch64", "arm64")):
            return builder.fpext(builder.bitcast(arguments[0], ir.HalfType()), ir.FloatType())
        # Without an instruction for it, LLVM would call a function that Numba does not link.
        return context.compile_internal(builder, lambda bits: _HALVES[bits], signature, arguments)

    return types.float32(value), generate


@overload(row_dot, jit_options=_INLINED)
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


@overload(rows_dot, jit_options=_INLINED)
def _rows_dot(rows: Any, one: Any, other: Any) -> Any:
    def dense(rows: Any, one: Any, other: Any) -> Any:
        values, other_values = rows[one], rows[other]
        total = np.float32(0)
        for column in range(len(values)):
            total += _as_float(values[column]) * _as_float(other_values[column])
        return total

    def sparse(rows: Any, one: Any, other: Any) -> Any:
        data, columns, offsets = rows
        total = np.float32(0)
        if one == other:
            for entry in range(np.uint64(offsets[one]), np.uint64(offsets[one + 1])):
                total += data[entry] * data[entry]
            return total
        here, there = np.int64(offsets[one]), np.int64(offsets[other])
        while here < offsets[one + 1] and there < offsets[other + 1]:
            column, other_column = columns[here], columns[there]
            if column == other_column:
                total += data[here] * data[there]
            here, there = here + (column <= other_column), there + (other_column <= column)
        return total

    return dense if isinstance(rows, types.Array) else sparse


@overload(row_add, jit_options=_INLINED)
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
        flags = [_INT(flag) for flag in (0, 3, 1)]  # to read, into every level, as data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *flags)])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, *flags])

    return types.void(array, types.intp), generate


@overload(prefetch, jit_options=_INLINED)
def _entry_prefetch(array: Any, index: Any) -> Any:
    def entry(array: Any, index: Any) -> Any:
        _prefetch(array, index)

    return entry


@overload(row_prefetch, jit_options=_INLINED)
def _row_prefetch(rows: Any, row: Any) -> Any:
    def dense(rows: Any, row: Any) -> Any:
        start, step = row * rows.shape[1], _LINE // rows.itemsize
        for entry in range(start, start + min(rows.shape[1], _LINES_AHEAD * step), step):
            _prefetch(rows, entry)

    def sparse(rows: Any, row: Any) -> Any:
        data, columns, offsets = rows
        for entry in range(offsets[row], offsets[row + 1], 16):
            _prefetch(data, entry)
            _prefetch(columns, entry)

    return dense if isinstance(rows, types.Array) else sparse


@overload(in_registers)
def _in_registers(lanes: Any) -> Any:
    def fixed(lanes: Any) -> Any:
        return to_fixed_tuple(lanes, LANES)

    return fixed


@intrinsic(prefer_literal=True)
def _add_vector(_: Any, sums: Any, row: Any, lanes: Any, value: Any, chi2: Any) -> Any:
    """`add_overlaps` as one vector operation, since Numba leaves so short a loop scalar."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        narrow, wide = (ir.VectorType(kind, LANES) for kind in (ir.FloatType(), ir.DoubleType()))
        a = b = narrow(ir.Undefined)
        for lane in range(LANES):
            a = builder.insert_element(a, builder.extract_value(arguments[2], lane), _INT(lane))
            b = builder.insert_element(b, arguments[3], _INT(lane))
        if chi2.literal_value:
            overlaps = builder.fpext(builder.fdiv(builder.fmul(a, b), builder.fadd(a, b)), wide)
        else:
            overlaps = builder.fmul(builder.fpext(a, wide), builder.fpext(b, wide))
        data = context.make_array(sums)(context, builder, arguments[0]).data
        target = builder.gep(builder.bitcast(data, wide.as_pointer()), [arguments[1]])
        builder.store(builder.fadd(builder.load(target, align=8), overlaps), target, align=8)

    return types.void(sums, types.uint64, lanes, value, chi2), generate


@overload(add_overlaps, prefer_literal=True, jit_options=_INLINED)
def _add_overlaps(sums: Any, row: Any, lanes: Any, b: Any, chi2: Any) -> Any:
    def vectorised(sums: Any, row: Any, lanes: Any, b: Any, chi2: Any) -> Any:
        _add_vector(sums, row, lanes, b, chi2)

    return vectorised
