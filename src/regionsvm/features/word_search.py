"""The search for the nearest words, in 16-bit integers.

A processor multiplies these twice as quickly as float32, and the sums are exact. It takes them in
pairs, so the matrices here hold two neighbouring coordinates in each int32. A block of descriptors
is rounded, projected and compared with all the words while it stays in the cache.

This module imports Numba, so import it only where it is used.
"""

from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from regionsvm.compiled import compiled

LONGEST = 16_000  # Up to this norm, twice a word fits 16 bits and every score fits 32.
ROWS, BLOCK = 6, 128  # This many words meet this many descriptors at a time.
_LOWEST = -(2**31)
_SHORT, _INT = ir.IntType(16), ir.IntType(32)


def paired(rows: np.ndarray) -> np.ndarray:
    """Rows of whole numbers as pairs, in groups of `ROWS`. The padding is zero."""
    count, length = rows.shape
    padded = np.zeros((-(-count // ROWS), ROWS, length + length % 2), np.int16)
    padded.reshape(-1, padded.shape[2])[:count, :length] = rows
    return padded.view(np.int32)


@compiled
def search(
    descriptors: np.ndarray,
    scale: np.float32,
    axes: np.ndarray,
    axis_scale: np.float32,
    doubled: np.ndarray,
    squares: np.ndarray,
) -> np.ndarray:
    """The first word with the highest 2x·w − ‖w‖², or −1 for a descriptor that is too long.

    `axes` and the `doubled` words are `paired`. Without axes, there is no projection.
    """
    count, length = descriptors.shape
    shorts = np.zeros(length + length % 2, np.int16)
    pairs = shorts.view(np.int32)
    rounded, products = _aligned(len(pairs)), _aligned(ROWS)
    points = _aligned(len(axes) * ROWS // 2) if len(axes) else rounded
    offsets = np.full(len(doubled) * ROWS, _LOWEST, np.int32)  # The padding never wins.
    for word in range(len(squares)):
        offsets[word] = -squares[word]
    best, winners = np.empty(BLOCK, np.int32), np.empty(BLOCK, np.int32)
    found = np.zeros(count, np.intp)
    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start)
        for n in range(size):
            square = np.float32(0)
            for k in range(length):
                value = np.rint(descriptors[start + n, k] * scale)
                square += value * value
                shorts[k] = np.int32(value)
            for k in range(len(pairs)):
                rounded[k, n] = pairs[k]
            if not square <= LONGEST**2:
                found[start + n] = -1
        for group in range(len(axes)):
            _multiply(axes, group, rounded, products)
            for row in range(0, ROWS, 2):
                for n in range(BLOCK):
                    low = np.int32(np.rint(np.float32(products[row, n]) * axis_scale))
                    high = np.int32(np.rint(np.float32(products[row + 1, n]) * axis_scale))
                    points[(group * ROWS + row) // 2, n] = (high << 16) | (low & 0xFFFF)
        best.fill(_LOWEST)
        for group in range(len(doubled)):
            _multiply(doubled, group, points, products)
            for n in range(BLOCK):
                top, winner = best[n], winners[n]
                for row in range(ROWS):
                    word = group * ROWS + row
                    score = np.int32(products[row, n] + offsets[word])
                    winner = np.int32(word) if score > top else winner
                    top = max(top, score)
                best[n], winners[n] = top, winner
        for n in range(size):
            found[start + n] |= winners[n]
    return found


@compiled
def _aligned(rows: int) -> np.ndarray:
    """(rows, BLOCK) zeros, placed so that no vector straddles two lines of the cache."""
    memory = np.zeros(rows * BLOCK + 16, np.int32)
    start = (16 - np.int64(memory.ctypes.data) // 4) % 16
    return memory[start : start + rows * BLOCK].reshape(rows, BLOCK)


def _multiply(rows: np.ndarray, group: int, columns: np.ndarray, out: np.ndarray) -> None:
    """`rows[group] @ columns`, for pairs. Compiled code runs `_multiply_in_registers` instead."""
    left, right = rows[group].view(np.int16), columns.T.copy().view(np.int16)
    out[:] = left.astype(np.int32) @ right[:, : left.shape[1]].T


@overload(_multiply)
def _compiled_multiply(rows: Any, group: Any, columns: Any, out: Any) -> Any:
    def in_registers(rows: Any, group: Any, columns: Any, out: Any) -> Any:
        _multiply_in_registers(rows[group], columns, out)

    return in_registers


@intrinsic
def _multiply_in_registers(_: Any, rows: Any, columns: Any, out: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        features = context.codegen().magic_tuple()[2].split(",")
        lanes = 16 if "+avx512bw" in features else 8
        vector, index = ir.VectorType(_INT, lanes), cgutils.intp_t
        left, right, result = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args, arguments, strict=True)
        )
        depth = builder.extract_value(left.shape, 1)

        def vector_at(array: Any, row: Any, first: Any, half: int) -> Any:
            place = builder.add(builder.mul(row, index(BLOCK // lanes)), first)
            vectors = builder.bitcast(array.data, vector.as_pointer())
            return builder.gep(vectors, [builder.add(place, index(half))])

        # Two vectors of sums for each row, and the operands, fill the 16 registers of AVX2.
        with cgutils.for_range_slice(builder, *map(index, (0, BLOCK // lanes, 2))) as (first, _):
            tile = product(range(ROWS), range(2))
            sums = {place: cgutils.alloca_once_value(builder, vector(None)) for place in tile}
            with cgutils.for_range(builder, depth) as loop:
                for (row, half), total in sums.items():
                    place = builder.add(builder.mul(index(row), depth), loop.index)
                    pair = builder.load(builder.gep(left.data, [place]))
                    one = builder.insert_element(vector(None), pair, _INT(0))
                    a = builder.shuffle_vector(one, one, vector(None))
                    b = builder.load(vector_at(right, loop.index, first, half), align=4)
                    builder.store(
                        _add_products(builder, features, builder.load(total), a, b), total
                    )
            for (row, half), total in sums.items():
                builder.store(builder.load(total), vector_at(result, index(row), first, half), 4)

    return types.void(rows, columns, out), generate


def _add_products(builder: Any, features: list[str], total: Any, *operands: Any) -> Any:
    """Add the two products of each lane's pairs. LLVM turns this into VNNI where it can."""
    vector = total.type
    shorts = ir.VectorType(_SHORT, 2 * vector.count)
    a, b = (builder.bitcast(operand, shorts) for operand in operands)
    if "+avx2" in features:
        name = "llvm.x86.avx512.pmaddw.d.512" if vector.count == 16 else "llvm.x86.avx2.pmadd.wd"
        kind = ir.FunctionType(vector, [shorts, shorts])
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.add(total, builder.call(function, [a, b]))
    for half in range(2):
        lanes = vector(list(range(half, shorts.count, 2)))
        wide = [builder.sext(builder.shuffle_vector(v, v, lanes), vector) for v in (a, b)]
        total = builder.add(total, builder.mul(*wide))
    return total
