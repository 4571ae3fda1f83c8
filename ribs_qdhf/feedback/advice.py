"""What the answers so far say about the learned measure, and about asking for more."""

import copy
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from ribs_qdhf.feedback.judges import FIRST
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.feedback.learner import teach
from ribs_qdhf.measures.likelihood import error_rate_of
from ribs_qdhf.measures.triplet import TripletMeasure

MIN_RANDOM_ANSWERS = 20
_FOLDS = 2, 4  # The fewest and the most. Each costs two fits.
_SMALL_FOLD = 0.1  # Of all the answers. A fit hardly misses so few.
_ENOUGH_TO_TEST = 1000
_WORTHWHILE_GAIN = 0.01
_NEARLY_PERFECT = 0.98
_SURE_ERROR_RATE = 0.04  # The deviation under which one is stated.
_ONE_SIDED = 0.85
_Z = 1.96


@dataclass(frozen=True)
class Advice:
    """Estimates for a measure, by cross-validation of its model on the triplets that were drawn at random.

    Attributes:
        tested: The number of answers predicted, each by a fit that had not seen it.
        accuracy: The share of such answers that the measure predicts.
        interval: A 95% interval for the share of new answers that the measure predicts.
        plain_accuracy: The share of the tested answers that plain distance between the features predicts.
        judge_error_rate: How often the judge is wrong in clear cases. None while that can't be told from the
            measure's own mistakes.
        gain_from_doubling: The accuracy with all the training answers, less that with half of them.
        more_answers_help: False once over 98% are predicted, or the judge is explained and doubling the
            answers shows no gain. None if it is too early to say.
        accuracy_by_axes: The accuracy with only the leading axes of ``TripletMeasure("auto")``.
        axes: The number of axes that the judge goes by. None until a few explain all but the judge's errors.
        favoured_side: ``"first"`` or ``"second"`` if the judge nearly always picks that side.
    """

    tested: int
    accuracy: float
    interval: tuple[float, float]
    plain_accuracy: float
    judge_error_rate: float | None
    gain_from_doubling: float
    more_answers_help: bool | None
    accuracy_by_axes: dict[int, float]
    axes: int | None
    favoured_side: Literal["first", "second"] | None

    def __str__(self) -> str:
        scores = (
            f"The measure predicts {self.accuracy:.0%} of {self.tested:,} held-out answers "
            f"(95% interval {self.interval[0]:.0%} to {self.interval[1]:.0%}), "
            f"and plain distance between the features {self.plain_accuracy:.0%}."
        )
        if self.favoured_side:
            scores += (
                f" The judge nearly always picks the {self.favoured_side}: check that it sees the items."
            )
        more = {
            True: "More answers should still help",
            False: "More answers are unlikely to help much",
            None: "It is too early to say whether more answers help",
        }[self.more_answers_help]
        errors = "The judge's errors can't yet be told from the measure's."
        if self.judge_error_rate is not None:
            errors = f"In clear cases the judge is wrong about {self.judge_error_rate:.0%} of the time."
        axes = "They don't yet show how many axes the judge goes by."
        if self.axes:
            axes = f"They support {self.axes} {'axis' if self.axes == 1 else 'axes'}."
        gain = f"the last doubling changed accuracy by {100 * self.gain_from_doubling:+.1f} points."
        return f"{scores} {errors} {more}: {gain} {axes}"


