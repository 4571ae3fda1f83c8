"""Vector operations for the Numba kernels. Their arrays have a multiple of ``BLOCK`` entries."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from ribs_qdhf.compiling import compiled

BLOCK = 64
LIST_STEP = 16

_INLINED_FROM = (Path(__file__).with_name(name) for name in ("simd.py", "point_index.py", "point_scan.py"))
_DIGEST = zlib.crc32(b"".join(map(Path.read_bytes, _INLINED_FROM)))


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles ``function`` on first use, and caches it on disk."""
    # Numba watches only a kernel's own file. It names the cache after this, so edits to the others count too.
    function.__qualname__ += f"_{_DIGEST:08x}"
    return compiled(nogil=True, error_model="numpy")(function)


# Numba's atomic reference counts would cost more than the work in these. So none may return an array.
inlined = njit(
    error_model="numpy", forceinline=True, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True
)


class _Vectors:
    """Emits operations on ``width`` floats at once, which LLVM does not find in plain loops."""

    def __init__(self, context: Any, builder: Any, width: int) -> None:
        self.context, self.builder, self.kind = context, builder, ir.VectorType(ir.FloatType(), width)

    def array(self, kind: Any, value: Any) -> Any:
        return self.context.make_array(kind)(self.context, self.builder, value)

    def address(self, kind: Any, array: Any, start: Any) -> Any:
        return self.builder.gep(self.array(kind, array).data, [start])

    def read(self, kind: Any, value: Any, start: Any = None) -> Any:
        """Reads an array from a flat ``start``, or repeats a scalar."""
        if isinstance(kind, types.Array):
            address = self.builder.bitcast(self.address(kind, value, start), self.kind.as_pointer())
            return self.builder.load(address, align=4)
        first = self.builder.insert_element(self.kind(None), value, ir.IntType(32)(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), self.kind.count)(None))

    def write(self, kind: Any, array: Any, start: Any, vector: Any) -> None:
        address = self.builder.bitcast(self.address(kind, array, start), self.kind.as_pointer())
        self.builder.store(vector, address, align=4)

    def pick(self, comparison: str, a: Any, b: Any) -> Any:
        """The minimum for ``"<"``, and the maximum for ``">"``."""
        return self.builder.select(self.builder.fcmp_ordered(comparison, a, b), a, b)

    def call(self, name: str, *vectors: Any) -> Any:
        signature = ir.FunctionType(self.kind, [self.kind] * len(vectors))
        callee = cgutils.get_or_insert_function(
            self.builder.module, signature, f"llvm.{name}.v{self.kind.count}f32"
        )
        return self.builder.call(callee, vectors)


def _on_vectors(width: int, emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, _, given: emit(builder, _Vectors(context, builder, width), *given)


@intrinsic
def measure_block(
    typing: Any, points: Any, rows: Any, slots: Any, wrap: Any, slot: Any, start: Any, out: Any
) -> Any:
    """Writes the squared distances from ``slot`` to the block at ``start``, of ``(rows, slots)`` points."""

    def emit(builder: Any, vectors: _Vectors, table: Any, rows: Any, slots: Any, *given: Any) -> None:
        wrap, slot, start, result = given
        total = cgutils.alloca_once_value(builder, vectors.read(points, table, start))
        with cgutils.for_range(builder, rows, start=rows.type(1)) as loop:
            row = builder.mul(loop.index, slots)
            here = vectors.read(
                types.float32, builder.load(vectors.address(points, table, builder.add(row, slot)))
            )
            gap = vectors.call(
                "fabs", builder.fsub(vectors.read(points, table, builder.add(row, start)), here)
            )
            gap = builder.select(wrap, vectors.pick("<", builder.fsub(vectors.kind(1.0), gap), gap), gap)
            builder.store(vectors.call("fmuladd", gap, gap, builder.load(total)), total)
        vectors.write(out, result, start, builder.load(total))

    whole = types.intp
    return types.none(points, whole, whole, types.boolean, whole, whole, out), _on_vectors(BLOCK, emit)


@intrinsic
def measure_boxes(typing: Any, lows: Any, highs: Any, start: Any, point: Any, out: Any) -> Any:
    """Writes the squared distances from ``point`` to the block at ``start``, of ``(axes, n)`` corners.

    With None for ``highs``, the boxes are points. Even after rounding, no box is further than a point in it.
    """

    def emit(builder: Any, vectors: _Vectors, low: Any, high: Any, start: Any, at: Any, result: Any) -> None:
        axes, width = cgutils.unpack_tuple(builder, vectors.array(lows, low).shape)

        def square(axis: Any) -> Any:
            row = builder.add(builder.mul(axis, width), start)
            here = vectors.read(types.float32, builder.load(vectors.address(point, at, axis)))
            gap = builder.fsub(vectors.read(lows, low, row), here)
            if highs != types.none:
                gap = vectors.pick(">", gap, builder.fsub(here, vectors.read(highs, high, row)))
                gap = vectors.pick(">", gap, vectors.kind(0.0))
            return builder.fmul(gap, gap)

        # Axes are summed in pairs. Saved archives hold distances that were rounded in that order.
        total = cgutils.alloca_once_value(builder, vectors.kind(0.0))
        with cgutils.for_range_slice(builder, axes.type(0), axes, axes.type(2)) as (axis, _):
            pair, second = cgutils.alloca_once_value(builder, square(axis)), builder.add(axis, axes.type(1))
            with builder.if_then(builder.icmp_signed("<", second, axes)):
                builder.store(builder.fadd(builder.load(pair), square(second)), pair)
            builder.store(builder.fadd(builder.load(total), builder.load(pair)), total)
        vectors.write(out, result, start, builder.load(total))

    return types.none(lows, highs, types.intp, point, out), _on_vectors(BLOCK, emit)


def _extreme(operation: str) -> Any:
    """Floats that are not negative sort as their bits do, and integers are quicker to compare."""

    @intrinsic
    def reduce(typing: Any, values: Any, start: Any) -> Any:
        def emit(builder: Any, vectors: _Vectors, array: Any, start: Any) -> Any:
            bits = builder.bitcast(vectors.read(values, array, start), ir.VectorType(ir.IntType(32), BLOCK))
            name = f"llvm.vector.reduce.{operation}.v{BLOCK}i32"
            signature = ir.FunctionType(ir.IntType(32), [bits.type])
            found = builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [bits])
            return builder.bitcast(found, ir.FloatType())

        return types.float32(values, types.intp), _on_vectors(BLOCK, emit)

    return reduce


