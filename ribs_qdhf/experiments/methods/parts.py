"""The parts from which a named method is composed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ribs.archives import ArchiveBase, GridArchive
from ribs.emitters import EmitterBase, EvolutionStrategyEmitter, GaussianEmitter, IsoLineEmitter
from ribs.schedulers import Scheduler

from qd_envs import Task
from qd_envs.task import FullTask
from ribs_qdhf.archives.learned.grid import LearnedMeasureArchive
from ribs_qdhf.archives.learned.spread import SpreadArchive
from ribs_qdhf.emitters import MutationEmitter
from ribs_qdhf.experiments.methods import strategies
from ribs_qdhf.experiments.methods.search import Search
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import (
    field_names,
    grid_shape,
    ground_truth,
    initial_solutions,
    simulated_judge,
)
from ribs_qdhf.feedback.judges import Judge, NoisyJudge
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.schedulers.qdhf import QDHFScheduler
from ribs_qdhf.validation import MAX_JUDGMENTS, check_count, check_dims

MAX_BATCH = 1_000_000
MAX_BATCH_NUMBERS = 250_000_000
_LINE_SIGMA = 0.2  # pyribs' default, and its examples' too.

Emitters = EmitterBase | Sequence[EmitterBase] | None


class Parts:
    """Builds archives, emitters and searches for one task and its settings.

    Args:
        judge: Answers in place of the task's simulated judge.
        judgments: Answers from elsewhere to start from.

    Attributes:
        task: The task, with every optional member.
        judge: The given judge, or else the simulated one, if there is any.
        initial: The random solutions to start from.
        used: The settings that the method has read, by name.
    """

    def __init__(
        self, task: Task, settings: Settings, judge: Judge | None = None, judgments: Judgments | None = None
    ) -> None:
        self.task = task = FullTask.of(task)
        self.fields = field_names(task)
        self.judge = judge or simulated_judge(task)
        self.used: dict[str, Any] = {}
        self._settings = settings
        most = min(MAX_BATCH, MAX_BATCH_NUMBERS // (math.prod(task.solution_shape) + task.feature_dim))
        check_count("batch_size", settings.batch_size, maximum=most)
        check_count("initial", settings.initial, maximum=most)
        self._judgments = judgments
        self._seeds = np.random.default_rng([settings.seed, 1])
        self.initial = initial_solutions(task, settings.initial, settings.seed)
        if settings.measures is not None:
            self._checked_measure(settings.measures)

    @property
    def settings(self) -> Settings:
        """All the settings. Each then counts as used."""
        self.used |= vars(self._settings)
        return self._settings

    def use(self, setting: str) -> Any:
        """One setting. The command refuses an option for one that the method never reads."""
        return self.used.setdefault(setting, getattr(self._settings, setting))

    def seed(self) -> int:
        """A new seed, so that no two parts draw the same numbers."""
        return int(self._seeds.integers(2**31))

    def measure(self) -> str:
        """The name of the hand-made measure that the settings choose."""
        name = self.used["measures"] = self._settings.measures or ground_truth(self.task)
        if name is None:
            raise ValueError(f"{self._settings.method} needs a hand-made measure, and the task has none.")
        return name

    def archive_options(self, *, learned: bool = False) -> dict[str, Any]:
        """Keyword arguments for an archive that stores the features and every hand-made measure."""
        task = self.task
        dtype = task.feature_dtype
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
        dims = grid_shape(self.task, self._checked_measure(measure))
        return kind(dims=dims, ranges=self.task.measure_ranges[measure], **self.archive_options(), **options)

    def capacity(self) -> int:
        """The most elites that a learned archive holds."""
        if (dims := self.use("dims")) is None:
            return self.use("capacity")
        check_dims(dims)
        return math.prod(dims)

    def spread(self, **options: Any) -> SpreadArchive:
        """Our archive for learned measures."""
        dims = self.use("dims")
        axes = getattr(options.get("model"), "measure_dim", "auto") if dims is None else len(dims)
        chosen = {"capacity": self.capacity(), "measure_dim": axes, "quality": self.use("quality")}
        chosen["min_quantile"] = self.use("min_quantile")
        if (floor := self.use("min_objective")) is not None:
            chosen["threshold_min"] = floor
        chosen |= self._thresholds()
        return SpreadArchive(**{**chosen, **self.archive_options(learned=True), **options})

    def paper_grid(self, model_class: type) -> LearnedMeasureArchive:
        """The QDHF paper's archive: bounds that stay as each fit sets them, no reserve and no floor."""
        dims = (math.isqrt(self.capacity()),) * 2 if self.use("dims") is None else self.use("dims")
        model = model_class(len(dims), seed=self.seed())
        return self._plain_grid(dims, model=model, **self._thresholds())

    def emitter(self, archive: ArchiveBase, *, gaussian: bool = False) -> EmitterBase:
        """Mutates with the task's operator, or with Gaussian noise if it has none or ``gaussian`` is set."""
        options = {"sigma": self.use("sigma"), **self._batch_options()}
        if (self.task.mutate and not gaussian) or self.initial.dtype.hasobject:
            return MutationEmitter(archive, mutate=self.task.mutate, **options)
        return GaussianEmitter(archive, **options)

    def strategies(self, archive: ArchiveBase, **options: Any) -> list[EmitterBase]:
        """Evolution strategies of about 36 solutions each, which share the run's start and its batches.

        Args:
            options: For pyribs' ``EvolutionStrategyEmitter``. ``sigma0`` is by default the run's ``sigma``.
        """
        sigma = options.pop("sigma0") if "sigma0" in options else self.use("sigma")
        batch_size = self.use("batch_size")
        return strategies.strategies(archive, self.initial, batch_size, self.seed, sigma0=sigma, **options)

    def hand_made(
        self,
        archive: ArchiveBase,
        measures: str | Sequence[str],
        emitter: Emitters = None,
        result_archive: ArchiveBase | None = None,
    ) -> Search:
        """A search that hand-made ``measures`` drive.

        Args:
            measures: The name of one, or a list.
            emitter: One or a list. By default, those that the ``emitter`` setting names.
            result_archive: Is offered every solution too, and is then the one that is scored and kept.
        """
        names = list(map(self._checked_measure, [measures] if isinstance(measures, str) else measures))
        if "features" not in (archive if result_archive is None else result_archive).field_list:
            raise ValueError("A run stores more fields. Build the archive with **parts.archive_options().")
        if emitter is None and self._checked_emitter(archive) == "cma-mae":
            result_archive = archive if result_archive is None else result_archive
            archive = strategies.with_thresholds(archive, self.seed, **self._thresholds())
        emitters = self._emitters(archive, emitter)
        climbs = any(isinstance(each, EvolutionStrategyEmitter) for each in emitters)
        return Search(Scheduler(archive, emitters, result_archive), self.fields, names, climbs=climbs)

    def learned(
        self, archive: ArchiveBase, *, judged: bool = True, emitter: Emitters = None, **options: Any
    ) -> Search:
        """A search that learns its measures, from the judge or from features alone.

        Args:
            emitter: As for :meth:`hand_made`.
            options: For :class:`QDHFScheduler`, such as ``result_archive`` and ``schedule``.
        """
        budget = check_count("judgments", self.use("judgments"), 0, MAX_JUDGMENTS) if judged else 0
        if emitter is None and self._checked_emitter(archive) == "cma-mae":
            if getattr(archive, "learning_rate", 1) == 1:
                raise ValueError("--emitter cma-mae needs a learned archive with a learning_rate below 1.")
            if isinstance(archive, LearnedMeasureArchive):  # Its elites are no longer the best.
                options.setdefault("result_archive", self._plain_grid(archive.dims))
        emitters, iterations = self._emitters(archive, emitter), self.use("iterations")
        if self._settings.evaluation_budget and (size := sum(getattr(e, "batch_size", 0) for e in emitters)):
            # Its own emitters may spend the budget sooner or later, and the fits must keep pace.
            iterations = replace(self._settings, batch_size=size).iterations
        scheduler = QDHFScheduler(
            archive,
            emitters,
            judge=self._noisy_judge(budget) if judged else None,
            budget=budget,
            iterations=iterations,
            judgments=self._judgments if judged else None,
            wait=self.use("wait") if judged else self._settings.wait,
            seed=self.seed(),
            **options,
        )
        return Search(scheduler, self.fields, None)

    def _plain_grid(self, dims: Any, **options: Any) -> LearnedMeasureArchive:
        options |= self.archive_options(learned=True)
        return LearnedMeasureArchive(
            dims=dims, grow_bounds=False, align=False, reserve=0, quality=0, selection="uniform", **options
        )

    def _thresholds(self) -> dict[str, float]:
        """For CMA-MAE's archive. They start where a solution starts to add to the QD score."""
        if self._settings.emitter != "cma-mae":
            return {}
        return {"learning_rate": strategies.LEARNING_RATE, "threshold_min": self.use("min_objective") or 0.0}

    def _batch_options(self) -> dict[str, Any]:
        return {"batch_size": self.use("batch_size"), "initial_solutions": self.initial, "seed": self.seed()}

    def _checked_measure(self, name: str) -> str:
        if name not in self.task.measure_ranges:
            names = ", ".join(self.task.measure_ranges) or "none"
            raise ValueError(f"The task has no measure {name!r}. Its measures are: {names}.")
        return name

    def _checked_emitter(self, archive: ArchiveBase) -> str | None:
        kind = self.use("emitter")
        if kind and (self.initial.dtype.hasobject or not self.task.continuous):
            raise ValueError(
                f"--emitter {kind} needs solutions that are points in a continuous space, and this task's "
                "are not. On the gauntlet, add -o controller=mlp."
            )
        if kind in strategies.RULES and not strategies.reports_improvement(archive):
            raise ValueError(
                f"{self._settings.method} can't take --emitter {kind}: it searches by its choice of parents, "
                "and an evolution strategy has none. Use gaussian or iso-line."
            )
        return kind

    def _emitters(self, archive: ArchiveBase, given: Emitters) -> list[EmitterBase]:
        if given is not None:
            return list(given) if isinstance(given, Sequence) else [given]
        if (kind := self.use("emitter")) in strategies.RULES:
            return self.strategies(archive, **strategies.RULES[kind])
        if kind == "iso-line":
            sigmas = {"iso_sigma": self.use("sigma"), "line_sigma": _LINE_SIGMA}
            return [IsoLineEmitter(archive, **sigmas, **self._batch_options())]
        return [self.emitter(archive, gaussian=kind == "gaussian")]

    def _noisy_judge(self, budget: int) -> Judge | None:
        self.used["answers"] = self._judgments is not None
        for name in ("judge", "noise", "compare") if budget else ():
            self.use(name)
        if self.judge is None and (budget or self._judgments is None):
            raise ValueError(
                f"{self._settings.method} needs a judge, and the task has no hand-made measure and no "
                "judge() to simulate one. Use --judge web or --judge model:NAME, or an aurora method."
            )
        seed, noise = self.seed(), self._settings.noise
        return NoisyJudge(self.judge, noise, seed=seed) if self.judge and noise else self.judge


Method = Callable[[Parts], Search]
