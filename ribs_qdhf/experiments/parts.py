"""The parts from which a named method is composed."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from ribs.archives import ArchiveBase, GridArchive
from ribs.emitters import EmitterBase, GaussianEmitter
from ribs.schedulers import Scheduler

from qd_envs import Evaluation, Task
from ribs_qdhf.archives.cells import LearnedMeasureArchive
from ribs_qdhf.archives.spread import SpreadArchive
from ribs_qdhf.emitters import MutationEmitter
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import field_names, grid_shape, ground_truth
from ribs_qdhf.feedback.judges import DistanceJudge, Judge, NoisyJudge
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.schedulers.qdhf import QDHFScheduler
from ribs_qdhf.validation import check_array, check_dims


@dataclass
class Search:
    """A scheduler, and how to tell it an evaluation.

    Attributes:
        fields: The archive field of each hand-made measure.
        driven_by: The hand-made measures to tell, side by side. None tells features, for learned measures.
    """

    scheduler: Any
    fields: dict[str, str]
    driven_by: list[str] | None

    def tell(self, evaluation: Evaluation) -> None:
        """Reports on the solutions from ``scheduler.ask()``."""
        fields = {field: evaluation.measures[name] for name, field in self.fields.items()}
        if self.driven_by is None:
            self.scheduler.tell(evaluation.objective, evaluation.features, **fields)
        else:
            columns = [
                np.empty((len(evaluation.objective), 0)),
                *(evaluation.measures[m] for m in self.driven_by),
            ]
            self.scheduler.tell(
                evaluation.objective, np.hstack(columns), features=evaluation.features, **fields
            )


class Parts:
    """Builds archives, emitters and searches for one task and its settings.

    Args:
        judge: Answers in place of the task's simulated judge.
        judgments: Answers from elsewhere to start from.
    """

    def __init__(
        self, task: Task, settings: Settings, judge: Judge | None = None, judgments: Judgments | None = None
    ) -> None:
        self.task = task
        self.settings = settings
        self.fields = field_names(task)
        self._judge = judge
        self._judgments = judgments
        self._seeds = np.random.default_rng([settings.seed, 1])
        initial = np.asarray(task.initial_solutions(settings.initial, settings.seed))
        dtype = initial.dtype if initial.dtype.kind == "f" else float
        self.initial = check_array(
            "initial_solutions", initial, (task.solution_dim,), dtype=dtype, rows=settings.initial
        )
        if settings.measures not in (None, *task.measure_ranges):
            names = ", ".join(task.measure_ranges) or "none"
            raise ValueError(f"The task has no measure {settings.measures!r}. Its measures are: {names}.")

    def seed(self) -> int:
        """A new seed, so that no two parts draw the same numbers."""
        return int(self._seeds.integers(2**31))

    def measure(self) -> str:
        """The name of the hand-made measure that the settings choose."""
        name = self.settings.measures or ground_truth(self.task)
        if name is None:
            raise ValueError(f"{self.settings.method} needs a hand-made measure, and the task has none.")
        return name

    def archive_options(self, *, learned: bool = False) -> dict[str, Any]:
        """Keyword arguments for an archive that stores the features and every hand-made measure."""
        task = self.task
        dtype = getattr(task, "feature_dtype", np.float64)
        fields: dict[str, Any] = {
            self.fields[name]: ((len(axes),), float) for name, axes in task.measure_ranges.items()
        }
        options = {
            "solution_dim": task.solution_dim,
            "solution_dtype": self.initial.dtype,
            "seed": self.seed(),
        }
        if learned:
            return {
                **options,
                "feature_dim": task.feature_dim,
                "measures_dtype": dtype,
                "extra_fields": fields,
            }
        return {**options, "extra_fields": {"features": ((task.feature_dim,), dtype), **fields}}

    def grid(self, measure: str, kind: type[GridArchive] = GridArchive, **options: Any) -> GridArchive:
        """A grid, or a subclass of one, over a hand-made measure."""
        dims = grid_shape(self.task, measure)
        return kind(dims=dims, ranges=self.task.measure_ranges[measure], **self.archive_options(), **options)

    def spread(self, **options: Any) -> SpreadArchive:
        """Our archive for learned measures."""
        dims = self.settings.dims
        check_dims(dims)
        sizes = {"capacity": math.prod(dims), "measure_dim": len(dims)}
        return SpreadArchive(**{**sizes, **self.archive_options(learned=True), **options})

    def paper_grid(self, model_class: type) -> LearnedMeasureArchive:
        """The QDHF paper's archive: bounds that stay as each fit sets them, and no reserve."""
        dims = self.settings.dims
        model = model_class(len(dims), seed=self.seed())
        options = self.archive_options(learned=True)
        return LearnedMeasureArchive(
            dims=dims, model=model, grow_bounds=False, align=False, reserve=0, **options
        )

    def emitter(self, archive: ArchiveBase, *, gaussian: bool = False) -> EmitterBase:
        """Mutates with the task's operator, or with Gaussian noise if it has none or ``gaussian`` is set."""
        options: dict[str, Any] = {
            "sigma": self.settings.sigma,
            "batch_size": self.settings.batch_size,
            "initial_solutions": self.initial,
            "seed": self.seed(),
        }
        if hasattr(self.task, "mutate") and not gaussian:
            return MutationEmitter(archive, mutate=self.task.mutate, **options)
        return GaussianEmitter(archive, **options)

    def hand_made(
        self, archive: ArchiveBase, measures: list[str], emitter: EmitterBase | None = None
    ) -> Search:
        """A search that hand-made ``measures`` drive."""
        return Search(Scheduler(archive, [emitter or self.emitter(archive)]), self.fields, measures)

    def learned(
        self, archive: ArchiveBase, *, judged: bool = True, emitter: EmitterBase | None = None, **options: Any
    ) -> Search:
        """A search that learns its measures, from the judge or from features alone."""
        scheduler = QDHFScheduler(
            archive,
            [emitter or self.emitter(archive)],
            judge=self._noisy_judge() if judged else None,
            budget=self.settings.judgments if judged else 0,
            iterations=self.settings.iterations,
            judgments=self._judgments if judged else None,
            wait=self.settings.wait,
            seed=self.seed(),
            **options,
        )
        return Search(scheduler, self.fields, None)

    def _noisy_judge(self) -> Judge:
        judge = self._judge or simulated_judge(self.task)
        if judge is None:
            raise ValueError(
                f"{self.settings.method} needs a judge, and the task has no hand-made measure and no judge() "
                "to simulate one. Answer yourself with --judge web, or use an aurora method."
            )
        seed = self.seed()
        return NoisyJudge(judge, self.settings.noise, seed=seed) if self.settings.noise else judge


def simulated_judge(task: Task) -> Judge | None:
    """The task's own judge, or distance in its ground truth. None if it has neither."""
    truth = ground_truth(task)
    return getattr(task, "judge", None) or (
        None if truth is None else DistanceJudge(field_names(task)[truth])
    )
