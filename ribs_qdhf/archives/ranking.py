"""Ranking solutions: within a cell, and by Pareto front."""

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.compiling import compiled
from ribs_qdhf.validation import check_array

_BLOCK = 64  # Loops over whole blocks leave the vectoriser no remainder.


def first_best_per_cell(cells: np.ndarray, objective: np.ndarray) -> np.ndarray:
    """The row that a grid keeps in each cell, in order of the cells."""
    # Sorting these keys is several times as fast as a stable argsort of the cells.
    keys = cells.astype(np.int64) << 32 | np.arange(len(cells))
    keys.sort()
    return _first_best(keys, objective.astype(float, copy=False))


@compiled(nogil=True)
def _first_best(keys: np.ndarray, objective: np.ndarray) -> np.ndarray:
    best, count = np.empty(len(keys), np.int64), 0
    for at in range(len(keys)):
        row = keys[at] & 0xFFFFFFFF
        if at == 0 or keys[at] >> 32 != keys[at - 1] >> 32:
            best[count], count = row, count + 1
        elif objective[row] > objective[best[count - 1]]:
            best[count - 1] = row
    return best[:count]


@compiled(nogil=True)
def _fronts(levels: np.ndarray, sums: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Whatever dominates a row has a larger sum of levels, so it is earlier in ``order``."""
    size = -(-len(order) // _BLOCK) * _BLOCK
    ordered = np.zeros((max(len(levels), 3), size), np.int32)
    for column in range(len(levels)):
        for row in range(len(order)):
            ordered[column, row] = levels[column, order[row]]
    # One more than the front of each row with a larger sum, and 0 for the rest.
    after, masked, fronts = np.zeros(size, np.int32), np.empty(size, np.int32), np.empty(len(order), np.int64)
    earlier = 0
    for row in range(len(order)):
        while sums[order[earlier]] > sums[order[row]]:
            after[earlier] = fronts[order[earlier]] + 1
            earlier += 1
        top = -(-earlier // _BLOCK) * _BLOCK
        source = after
        for column in range(3, len(ordered)):
            masked[:top] = source[:top] * (ordered[column, :top] >= ordered[column, row])
            source = masked
        a, b, c, front = ordered[0, row], ordered[1, row], ordered[2, row], np.int32(0)
        for other in range(top):
            dominates = (ordered[0, other] >= a) & (ordered[1, other] >= b) & (ordered[2, other] >= c)
            front = max(front, np.int32(source[other] * dominates))
        fronts[order[row]] = front
    return fronts


@compiled(nogil=True)
def _levels(columns: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Numbers each column's distinct values from the lowest."""
    levels = np.zeros(columns.shape, np.int32)
    for column in range(len(columns)):
        for at in range(1, columns.shape[1]):
            row, last = orders[column, at], orders[column, at - 1]
            levels[column, row] = levels[column, last] + (columns[column, row] > columns[column, last])
    return levels


def pareto_ranks(scores: ArrayLike) -> np.ndarray:
    """The Pareto front, from 0, of each row of ``(n, k)`` scores. Higher scores are better."""
    shape = np.shape(scores)
    columns = np.ascontiguousarray(check_array("scores", scores, shape[1:2] or (1,)).T)
    levels = _levels(columns, columns.argsort(axis=1))
    sums = levels.sum(axis=0)
    return _fronts(levels, sums, (-sums).argsort())
