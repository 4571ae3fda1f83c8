"""What the answers so far say about the learned measure, and about asking for more."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.stats import binomtest

from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.measures.triplet import TripletMeasure

MIN_RANDOM_ANSWERS = 20
_FOLDS = 4
_ENOUGH_TO_TEST = 500
_WORTHWHILE_GAIN = 0.01


@dataclass(frozen=True)
class Advice:
    """Estimates by cross-validation of a :class:`TripletMeasure` on the triplets that were drawn at random.

    Attributes:
        tested: The number of answers predicted, each by a model that was not trained on it.
        accuracy: The share of those predicted correctly.
        interval: Its 95% Wilson interval.
        judge_error_rate: The share of answers that go against the model on the clearer half of the
            triplets. It estimates how often the judge is wrong, and is too high while the model is poor.
        gain_from_doubling: The accuracy with all the training answers, less that with half of them.
        more_answers_help: False once doubling the answers shows no gain, or over 98% are predicted. None if
            there are too few to say.
        accuracy_by_axes: The accuracy with each number of axes tried.
        axes: The fewest axes that predict about as well as any number tried.
    """

    tested: int
    accuracy: float
    interval: tuple[float, float]
    judge_error_rate: float
    gain_from_doubling: float
    more_answers_help: bool | None
    accuracy_by_axes: dict[int, float]
    axes: int

    def __str__(self) -> str:
        more = {
            True: "More answers should still help",
            False: "More answers are unlikely to help much",
            None: "It is too early to say whether more answers help",
        }[self.more_answers_help]
        return (
            f"The measure predicts {self.accuracy:.0%} of {self.tested} held-out answers "
            f"(95% interval {self.interval[0]:.0%} to {self.interval[1]:.0%}). "
            f"On clear cases, {self.judge_error_rate:.0%} of answers go against it. "
            f"{more}: the last doubling changed accuracy by {100 * self.gain_from_doubling:+.1f} points. "
            f"The answers support {self.axes} {'axis' if self.axes == 1 else 'axes'}."
        )


def advise(judgments: Judgments, measure_dim: int = 2, *, max_axes: int = 6) -> Advice | None:
    """Returns advice on a measure with ``measure_dim`` axes, or None with under 20 random triplets answered.

    It tries one more axis at a time, up to ``max_axes``, for as long as that predicts better.
    """
    judgments = judgments.decided().compacted()
    rng = np.random.default_rng(0)
    testable = rng.permutation(np.flatnonzero(judgments.at_random))
    if len(testable) < MIN_RANDOM_ANSWERS:
        return None
    folds = np.array_split(testable, _FOLDS)
    folds = folds[: -(-_ENOUGH_TO_TEST // len(folds[0]))]
    trainings = [rng.permutation(np.setdiff1d(np.arange(len(judgments)), fold)) for fold in folds]

    @cache
    def margins(axes: int, share: float = 1) -> np.ndarray:
        """Each tested answer's margin under a model that has not seen it, in units of the median one."""
        parts = []
        for fold, training in zip(folds, trainings, strict=True):
            seen = judgments[np.sort(training[: int(share * len(training))])]
            model = TripletMeasure(axes).fit(seen.features, seen.ordered(), seen.weights)
            part = judgments[fold].margins(model.transform(judgments.features))
            parts.append(part / (np.median(np.abs(part)) or 1))
        return np.concatenate(parts)

    def correct(axes: int, share: float = 1) -> np.ndarray:
        return (margins(axes, share) > 0).astype(float)

    by_axes = {axes: correct(axes) for axes in range(1, measure_dim + 1)}
    while len(by_axes) < max_axes and _fewest_axes(by_axes) == len(by_axes):
        by_axes[len(by_axes) + 1] = correct(len(by_axes) + 1)

    hits = by_axes[measure_dim]
    gain, error = _paired_gain(hits, correct(measure_dim, share=0.5))
    helps = None
    nearly_perfect = hits.mean() > 1 - 2 * _WORTHWHILE_GAIN
    if gain > max(error, _WORTHWHILE_GAIN) and not nearly_perfect:
        helps = True
    elif len(hits) >= 100 and (nearly_perfect or gain + error < 3 * _WORTHWHILE_GAIN):
        helps = False
    surest = margins(_fewest_axes(by_axes), 1)
    clear = surest[np.abs(surest) >= 1]
    low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return Advice(
        tested=len(hits),
        accuracy=float(hits.mean()),
        interval=(float(low), float(high)),
        judge_error_rate=float(np.mean(clear < 0)) if len(clear) else 0.5,
        gain_from_doubling=gain,
        more_answers_help=helps,
        accuracy_by_axes={axes: float(hits.mean()) for axes, hits in by_axes.items()},
        axes=_fewest_axes(by_axes),
    )


def _paired_gain(after: np.ndarray, before: np.ndarray) -> tuple[float, float]:
    """The mean gain, and its standard error."""
    gains = after - before
    return float(gains.mean()), float(gains.std(ddof=1) / np.sqrt(len(gains)))


def _fewest_axes(by_axes: dict[int, np.ndarray]) -> int:
    best = max(by_axes.values(), key=np.mean)
    gains = {axes: _paired_gain(best, hits) for axes, hits in by_axes.items()}
    return min(axes for axes, (gain, error) in gains.items() if gain <= max(1.5 * error, _WORTHWHILE_GAIN))
