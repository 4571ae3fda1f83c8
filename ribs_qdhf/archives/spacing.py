"""Keeps a fixed number of points apart: when there is one too many, the worse of the closest two goes."""

import numpy as np
from numba import njit

_FAR = np.float32(3e38)
_BLOCK = 64


class Spacing:
    """The points, each one's objective, and each one's nearest neighbour, in ``capacity`` slots."""

    def __init__(self, capacity: int, measure_dim: int) -> None:
        self.count = 0
        self._points = np.zeros((measure_dim, capacity), np.float32)  # Axis by axis, for SIMD.
        self._objective = np.zeros(capacity)
        self._gaps = np.zeros(capacity, np.float32)
        self._nearest = np.zeros(capacity, np.int32)

    @property
    def objective(self) -> np.ndarray:
        """``(count,)`` each point's objective."""
        return self._objective[: self.count]

    @property
    def gaps(self) -> np.ndarray:
        """``(count,)`` the squared distance from each point to the nearest other one."""
        return self._gaps[: self.count]

    def offer(self, measures: np.ndarray, objective: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Offers points one after another.

        Returns:
            For each slot, the number of the offered point that now holds it, or -1. For each offered point,
            its status and value as pyribs defines them.
        """
        points = measures.astype(float).clip(-1e15, 1e15).astype(np.float32, order="C")  # No overflow.
        state = self._points, self._objective, self._gaps, self._nearest
        self.count, *result = _offer(*state, self.count, points, objective.astype(float))
        return tuple(result)


@njit(cache=True)
def _square_distances(points: np.ndarray, point: np.ndarray, out: np.ndarray) -> None:
    # Two axes at a time, so that the usual case is a single pass.
    for axis in range(0, len(point), 2):
        other = min(axis + 1, len(point) - 1)
        xs, ys, x, y = points[axis], points[other], point[axis], point[other]
        weight = np.float32(other != axis)
        if axis == 0:
            for i in range(len(out)):
                out[i] = (xs[i] - x) ** 2 + weight * (ys[i] - y) ** 2
        else:
            for i in range(len(out)):
                out[i] += (xs[i] - x) ** 2 + weight * (ys[i] - y) ** 2


@njit(cache=True)
def _least(squares: np.ndarray) -> int:
    """An argmin that vectorises: floats that are not negative sort as their bits do."""
    bits = squares.view(np.int32)
    least = np.int32(0x7FFFFFFF)
    for i in range(len(bits)):
        least = min(least, bits[i])
    return _first(bits, least)


@njit(cache=True)
def _first(values: np.ndarray, wanted: np.int32) -> int:
    """Where ``wanted`` first stands, or 0. Whole blocks are passed over, as a loop with an exit is scalar."""
    start = 0
    while start + _BLOCK <= len(values):
        block, found = values[start : start + _BLOCK], False
        for i in range(_BLOCK):
            found |= block[i] == wanted
        if found:
            break
        start += _BLOCK
    for i in range(start, len(values)):
        if values[i] == wanted:
            return i
    return 0


@njit(cache=True)
def _find_nearest(
    slot: int, points: np.ndarray, gaps: np.ndarray, nearest: np.ndarray, out: np.ndarray
) -> None:
    _square_distances(points, points[:, slot].copy(), out)
    out[slot] = _FAR
    nearest[slot] = _least(out)
    gaps[slot] = out[nearest[slot]]


@njit(cache=True)
def _relink(
    slot: int, points: np.ndarray, gaps: np.ndarray, nearest: np.ndarray, squares: np.ndarray
) -> None:
    """Brings the nearest neighbours up to date after ``slot`` took a new point."""
    _find_nearest(slot, points, gaps, nearest, squares)
    orphans = 0
    for i in range(len(squares)):
        closer = squares[i] < gaps[i]
        orphaned = (nearest[i] == slot) & (not closer)
        gaps[i] = min(squares[i], gaps[i])
        nearest[i] = slot if closer else (-1 if orphaned else nearest[i])
        orphans += orphaned
    for _ in range(orphans):
        _find_nearest(_first(nearest, np.int32(-1)), points, gaps, nearest, squares)


@njit(cache=True)
def _offer(
    points: np.ndarray,
    objective: np.ndarray,
    gaps: np.ndarray,
    nearest: np.ndarray,
    count: int,
    new_points: np.ndarray,
    new_objective: np.ndarray,
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    capacity = len(objective)
    holders = np.full(capacity, -1)
    status = np.zeros(len(new_points), np.int32)
    value = new_objective.copy()
    squares = np.full(capacity, _FAR)
    crowded = _least(gaps)
    for new in range(len(new_points)):
        _square_distances(points, new_points[new], squares[:count])
        slot = _least(squares[:count])
        if squares[slot] <= (gaps[crowded] if count == capacity else 0):
            value[new] -= objective[slot]
            if value[new] <= 0:
                continue
            status[new] = 1
        else:
            status[new] = 2
            if count < capacity:
                slot = count
                count += 1
            else:
                slot = crowded if objective[crowded] < objective[nearest[crowded]] else nearest[crowded]
        holders[slot] = new
        for axis in range(len(points)):
            points[axis, slot] = new_points[new, axis]
        objective[slot] = new_objective[new]
        _relink(slot, points, gaps, nearest, squares[:count])
        crowded = _least(gaps)
    return count, holders, status, value
