"""A grid that keeps a second solution in each cell."""

from typing import Any, Self

import numpy as np
from ribs.archives import ArrayStore, GridArchive

from ribs_qdhf.archives.hand_made.watched_grid import WatchedGrid
from ribs_qdhf.archives.sampling import check_sample
from ribs_qdhf.pyribs_internals import (
    archive_options,
    archive_state,
    fill_store,
    load_archive_state,
    rng_of,
    store_of,
)
from ribs_qdhf.rows import Rows, State, join, take


class TwoSlotGridArchive(WatchedGrid):
    """MEPGD: a grid whose cells also keep one solution that lost, for passive genetic diversity.

    A solution that does not become the elite takes its cell's second slot if that is empty, and otherwise by
    chance. Parents come evenly from both slots. ``data()`` and ``stats`` cover the elites alone.

    Args:
        replacement: The chance of taking a second slot that is in use.
        options: The keyword arguments of ``GridArchive``.
    """

    state_tag = "two-slot grid"

    def __init__(self, *, replacement: float = 0.3, **options: Any) -> None:
        if not 0 <= replacement <= 1:
            raise ValueError(f"replacement must be from 0 to 1, but got {replacement!r}.")
        super().__init__(**options)
        self.replacement = replacement
        self._seconds: Any = ArrayStore(store_of(self).field_desc, self.cells)

    def _watch(self, rows: Rows, cells: np.ndarray, won: np.ndarray) -> None:
        losers = (~won & store_of(self).occupied[cells]).nonzero()[0]
        takes = rng_of(self).random(len(losers)) < self.replacement
        contested, first = np.unique(cells[losers], return_index=True)
        takes[first[~self._seconds.occupied[contested]]] = True
        latest_first = losers[takes][::-1]
        taken, last = np.unique(cells[latest_first], return_index=True)
        seconds = take(rows, latest_first[last])
        self._seconds.add(taken, {**seconds, "threshold": seconds["objective"]})

    def second_slots(self) -> Rows:
        """The solutions in the second slots, in the form of ``data()``."""
        return self._seconds.data()

    def sample_elites(self, n: Any, replace: bool = True) -> Rows:
        """Draws ``n`` solutions evenly from both slots."""
        elites, total = len(self), len(self) + len(self._seconds)
        check_sample(total, n, replace)
        picks = rng_of(self).choice(total, n, replace)
        second = picks >= elites
        rows = join(
            store_of(self).retrieve(store_of(self).occupied_list[picks[~second]])[1],
            self._seconds.retrieve(self._seconds.occupied_list[picks[second] - elites])[1],
        )
        return take(rows, rng_of(self).permutation(n))

    def clear(self) -> None:
        """Empties both slots of every cell."""
        super().clear()
        self._seconds.clear()

    def state_dict(self) -> State:
        """The grid, and the second slots."""
        state = archive_state(GridArchive, vars(self))
        state["options"]["replacement"] = self.replacement
        return state | {"second_slots": self.second_slots()}

    @classmethod
    def blank_for(cls, state: State) -> Self:
        return cls(replacement=state["options"]["replacement"], **archive_options(GridArchive, state))

    def load_state_dict(self, state: State) -> None:
        load_archive_state(GridArchive, self, state)
        fill_store(self._seconds, state["second_slots"])
