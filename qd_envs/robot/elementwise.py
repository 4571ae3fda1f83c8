"""Arithmetic that means the same on scalars, NumPy arrays, JAX arrays and lanes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import overload

from qd_envs.robot.compiling import inlined
from qd_envs.robot.lanes import LANES, define, llvm_function

# A scalar, a NumPy or JAX array, or lanes.
type Value = Any

# Taylor series in angle², highest power first. They reach float32 precision within ±π/2.
_COS = tuple((-1) ** k / math.factorial(2 * k) for k in range(6, -1, -1))
_SINC = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(6, -1, -1))
# A minimax fit of tanh(x) / x as a ratio of polynomials in x², within 3e-8 up to where float32 saturates.
_TANH_TOP = (1.341982238e-08, 2.066126267e-05, 0.003498996073, 0.1338398027, 1.0)
_TANH_BOTTOM = (7.804729497e-07, 0.0003291038374, 0.02589020635, 0.4671730175, 1.0)
_TANH_SATURATION = 9.0


def namespace(*values: Value) -> Any:
    """Returns ``jax.numpy`` if any value is JAX's, and otherwise NumPy."""
    libraries = (value.__array_namespace__() for value in values if hasattr(value, "__array_namespace__"))
    return next((library for library in libraries if library is not np), np)


def where(condition: Value, yes: Value, no: Value) -> Value:
    return namespace(condition, yes, no).where(condition, yes, no)


def mul_add(a: Value, b: Value, c: Value) -> Value:
    """``a * b + c``, in one instruction on lanes."""
    return a * b + c


def sqrt(value: Value) -> Value:
    return namespace(value).sqrt(value)


def rint(value: Value) -> Value:
    return namespace(value).rint(value)


def hypot(a: Value, b: Value) -> Value:
    """Of scalars or arrays, but not lanes."""
    return namespace(a, b).hypot(a, b)


def _compile_as(function: Callable[..., Value], on_scalars: Callable[..., Value], on_lanes: Any) -> None:
    def choose(*kinds: types.Type) -> Callable[..., Value] | None:
        return on_scalars if all(isinstance(kind, types.Number | types.Boolean) for kind in kinds) else None

    overload(function, strict=False)(choose)
    define(function, LANES, on_lanes, on_scalars.__code__.co_argcount)


_compile_as(where, lambda condition, yes, no: yes if condition else no, ir.IRBuilder.select)
_compile_as(mul_add, lambda a, b, c: a * b + c, llvm_function("fmuladd"))
_compile_as(sqrt, lambda value: np.sqrt(value), llvm_function("sqrt"))
_compile_as(rint, lambda value: np.rint(value), llvm_function("rint"))
overload(hypot, strict=False)(lambda a, b: lambda a, b: np.hypot(a, b))


@inlined
def maximum(a: Value, b: Value) -> Value:
    """The larger value, or ``b`` if ``a`` is NaN."""
    return where(a > b, a, b)


@inlined
def minimum(a: Value, b: Value) -> Value:
    """The smaller value, or ``b`` if ``a`` is NaN."""
    return where(a < b, a, b)


@inlined
def clip(value: Value, low: Value, high: Value) -> Value:
    """Brings ``value`` within bounds. NaN becomes ``low``."""
    return minimum(maximum(value, low), high)


@inlined
def _polynomial(coefficients: tuple[float, ...], x: Value) -> Value:
    total = mul_add(coefficients[0], x, coefficients[1])
    for power in range(2, len(coefficients)):
        total = mul_add(total, x, coefficients[power])
    return total


@inlined
def tanh(value: Value) -> Value:
    """The hyperbolic tangent, to float32 precision."""
    x = clip(value, -_TANH_SATURATION, _TANH_SATURATION)
    return x * _polynomial(_TANH_TOP, x * x) / _polynomial(_TANH_BOTTOM, x * x)


@inlined
def cos_sin(angle: Value) -> tuple[Value, Value]:
    """The cosine and sine, to float32 precision for angles of a few turns."""
    half_turns = rint(angle * (1 / math.pi))
    rest = mul_add(half_turns, -math.pi, angle)
    sign = mul_add(abs(mul_add(rint(half_turns * 0.5), -2.0, half_turns)), -2.0, 1.0)
    return sign * _polynomial(_COS, rest * rest), sign * rest * _polynomial(_SINC, rest * rest)