def advise(
    judgments: Judgments, measure_dim: int | Literal["auto"] = 2, *, model: Any = None, max_axes: int = 6
) -> Advice | None:
    """Returns advice on a measure, or None with under 20 random triplets answered.

    Args:
        measure_dim: That of the :class:`TripletMeasure` to describe.
        model: A search's model, to describe instead. Copies of it are fitted. The later half of the answers
            is tested, as the search has left the first ones' items behind.
        max_axes: How far ``accuracy_by_axes`` goes.
    """
    judgments = judgments[judgments.weights > 0].compacted()
    rng = np.random.default_rng(0)
    testable = np.flatnonzero(judgments.at_random & judgments.is_decided)
    if len(testable) < MIN_RANDOM_ANSWERS:
        return None
    if model is not None:
        testable = testable[-max(len(testable) // 2, 2 * MIN_RANDOM_ANSWERS) :]
    small_folds = np.ceil(len(testable) / (_SMALL_FOLD * len(judgments)))
    folds = np.array_split(rng.permutation(testable), int(np.clip(small_folds, *_FOLDS)))
    folds = folds[: -(-_ENOUGH_TO_TEST // len(folds[0]))]
    trainings = [rng.permutation(np.setdiff1d(np.arange(len(judgments)), fold)) for fold in folds]
    tests = [judgments[fold] for fold in folds]

    def fitted(model: Any, rows: np.ndarray) -> Any:
        model = copy.deepcopy(model)
        return model if teach(model, judgments[np.sort(rows)], afresh=True) else None

    def measures(model: Any, share: float = 1) -> list[np.ndarray]:
        fits = (fitted(model, training[: int(share * len(training))]) for training in trainings)
        return [fit.transform(judgments.features) if fit else judgments.features for fit in fits]

    def margins(by_fold: list[np.ndarray], axes: int | None = None) -> np.ndarray:
        """Each tested answer's, in units that are alike for every fold."""
        parts = [test.margins(each[:, :axes]) for test, each in zip(tests, by_fold, strict=True)]
        return np.concatenate([part / (np.sqrt(np.mean(part**2)) or 1) for part in parts])

    in_use = model is not None and getattr(model, "is_fitted", True)
    model = TripletMeasure(measure_dim) if model is None else model
    own = measures(model)
    free = own if getattr(model, "measure_dim", None) == "auto" else measures(TripletMeasure("auto"))
    hits = _hits(margins(own))
    gains = hits - _hits(margins(measures(model, share=0.5)))
    gain, error = float(gains.mean()), float(gains.std(ddof=1) / np.sqrt(len(gains)))
    axes = fitted(TripletMeasure("auto"), np.arange(len(judgments))).judged_axes(judgments.features)
    error_rate, deviation = error_rate_of(margins(free), np.ones(len(hits)))

    accuracy = hits.mean()
    if in_use:
        # It may have come out better or worse than the folds' fits, which shows on what each has seen.
        seen = [judgments[np.setdiff1d(testable, fold)] for fold in folds]
        usual = np.mean([_hits(part.margins(each)).mean() for part, each in zip(seen, own, strict=True)])
        accuracy += _hits(judgments[testable].margins(model.transform(judgments.features))).mean() - usual
    accuracy = float(np.clip(accuracy, 0, 1))

    helps = None
    if accuracy > _NEARLY_PERFECT:
        helps = False if len(hits) >= 4 * MIN_RANDOM_ANSWERS else None
    elif gain > max(_Z * error, _WORTHWHILE_GAIN):
        helps = True
    elif axes and gain + _Z * error < 2 * _WORTHWHILE_GAIN:
        helps = False  # Without an explanation, a measure may be flat only because it has not begun to move.
    low, high = _interval(accuracy, len(hits))
    unseen = np.log2(len(judgments) / len(trainings[0]))  # The doublings that each fold's fit went without.
    return Advice(
        tested=len(hits),
        accuracy=accuracy,
        interval=(low, min(1.0, high + float(unseen) * max(gain + error, 0))),
        plain_accuracy=float(_hits(margins([judgments.features] * len(folds))).mean()),
        judge_error_rate=error_rate if deviation < _SURE_ERROR_RATE else None,
        gain_from_doubling=gain,
        more_answers_help=helps,
        accuracy_by_axes={
            count: float(_hits(margins(free, count)).mean())
            for count in range(1, min(max_axes, max(each.shape[1] for each in free)) + 1)
        },
        axes=axes,
        favoured_side=_favoured_side(
            judgments.decided(), _interval(_hits(margins(free)).mean(), len(hits))[0]
        ),
    )


def _favoured_side(choices: Judgments, least_accuracy: float) -> Literal["first", "second"] | None:
    """Answers that were put in order all say "first" too. But those can be predicted, and none was chosen."""
    chosen = choices.answers[~choices.at_random]
    if len(chosen) < MIN_RANDOM_ANSWERS and least_accuracy > 0.5:
        return None
    firsts = np.mean((chosen if len(chosen) >= MIN_RANDOM_ANSWERS else choices.answers) == FIRST)
    return "first" if firsts >= _ONE_SIDED else "second" if 1 - firsts >= _ONE_SIDED else None


def _hits(margins: np.ndarray) -> np.ndarray:
    """A measure that ties the two is right half the time."""
    return (np.sign(margins) + 1) / 2


def _interval(share: float, tested: int) -> tuple[float, float]:
    """The folds' fits also differ from the measure, so the answers count for less."""
    worth = int(0.7 * tested)
    low, high = wilson_interval(round(share * worth), worth)
    return float(min(low, share)), float(max(high, share))


def wilson_interval(hits: int, tries: int) -> tuple[float, float]:
    """The 95% interval for a share. SciPy's is in a module that is slow to import."""
    z2 = NormalDist().inv_cdf(0.975) ** 2
    centre, reach = hits + z2 / 2, (z2 * (hits * (tries - hits) / tries + z2 / 4)) ** 0.5
    low, high = (centre - reach) / (tries + z2), (centre + reach) / (tries + z2)
    return low if hits else 0.0, high if hits < tries else 1.0
