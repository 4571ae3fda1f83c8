"""Batches of solutions, held as pyribs holds them: named arrays with one row per solution."""

from typing import Any

import numpy as np

Rows = dict[str, np.ndarray]
State = dict[str, Any]
"""What an object stores, by name. docs/formats.md says how a class declares it."""


def take(rows: Rows, which: Any) -> Rows:
    """Indexes every field."""
    return {name: values[which] for name, values in rows.items()}


def join(first: Rows, *others: Rows) -> Rows:
    """Concatenates the fields that ``first`` has."""
    return {name: np.concatenate([rows[name] for rows in (first, *others)]) for name in first}


def distinct(values: np.ndarray) -> np.ndarray:
    """The number of the first of each set of equal rows. Hashing is much faster than ``np.unique``."""
    first: dict[bytes, int] = {}
    for number, row in enumerate(values + 0 if values.dtype.kind == "f" else values):  # -0.0 becomes 0.0.
        first.setdefault(row.tobytes(), number)
    return np.array(list(first.values()), dtype=np.intp)
