"""Batches of solutions, held as pyribs holds them: named arrays with one row per solution."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

Rows = dict[str, np.ndarray]
State = dict[str, Any]
"""What an object stores, by name. docs/guides/saving.md says how a class declares it."""


def take(rows: Rows, which: Any) -> Rows:
    """Indexes every field."""
    return {name: values[which] for name, values in rows.items()}


def join(first: Rows, *others: Rows) -> Rows:
    """Concatenates the fields that ``first`` has."""
    return {name: np.concatenate([rows[name] for rows in (first, *others)]) for name in first}


def row_keys(values: np.ndarray) -> list[bytes]:
    """Bytes for each row, which are equal where the rows are. An object's own bytes are only its address."""
    if values.dtype.hasobject:
        return [loose_json(row).encode() for row in values.tolist()]
    return [row.tobytes() for row in values]


def plain(value: Any, otherwise: Callable[[Any], Any] = lambda value: value) -> Any:
    """A NumPy value as Python's own. Any other goes through ``otherwise``."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else otherwise(value)


def loose_json(value: Any) -> str:
    """JSON of anything. What JSON can't hold is given by its ``repr``."""
    return json.dumps(value, default=lambda each: plain(each, repr))


def distinct(values: np.ndarray) -> np.ndarray:
    """The number of the first of each set of equal rows. Hashing is much faster than ``np.unique``."""
    first: dict[bytes, int] = {}
    unsigned_zeros = values + 0 if values.dtype.kind == "f" else values
    for number, key in enumerate(row_keys(unsigned_zeros)):
        first.setdefault(key, number)
    return np.array(list(first.values()), dtype=np.intp)
