"""Keeps a fixed number of points apart: when there is one too many, the worse of the closest two goes."""

import numpy as np
from numba import njit

_FAR = np.float32(3e38)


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
    out[:] = 0
    for axis in range(len(point)):
        along, at = points[axis], point[axis]
        for i in range(len(out)):
            out[i] += (along[i] - at) ** 2


@njit(cache=True)
def _least(squares: np.ndarray) -> int:
    """An argmin that vectorises: floats that are not negative sort as their bits do."""
    bits = squares.view(np.int32)
    least = np.int64(0x7FFFFFFF) << 32
    for i in range(len(bits)):
        least = min(least, (np.int64(bits[i]) << 32) | i)
    return int(least & 0xFFFFFFFF)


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
    i = 0
    while orphans:
        if nearest[i] < 0:
            _find_nearest(i, points, gaps, nearest, squares)
            orphans -= 1
        i += 1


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
