"""Where in the measures a search has been, whatever way its archive arranges the elites."""

from collections.abc import Callable

import numpy as np

from ribs_qdhf.archives.learned.improvement import Improvement
from ribs_qdhf.archives.learned.lattice import best_per_cell, cell_width, filled_cells
from ribs_qdhf.rows import Rows, State
from ribs_qdhf.validation import check_array, check_count

_MOST_CELLS_PER_REGION, _FEWEST_REGIONS = 48, 25
_REGIONS_FOR_MOVES = 100
_MOST_AXES, _LEAST_SPREAD = 6, 0.25  # Of free axes, cells follow a few with this much of the widest's spread.
_WIDTH_SLACK = 1.2
_OFFERS_PER_CHECK = 500  # Of the width. A small archive is checked sooner.

Elites = tuple[np.ndarray, np.ndarray]
"""Their measures, and their objectives."""


class Territory:
    """Divides the measures into cells, about ``capacity`` over the elites, and into coarser regions.

    Attributes:
        ranks: Whether it keeps thresholds, for :meth:`offer` to say how much each solution improves on them.
    """

    def __init__(self, capacity: int, learning_rate: float, threshold_min: float, free_axes: bool) -> None:
        self.ranks = False
        self._axes = _MOST_AXES if free_axes else None
        self._capacity = capacity
        self._improvement = Improvement(learning_rate, threshold_min)
        self.clear()

    def clear(self) -> None:
        """Forgets where the search has been."""
        self._improvement.clear()
        self._width, self._unchecked = 0.0, 0
        self._fitted_width, self._fitted_regions = 1.0, np.empty(0, np.uint64)

    def offer(self, rows: Rows, floor: float, elites: Callable[[], Elites]) -> Rows:
        """Notes rows that the archive was just offered. Returns their status and value, if it ``ranks``."""
        offered = rows["measures"][:, : self._axes]
        self._width = self._width or cell_width(offered, self._capacity)
        info = self._improvement.offer(offered, rows["objective"], self._width, floor) if self.ranks else {}
        self._unchecked += len(rows["objective"])
        if self._unchecked >= min(self._capacity / 5, _OFFERS_PER_CHECK):
            measures, objective = elites()
            measures = measures[:, : self._axes]
            self._unchecked, width = 0, cell_width(measures, self._capacity)
            if not 1 / _WIDTH_SLACK < width / self._width < _WIDTH_SLACK:
                self._move(objective, measures, measures, width)
        return info

    def remeasure(
        self, objective: np.ndarray, before: np.ndarray, after: np.ndarray, sample: np.ndarray
    ) -> None:
        """Follows the elites to new measures. ``sample`` has those of all that the fit has seen."""
        before = before[:, : self._axes]
        if self._axes:
            spreads = sample[:, :_MOST_AXES].std(axis=0)
            self._axes = 1 + int(np.flatnonzero(spreads >= _LEAST_SPREAD * spreads.max())[-1])
        after, sample = after[:, : self._axes], sample[:, : self._axes]
        self._move(objective, before, after, cell_width(sample, self._capacity))
        self._fitted_width = cell_width(sample, _REGIONS_FOR_MOVES)
        self._fitted_regions = filled_cells(sample, self._fitted_width)

    def share_new(self, measures: np.ndarray) -> float:
        """The share of the regions that ``measures`` are in which were empty at the last fit."""
        regions = set(filled_cells(measures[:, : self._axes], self._fitted_width).tolist())
        return 1 - len(regions.intersection(self._fitted_regions.tolist())) / max(len(regions), 1)

    def local_bests(
        self, measures: np.ndarray, objective: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The row of the best elite in each region.

        Large regions push on fastest and small ones fill gaps, so their size is drawn anew each time.
        """
        cells_per_region = max(1, min(_MOST_CELLS_PER_REGION, self._capacity / _FEWEST_REGIONS))
        cells_per_region **= rng.uniform(0.3, 1)
        measures = measures[:, : self._axes]
        width = self._width or cell_width(measures, self._capacity)
        return best_per_cell(measures, objective, width * cells_per_region ** (1 / measures.shape[1]))

    def state_dict(self) -> State:
        return {
            "ranks": self.ranks,
            "axes": self._axes,
            "improvement": self._improvement.state_dict(),
            "width": self._width,
            "unchecked": self._unchecked,
            "fitted_width": self._fitted_width,
            "fitted_regions": self._fitted_regions,
        }

    def load_state_dict(self, state: State) -> None:
        self.ranks = bool(state["ranks"])
        self._axes = self._axes and check_count("axes", state["axes"])
        self._improvement.load_state_dict(state["improvement"])
        self._width, self._fitted_width = check_array(
            "width", [state["width"], state["fitted_width"]], ()
        ).tolist()
        self._unchecked, self._fitted_regions = state["unchecked"], state["fitted_regions"]

    def _move(self, objective: np.ndarray, before: np.ndarray, after: np.ndarray, width: float) -> None:
        if self.ranks:
            self._improvement.move(objective, (before, self._width or width), (after, width))
        self._width = width
