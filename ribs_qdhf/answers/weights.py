"""How consistent each participant is, and how much each answer therefore counts."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ribs_qdhf.answers.columns import WITHDRAWN, Ledger, choices_of
from ribs_qdhf.answers.notes import labels

REPEAT_EVERY = 10  # One question in this many comes again, with its candidates swapped.
# A newcomer starts as if 90% consistent over three repeats, so that one slip is not damning.
_PRIOR_REPEATS, _PRIOR_AGREED = 3, 2.7
MIN_WEIGHT = 0.05


@dataclass(frozen=True)
class Participant:
    """One person's record.

    Attributes:
        name: A label that no one else in the store has.
        answers: How many answers they gave, repeats included.
        repeats: How often they chose a candidate both times that a question came.
        agreed: How often that was the same candidate.
        weight: How much their answers count. The most consistent participant's count 1.
    """

    name: str
    answers: int
    repeats: int
    agreed: int
    weight: float


class Panel:
    """Everyone's standing answers, weighed by consistency.

    Someone who errs at rate ``e`` agrees with themselves at a rate ``c``, where ``2c - 1 = (1 - 2e)²``. That
    is, to first order, the information in one of their answers, and so their weight.

    Args:
        names: By participants' ids. One who has none is called by their id.

    Attributes:
        by_id: Each participant's record.
        participants: The same, by name.
        standing: The answers that have not been taken back or replaced.
    """

    def __init__(self, ledger: Ledger, names: Mapping[str, str] | None = None) -> None:
        _, questions = np.unique(ledger["question"], return_inverse=True)
        # A turn is one question put to one person. It has a slot for each showing.
        turns = questions * len(ledger.people) + ledger["person"]
        slots = turns * (1 + ledger["showing"].max(initial=0)) + ledger["showing"]
        latest = len(slots) - 1 - np.unique(slots[::-1], return_index=True)[1]
        rows = latest[ledger["choice"][latest] != WITHDRAWN]
        decided = rows[ledger["leaning"][rows] != 0]
        again = turns[decided[1:]] == turns[decided[:-1]]
        alike = again & (np.diff(ledger["leaning"][decided]) == 0)
        given, repeats, agreed = (
            np.bincount(ledger["person"][which], minlength=len(ledger.people))
            for which in (rows, decided[1:][again], decided[1:][alike])
        )
        information = np.maximum(MIN_WEIGHT, 2 * (agreed + _PRIOR_AGREED) / (repeats + _PRIOR_REPEATS) - 1)
        weights = information / information[given > 0].max(initial=MIN_WEIGHT)
        records = zip(ledger.people, *(a.tolist() for a in (given, repeats, agreed, weights)), strict=True)
        active = {person: record for person, *record in records if record[0]}
        named = labels(list(active), names or {})
        self.by_id = {person: Participant(named[person], *record) for person, record in active.items()}
        self.participants = {record.name: record for record in self.by_id.values()}

        rows.sort()
        self.standing = standing = ledger.only(rows)
        votes = weights[standing["person"]] * standing["leaning"]
        # For each standing answer, the sum of the votes on its question.
        self._balances = np.bincount(questions[rows], votes)[questions[rows]]

    def choices(self, triplets: np.ndarray) -> np.ma.MaskedArray:
        """Each triplet's choice with more weight, or else "can't tell". Masked where no answer stands."""
        balances = np.zeros(len(triplets))
        found, rows = self.standing.firsts(triplets)
        balances[found] = self._balances[rows]
        return np.ma.array(choices_of(triplets, balances), mask=~found)

    def verdicts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each question's triplet, the choice with support or else "can't tell", and its weight."""
        rows = np.sort(np.unique(self.standing["question"], return_index=True)[1])
        triplets, balances = self.standing["triplet"][rows], self._balances[rows]
        return triplets, choices_of(triplets, balances), np.where(balances, np.abs(balances).clip(max=1), 1)
