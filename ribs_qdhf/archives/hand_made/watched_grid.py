"""The base of the grids that differ from MAP-Elites in which parents they give."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from ribs.archives import GridArchive

from ribs_qdhf.archives.capacity_archive import add_one
from ribs_qdhf.archives.ranking import first_best_per_cell
from ribs_qdhf.rows import Rows


class WatchedGrid(GridArchive):
    """A grid that learns where each solution went, and whether it became the elite."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._last_cells = np.empty(0, np.int32)

    def _watch(self, rows: dict[str, Any], cells: np.ndarray, won: np.ndarray) -> None:
        raise NotImplementedError

    def index_of(self, measures: ArrayLike) -> np.ndarray:
        """Returns the cells of ``(n, measure_dim)`` measures."""
        self._last_cells = super().index_of(measures)  # So that `add` need not find them twice.
        return self._last_cells

    def add(
        self, solution: ArrayLike, objective: ArrayLike, measures: ArrayLike, **fields: ArrayLike
    ) -> Rows:
        """Offers a batch, as ``GridArchive.add`` does."""
        info = super().add(solution, objective, measures, **fields)
        cells = self._last_cells
        # Rounded as the grid rounds them, so that both pick the same winners.
        values = np.asarray(objective, self.dtypes["objective"])
        # A grid gives a status to every row that beat the old elite, but keeps only the best in each cell.
        won, best = np.zeros(len(cells), bool), first_best_per_cell(cells, values)
        won[best] = info["status"][best]
        rows = {"solution": solution, "objective": objective, "measures": measures, **fields}
        self._watch(rows, cells, won)
        return info

    def add_single(
        self, solution: ArrayLike, objective: ArrayLike, measures: ArrayLike, **fields: ArrayLike
    ) -> Any:
        """Like :meth:`add`, for one solution."""
        return add_one(self, solution=solution, objective=objective, measures=measures, **fields)

    def retessellate(self, new_dims: Any) -> None:
        """Is not supported, as what this archive keeps beside its elites is tied to their cells."""
        raise NotImplementedError(
            f"{type(self).__name__} cannot change its cells. Add its data() to a new one."
        )
