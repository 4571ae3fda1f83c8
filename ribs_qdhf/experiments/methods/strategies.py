"""CMA-ME and CMA-MAE from pyribs' parts, with the settings of its sphere example."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ribs.archives import ArchiveBase, CVTArchive, GridArchive
from ribs.emitters import EmitterBase, EvolutionStrategyEmitter

from ribs_qdhf.archives.hand_made.multi_measure import MultiMeasureArchive
from ribs_qdhf.archives.learned.base import LearnedArchiveBase
from ribs_qdhf.pyribs_internals import archive_options, archive_state, restart_strategy

RULES = {
    "cma-me": {"ranker": "2imp", "selection_rule": "filter", "restart_rule": "no_improvement"},
    "cma-mae": {"ranker": "imp", "selection_rule": "mu", "restart_rule": "basic"},
}
LEARNING_RATE = 0.01
_POPULATION = 36
_MOST_FOR_FULL_COVARIANCE = 1000  # Numbers in a solution. Past that it is diagonal, as in sep-CMA-MAE.


class StrategyEmitter(EvolutionStrategyEmitter):
    """An evolution strategy whose first batch is ``initial``, so that it starts as other methods do."""

    state_tag = "strategy emitter"

    def __init__(self, archive: ArchiveBase, initial: np.ndarray, **options: Any) -> None:
        super().__init__(archive, **options)
        self._initial: np.ndarray | None = initial
        self._drawn: np.ndarray | None = None

    def ask(self) -> np.ndarray:
        """Returns the next batch."""
        initial, self._initial = self._initial, None
        if initial is not None:
            return initial
        self._drawn = super().ask()
        return self._drawn

    def tell(self, solution: Any, *rows: Any, **fields: Any) -> None:
        """Adapts to a batch that the strategy drew. A run that is stuck evaluates random ones instead."""
        drawn, self._drawn = self._drawn, None
        if drawn is None or not np.array_equal(drawn, solution):
            return
        try:
            super().tell(solution, *rows, **fields)
        except IndexError:
            if not self.archive.empty:
                raise
            restart_strategy(self)  # It converged below the thresholds, with no elite to restart from.


def strategies(
    archive: ArchiveBase, initial: np.ndarray, batch_size: int, seed: Callable[[], int], **options: Any
) -> list[EmitterBase]:
    """Strategies of about 36 solutions each, which give ``batch_size`` between them."""
    if batch_size < 2 or initial.ndim != 2:
        raise ValueError("An evolution strategy needs batches of 2 or more, and solutions that are vectors.")
    count = max(1, round(batch_size / _POPULATION))
    kind = "cma_es" if initial.shape[1] <= _MOST_FOR_FULL_COVARIANCE else "sep_cma_es"
    return [
        StrategyEmitter(
            archive,
            share,
            x0=initial[number % len(initial)],
            batch_size=(batch_size + number) // count,
            seed=seed(),
            **{"es": kind, **options},
        )
        for number, share in enumerate(np.array_split(initial, count))
    ]


def reports_improvement(archive: Any) -> bool:
    """Whether strategies suit the archive. Other kinds search by their choice of parents, which they skip."""
    if isinstance(archive, MultiMeasureArchive):
        return all(map(reports_improvement, archive.archives.values()))
    return type(archive) in (GridArchive, CVTArchive) or isinstance(archive, LearnedArchiveBase)


def with_thresholds(archive: Any, seed: Callable[[], int], **thresholds: float) -> ArchiveBase:
    """An empty archive with the same hand-made cells, and CMA-MAE's thresholds."""
    if isinstance(archive, MultiMeasureArchive):
        members = {name: with_thresholds(each, seed, **thresholds) for name, each in archive.archives.items()}
        return MultiMeasureArchive(members, seed=seed())
    kind = type(archive)
    return kind(**archive_options(kind, archive_state(kind, vars(archive))) | thresholds, seed=seed())
