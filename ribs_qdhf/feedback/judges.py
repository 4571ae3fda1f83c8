"""Judges: who says which of two solutions is more like a third."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.rows import Rows, State

FIRST, SECOND, CANT_TELL = 0, 1, -1
OPTIONAL_MEMBERS = ("fields", "weigh", "min_batch", "standing", "refresh")  # See docs/reference/judges.md.

Judge = Callable[[Rows, Rows, Rows], ArrayLike]
"""``judge(reference, first, second)`` returns, per triplet, 0 for first, 1 for second, -1 for can't tell."""


class JudgeError(RuntimeError, ValueError):
    """The judge raised an exception, or returned something other than answers."""


def ask_judge(judge: Judge, reference: Rows, first: Rows, second: Rows) -> np.ma.MaskedArray:
    """Returns the judge's answers, checked. A judge may mask those that it leaves unanswered."""
    count = len(reference["solution"])
    try:
        reply = judge(reference, first, second)
        answers = np.ma.filled(reply, 0) if np.ma.isMA(reply) else np.asarray(reply)
    except JudgeError:
        raise
    except Exception as error:
        raise JudgeError(f"The judge failed with {type(error).__name__}: {error}") from error
    if answers.shape != (count,):
        got = f"shape {answers.shape}" if answers.ndim else repr(reply)
        raise JudgeError(f"Expected one answer per triplet from the judge, shape ({count},), but got {got}.")
    wrong = ~np.isin(answers, (FIRST, SECOND, CANT_TELL)) if answers.dtype.kind in "biuf" else slice(None)
    if len(answers[wrong]):
        raise JudgeError(
            "The judge must answer 0 (first), 1 (second) or -1 (can't tell), "
            f"but answered {answers[wrong].tolist()[0]!r}."
        )
    return np.ma.array(answers, np.int8, mask=np.ma.getmask(reply))


class DistanceJudge:
    """A simulated judge, for whom the nearer in a stored field is the more alike. It can't tell on a tie.

    Args:
        field: ``"solution"``, ``"features"``, ``"objective"`` or one of the archive's extra fields.
        metric: ``"euclidean"`` or ``"cosine"``.
    """

    def __init__(self, field: str, metric: Literal["euclidean", "cosine"] = "euclidean") -> None:
        if metric not in ("euclidean", "cosine"):
            raise ValueError(f"metric must be 'euclidean' or 'cosine', but got {metric!r}.")
        self.fields = (field,)
        self.metric = metric

    def __call__(self, reference: Rows, first: Rows, second: Rows) -> np.ndarray:
        points = np.array([items[self.fields[0]] for items in (reference, first, second)], dtype=float)
        points = points.reshape(3, points.shape[1], np.prod(points.shape[2:], dtype=int))
        if self.metric == "cosine":
            with np.errstate(invalid="ignore"):  # A zero vector has no direction: NaN, so "can't tell".
                points /= np.linalg.norm(points, axis=2, keepdims=True)
        to_first, to_second = np.linalg.norm(points[1:] - points[0], axis=2)
        return np.select([to_first < to_second, to_second < to_first], [FIRST, SECOND], CANT_TELL)


class NoisyJudge:
    """Flips another judge's answers at random, to simulate mistakes. "Can't tell" is left alone.

    Args:
        judge: Any judge.
        rate: The chance of each flip, from 0 to 1.
        seed: Seeds the flips.
    """

    state_tag = "noisy judge"

    def __init__(self, judge: Judge, rate: float, *, seed: Any = None) -> None:
        if not 0 <= rate <= 1:
            raise ValueError(f"The rate of flipped answers must be from 0 to 1, but got {rate}.")
        self.judge = judge
        self.rate = rate
        self._rng = np.random.default_rng(seed)

    def __getattr__(self, name: str) -> Any:
        if name in OPTIONAL_MEMBERS and name != "standing":  # Those answers would not be flipped.
            return getattr(self.judge, name)
        raise AttributeError(name)

    def __call__(self, reference: Rows, first: Rows, second: Rows) -> np.ndarray:
        answers = ask_judge(self.judge, reference, first, second)
        flipped = (self._rng.random(len(answers)) < self.rate) & (answers.data != CANT_TELL)
        return answers ^ flipped

    def state_dict(self) -> State:
        """The other judge, which is loaded in place, and the generator of the flips."""
        return {"judge": self.judge, "rng": self._rng}

    def load_state_dict(self, state: State) -> None:
        self._rng = state["rng"]
