"""A few good and varied items out of many, by the features' own distance or by a judge's."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.feedback.judges import Judge
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.picking.canonical import Ties, canonical_rows, row_hashes
from ribs_qdhf.picking.selection import select
from ribs_qdhf.validation import MAX_JUDGMENTS, check_array, check_count

if TYPE_CHECKING:
    from ribs_qdhf.feedback.learner import Learner, Lesson

_ASKED_ABOUT = 1000  # The most items that questions are drawn from.
_FAR_OUT = 3  # Tukey's outer fence, in spans between the quartiles.


def pick(
    features: ArrayLike,
    objective: ArrayLike | None,
    k: int,
    *,
    judge: Judge | None = None,
    budget: int = 0,
    judgments: Judgments | None = None,
    seed: Any = None,
    quality: float = 0.5,
) -> np.ndarray:
    """Returns the row numbers of ``k`` items that are good and unlike each other, the best first.

    The same items are picked in whatever order the rows come. Rows with equal features are one item.

    Args:
        features: ``(n, feature_dim)``. With no answers, items differ by the Euclidean distance of these.
        objective: ``(n,)``, higher is better. None picks for variety alone.
        judge: Says which items are alike. It gets ``features``, ``objective``, and as ``solution`` each
            item's row number.
        budget: The most triplets to ask the judge.
        judgments: Answers that you already have.
        seed: Seeds the choice of questions. Nothing else is random.
        quality: From 0, variety at any price, to 1, the best alone.
    """
    items = Items(features, objective, k, quality)
    if check_count("budget", budget, 0, MAX_JUDGMENTS) and judge is None:
        raise ValueError(f"There is a budget of {budget:,} judgments, but no judge to ask.")
    if judge is not None and not budget:
        warnings.warn("The judge is asked nothing, as the budget is 0.", stacklevel=2)
    if not (budget or judgments):
        return items.picked()
    return items.picked(items.learn(items.learner(judge, judgments, seed), budget).model)


class Items:
    """What :func:`pick` chooses from, checked before any question is asked."""

    def __init__(self, features: Any, objective: Any, k: int, quality: float, ties: Ties = list) -> None:
        self.features = _as_points(features)
        count = len(self.features)
        self.objective = check_array(
            "objective", np.zeros(count) if objective is None else objective, (), rows=count
        )
        if not 0 <= quality <= 1:
            raise ValueError(f"quality must be from 0 to 1, but got {quality}.")
        self._k, self._quality = check_count("k", k), quality
        self._rows = canonical_rows(self.features, self.objective, ties)
        check_k(k, len(self._rows), count)

    def learner(self, judge: Judge | None, judgments: Judgments | None, seed: Any) -> Learner:
        """Holds the answers: those given, and those that :meth:`learn` asks for."""
        from ribs_qdhf.feedback.learner import Learner  # A pick without answers need not wait for it to load.

        if judge is not None and not callable(judge):
            raise TypeError(f"judge must be callable as judge(reference, first, second), but got {judge!r}.")
        if unknown := set(getattr(judge, "fields", ())) - {"solution", "objective", "features"}:
            raise ValueError(
                f"The judge reads {sorted(unknown)}, but gets only solution, objective and features."
            )
        given = self._in_order(judgments) if judgments else Judgments.none(self.features[:0])
        return Learner(judge, given, active=True, seed=seed, fits=1)

    def learn(self, learner: Learner, budget: int) -> Lesson:
        """Asks until ``budget`` is spent, and fits a model."""
        from ribs_qdhf.measures.triplet import TripletMeasure

        rows = self._candidates()
        pool = {"solution": rows, "objective": self.objective[rows], "features": self.features[rows]}
        learner.catch_up()
        return learner.learn(TripletMeasure("auto"), pool, max(0, budget - learner.asked))

    def picked(self, model: Any = None) -> np.ndarray:
        """The rows to pick, the best first, by distance in the model's measures or else in the features."""
        points, rows = self.features, self._rows
        if model is not None:
            from ribs_qdhf.picking.measuring import points_of  # It loads SciPy.

            points, rows = points_of(model, points, rows), np.arange(len(rows))
        objective = self.objective[self._rows]
        places = np.sort(select(points, rows, objective, self._k, self._quality))
        return self._rows[places[np.argsort(-objective[places], kind="stable")]]

    def _candidates(self) -> np.ndarray:
        """A sample without junk, whose features may be wild. The better half alone taught no more."""
        objective = self.objective[self._rows]
        low, high = np.quantile(objective, [0.25, 0.75], method="lower")
        sound = self._rows[objective >= low - _FAR_OUT * (high - low)]
        return (sound if len(sound) >= 3 else self._rows)[:_ASKED_ABOUT]

    def _in_order(self, judgments: Judgments) -> Judgments:
        """The same answers, however their rows are numbered."""
        given = judgments.compacted()
        features = check_array(
            "the features of the judgments",
            given.features,
            self.features.shape[1:],
            dtype=self.features.dtype,
        )
        _, rows, numbers = np.unique(row_hashes(features), return_index=True, return_inverse=True)
        given = replace(given, features=features[rows], triplets=numbers[given.triplets])
        return given[np.lexsort((given.answers, *given.triplets.T))]


def check_k(k: int, different: int, count: int) -> None:
    """Refuses to pick more than there are."""
    if k > different:
        copies = f", not counting {count - different:,} copies" * (count > different)
        raise ValueError(f"k is {k:,}, but there are only {different:,} items{copies}.")


def _as_points(features: ArrayLike) -> np.ndarray:
    """Single precision stays so, and is not copied."""
    try:
        array = np.asarray(features)
        points = np.ascontiguousarray(array, np.float32 if np.can_cast(array.dtype, np.float32) else float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Could not read features as a table of numbers: {error}") from error
    if points.ndim != 2 or points.size == 0:
        raise ValueError(f"Expected features with shape (n, feature_dim), but got shape {points.shape}.")
    return points
