"""What one participant holds, and has answered."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from ribs_qdhf.answers.answer import Triplet, question_of
from ribs_qdhf.answers.weights import REPEAT_EVERY
from ribs_qdhf.feedback.judges import CANT_TELL

# Between rounds, repeats come early so that nobody waits: a couple at a time, up to a fifth of the answers.
_SPARES_IN_A_ROW, _SPARE_EVERY = 2, 5
_TOO_RECENT = 3
_RANDOM = random.Random()  # The module's own belongs to the user's task.
Key = tuple[Triplet, int]


class Card(NamedTuple):
    """A question as one participant is shown it."""

    triplet: Triplet
    showing: int = 0

    @classmethod
    def shuffled(cls, question: Triplet) -> Self:
        """With the candidates on random sides."""
        reference, *candidates = question
        first, second = _RANDOM.sample(candidates, 2)
        return cls((reference, first, second))

    @property
    def key(self) -> Key:
        """The same for either order of the candidates."""
        return question_of(self.triplet), self.showing


@dataclass
class ParticipantCards:
    """One participant's cards.

    Attributes:
        hand: The first is on their screen, and the rest are loading.
        answered: The cards whose answers stand, by their keys, oldest first.
        undone: The keys of those that they took back, and have not answered again.
    """

    hand: list[Card] = field(default_factory=list)
    answered: dict[Key, Card] = field(default_factory=dict)
    undone: set[Key] = field(default_factory=set)
    _repeatable: list[Triplet] = field(default_factory=list)
    _repeats: int = 0
    _repeats_in_a_row: int = 0

    def is_new(self, card: Card) -> bool:
        """Whether the card is neither answered nor in hand."""
        return card.key not in self.answered and all(card.key != held.key for held in self.hand)

    def note(self, card: Card, choice: int | None) -> None:
        """Records what the store now holds for a card."""
        stood = self.answered.pop(card.key, None) is not None
        self._repeats += card.showing * ((choice is not None) - stood)
        if choice is None:
            return
        self.answered[card.key] = card
        self.undone.discard(card.key)
        self._repeats_in_a_row = (self._repeats_in_a_row + 1) * card.showing
        if not card.showing and choice != CANT_TELL:
            self._repeatable.append(card.triplet)

    def repeats_due(self) -> int:
        """How many more repeats it takes to reach their usual share."""
        return len(self.answered) // REPEAT_EVERY - self._repeats

    def wants_repeat(self, *, idle: bool) -> bool:
        """Whether to deal a repeat. ``idle`` says that there is no new question to deal."""
        held = sum(card.showing for card in self.hand)
        if not idle:
            return held < self.repeats_due()
        within_share = self._repeats + held <= len(self.answered) // _SPARE_EVERY
        return within_share and self._repeats_in_a_row + held < _SPARES_IN_A_ROW

    def repeats(self) -> Iterator[Card]:
        """Uses up earlier questions, with the candidates swapped so that favouring a side is inconsistent."""
        while (choices := len(self._repeatable) - _TOO_RECENT) > 0:
            reference, first, second = self._repeatable.pop(_RANDOM.randrange(choices))
            card = Card((reference, second, first), showing=1)
            if self.is_new(card) and (card.key[0], 0) in self.answered:
                yield card
