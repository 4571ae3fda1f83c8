"""Many answers at once, as columns, so that a large store is as quick to look through as a small one."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.answers.answer import Answer
from ribs_qdhf.feedback.judges import CANT_TELL, FIRST, SECOND
from ribs_qdhf.rows import Rows, join, take

WITHDRAWN = -2
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)


def as_triplets(triplets: ArrayLike) -> np.ndarray:
    """``(n, 3)`` keys."""
    return np.asarray(triplets, np.int64).reshape(-1, 3)


def question_codes(triplets: ArrayLike) -> np.ndarray:
    """A 64-bit hash of each triplet, the same for either order of the candidates."""
    reference, first, second = as_triplets(triplets).T
    questions = np.column_stack([reference, np.minimum(first, second), np.maximum(first, second)])
    return questions.view(np.uint64) @ _MIXERS


def leanings(triplets: np.ndarray, choices: np.ndarray) -> np.ndarray:
    """Choices, whatever the order shown: 1 for the candidate with the lower key, -1 for the other, else 0."""
    for_first = (choices == FIRST).astype(np.int8) - (choices == SECOND)
    return np.where(triplets[:, 1] <= triplets[:, 2], for_first, -for_first)


def choices_of(triplets: np.ndarray, leaning: np.ndarray) -> np.ndarray:
    """Undoes :func:`leanings`, for the order of ``triplets``."""
    for_first = np.where(triplets[:, 1] <= triplets[:, 2], leaning, -leaning)
    return np.where(for_first == 0, CANT_TELL, for_first < 0).astype(np.int8)


def _columns(rows: Sequence[tuple[int, ...]] = ()) -> Rows:
    table = np.array(rows, np.int64).reshape(-1, 7)
    ids, choices, people, showings = table[:, [0, 4, 5, 6]].T.copy()
    triplets = table[:, 1:4].copy()
    given = {"id": ids, "triplet": triplets, "choice": choices, "person": people, "showing": showings}
    return {**given, "question": question_codes(triplets), "leaning": leanings(triplets, choices)}


@dataclass(frozen=True)
class Ledger:
    """Answers, oldest first. It never changes, so any thread may read it.

    Attributes:
        columns: ``id``, ``triplet``, ``choice``, ``person``, ``showing``, ``question`` and ``leaning``.
        people: The number that stands for each participant in ``person``, in order.
    """

    columns: Rows = field(default_factory=_columns)
    people: dict[str, int] = field(default_factory=dict)

    def __getitem__(self, column: str) -> np.ndarray:
        return self.columns[column]

    def extended(self, rows: Sequence[tuple]) -> Ledger:
        """With more rows of ``id, reference, first, second, choice, participant, showing``."""
        people = dict(self.people)
        numbered = [
            (
                *row[:4],
                WITHDRAWN if row[4] is None else row[4],
                people.setdefault(row[5], len(people)),
                row[6],
            )
            for row in rows
        ]
        return Ledger(join(self.columns, _columns(numbered)), people)

    def only(self, which: np.ndarray | slice) -> Ledger:
        """Some of the answers."""
        return Ledger(take(self.columns, which), self.people)

    def answers(self) -> dict[int, Answer]:
        """The answers by their ids."""
        names = list(self.people)
        rows = zip(*(self[name].tolist() for name in ("id", "choice", "person", "showing")), strict=True)
        triplets = zip(*self["triplet"].T.tolist(), strict=True)
        return {
            number: Answer(triplet, None if choice == WITHDRAWN else choice, names[person], showing)
            for triplet, (number, choice, person, showing) in zip(triplets, rows, strict=True)
        }

    def firsts(self, triplets: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Whether each triplet has been answered, and the row of the first answer to each that has."""
        asked = question_codes(triplets)
        questions, rows = np.unique(self["question"], return_index=True)
        places = np.searchsorted(questions, asked)
        found = places < np.searchsorted(questions, asked, side="right")
        return found, rows[places[found]]
