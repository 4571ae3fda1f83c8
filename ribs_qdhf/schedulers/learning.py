"""The learning that all the schedulers share, layered over a stock scheduler's ask and tell."""

from collections.abc import Callable, Sequence
from concurrent import futures
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from functools import partial
from threading import Thread
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from ribs.archives import ArchiveBase
from ribs.emitters import EmitterBase

from ribs_qdhf.archives.learned.base import LearnedArchiveBase
from ribs_qdhf.feedback.advice import Advice, advise
from ribs_qdhf.feedback.judges import Judge
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.feedback.learner import Learner, Lesson
from ribs_qdhf.measures.base import MeasureModel
from ribs_qdhf.measures.pca import PCAMeasure
from ribs_qdhf.measures.triplet import TripletMeasure
from ribs_qdhf.pyribs_internals import asked_solutions, load_scheduler_state, scheduler_state
from ribs_qdhf.rows import Rows, State, distinct, join, take
from ribs_qdhf.schedulers.followers import EmitterKeeper, ResultKeeper
from ribs_qdhf.schedulers.schedule import PlannedFit, Schedule, plan_fits
from ribs_qdhf.validation import (
    Layout,
    check_array,
    check_count,
    check_numbers,
    check_rows,
    layout_of,
    stores_solutions,
)

_MOVED_SHARE = 0.2  # Of the ground that the elites cover. With that much new, a fit need not wait.
_REFRESH_SECONDS = 0.25
_LOOKS = 100  # How often in a run that is looked at.


@dataclass(frozen=True)
class Fit:
    """The record of one fit.

    Attributes:
        iteration: How many iterations came before it.
        judgments: How many judgments had been asked by its end, in all.
        held_out: How many random triplets the model was tested on, before it was trained on them too.
        accuracy: The share of those that it predicted. None if there were none.
        elites_before: The size of the archive before the fit.
        elites_kept: Its size after the elites and the reserve were inserted again.
    """

    iteration: int
    judgments: int
    held_out: int
    accuracy: float | None
    elites_before: int
    elites_kept: int


