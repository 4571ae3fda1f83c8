"""Novelty: how far a solution's measures are from those of its nearest neighbours."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.neighbors import DistanceLists
from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_array, check_count, check_places, check_ranges

MAX_NEIGHBORS = 1_000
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

    state_tag = "novelty"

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
        return self._lists.count

    def clear(self) -> None:
        """Forgets every solution."""
        self._lists = DistanceLists(self.measure_dim, self.neighbors, self.wrap)
        self._is_member, self._in_history = np.empty(0, bool), np.empty(0, bool)

    def add(self, measures: ArrayLike) -> np.ndarray:
        """Takes in ``(n, measure_dim)`` new members, and returns their ids for the other methods."""
        measures = check_array("measures", measures, (self.measure_dim,))
        return self._add(in_unit_ranges(measures, self.lower_bounds, self.upper_bounds, self.wrap))

    def release(self, ids: ArrayLike) -> None:
        """Ends these memberships, and trims the history to size."""
        self._is_member[np.asarray(ids, np.int64)] = False
        remembered = self._in_history.nonzero()[0]
        if (excess := len(remembered) - self.history) > 0:
            self._in_history[remembered[self.scores(remembered).argpartition(excess - 1)[:excess]]] = False
        self._drop_forgotten()

    def scores(self, ids: ArrayLike) -> np.ndarray:
        """The current novelty of these members."""
        return self._lists.mean_distances(np.asarray(ids, np.int64))

    def local_competition(self, ids: ArrayLike, objective: ArrayLike) -> np.ndarray:
        """For each of these members, the share of its neighbours among them that it beats, or 1 with none.

        Any that tie with the farthest neighbour count as neighbours too.
        """
        ids = np.asarray(ids, np.int64)
        return self._lists.share_beaten(ids, check_array("objective", objective, (), rows=len(ids)))

    def check_members(self, ids: np.ndarray, count: int) -> np.ndarray:
        """Returns stored ids, if they are those of ``count`` members."""
        if len(ids) != count or not self._is_member[check_places("ids", ids, len(self._is_member))].all():
            raise ValueError("The ids are not those of the archive's members.")
        return ids.astype(np.int64)

    def state_dict(self) -> State:
        """The points by id, with each range scaled to 1, and why each is kept."""
        ranges = np.column_stack([self.lower_bounds, self.upper_bounds])
        return {
            "options": {
                "ranges": ranges,
                "wrap": self.wrap,
                "neighbors": self.neighbors,
                "history": self.history,
            },
            "points": self._lists.points,
            "is_member": self._is_member,
            "in_history": self._in_history,
        }

    @classmethod
    def blank_for(cls, state: State) -> Self:
        return cls(**state["options"])

    def load_state_dict(self, state: State) -> None:
        self.clear()
        points = check_array("points", state["points"], (self.measure_dim,))
        ids = self._add(in_unit_ranges(points, 0, 1, wrap=False))
        self._is_member[ids], self._in_history[ids] = state["is_member"], state["in_history"]
        self._drop_forgotten()

    def _add(self, points: np.ndarray) -> np.ndarray:
        ids = self._lists.add(points)
        if extra := len(self._lists.in_use) - len(self._is_member):
            self._is_member = np.pad(self._is_member, (0, extra))
            self._in_history = np.pad(self._in_history, (0, extra))
        self._is_member[ids] = self._in_history[ids] = True
        return ids

    def _drop_forgotten(self) -> None:
        self._lists.remove((self._lists.in_use > (self._is_member | self._in_history)).nonzero()[0])
