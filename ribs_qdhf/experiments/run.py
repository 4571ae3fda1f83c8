"""The one loop that runs every method on every task."""

import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from qd_envs import Evaluation, Task
from ribs_qdhf.experiments.methods import find_method
from ribs_qdhf.experiments.parts import Parts
from ribs_qdhf.experiments.scoring import ScoreGrid, flatten
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import check_evaluation, grid_shape, ground_truth
from ribs_qdhf.feedback.advice import Advice
from ribs_qdhf.feedback.judges import Judge
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.rows import Rows

_METRIC_ROWS = 100


class Run:
    """A method at work on a task, in memory.

    Args:
        judge: Answers in place of the task's simulated judge.
        evaluate: Evaluates in place of the task, for instance on other machines.
        judgments: Answers from elsewhere to start from.

    Attributes:
        search: The method's scheduler.
        iteration: The number of batches done.
        metrics: Rows of scores: about 100 in a run, and one after each fit.
        advice: What the answers say of the measure, if it was worked out.
    """

    def __init__(
        self,
        task: Task,
        settings: Settings,
        *,
        judge: Judge | None = None,
        evaluate: Callable[[np.ndarray], Evaluation] | None = None,
        judgments: Judgments | None = None,
    ) -> None:
        self.task = task
        self.settings = settings
        self.judge = judge
        self.evaluate = evaluate or task.evaluate
        self.truth = ground_truth(task)
        self.search = find_method(settings.method)(Parts(task, settings, judge, judgments))
        self.all_solutions = self._score_grid() if self.truth else None
        self.scoreboard = task.scoreboard() if hasattr(task, "scoreboard") else None
        self.iteration = 0
        self.evaluations = 0
        self.seconds = 0.0
        self.advice: Advice | None = None
        self.metrics: list[dict[str, Any]] = []

    @property
    def finished(self) -> bool:
        """Whether all iterations are done."""
        return self.iteration >= self.settings.iterations

    @property
    def archive(self) -> Any:
        """The method's archive."""
        return self.search.scheduler.result_archive

    @property
    def fits(self) -> list[Any]:
        """The history of fits, if the method learns its measures."""
        return getattr(self.search.scheduler, "history", [])

    def step(self) -> None:
        """Does one iteration."""
        started = time.perf_counter()
        solutions = self.search.scheduler.ask()
        evaluation = self.evaluate(solutions)
        check_evaluation(self.task, evaluation, len(solutions))
        if getattr(evaluation, "valid", None) is not None and not np.all(evaluation.valid):
            evaluation = self._without_invalid(solutions, evaluation)
        fits = len(self.fits)
        self.search.tell(evaluation)
        if self.all_solutions and self.truth:
            self.all_solutions.add(evaluation.objective, np.asarray(evaluation.measures[self.truth]))
        if self.scoreboard:
            self.scoreboard.add(evaluation, solutions)
        self.iteration += 1
        self.evaluations += len(solutions)
        if self.finished and self.search.driven_by is None:
            self.search.scheduler.finish_fits()
        fitted = len(self.fits) > fits
        if fitted or self.finished or self.iteration % -(-self.settings.iterations // _METRIC_ROWS) == 0:
            self.metrics.append({"iteration": self.iteration, "fit": int(fitted), **flatten(self.scores())})
        self.seconds += time.perf_counter() - started

    def finish(self) -> "Run":
        """Does the remaining iterations."""
        while not self.finished:
            self.step()
        return self

    def scores(self) -> dict[str, Any]:
        """The scores so far."""
        objective = self.archive.data("objective")
        scores: dict[str, Any] = {
            "evaluations": self.evaluations,
            "judgments": getattr(self.search.scheduler, "judgments_used", 0),
            "elites": len(objective),
            "mean_objective": float(objective.mean()),
            "max_objective": float(objective.max()),
        }
        if self.all_solutions:
            scores["all_solutions"] = self.all_solutions.scores()
            scores["archive_solutions"] = self.archive_solutions().scores()
        return scores | (self.scoreboard.scores() if self.scoreboard else {})

    def summary(self) -> dict[str, Any]:
        """The scores, the settings and the fits, as summary.json holds them."""
        details = {"settings": asdict(self.settings), "fits": [asdict(fit) for fit in self.fits]}
        advice = {"advice": asdict(self.advice)} if self.advice else {}
        return {**self.scores(), "seconds": self.seconds, **advice, **details}

    def elites(self) -> Rows:
        """The archive's ``solution``, ``objective``, ``measures``, ``features`` and hand-made measures."""
        return self.archive.data(
            ["solution", "objective", "measures", "features", *self.search.fields.values()]
        )

    def archive_solutions(self) -> ScoreGrid:
        """The elites, on the grid over the ground truth."""
        assert self.truth is not None
        return self._score_grid().add(
            *self.archive.data(["objective", self.search.fields[self.truth]], "tuple")
        )

    def _score_grid(self) -> ScoreGrid:
        assert self.truth is not None
        return ScoreGrid(self.task.measure_ranges[self.truth], grid_shape(self.task, self.truth))

    def _without_invalid(self, solutions: np.ndarray, evaluation: Evaluation) -> Evaluation:
        """Overwrites invalid rows with a valid one, as a scheduler must be told all that it asked."""
        valid = np.asarray(evaluation.valid, bool)
        if valid.any():
            rows = np.where(valid, np.arange(len(valid)), valid.argmax())
            solutions[:] = solutions[rows]  # This array is the scheduler's own.
            measures = {name: values[rows] for name, values in evaluation.measures.items()}
            return replace(
                evaluation,
                objective=evaluation.objective[rows],
                features=evaluation.features[rows],
                measures=measures,
            )
        if self.archive.empty:
            raise ValueError(
                "The task marked every initial solution as invalid, so there is nothing to start from."
            )
        elite = {name: values[[0] * len(valid)] for name, values in self.elites().items()}
        solutions[:] = elite["solution"]
        measures = {name: elite[field] for name, field in self.search.fields.items()}
        return Evaluation(elite["objective"], elite["features"], measures)
