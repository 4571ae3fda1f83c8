"""Checks of input, with errors that name the option at fault."""

import reprlib
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike


def whole_number(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number from {low:,} to {high:,}, but got {value!r}.")
    return int(value)


def real_number(name: str, value: object, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, but got {value!r}.")
    return float(value)


def flag(name: str, value: object) -> bool:
    # Text such as "no" would otherwise count as yes.
    if value not in (False, True):
        raise ValueError(f"{name} must be true or false, but got {value!r}.")
    return bool(value)


def real_numbers(name: str, values: ArrayLike) -> np.ndarray:
    try:
        return np.array(values, float)
    except TypeError, ValueError:
        raise ValueError(f"{name} must be an array of numbers, but got {reprlib.repr(values)}.") from None


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, but got {value!r}.")
    return value


def all_finite(values: np.ndarray) -> bool:
    # Counting takes a third of the time of `all` on the small arrays of a single environment.
    return np.count_nonzero(np.isfinite(values)) == values.size
