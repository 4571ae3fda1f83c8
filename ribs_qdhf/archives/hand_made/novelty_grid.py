"""A grid whose parents are drawn by novelty."""

from typing import Any, Self

import numpy as np
from ribs.archives import GridArchive

from ribs_qdhf.archives.hand_made.novelty import Novelty
from ribs_qdhf.archives.hand_made.watched_grid import WatchedGrid
from ribs_qdhf.archives.sampling import roulette
from ribs_qdhf.pyribs_internals import (
    archive_options,
    archive_state,
    load_archive_state,
    rng_of,
    store_of,
)
from ribs_qdhf.rows import Rows, State


class NoveltyGridArchive(WatchedGrid):
    """MENOV: a grid that draws its elites in proportion to their novelty.

    Args:
        ranges: As for ``GridArchive``.
        wrap: As for :class:`Novelty`.
        neighbors: As for :class:`Novelty`.
        history: As for :class:`Novelty`.
        options: The other keyword arguments of ``GridArchive``.
    """

    state_tag = "novelty grid"

    def __init__(
        self, *, ranges: Any, wrap: bool = False, neighbors: int = 20, history: int = 2500, **options: Any
    ) -> None:
        self._novelty = Novelty(ranges, wrap=wrap, neighbors=neighbors, history=history)
        super().__init__(ranges=ranges, **options)
        self._ids = np.full(self.cells, -1)

    def _watch(self, rows: Rows, cells: np.ndarray, won: np.ndarray) -> None:
        ids, taken = self._novelty.add(rows["measures"]), cells[won]
        # Each winner displaces its cell's elite, and each loser itself.
        self._ids[taken], ids[won] = ids[won], self._ids[taken]
        self._novelty.release(ids[ids >= 0])

    def novelty(self) -> np.ndarray:
        """The current novelty of each elite, in the order of ``data()``."""
        return self._novelty.scores(self._ids[store_of(self).occupied_list])

    def sample_elites(self, n: Any, replace: bool = True) -> Rows:
        """Draws ``n`` elites in proportion to their novelty."""
        drawn = roulette(rng_of(self), self.novelty(), n, replace)
        return store_of(self).retrieve(store_of(self).occupied_list[drawn])[1]

    def clear(self) -> None:
        """Drops the elites and the history."""
        super().clear()
        self._novelty.clear()
        self._ids[:] = -1

    def state_dict(self) -> State:
        """The grid, the novelty, and each elite's id there."""
        ids = self._ids[store_of(self).occupied_list]
        return archive_state(GridArchive, vars(self)) | {"novelty": self._novelty, "ids": ids}

    @classmethod
    def blank_for(cls, state: State) -> Self:
        return cls(**archive_options(GridArchive, state))

    def load_state_dict(self, state: State) -> None:
        load_archive_state(GridArchive, self, state)
        self._novelty = state["novelty"]
        self._ids[store_of(self).occupied_list] = self._novelty.check_members(state["ids"], len(self))
