"""Novelty: how far a solution's measures are from those of its nearest neighbours."""

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.archives.neighbor_lists import (
    State,
    add_points,
    remove_points,
    share_beaten,
    update_novelty,
)
from ribs_qdhf.archives.simd import BLOCK, LIST_STEP, aligned_floats
from ribs_qdhf.validation import check_array, check_count, check_ranges

MAX_NEIGHBORS = 1_000
_SPARE_ENTRIES = 8
_FARTHEST = 1e15  # In widths of a range. Its square fits a float32.


def in_unit_ranges(
    measures: np.ndarray, low: np.ndarray | float, high: np.ndarray | float, wrap: bool
) -> np.ndarray:
    """Scales each range to run from 0 to 1."""
    points = (measures - low) / (high - low)
    if wrap:
        points -= np.floor(points)
        return points * (points < 1)  # A tiny negative number rounds up to 1.
    return np.maximum(np.minimum(points, _FARTHEST), -_FARTHEST)


class Novelty:
    """Scores the members of a population or grid against each other and a bounded history.

    Every solution that is added enters the history, which drops its least novel once it is over size. A
    solution's neighbours are the nearest others that are members or in the history, each counted once.
    Distances are Euclidean, with each range scaled to 1.

    Args:
        ranges: The ``(low, high)`` of each axis. Measures may lie outside.
        wrap: Whether each axis is a circle, on which ``high`` meets ``low``.
        neighbors: How many neighbours novelty is the mean distance to.
        history: The most solutions that the history keeps.
    """

    def __init__(
        self, ranges: ArrayLike, *, wrap: bool = False, neighbors: int = 20, history: int = 2500
    ) -> None:
        self.lower_bounds, self.upper_bounds = check_ranges(ranges)
        self.measure_dim = len(self.lower_bounds)
        self.wrap = bool(wrap)
        self.neighbors = check_count("neighbors", neighbors, maximum=MAX_NEIGHBORS)
        self.history = check_count("history", history, minimum=0)
        self.clear()

    def __len__(self) -> int:
        """The number of solutions that are members or in the history."""
        return self._count

    def clear(self) -> None:
        """Forgets every solution."""
        width = -(-(self.neighbors + _SPARE_ENTRIES) // LIST_STEP) * LIST_STEP
        self._points = np.empty((1 + self.measure_dim, 0), np.float32)
        self._lists = np.empty((0, width + 2), np.float32)
        self._reach, self._novelty = np.empty(0, np.float32), np.empty(0, np.float32)
        self._lengths = np.empty(0, np.int32)
        self._is_member, self._in_history = np.empty(0, bool), np.empty(0, bool)
        self._count = 0

    def add(self, measures: ArrayLike) -> np.ndarray:
        """Takes in ``(n, measure_dim)`` new members, and returns their ids for the other methods."""
        measures = check_array("measures", measures, (self.measure_dim,))
        points = in_unit_ranges(measures, self.lower_bounds, self.upper_bounds, self.wrap)
        self._count += len(points)
        if self._count > len(self._reach):
            self._grow(-(-(self._count - len(self._reach)) // BLOCK) * BLOCK)
        ids = add_points(self._state, self.wrap, points.astype(np.float32, order="C"))
        self._is_member[ids] = self._in_history[ids] = True
        return ids

    def release(self, ids: ArrayLike) -> None:
        """Ends these memberships, and trims the history to size."""
        self._is_member[np.asarray(ids, np.int64)] = False
        remembered = self._in_history.nonzero()[0]
        if (excess := len(remembered) - self.history) > 0:
            self._in_history[remembered[self.scores(remembered).argpartition(excess - 1)[:excess]]] = False
        gone = ((self._reach >= 0) > (self._is_member | self._in_history)).nonzero()[0]
        remove_points(self._state, self.wrap, self.neighbors, gone)
        self._count -= len(gone)

    def scores(self, ids: ArrayLike) -> np.ndarray:
        """The current novelty of these members."""
        update_novelty(self._lists, self._novelty, min(self.neighbors, self._count - 1))
        return self._novelty[np.asarray(ids, np.int64)]

    def local_competition(self, ids: ArrayLike, objective: ArrayLike) -> np.ndarray:
        """For each of these members, the share of its neighbours among them that it beats, or 1 with none.

        Any that tie with the farthest neighbour count as neighbours too.
        """
        slots = np.arange(len(self._reach))[np.asarray(ids, np.int64)]  # The kernel checks no bounds.
        values = check_array("objective", objective, (), rows=len(slots))
        return share_beaten(self._state, self.wrap, self.neighbors, slots, values)

    @property
    def _state(self) -> State:
        return self._points, self._lists, self._lengths, self._reach, self._novelty

    def _grow(self, extra: int) -> None:
        rows, slots = self._points.shape
        points = aligned_floats(rows * (slots + extra)).reshape(rows, -1)
        points[:, :slots], points[0, slots:] = self._points, np.inf
        self._points = points
        self._lists = np.pad(self._lists, [(0, extra), (0, 0)], constant_values=np.inf)
        self._lists[:, 0] = -1
        self._reach = np.pad(self._reach, (0, extra), constant_values=-1)
        self._lengths = np.pad(self._lengths, (0, extra), constant_values=self.neighbors)
        self._novelty = np.pad(self._novelty, (0, extra))
        self._is_member = np.pad(self._is_member, (0, extra))
        self._in_history = np.pad(self._in_history, (0, extra))