# Of the block at a start. Negative values are passed over, unless there are no others.
block_min, block_max = _extreme("umin"), _extreme("smax")


@intrinsic
def at_most(typing: Any, values: Any, limits: Any, start: Any) -> Any:
    """One bit for each value in the block at ``start``: whether it is at most its float32 limit."""

    def emit(builder: Any, vectors: _Vectors, left: Any, right: Any, start: Any) -> Any:
        within = builder.fcmp_ordered(
            "<=", vectors.read(values, left, start), vectors.read(limits, right, start)
        )
        return builder.bitcast(within, ir.IntType(BLOCK))

    return types.int64(values, limits, types.intp), _on_vectors(BLOCK, emit)


@intrinsic
def lower(typing: Any, least: Any, at: Any, values: Any, start: Any) -> Any:
    """Lowers the block of ``least`` at ``at`` to the block of ``values`` at ``start``, where that is less."""

    def emit(builder: Any, vectors: _Vectors, left: Any, at: Any, right: Any, start: Any) -> None:
        vectors.write(
            least,
            left,
            at,
            vectors.pick("<", vectors.read(least, left, at), vectors.read(values, right, start)),
        )

    return types.none(least, types.intp, values, types.intp), _on_vectors(BLOCK, emit)


@intrinsic
def shift(typing: Any, lists: Any, start: Any, by: Any, value: Any) -> Any:
    """Inserts ``value`` (``by`` -1) or removes it (``by`` 1), in ``LIST_STEP`` entries of a sorted list."""

    def emit(builder: Any, vectors: _Vectors, table: Any, start: Any, by: Any, value: Any) -> None:
        here, value = vectors.read(lists, table, start), vectors.read(types.float32, value)
        moved = vectors.pick(">", vectors.read(lists, table, builder.add(start, by)), value)
        vectors.write(
            lists, table, start, builder.select(builder.fcmp_ordered("<", here, value), here, moved)
        )

    return types.none(lists, types.intp, types.intp, types.float32), _on_vectors(LIST_STEP, emit)


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, given: builder.cttz(given[0], ir.IntType(1)(0))


@intrinsic
def _bit_count(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, given: builder.ctpop(given[0])


@intrinsic
def sum_roots(typing: Any, lists: Any, start: Any, count: Any) -> Any:
    """The sum of the square roots of the first ``count`` of the ``LIST_STEP`` entries from ``start``."""

    def emit(builder: Any, vectors: _Vectors, table: Any, start: Any, count: Any) -> Any:
        wanted = builder.fcmp_ordered(
            "<", vectors.kind(list(range(LIST_STEP))), vectors.read(types.float32, count)
        )
        total = vectors.call(
            "sqrt", builder.select(wanted, vectors.read(lists, table, start), vectors.kind(0.0))
        )
        for step in (8, 4, 2, 1):
            swapped = ir.VectorType(ir.IntType(32), LIST_STEP)([lane ^ step for lane in range(LIST_STEP)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, swapped))
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float32(lists, types.intp, types.float32), _on_vectors(LIST_STEP, emit)


@inlined
def find_at_most(distances: np.ndarray, top: int, limits: Any, found: np.ndarray) -> int:
    """Lists those of the first ``top`` distances that are at most their limit, and returns how many.

    ``found`` needs room for four more than that.
    """
    count = 0
    for start in range(0, top, BLOCK):
        bits = at_most(distances, limits, start)
        at, count = count, count + _bit_count(bits)
        # Writing a few too many is quicker than a branch that cannot be predicted.
        while True:
            for _ in range(4):
                found[np.uint64(at)] = start + lowest_bit(bits)
                at, bits = at + 1, bits & (bits - 1)
            if not bits:
                break
    return count


@inlined
def count_at_most(values: np.ndarray, size: int, limit: float) -> int:
    """How many of the first ``size`` values are at most ``limit``."""
    count = 0
    for start in range(0, size, BLOCK):
        count += _bit_count(at_most(values, limit, start))
    return count


@kernel
def aligned_floats(count: int) -> np.ndarray:
    """Returns float32 zeros that start on a cache line, so that no vector straddles two."""
    padded = np.zeros(count + 16, np.float32)
    skip = -np.intp(padded.ctypes.data) % 64 // 4
    return padded[skip : skip + count]
