"""One fit: choose triplets, ask the judge, train the model, and test it on answers it has not seen."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ribs_qdhf.feedback.judges import CANT_TELL, Judge, ask_judge
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.feedback.triplet_choice import TripletDeck, most_informative, possible_triplets
from ribs_qdhf.measures.base import MeasureModel
from ribs_qdhf.rows import Rows, State, distinct, take
from ribs_qdhf.validation import check_count, plain_seed

_HELD_OUT_SHARE = 0.2
_ROUNDS, _ROUNDS_WITH_MANY_FITS, _MANY_FITS = 5, 3, 6
_ROUNDS_WHEN_PLENTY = 2  # Past _PLENTY judgments a model changes little from one round to the next.
_PLENTY = 2000
_PLAUSIBLE_MEASURES = 32


@dataclass(frozen=True)
class Lesson:
    """The outcome of one fit.

    Attributes:
        model: A fitted copy of the model. None if it needs judgments and there are none to use.
        correct: For each held-out answer, whether the model predicted it before being trained on it.
    """

    model: MeasureModel | None
    correct: np.ndarray


class Learner:
    """Asks a judge, and keeps every answer, also when a later step fails.

    A judge with a ``standing`` method keeps the answers itself, and may change them. They are then read anew
    before each training, and only those that stand count against the budget.

    Args:
        fits: How many are planned.

    Attributes:
        judgments: All answers, those given at the start included.
        given: How many were given at the start.
    """

    def __init__(
        self, judge: Judge | None, judgments: Judgments, *, active: bool, seed: int | None, fits: int
    ) -> None:
        self.judge = judge
        self.judgments = judgments
        self.given = len(judgments)
        self._active = active
        self._rounds = _ROUNDS_WITH_MANY_FITS if fits >= _MANY_FITS else _ROUNDS
        self._entropy: Any = np.random.SeedSequence(plain_seed(seed)).entropy
        self._standing = getattr(judge, "standing", None)
        self._from_elsewhere = judgments.compacted()
        self._last_read: Judgments | None = None

    @property
    def asked(self) -> int:
        """How many triplets this judge has answered."""
        return len(self.judgments) - self.given

    @property
    def is_behind(self) -> bool:
        """Whether the judge's answers have changed since they were last read."""
        if (standing := self.standing_now()) is None or standing is self._last_read:
            return False
        now, held = self._from_elsewhere + standing, self.judgments
        columns = "triplets", "answers", "weights", "features"
        if len(now) + len(held) and not all(np.array_equal(vars(now)[c], vars(held)[c]) for c in columns):
            return True
        self._last_read = standing
        return False

    def standing_now(self) -> Judgments | None:
        """The answers that the judge holds at this moment, if it keeps them."""
        return None if self._standing is None else self._standing(self._from_elsewhere)

    def catch_up(self, latest: Judgments | None = None) -> None:
        """Reads the answers that stand, if the judge keeps them. ``latest`` are those that it just gave."""
        if self._standing is not None:
            self._last_read = self._standing(self._from_elsewhere, latest)
            self.judgments = self._from_elsewhere + self._last_read

    def state_dict(self) -> State:
        """The judge, which is loaded in place, the answers, and the seed."""
        return {
            "judge": self.judge,
            "judgments": self.judgments.state_dict(),
            "given": self.given,
            "entropy": self._entropy,
        }

    def load_state_dict(self, state: State) -> None:
        self.judgments = Judgments.from_state(state["judgments"])
        self.given = check_count("given", state["given"], 0, len(self.judgments))
        self._entropy = state["entropy"]
        self._from_elsewhere, self._last_read = self.judgments[: self.given].compacted(), None

    def learn(self, model: Any, pool: Rows, count: int, begun: int = 0) -> Lesson:
        """Asks up to ``count`` different triplets of ``pool``, and fits a copy of ``model``.

        Args:
            begun: How many an earlier attempt at this fit has asked. Its plan goes on from there.
        """
        # Solutions with the same features are one item to a model, so asking about both teaches nothing.
        pool = take(pool, distinct(pool["features"]))
        features = pool["features"]
        count = min(count, possible_triplets(len(features)))
        self.catch_up()
        earlier, goal = self.judgments, self.asked + count
        # Given answers count too, or a run with the seed that they came from would draw their triplets again.
        rng = np.random.default_rng([self._entropy, len(earlier)])
        deck = TripletDeck(len(features), rng)
        model = copy.deepcopy(model)
        new = Judgments.none(features)

        def ask(triplets: np.ndarray, at_random: bool) -> Judgments:
            nonlocal new
            assert self.judge is not None
            if not len(triplets := triplets[: max(0, goal - self.asked)]):  # Late answers took their place.
                return Judgments.none(features)
            answers = ask_judge(self.judge, *(take(pool, items) for items in triplets.T))
            deck.discard(triplets)
            latest = Judgments.about(
                features, triplets[~np.ma.getmaskarray(answers)], answers.compressed(), at_random=at_random
            )
            if self._standing:
                self.catch_up(latest)
            else:
                new += latest
                self.judgments = earlier + new.compacted()
            return latest

        def train() -> bool:
            if self._standing:
                self.catch_up()
                return teach(model, self.judgments + Judgments.none(features))
            if hasattr(self.judge, "weigh"):
                self.judgments = replace(self.judgments, weights=self.judge.weigh(self.judgments))  # type: ignore[union-attr]
            return teach(model, replace(earlier + new, weights=self.judgments.weights))

        held_out = min(count, int(_HELD_OUT_SHARE * (begun + count)))
        taught = begun + count - held_out
        active = self._active and hasattr(model, "sample_measures")
        rounds = (_ROUNDS_WHEN_PLENTY if len(earlier) + count > _PLENTY else self._rounds) if active else 1
        rounds = max(1, min(rounds, taught // getattr(self.judge, "min_batch", 1)))
        trained = active and count > 0 and ((model.is_fitted and not begun) or (len(earlier) > 0 and train()))
        for size in filter(
            None, (int(np.sum(part >= begun)) for part in np.array_split(np.arange(taught), rounds))
        ):
            if active and trained and len(self.judgments.decided()):
                plausible = model.sample_measures(features, _PLAUSIBLE_MEASURES, rng)
                candidates = deck.draw(max(1000, min(40 * size, 10_000), 4 * size))
                ask(
                    most_informative(candidates, plausible, size, getattr(model, "tie_width_", 0)),
                    at_random=False,
                )
            else:
                ask(deck.draw(size), at_random=True)
            trained = train()

        correct = np.empty(0, bool)
        if held_out:
            test = ask(deck.draw(held_out), at_random=True).decided()
            if trained:
                correct = test.agreement(model.transform(features))
        # In place of answers that were taken back meanwhile, or that the judge already had.
        while self._standing and len(ask(deck.draw(max(0, goal - self.asked)), at_random=True)):
            pass
        if held_out or not count or self._standing:
            trained = train()
        return Lesson(model if trained else None, correct)


def teach(model: Any, judgments: Judgments, *, afresh: bool = False) -> bool:
    """Fits ``model`` in place, from its last fit on if it can. Returns False with nothing to learn."""
    decided = judgments.decided()
    if len(decided) == 0 and getattr(model, "needs_judgments", True):
        return False
    used = judgments[judgments.weights > 0] if getattr(model, "learns_from_ties", False) else decided
    # A model that takes no weights is fine for as long as all answers count alike.
    more = {} if (used.weights == 1).all() else {"weights": used.weights}
    if len(used) > len(decided):
        more["ties"] = used.answers == CANT_TELL
    (model.fit if afresh else getattr(model, "update", model.fit))(used.features, used.ordered(), **more)
    return True
