"""An order of the rows that follows from their values alone, so shuffling or copying changes nothing."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ribs_qdhf.compiling import compiled

Ties = Callable[[], list[np.ndarray]]
"""Gives arrays that rank equally good copies, as for ``np.lexsort``. It is called only if there are any."""

_EXPONENT, _EXPONENT_STEP = np.uint64(0x7FF << 52), np.uint64(1 << 52)


def canonical_rows(points: np.ndarray, objective: np.ndarray, ties: Ties = list) -> np.ndarray:
    """The numbers of the different rows, in an order that looks random.

    Of copies, the one with the best objective stands for all. Then the lowest in ``ties``, then the first.
    """
    keys = row_hashes(points)
    order = np.argsort(keys)
    repeats = np.diff(keys[order]) == 0
    if not repeats.any():
        return order
    return np.lexsort((*ties(), -objective, keys))[np.append(True, ~repeats)]


def row_hashes(points: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row of finite floats. It is the same in single and double precision."""
    keys, bad_row = _hashes(points, _salts(points.shape[1]))
    if bad_row >= 0:
        raise ValueError(f"features must be finite, but row {bad_row} has NaN or infinity.")
    return keys


@lru_cache(1)
def _salts(columns: int) -> np.ndarray:
    return np.random.PCG64(0).random_raw(columns) | np.uint64(1)


@compiled(nogil=True)
def _hashes(points: np.ndarray, salts: np.ndarray) -> tuple[np.ndarray, int]:
    """Also the first row that is not finite, or -1, which saves a pass."""
    keys = np.empty(len(points), np.uint64)
    for row in range(len(points)):
        key, carries = np.uint64(0), np.uint64(0)
        for column in range(points.shape[1]):
            bits = np.float64(points[row, column] + 0.0).view(np.uint64)  # -0.0 becomes 0.0.
            carries |= (bits & _EXPONENT) + _EXPONENT_STEP  # Only NaN and infinity reach the top bit.
            # Round numbers differ in their high bits alone, which a product does not carry downward.
            bits = (bits ^ (bits >> np.uint64(32))) * salts[column]
            key += bits ^ (bits >> np.uint64(29))
        if carries >> np.uint64(63):
            return keys, row
        keys[row] = key
    return keys, -1
