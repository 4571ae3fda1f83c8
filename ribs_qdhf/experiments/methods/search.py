"""What a method composes: a scheduler, and how to tell it an evaluation."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from qd_envs import Evaluation
from ribs_qdhf.pyribs_internals import drop_batch, telling_only
from ribs_qdhf.rows import Rows, take
from ribs_qdhf.schedulers.learning import LearningScheduler


@dataclass
class Search:
    """A scheduler, and how to tell it an evaluation.

    Attributes:
        fields: The archive field of each hand-made measure.
        driven_by: The hand-made measures to tell, side by side. None tells features, for learned measures.
        features_field: The archive field that holds the task's features.
        climbs: Whether it has an evolution strategy, which needs no elite to go on from.
        choose: Given the archive's objectives and features, says which rows are the result. By default all.
    """

    scheduler: Any
    fields: dict[str, str]
    driven_by: list[str] | None
    features_field: str = "features"
    climbs: bool = False
    choose: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    @property
    def learning(self) -> LearningScheduler | None:
        """The scheduler, if it learns its measures."""
        return self.scheduler if isinstance(self.scheduler, LearningScheduler) else None

    def result(self, fields: list[str]) -> Rows:
        """Those fields of the elites."""
        archive = self.scheduler.result_archive
        if self.choose is None or archive.empty:
            return archive.data(fields)
        return take(archive.data(fields), self.choose(*archive.data(["objective", "features"], "tuple")))

    @property
    def is_stuck(self) -> bool:
        """Whether nothing has worked yet, so that its emitters would only offer the same start again."""
        return (self.scheduler.result_archive if self.climbs else self.scheduler.archive).empty

    def tell(self, evaluation: Evaluation, valid: np.ndarray | None = None) -> None:
        """Reports on the solutions from ``scheduler.ask()``, or on the ``valid`` ones among them."""
        if len(evaluation.objective) == 0:
            drop_batch(self.scheduler)
            if self.learning:
                self.learning.iteration += 1
            return
        fields = {field: evaluation.measures[name] for name, field in self.fields.items()}
        measures = evaluation.features
        if self.driven_by is not None:
            fields[self.features_field] = evaluation.features
            measures = np.hstack(
                [np.empty((len(measures), 0)), *(evaluation.measures[m] for m in self.driven_by)]
            )
        with ExitStack() as stack:
            if valid is not None:
                stack.enter_context(telling_only(self.scheduler, valid))
            if self.scheduler.archive.empty:  # The run deals with that: see is_stuck.
                stack.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("ignore", "`.*archive` was empty")
            self.scheduler.tell(evaluation.objective, measures, **fields)
