"""How consistent each participant is, and how much each answer therefore counts."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ribs_qdhf.feedback.answers import Answer, Triplet, question_of
from ribs_qdhf.feedback.judges import CANT_TELL, FIRST, SECOND

# A newcomer starts as if 90% consistent over three repeats, so that one slip is not damning.
_PRIOR_REPEATS, _PRIOR_AGREED = 3, 2.7
MIN_WEIGHT = 0.05


@dataclass(frozen=True)
class Participant:
    """One person's record.

    Attributes:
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
    """

    def __init__(self, answers: Iterable[Answer]) -> None:
        latest = {(question_of(a.triplet), a.participant, a.showing): a for a in answers}
        self.by_question: dict[Triplet, list[Answer]] = defaultdict(list)
        given: Counter[str] = Counter()
        repeats: Counter[str] = Counter()
        agreed: Counter[str] = Counter()
        before: dict[tuple[Triplet, str], int] = {}
        for (question, name, _), answer in latest.items():
            if answer.choice is None:
                continue
            self.by_question[question].append(answer)
            given[name] += 1
            if answer.choice != CANT_TELL:
                choice = answer.choice_for(question)
                if (question, name) in before:
                    repeats[name] += 1
                    agreed[name] += before[question, name] == choice
                before[question, name] = choice
        information = {
            name: max(MIN_WEIGHT, 2 * (agreed[name] + _PRIOR_AGREED) / (repeats[name] + _PRIOR_REPEATS) - 1)
            for name in given
        }
        best = max(information.values(), default=1)
        self.participants = {
            name: Participant(name, given[name], repeats[name], agreed[name], information[name] / best)
            for name in given
        }

    def support(self, triplet: Triplet, choice: int) -> float:
        """The weight of the answers for ``choice``, less that of the answers against, held from 0 to 1."""
        if choice == CANT_TELL:
            return 1.0
        balance = sum(
            self.participants[answer.participant].weight * (1 if answer.choice_for(triplet) == choice else -1)
            for answer in self.by_question.get(question_of(triplet), ())
            if answer.choice != CANT_TELL
        )
        return min(1.0, max(0.0, balance))

    def verdict(self, triplet: Triplet) -> tuple[int, float]:
        """The choice with support, and its weight. "Can't tell" if neither has any."""
        supported = ((choice, self.support(triplet, choice)) for choice in (FIRST, SECOND, CANT_TELL))
        return next((choice, weight) for choice, weight in supported if weight > 0)
