"""Choosing which solutions a collage shows, and where."""

import math

import numpy as np

SIDE = 5


def arrange(objective: np.ndarray, measures: np.ndarray | None = None, side: int = SIDE) -> np.ndarray:
    """Chooses a square of at most ``side`` × ``side`` solutions, and returns their indices, top row first.

    The solutions are split evenly into columns by the first measure, and each column into rows by the second,
    and each part gives its best. Without measures, the square holds the best of all, in order.
    """
    side = min(side, math.isqrt(len(objective)))
    if measures is None or not measures.size:
        return np.argsort(-objective, kind="stable")[: side * side].reshape(side, side)
    across, up = measures[:, 0], measures[:, min(1, measures.shape[1] - 1)]
    square = np.empty((side, side), int)
    for x, column in enumerate(np.array_split(np.argsort(across, kind="stable"), side)):
        for y, cell in enumerate(np.array_split(column[np.argsort(-up[column], kind="stable")], side)):
            square[y, x] = cell[objective[cell].argmax()]
    return square
