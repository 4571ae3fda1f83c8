"""Answers as a model learns from them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.feedback.judges import CANT_TELL, FIRST, SECOND
from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_array, check_triplets


@dataclass(frozen=True)
class Judgments:
    """Answers, with the features of the solutions that they are about. ``a + b`` joins two.

    Attributes:
        features: ``(m, feature_dim)``.
        triplets: ``(n, 3)`` row numbers of ``features``: reference, first, second.
        answers: ``(n,)`` 0 for first, 1 for second, -1 for "can't tell".
        at_random: ``(n,)`` whether the triplet was drawn at random. Only those measure accuracy fairly.
        weights: ``(n,)`` how much each answer counts.
    """

    features: np.ndarray
    triplets: np.ndarray
    answers: np.ndarray
    at_random: np.ndarray
    weights: np.ndarray

    @classmethod
    def none(cls, features: np.ndarray) -> Self:
        """No judgments yet about ``features``."""
        return cls.about(features, [], [])

    @classmethod
    def about(
        cls, features: ArrayLike, triplets: ArrayLike, answers: ArrayLike, *, at_random: bool = True
    ) -> Self:
        """Answers of weight 1, checked."""
        features = np.asarray(features)
        triplets = check_triplets(triplets, len(features))
        answers = check_array("answers", answers, (), rows=len(triplets))
        if not np.isin(answers, (FIRST, SECOND, CANT_TELL)).all():
            raise ValueError("answers must be 0 (first), 1 (second) or -1 (can't tell).")
        return cls(
            features,
            triplets,
            answers.astype(np.int8),
            np.full(len(answers), at_random),
            np.ones(len(answers)),
        )

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undoes :meth:`state_dict`, checked."""
        features = state["features"]
        check_array("features", features, features.shape[1:], finite=False)
        plain = cls.about(features, state["triplets"], state["answers"])
        return replace(
            plain,
            at_random=check_array("at_random", state["at_random"], (), dtype=bool, rows=len(plain)),
            weights=check_array("weights", state["weights"], (), rows=len(plain)),
        )

    def state_dict(self) -> State:
        """The five arrays, by name."""
        return dict(vars(self))

    def __len__(self) -> int:
        return len(self.answers)

    def __add__(self, other: Judgments) -> Judgments:
        shared = other.features is self.features
        return Judgments(
            self.features if shared else np.concatenate([self.features, other.features]),
            np.concatenate([self.triplets, other.triplets + (0 if shared else len(self.features))]),
            np.concatenate([self.answers, other.answers]),
            np.concatenate([self.at_random, other.at_random]),
            np.concatenate([self.weights, other.weights]),
        )

    def __getitem__(self, which: slice | np.ndarray) -> Judgments:
        columns = self.triplets, self.answers, self.at_random, self.weights
        return Judgments(self.features, *(column[which] for column in columns))

    def compacted(self) -> Judgments:
        """Drops the rows of ``features`` that no triplet names."""
        used, renumbered = np.unique(self.triplets, return_inverse=True)
        return replace(self, features=self.features[used], triplets=renumbered.reshape(-1, 3))

    @property
    def is_decided(self) -> np.ndarray:
        """``(n,)`` whether each answer is a choice, and has weight."""
        return (self.answers != CANT_TELL) & (self.weights > 0)

    def decided(self) -> Judgments:
        """Leaves out "can't tell", and answers without weight."""
        return self[self.is_decided]

    def ordered(self) -> np.ndarray:
        """The triplets as a model takes them: reference, more like it, less like it."""
        return np.where((self.answers == SECOND)[:, None], self.triplets[:, [0, 2, 1]], self.triplets)

    def margins(self, measures: np.ndarray) -> np.ndarray:
        """How much nearer each chosen item is than the other, given measures for the rows of ``features``.

        It is positive where the measures predict the answer.
        """
        reference, closer, farther = measures[self.ordered().T]
        return np.linalg.norm(reference - farther, axis=1) - np.linalg.norm(reference - closer, axis=1)

    def agreement(self, measures: np.ndarray) -> np.ndarray:
        """Whether ``measures`` predict each answer."""
        return self.margins(measures) > 0
