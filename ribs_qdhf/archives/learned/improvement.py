"""How much a solution improves on what was found, as evolution strategies need to be told.

Learned measures have no known range, so no one size of cell suits a whole search. Where cells are much finer
than its steps, every solution is new, and a strategy only optimises. Where they are coarse, it leaves gaps.
So a solution is scored on several lattices at once, each with a quarter as many cells as the last.
"""

import numpy as np

from ribs_qdhf.archives.learned.lattice import cell_keys
from ribs_qdhf.rows import Rows, State
from ribs_qdhf.validation import check_array

_LEVELS = np.arange(5)
_WEIGHTS = 0.9**_LEVELS / (0.9**_LEVELS).sum()
_FINEST = 1.6  # Times the width of the archive's own cells.


class Improvement:
    """A threshold in each cell of each lattice, which moves as those of a ``GridArchive`` do.

    Each method takes the ``width`` at which the elites would fill as many cells as the archive holds.
    """

    def __init__(self, learning_rate: float, threshold_min: float) -> None:
        self._learning_rate, self._threshold_min = learning_rate, threshold_min
        self.clear()

    def clear(self) -> None:
        """Forgets every threshold."""
        self._keys, self._thresholds = np.empty(0, np.uint64), np.empty(0)

    def offer(self, measures: np.ndarray, objective: np.ndarray, width: float, floor: float) -> Rows:
        """Raises thresholds. Returns the ``status`` on the finest lattice, and the mean ``value`` of all.

        Args:
            floor: What a new cell's value is counted from, if there is no ``threshold_min``.
        """
        keys, objectives = _keys(measures, width), np.tile(objective.astype(float), len(_LEVELS))
        known, thresholds = self._look_up(keys)
        gains = objectives - np.where(np.isfinite(thresholds), thresholds, floor)
        accepted = objectives > thresholds
        status = (accepted * (2 - known))[: len(objective)].astype(np.int32)

        keys, first, cells = np.unique(keys[accepted], return_index=True, return_inverse=True)
        if self._learning_rate == 1:
            raised = _highest(cells, objectives[accepted], len(keys))
        else:  # Fontaine and Nikolaidis (2023), the update for a batch.
            counts = np.bincount(cells)
            kept = (1 - self._learning_rate) ** counts
            raised = (
                kept * thresholds[accepted][first]
                + (1 - kept) * np.bincount(cells, objectives[accepted]) / counts
            )
        at, old = self._keys.searchsorted(keys), known[accepted][first]
        self._thresholds[at[old]] = raised[old]
        self._keys = np.insert(self._keys, at[~old], keys[~old])
        self._thresholds = np.insert(self._thresholds, at[~old], raised[~old])
        return {"status": status, "value": _WEIGHTS @ gains.reshape(len(_LEVELS), -1)}

    def move(
        self, objective: np.ndarray, before: tuple[np.ndarray, float], after: tuple[np.ndarray, float]
    ) -> None:
        """Each elite takes its thresholds from its measures and width ``before`` to those ``after``."""
        if self._learning_rate == 1:
            thresholds = np.tile(objective.astype(float), len(_LEVELS))
        else:
            thresholds = self._look_up(_keys(*before))[1]
        self._keys, cells = np.unique(_keys(*after), return_inverse=True)
        self._thresholds = _highest(cells, thresholds, len(self._keys))

    def state_dict(self) -> State:
        return {"cells": self._keys, "thresholds": self._thresholds}

    def load_state_dict(self, state: State) -> None:
        self._keys = check_array("cells", state["cells"], (), dtype=np.uint64)
        self._thresholds = check_array("thresholds", state["thresholds"], (), rows=len(self._keys))

    def _look_up(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at = self._keys.searchsorted(keys)
        known = self._keys.take(at, mode="clip") == keys if len(self._keys) else np.zeros(len(keys), bool)
        thresholds = np.full(len(keys), self._threshold_min)
        thresholds[known] = self._thresholds[at[known]]
        return known, thresholds


def _keys(measures: np.ndarray, width: float) -> np.ndarray:
    widths = _FINEST * width * 4.0 ** (_LEVELS / measures.shape[1])
    return np.concatenate([cell_keys(measures, each) + np.uint64(level) for level, each in enumerate(widths)])


def _highest(cells: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    highest = np.full(count, -np.inf)
    np.maximum.at(highest, cells, values)
    return highest
