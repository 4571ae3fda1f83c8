"""Grid archives that differ from MAP-Elites in which parents they give."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from ribs.archives import ArrayStore, GridArchive

from ribs_qdhf.archives.novelty import Novelty
from ribs_qdhf.archives.ranking import first_best_per_cell
from ribs_qdhf.archives.sampling import check_sample, roulette
from ribs_qdhf.archives.stored import add_one
from ribs_qdhf.rows import Rows, join, take


class _WatchedGrid(GridArchive):
    """A grid that learns where each solution went, and whether it became the elite."""

    _store: Any  # pyribs' annotations say that `retrieve` returns no mask.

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


class NoveltyGridArchive(_WatchedGrid):
    """MENOV: a grid that draws its elites in proportion to their novelty.

    Args:
        ranges: As for ``GridArchive``.
        wrap: As for :class:`Novelty`.
        neighbors: As for :class:`Novelty`.
        history: As for :class:`Novelty`.
        options: The other keyword arguments of ``GridArchive``.
    """

    def __init__(
        self, *, ranges: Any, wrap: bool = False, neighbors: int = 20, history: int = 2500, **options: Any
    ) -> None:
        self._novelty = Novelty(ranges, wrap=wrap, neighbors=neighbors, history=history)
        super().__init__(ranges=ranges, **options)
        self._ids = np.full(self.cells, -1)

    def _watch(self, rows: dict[str, Any], cells: np.ndarray, won: np.ndarray) -> None:
        ids, taken = self._novelty.add(rows["measures"]), cells[won]
        # Each winner displaces its cell's elite, and each loser itself.
        self._ids[taken], ids[won] = ids[won], self._ids[taken]
        self._novelty.release(ids[ids >= 0])

    def novelty(self) -> np.ndarray:
        """The current novelty of each elite, in the order of ``data()``."""
        return self._novelty.scores(self._ids[self._store.occupied_list])

    def sample_elites(self, n: Any, replace: bool = True) -> Rows:
        """Draws ``n`` elites in proportion to their novelty."""
        drawn = roulette(self._rng, self.novelty(), n, replace)
        return self._store.retrieve(self._store.occupied_list[drawn])[1]

    def clear(self) -> None:
        """Drops the elites and the history."""
        super().clear()
        self._novelty.clear()
        self._ids[:] = -1


class TwoSlotGridArchive(_WatchedGrid):
    """MEPGD: a grid whose cells also keep one solution that lost, for passive genetic diversity.

    A solution that does not become the elite takes its cell's second slot if that is empty, and otherwise by
    chance. Parents come evenly from both slots. ``data()`` and ``stats`` cover the elites alone.

    Args:
        replacement: The chance of taking a second slot that is in use.
        options: The keyword arguments of ``GridArchive``.
    """

    def __init__(self, *, replacement: float = 0.3, **options: Any) -> None:
        if not 0 <= replacement <= 1:
            raise ValueError(f"replacement must be from 0 to 1, but got {replacement!r}.")
        super().__init__(**options)
        self.replacement = replacement
        self._seconds: Any = ArrayStore(self._store.field_desc, self.cells)

    def _watch(self, rows: dict[str, Any], cells: np.ndarray, won: np.ndarray) -> None:
        losers = (~won & self._store.occupied[cells]).nonzero()[0]
        takes = self._rng.random(len(losers)) < self.replacement
        contested, first = np.unique(cells[losers], return_index=True)
        takes[first[~self._seconds.occupied[contested]]] = True
        latest_first = losers[takes][::-1]
        taken, last = np.unique(cells[latest_first], return_index=True)
        seconds = {name: np.asarray(values)[latest_first[last]] for name, values in rows.items()}
        self._seconds.add(taken, {**seconds, "threshold": seconds["objective"]})

    def second_slots(self) -> Rows:
        """The solutions in the second slots, in the form of ``data()``."""
        return self._seconds.data()

    def sample_elites(self, n: Any, replace: bool = True) -> Rows:
        """Draws ``n`` solutions evenly from both slots."""
        elites, total = len(self), len(self) + len(self._seconds)
        check_sample(total, n, replace)
        picks = self._rng.choice(total, n, replace)
        second = picks >= elites
        rows = join(
            self._store.retrieve(self._store.occupied_list[picks[~second]])[1],
            self._seconds.retrieve(self._seconds.occupied_list[picks[second] - elites])[1],
        )
        return take(rows, self._rng.permutation(n))

    def clear(self) -> None:
        """Empties both slots of every cell."""
        super().clear()
        self._seconds.clear()
