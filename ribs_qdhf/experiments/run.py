"""The one loop that runs every method on every task."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from qd_envs import Evaluation, Task
from qd_envs.task import FullTask
from ribs_qdhf.experiments.methods import Parts, compose
from ribs_qdhf.experiments.scoring import ScoreGrid, flatten
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import grid_shape, ground_truth, initial_solutions, valid_part
from ribs_qdhf.feedback.advice import Advice
from ribs_qdhf.feedback.judges import Judge
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.rows import Rows, State
from ribs_qdhf.storage.json_solutions import as_json_data
from ribs_qdhf.validation import check_numbers

_METRIC_ROWS = 100


class Run:
    """A method at work on a task, in memory.

    Args:
        judge: Answers in place of the task's simulated judge.
        evaluate: Evaluates in place of the task, for instance on other machines.
        judgments: Answers from elsewhere to start from.

    Attributes:
        task: The task, with every optional member. ``task.source`` is the object that was passed.
        search: The method's scheduler.
        iteration: The number of batches done.
        finished: Whether all iterations and fits are done.
        metrics: Rows of scores: about 100 in a run, and one after each fit.
        advice: What the answers say of the measure, if it was worked out.
    """

    state_tag = "run"

    def __init__(
        self,
        task: Task,
        settings: Settings,
        *,
        judge: Judge | None = None,
        evaluate: Callable[[np.ndarray], Evaluation] | None = None,
        judgments: Judgments | None = None,
    ) -> None:
        self.task = FullTask.of(task)
        self.settings = settings
        self.judge = judge
        self.evaluate = evaluate or task.evaluate
        self.truth = ground_truth(task)
        self.parts = Parts(self.task, settings, judge, judgments)
        self.search = compose(settings.method, self.parts)
        self.all_solutions = self._score_grid() if self.truth else None
        self.scoreboard = self.task.scoreboard() if self.task.scoreboard else None
        self.iteration = 0
        self.evaluations = 0
        self.seconds = 0.0
        self.advice: Advice | None = None
        self.metrics: list[dict[str, Any]] = []
        self.finished = False
        self._judgments = judgments

    @property
    def archive(self) -> Any:
        """The method's archive."""
        return self.search.scheduler.result_archive

    @property
    def fits(self) -> list[Any]:
        """The history of fits, if the method learns its measures."""
        return self.search.learning.history if self.search.learning else []

    @property
    def judgments_used(self) -> int:
        """How many the run has asked."""
        return self.search.learning.judgments_used if self.search.learning else 0

    @property
    def given_answers_used(self) -> int:
        """How many of the answers from elsewhere teach the model. "Can't tell" does not."""
        learning = self.search.learning
        return len(learning.judgments[: learning.judgments_given].decided()) if learning else 0

    def step(self) -> None:
        """Does one iteration, and after the last any fit that is still due."""
        started, fits = time.perf_counter(), len(self.fits)
        if self.finished or not self._is_at_its_end():
            self._do_batch()
        last = self._is_at_its_end()
        if last and self.search.learning:
            self.search.learning.finish_fits()
        self.finished, fitted = last, len(self.fits) > fits
        due = self.iteration % -(-self.settings.iterations // _METRIC_ROWS) == 0
        if fitted or last or (due and not self.search.choose):  # A choice is too slow to make so often.
            if self.metrics and self.metrics[-1]["iteration"] == self.iteration:
                self.metrics.pop()  # Only the totals have changed since.
            self.metrics.append({"iteration": self.iteration, "fit": int(fitted), **flatten(self.scores())})
        self.seconds += time.perf_counter() - started

    def finish(self) -> Run:
        """Does the remaining iterations."""
        while not self.finished:
            self.step()
        return self

    def scores(self) -> dict[str, Any]:
        """The scores so far."""
        objective = self.search.result(["objective"])["objective"]
        scores: dict[str, Any] = {
            "evaluations": self.evaluations,
            "judgments": self.judgments_used,
            "elites": len(objective),
            "mean_objective": float(objective.mean()) if len(objective) else math.nan,
            "max_objective": float(objective.max()) if len(objective) else math.nan,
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
        features = self.search.features_field
        rows = self.search.result(
            ["solution", "objective", "measures", features, *self.search.fields.values()]
        )
        return {"features" if name == features else name: values for name, values in rows.items()}

    def archive_solutions(self) -> ScoreGrid:
        """The elites, on the grid over the ground truth."""
        assert self.truth is not None
        return self._score_grid().add(
            *self.search.result(["objective", self.search.fields[self.truth]]).values()
        )

    def afresh(self) -> Run:
        """The same run, before its first iteration."""
        return Run(self.task, self.settings, judge=self.judge, judgments=self._judgments)

    def state_dict(self) -> State:
        """The scheduler and the two tallies, which are loaded in place, and the progress."""
        parts = {
            "scheduler": self.search.scheduler,
            "all_solutions": self.all_solutions,
            "scoreboard": self.scoreboard,
        }
        return parts | {
            "iteration": self.iteration,
            "evaluations": self.evaluations,
            "seconds": self.seconds,
            "metrics": self.metrics,
        }

    def load_state_dict(self, state: State) -> None:
        """The run goes on to its own totals, which may differ from those of the one that was stored."""
        self.iteration, self.evaluations, self.seconds = (
            state["iteration"],
            state["evaluations"],
            state["seconds"],
        )
        self.metrics = [dict(check_numbers("A row of metrics", row)) for row in state["metrics"]]
        if not all(row.keys() >= {"iteration", "fit", "evaluations"} for row in self.metrics):
            raise ValueError("A row of metrics is incomplete.")
        scored = bool(self.metrics) and self.metrics[-1]["iteration"] == self.iteration
        overdue = self.search.learning and self.search.learning.fit_is_overdue
        self.finished = self._is_at_its_end() and scored and not overdue

    def _is_at_its_end(self) -> bool:
        if self.settings.evaluation_budget:
            return self.evaluations >= self.settings.evaluation_budget
        return self.iteration >= self.settings.iterations

    def _do_batch(self) -> None:
        solutions = self.search.scheduler.ask()
        if self.iteration and self.search.is_stuck:
            seed = int(np.random.default_rng([self.settings.seed, 2, self.iteration]).integers(2**31))
            solutions[:] = initial_solutions(self.task, len(solutions), seed)  # The scheduler's own array.
        if solutions.dtype.hasobject:
            solutions[:] = as_json_data(solutions)
        asked = len(solutions)
        if self.settings.evaluation_budget and not self.finished:
            solutions = solutions[: self.settings.evaluation_budget - self.evaluations]
        result = self.evaluate(solutions)
        evaluation, valid = valid_part(self.task, result, len(solutions))
        told = valid
        if len(solutions) < asked:  # Those past the budget count as failed.
            told = np.zeros(asked, bool)
            told[: len(solutions)] = True if valid is None else valid
        self.search.tell(evaluation, told)
        if self.all_solutions and self.truth:
            self.all_solutions.add(evaluation.objective, evaluation.measures[self.truth])
        if self.scoreboard and valid is None:
            self.scoreboard.add(result, solutions)
        elif self.scoreboard and len(evaluation.objective):
            self.scoreboard.add(evaluation, solutions[valid])
        self.iteration += 1
        self.evaluations += len(solutions)

    def _score_grid(self) -> ScoreGrid:
        assert self.truth is not None
        return ScoreGrid(self.task.measure_ranges[self.truth], grid_shape(self.task, self.truth))
