"""A SIMD type for Numba kernels: one float32 for each of ``WIDTH`` robots.

``load`` gives lanes, which take ``+ - * / abs`` and comparisons, with each other or with scalars. A
comparison gives a mask, which takes ``& | ^ ~``. LLVM maps them to whatever vector registers the CPU has.
Spelling the vectors out keeps the speed from resting on the auto-vectoriser's cost model.

Outside a kernel, lanes are an array with a value for each robot, so the same code also runs under JAX.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable

from qd_envs.robot.compiling import inlined

# Two AVX-512 registers, so that one's arithmetic hides the other's latency.
WIDTH = 32
_ALIGNMENT = 64

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(1), WIDTH)


class Lanes(types.Type):
    """Numba's type for ``WIDTH`` floats."""

    def __init__(self) -> None:
        super().__init__("Lanes")


class Mask(types.Type):
    """Numba's type for ``WIDTH`` booleans."""

    def __init__(self) -> None:
        super().__init__("Mask")


LANES, MASK = Lanes(), Mask()
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
register_model(Mask)(lambda manager, kind: models.PrimitiveModel(manager, kind, _BITS))


def _widen(context: Any, builder: Any, kind: types.Type, value: Any) -> Any:
    """Copies a scalar to every lane, and leaves vectors alone."""
    if kind in (LANES, MASK):
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def define(function: Callable[..., Any], result: types.Type, emit: Callable[..., Any], arity: int) -> None:
    """Makes ``function`` compile to ``emit(builder, *vectors)`` when any of its arguments is a vector."""

    def result_of(*kinds: types.Type | None) -> types.Type | None:
        return result if LANES in kinds or MASK in kinds else None

    typers = [lambda a: result_of(a), lambda a, b: result_of(a, b), lambda a, b, c: result_of(a, b, c)]
    type_callable(function)(lambda context: typers[arity - 1])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = zip(signature.args, values, strict=True)
        return emit(builder, *(_widen(context, builder, kind, value) for kind, value in arguments))

    for first in range(arity):
        for vector in (Lanes, Mask):
            lower_builtin(function, *[types.Number] * first, vector, *[types.Any] * (arity - first - 1))(
                lower
            )


def llvm_function(name: str) -> Callable[..., Any]:
    """Returns an ``emit`` for ``define`` that calls one of LLVM's own functions."""

    def emit(builder: Any, *vectors: Any) -> Any:
        signature = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
        callee = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f32")
        return builder.call(callee, vectors)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


for _operators, _result, _emit in [
    ((operator.add, operator.iadd), LANES, ir.IRBuilder.fadd),
    ((operator.sub, operator.isub), LANES, ir.IRBuilder.fsub),
    ((operator.mul, operator.imul), LANES, ir.IRBuilder.fmul),
    ((operator.truediv, operator.itruediv), LANES, ir.IRBuilder.fdiv),
    ((operator.and_, operator.iand), MASK, ir.IRBuilder.and_),
    ((operator.or_, operator.ior), MASK, ir.IRBuilder.or_),
    ((operator.xor,), MASK, ir.IRBuilder.xor),
    ((operator.lt,), MASK, _comparison("<")),
    ((operator.le,), MASK, _comparison("<=")),
    ((operator.gt,), MASK, _comparison(">")),
    ((operator.ge,), MASK, _comparison(">=")),
]:
    for _operator in _operators:
        define(_operator, _result, _emit, 2)
define(operator.neg, LANES, ir.IRBuilder.fneg, 1)
define(operator.invert, MASK, ir.IRBuilder.not_, 1)
define(abs, LANES, llvm_function("fabs"), 1)


def _is_buffer(kind: types.Type) -> bool:
    return isinstance(kind, types.Array) and (kind.dtype, kind.layout) == (types.float32, "C")


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, values[0]).data
    offset = builder.mul(values[1], values[1].type(WIDTH if array.ndim == 2 else 1))
    return builder.bitcast(builder.gep(data, [offset], inbounds=True), _FLOATS.as_pointer())


def load(rows: Any, index: int) -> Any:
    """Reads a row of float32 ``(n, WIDTH)``, or ``WIDTH`` values of a flat array."""
    return rows[index]


def store(rows: Any, index: int, value: Any) -> None:
    """Writes lanes, or one scalar to every lane, where ``load`` reads."""
    rows[index] = value


def broadcast(value: Any) -> Any:
    """Makes lanes of a scalar, to start a variable that a loop updates."""
    return value


def any_lane(mask: Any) -> bool:
    """Whether the mask may hold anywhere. Traced code cannot tell, and so skips nothing."""
    return True


def lane_bits(mask: Any) -> Any:
    """In a kernel, a mask as a uint64 whose lowest bit is the first lane."""


def greatest(value: Any) -> Any:
    """Lanes as they are. JAX may take many walls at once, along a first axis: then their maximum."""
    return value.max(axis=0) if np.ndim(value) == 2 else value


def least(value: Any) -> Any:
    """As ``greatest``, for the minimum."""
    return value.min(axis=0) if np.ndim(value) == 2 else value


type_callable(load)(lambda _: lambda rows, index: LANES(rows, types.intp) if _is_buffer(rows) else None)
type_callable(store)(
    lambda _: lambda rows, index, value: types.none(rows, types.intp, value) if _is_buffer(rows) else None
)
type_callable(broadcast)(lambda _: lambda value: LANES)


@lower_builtin(load, types.Array, types.intp)
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_pointer(context, builder, signature, values), align=4)


@lower_builtin(store, types.Array, types.intp, types.Any)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = _widen(context, builder, signature.args[2], values[2])
    builder.store(vector, _pointer(context, builder, signature, values), align=4)
    return context.get_dummy_value()


@lower_builtin(broadcast, types.Any)
def _broadcast(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _widen(context, builder, signature.args[0], values[0])


def _bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(64))


define(lane_bits, types.uint64, _bits, 1)
define(any_lane, types.boolean, lambda builder, mask: cgutils.is_true(builder, _bits(builder, mask)), 1)
define(greatest, LANES, lambda builder, value: value, 1)
define(least, LANES, lambda builder, value: value, 1)


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """``trailing_zeros(bits)`` is the place of the lowest bit that is set."""
    return types.int64(types.uint64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.true_bit)


@register_jitable
def lane_rows(count: int) -> np.ndarray:
    """Returns zeros shaped ``(count, WIDTH)``, aligned so that no vector straddles two cache lines."""
    padded = np.zeros(count * WIDTH + _ALIGNMENT // 4, np.float32)
    skip = (_ALIGNMENT - np.intp(padded.ctypes.data) % _ALIGNMENT) // 4
    return padded[skip : skip + count * WIDTH].reshape((count, WIDTH))


def lane_blocks(blocks: int, rows: int) -> np.ndarray:
    """Returns aligned zeros shaped ``(blocks, rows, WIDTH)``."""
    return lane_rows(blocks * rows).reshape(blocks, rows, WIDTH)


@inlined
def copy_to_lane(rows: np.ndarray, lane: int, table: np.ndarray, robot: int) -> None:
    """Copies a robot's row of ``table`` down one lane of ``rows``."""
    for index in range(table.shape[1]):
        rows[index, lane] = table[robot, index]


@inlined
def copy_from_lanes(rows: np.ndarray, first_row: int, table: np.ndarray) -> None:
    """Fills each row of ``table`` from a lane of ``rows``, starting at ``first_row``."""
    for lane in range(len(table)):
        for index in range(table.shape[1]):
            table[lane, index] = rows[np.uint64(first_row + index), lane]
