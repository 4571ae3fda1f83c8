"""The base of the grids that differ from MAP-Elites in which parents they give."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from ribs.archives import GridArchive

from ribs_qdhf.archives.capacity_archive import add_one
from ribs_qdhf.archives.ranking import first_best_per_cell
from ribs_qdhf.pyribs_internals import add_to_grid
from ribs_qdhf.rows import Rows
from ribs_qdhf.validation import check_rows, layout_of


class WatchedGrid(GridArchive):
    """A grid that learns where each solution went, and whether it became the elite."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._layout = layout_of(self) | {"measures": ((int(self.measure_dim),), self.dtypes["measures"])}

    def _watch(self, rows: Rows, cells: np.ndarray, won: np.ndarray) -> None:
        raise NotImplementedError

    def add(
        self, solution: ArrayLike, objective: ArrayLike, measures: ArrayLike, **fields: ArrayLike
    ) -> Rows:
        """Offers a batch, as ``GridArchive.add`` does."""
        given = {"solution": solution, "objective": objective, "measures": measures, **fields}
        rows = check_rows(self._layout, given)
        cells = self.index_of(rows["measures"])
        best = first_best_per_cell(cells, rows["objective"])
        info = add_to_grid(self, rows, cells, best)
        # A grid gives a status to every row that beat the old elite, but keeps only the best in each cell.
        won = np.zeros(len(cells), bool)
        won[best] = info["status"][best]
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