class LearningScheduler:
    """Adds learned measures to the pyribs scheduler that follows it among a class's bases.

    :class:`QDHFScheduler` documents the arguments and attributes.
    """

    def __init__(
        self,
        archive: ArchiveBase,
        emitters: Sequence[EmitterBase],
        result_archive: ArchiveBase | None = None,
        *,
        judge: Judge | None,
        budget: int,
        iterations: int | None = None,
        seed: int | None = None,
        schedule: Schedule | None = None,
        active: bool = True,
        judgments: Judgments | None = None,
        result_measures: str | None = None,
        wait: bool = True,
        **options: Any,
    ) -> None:
        self._members: dict[str, ArchiveBase] = dict(getattr(archive, "archives", {"": archive}))
        learned = [member for member in self._members.values() if isinstance(member, LearnedArchiveBase)]
        if len(learned) != 1:
            raise TypeError(
                "Expected an archive with learned measures, such as a LearnedMeasureArchive, or one with a "
                f"single such member, but got a {type(archive).__name__} with {len(learned)}."
            )
        if result_archive is archive:
            raise ValueError("result_archive must not be the archive itself: leave it out instead.")
        self.learned_archive = learned[0]
        self.budget = check_count("budget", budget, minimum=0)
        self.iteration = 0
        self.history: list[Fit] = []
        if not callable(judge) and (budget or judge is not None):
            raise TypeError(f"judge must be callable as judge(reference, first, second), but got {judge!r}.")
        if judgments is None:
            judgments = Judgments.none(self.learned_archive.data("features")[:0])
        check_array("the features of the judgments", judgments.features, (self.learned_archive.feature_dim,))
        self._plan = plan_fits(schedule, budget, iterations)
        self._learner = Learner(judge, judgments, active=active, seed=seed, fits=len(self._plan))
        self._planned = list(self._plan)  # The fits that are still to come.

        self._judged_fields = list(layout_of(self.learned_archive))
        storing = filter(stores_solutions, self._members.values())
        self._stored = {k: v for member in storing for k, v in layout_of(member).items()}
        self._stored |= layout_of(self.learned_archive)
        self._told: Layout = dict(self._stored)
        hand_made = {name: member for name, member in self._members.items() if member is not learned[0]}
        for name, member in hand_made.items():
            self._told.setdefault(name, ((int(member.measure_dim),), np.dtype(float)))
        self._result = None
        if result_archive is not None:
            self._result = ResultKeeper(result_archive, self.learned_archive, result_measures)
            self._told |= self._result.layout() | self._told
        judge_reads = tuple(getattr(judge, "fields", ()))
        if unknown := set(judge_reads) - set(self._judged_fields):
            raise ValueError(f"The judge reads {sorted(unknown)}: add that to the archive's extra_fields.")
        self._finite = (*judge_reads, *hand_made, result_measures or "")

        super().__init__(archive, emitters, **options)  # type: ignore[call-arg]
        self._followers: list[Any] = [
            EmitterKeeper(emitters, self.learned_archive),
            *filter(None, [self._result]),
        ]
        self._following_gradients = False
        self._untold: np.ndarray | None = None  # The batch of a `tell` whose fit did not end.
        self._wait = wait
        self._lesson: Future[Lesson] | None = None
        self._lesson_for: list[PlannedFit] = []

    def __getstate__(self) -> dict[str, Any]:
        # A fit in progress is still planned, so a copy starts it again.
        return vars(self) | {"_lesson": None}

    @property
    def result_archive(self) -> ArchiveBase:
        """The result archive, or the archive if there is none."""
        return self._result.archive if self._result else self._stock.archive

    @property
    def judgments(self) -> Judgments:
        """Every answer so far."""
        return self._learner.judgments

    @property
    def judgments_used(self) -> int:
        """How much of the budget is spent. "Can't tell" counts."""
        return self._learner.asked

    @property
    def judgments_given(self) -> int:
        """How many answers came from elsewhere."""
        return self._learner.given

    @property
    def fit_is_overdue(self) -> bool:
        """Whether a fit that was planned for an earlier iteration, or for changed answers, is not made."""
        return any(fit.latest < self.iteration for fit in self._planned) or self._missed_answers

    @property
    def _missed_answers(self) -> bool:
        """Whether answers have changed, and no fit is to come that would learn from that."""
        return not self._planned and self._learner.is_behind

    @property
    def _stock(self) -> Any:
        return super()

    def ask(self) -> np.ndarray:
        """Returns the solutions to evaluate. If a fit was interrupted or failed, they are the same again."""
        return self._unless_untold("ask")

    def ask_dqd(self) -> np.ndarray:
        """Returns the solutions to evaluate with gradients."""
        if len(self._members) > 1:
            raise NotImplementedError("Gradients are not supported with several measures at once.")
        return self._unless_untold("ask_dqd")

    def tell(self, objective: ArrayLike | None, features: ArrayLike, **fields: Any) -> None:
        """Reports on the solutions from :meth:`ask`, after fitting the measures if a fit is due.

        If the input or the judge is at fault, this raises and can be called again. Answers are kept.

        Args:
            objective: ``(n,)``, or None to search for diversity alone.
            features: ``(n, feature_dim)``.
            fields: The archives' extra fields.
        """
        rows = self._checked("ask", objective, features, fields)
        self._fit_before_telling(rows, "ask")
        self._pass_on(self._stock.tell, rows)
        self._following_gradients = False
        self.iteration += 1

    def tell_dqd(
        self, objective: ArrayLike | None, features: ArrayLike, jacobian: ArrayLike, **fields: Any
    ) -> None:
        """Like :meth:`tell`, for the solutions from :meth:`ask_dqd`.

        Args:
            jacobian: ``(n, 1 + feature_dim, solution_dim)`` gradients of the objective and each feature.
        """
        rows = self._checked("ask_dqd", objective, features, fields)
        shape = (1 + self.learned_archive.feature_dim, *rows["solution"].shape[1:])
        gradients = check_array("jacobian", jacobian, shape, rows=len(rows["solution"]))
        self._fit_before_telling(rows, "ask_dqd")
        of_measures = self.learned_archive.encode_jacobian(rows["features"]) @ gradients[:, 1:]
        self._pass_on(self._stock.tell_dqd, rows, np.concatenate([gradients[:, :1], of_measures], axis=1))
        self._following_gradients = True

    def refit(self, judgments: int = 0) -> Fit:
        """Fits now, after asking up to ``judgments`` more triplets of the elites, within the budget."""
        check_count("judgments", judgments, minimum=0)
        if self._following_gradients:
            raise RuntimeError(
                "The measures cannot change between tell_dqd() and tell(): refit after tell()."
            )
        if self.learned_archive.empty:
            raise RuntimeError("There is nothing to fit yet: the archive is empty.")
        self.finish_fits()
        self._learner.catch_up()
        no_batch = self._no_batch()
        return self._adopt(self._learning(no_batch, self.judgments_used + judgments)(), no_batch)

    def finish_fits(self) -> None:
        """With ``wait=False``, waits for the fit in progress and any that are due. Call it at the end."""
        while self._lesson or (self.fit_is_overdue and self._can_fit(self._no_batch())):
            self._fit_if_due(self._no_batch(), block=True)

    def advice(self) -> Advice | None:
        """Says how good the measure is, whether more answers help, and how many axes the answers support.

        It takes 5 to 13 fits from scratch. It is None until 20 random triplets are answered.
        """
        archive = self.learned_archive
        axes: Any = "auto" if archive.free_axes else archive.measure_dim
        return advise(self.judgments, axes, model=archive.model if self.history else None)

    def state_dict(self) -> State:
        """The search between two iterations. A fit in progress is stored as overdue, and starts again."""
        past = [fit.judgments for fit in self._plan if fit not in self._planned]
        return scheduler_state(vars(self)) | {
            "result_archive": self._result and self._result.archive,
            "remembered": [follower.memory.state_dict() for follower in self._followers],
            "learner": self._learner.state_dict(),
            "iteration": self.iteration,
            "fits": [asdict(fit) for fit in self.history],
            "fit_is_overdue": self.fit_is_overdue,
            "judgments_planned": max(past, default=0),
        }

    def load_state_dict(self, state: State) -> None:
        """Goes on by this scheduler's own plan. If that is ahead of the stored one, a fit catches up."""
        load_scheduler_state(self, state)
        for follower, remembered in zip(self._followers, state["remembered"], strict=True):
            follower.memory.load_state_dict(remembered)
        self._learner.load_state_dict(state["learner"])
        self.iteration = state["iteration"]
        self.history = [Fit(**check_numbers("A fit", fit)) for fit in state["fits"]]
        planned = state["judgments_planned"]
        if (standing := self._learner.standing_now()) is not None:
            planned = min(planned, len(standing))  # What people left open, or took back, can be asked now.
        self._planned = [
            fit
            for fit in self._plan
            if fit.judgments > planned
            or (fit.earliest == fit.latest if fit.latest >= self.iteration else state["fit_is_overdue"])
        ]

    def _unless_untold(self, ask: str) -> np.ndarray:
        """So that a notebook's loop can be stopped while it waits for answers, and run again."""
        untold, self._untold = self._untold, None
        if untold is not None and untold is asked_solutions(self, ask):
            return untold
        return getattr(self._stock, ask)()

    def _fit_before_telling(self, rows: Rows, ask: str) -> None:
        if not self._following_gradients:
            self._untold = asked_solutions(self, ask)
            self._fit_if_due(rows)
            self._untold = None

    def _checked(self, after: str, objective: Any, features: Any, fields: dict[str, Any]) -> Rows:
        if (solutions := asked_solutions(self, after)) is None:
            raise RuntimeError(f"{after.replace('ask', 'tell')}() was called without calling {after}().")
        told = {**fields, "solution": solutions, "objective": objective, "features": features}
        return check_rows(self._told, told, self._finite)

    def _pass_on(self, tell: Any, rows: Rows, *jacobian: np.ndarray) -> None:
        learned = self.learned_archive
        fields = {name: rows[name] for name in self._stored if name not in ("solution", "objective")}
        with learned.encoding_once(rows["features"]) as encoded:
            measures = [
                encoded if member is learned else rows[name] for name, member in self._members.items()
            ]
            for follower in self._followers:
                follower.add(rows)
            tell(rows["objective"], np.hstack(measures), *jacobian, **fields)

    def _due(self) -> list[PlannedFit]:
        if late := [fit for fit in self._planned if fit.latest <= self.iteration]:
            return late
        if self._missed_answers:
            return [PlannedFit(self.iteration, self.iteration, judgments=0)]
        looks = self._planned and self.iteration % (1 + self._plan[-1].latest // _LOOKS) == 0
        if (
            looks
            and self._planned[0].earliest <= self.iteration
            and self.learned_archive.share_moved() >= _MOVED_SHARE
        ):
            return self._planned[:1]
        return []

    def _can_fit(self, batch: Rows) -> bool:
        """A triplet needs three solutions whose features differ."""
        features = np.concatenate([self.learned_archive.data("features"), batch["features"]])
        return any(len(distinct(some)) >= 3 for some in (features[:10], features))

    def _fit_if_due(self, batch: Rows, block: bool = False) -> None:
        due = [] if self._lesson else self._due()
        # Until the first fit, the features alone give the measures, anew at iterations 0, 1, 2, 4, 8...
        renew = not self.history and (self.iteration.bit_count() <= 1 or len(self.learned_archive) < 3)
        if not (due or renew or self._lesson):
            return
        batch = take(batch, self.learned_archive.admits(batch["objective"]))
        if due and self._can_fit(batch):
            self._lesson_for = due
            # Only a fit that is planned would start again from a checkpoint.
            in_background = bool(self._planned) and not self._wait
            self._lesson = _start(self._learning(batch, due[-1].judgments), in_background=in_background)
        while block and self._lesson and not futures.wait([self._lesson], _REFRESH_SECONDS).done:
            getattr(self._learner.judge, "refresh", lambda: None)()
        if self._lesson is not None and (block or self._lesson.done()):
            lesson, self._lesson = self._lesson, None
            self._adopt(lesson.result(), batch)
            self._planned = [fit for fit in self._planned if fit not in self._lesson_for]
        elif renew and len(self.learned_archive) + len(batch["solution"]):
            self._remeasure(None, batch)

    def _no_batch(self) -> Rows:
        return take(self.learned_archive.data(self._judged_fields), slice(0))

    def _learning(self, batch: Rows, total_judgments: int) -> Callable[[], Lesson]:
        pool = join(self.learned_archive.data(self._judged_fields), batch)
        self._learner.catch_up()
        count = max(0, min(total_judgments, self.budget) - self.judgments_used)
        # A judge that failed part of the way through has already given some of this fit's answers.
        begun = max(0, self.judgments_used - (self.history[-1].judgments if self.history else 0))
        return partial(self._learner.learn, self.learned_archive.model, pool, count, begun)

    def _adopt(self, lesson: Lesson, batch: Rows) -> Fit:
        before = len(self.learned_archive)
        self._remeasure(lesson.model, batch)
        accuracy = float(lesson.correct.mean()) if len(lesson.correct) else None
        kept = len(self.learned_archive)
        self.history.append(
            Fit(self.iteration, self.judgments_used, len(lesson.correct), accuracy, before, kept)
        )
        return self.history[-1]

    def _remeasure(self, fitted: MeasureModel | None, batch: Rows) -> None:
        archive = self.learned_archive
        if fitted is None:
            features = np.concatenate([archive.data("features"), batch["features"]])
            stand_in = TripletMeasure("auto") if archive.free_axes else PCAMeasure(archive.measure_dim)
            archive.remeasure(stand_in.fit(features), batch["features"])
        else:
            archive.remeasure(fitted, batch["features"])
            archive.model = fitted
        for follower in self._followers:
            follower.follow(batch["features"])


def _start(learn: Callable[[], Lesson], *, in_background: bool) -> Future[Lesson]:
    future: Future[Lesson] = Future()

    def work() -> None:
        try:
            future.set_result(learn())
        except Exception as error:
            future.set_exception(error)

    if in_background:
        Thread(target=work, daemon=True).start()  # An executor would hold up exit until the judge answered.
    else:
        work()
    return future
