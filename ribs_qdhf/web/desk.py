"""Deals a round's questions to whoever is there, and takes their answers."""

import random
import threading
from collections import OrderedDict, defaultdict
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np

from ribs_qdhf.feedback.answers import Answer, Triplet, question_of
from ribs_qdhf.feedback.consistency import REPEAT_EVERY
from ribs_qdhf.feedback.judges import CANT_TELL
from ribs_qdhf.feedback.store import AnswerStore
from ribs_qdhf.web.bell import Bell
from ribs_qdhf.web.renderer import Item

HAND_SIZE = 2
# Between rounds, repeats come early so that nobody waits: a couple at a time, up to a fifth of the answers.
_SPARES_IN_A_ROW, _SPARE_EVERY = 2, 5
_TOO_RECENT = 3


class Card(NamedTuple):
    """A question as one participant is shown it."""

    triplet: Triplet
    showing: int = 0

    @property
    def key(self) -> tuple[Triplet, int]:
        """The same for either order of the candidates."""
        return question_of(self.triplet), self.showing


@dataclass
class _Seat:
    """One participant's cards: the first of ``hand`` is on their screen, and the rest are loading."""

    hand: list[Card] = field(default_factory=list)
    answered: set[tuple[Triplet, int]] = field(default_factory=set)
    repeatable: list[Triplet] = field(default_factory=list)
    repeats: int = 0
    repeats_in_a_row: int = 0

    def note(self, card: Card, standing: bool) -> None:
        if standing != (card.key in self.answered):
            self.answered ^= {card.key}
            self.repeats += card.showing * (1 if standing else -1)


class Desk:
    """Stands between the search, which waits for a round of answers, and the participants.

    Nobody owns a question. Once all are dealt, the unanswered are dealt again, so a closed tab holds nothing
    up, and an answer that comes second is kept as a second opinion.

    Attributes:
        items: The solutions that questions are about, by the keys of their features.
        budget: How many judgments the search will ask in all, if that is known.
        closed: Whether no more answers are wanted.
        bell: Rings when a round opens, and when the desk closes.
    """

    def __init__(self, store: AnswerStore) -> None:
        self.items: dict[int, Item] = {}
        self.budget: int | None = None
        self.closed = False
        self.bell = Bell()
        self._store = store
        self._changed = threading.Condition()
        self._random = random.Random()
        self._round: set[Triplet] = set()
        # Whether each unanswered question has been dealt. The longest without a deal comes first.
        self._pending: OrderedDict[Triplet, bool] = OrderedDict()
        self._earlier = 0
        self._seats: defaultdict[str, _Seat] = defaultdict(_Seat)
        for answer in store.history().values():
            self._seats[answer.participant].note(
                Card(answer.triplet, answer.showing), answer.choice is not None
            )

    @property
    def answered(self) -> int:
        """How much of the budget is answered."""
        with self._changed:
            return self._earlier + len(self._round) - len(self._pending)

    @property
    def wanted(self) -> bool:
        """Whether more questions may come."""
        more = bool(self._pending) or self.budget is None or self.answered < self.budget
        return more and not self.closed

    def count_from(self, answered: int) -> None:
        """Sets how much of the budget was spent before, as in a resumed run."""
        self._earlier = answered

    def answered_by(self, name: str) -> int:
        """How many answers a participant has given."""
        return len(self._seats[name].answered)

    def has_answered(self, name: str, card: Card) -> bool:
        """Whether a participant's answer to a card stands."""
        return card.key in self._seats[name].answered

    def ask(self, triplets: list[Triplet]) -> np.ma.MaskedArray:
        """Waits until every triplet has an answer or the desk is closed. The unanswered are masked."""
        questions = list(map(question_of, triplets))
        with self._changed:
            self._round = set(questions)
            unanswered = self._store.first_choices(triplets).mask
            self._pending = OrderedDict.fromkeys(compress(questions, unanswered), False)
            self.bell.ring()
            try:
                while self._pending and not self.closed:
                    self._changed.wait(0.5)  # On Windows, Ctrl-C cannot break a wait without end.
                choices = self._store.first_choices(triplets)
                self._earlier += int(choices.count())
                return choices
            finally:
                self._round, self._pending = set(), OrderedDict()

    def close(self) -> None:
        """Ends this round and all later ones with the answers that there are."""
        with self._changed:
            self.closed = True
            self.bell.ring()
            self._changed.notify_all()

    def hand(self, name: str) -> list[Card]:
        """A participant's next questions. The first stays the same until they answer it."""
        with self._changed:
            seat = self._seats[name]
            if not self.wanted:
                seat.hand = []
                return []
            seat.hand[1:] = [card for card in seat.hand[1:] if self._still_useful(seat, card)]
            while len(seat.hand) < HAND_SIZE and (card := self._deal(seat)):
                seat.hand.append(card)
            return seat.hand[:HAND_SIZE]

    def answer(self, name: str, card: Card, choice: int) -> None:
        """Commits an answer, unless this participant's answer to the card already stands."""
        with self._changed:
            seat = self._seats[name]
            if card.key not in seat.answered:
                self._store.add([Answer(card.triplet, choice, name, card.showing)])
                seat.note(card, standing=True)
                seat.repeats_in_a_row = (seat.repeats_in_a_row + 1) * card.showing
                if not card.showing and choice != CANT_TELL:
                    seat.repeatable.append(card.triplet)
            seat.hand = [held for held in seat.hand if held.key != card.key]
            self._pending.pop(question_of(card.triplet), None)
            if not self._pending:
                self._changed.notify_all()

    def undo(self, name: str, card: Card) -> None:
        """Takes an answer back, and puts its card on the participant's screen again."""
        with self._changed:
            seat, question = self._seats[name], question_of(card.triplet)
            if card.key not in seat.answered:
                return
            if question in self._round:
                self._store.erase(question, name, card.showing)
                if question not in self._store:
                    self._pending[question] = True
            else:
                # The search has seen this answer, and a resumed one must too. It will lose its weight.
                self._store.add([Answer(card.triplet, None, name, card.showing)])
            seat.note(card, standing=False)
            if all(key in self.items for key in card.triplet):
                seat.hand.insert(0, card)

    def _still_useful(self, seat: _Seat, card: Card) -> bool:
        if card.showing:
            return self._all_dealt() or seat.repeats < len(seat.answered) // REPEAT_EVERY
        return question_of(card.triplet) in self._pending

    def _all_dealt(self) -> bool:
        return next(iter(self._pending.values()), True)

    def _deal(self, seat: _Seat) -> Card | None:
        held = {card.key for card in seat.hand}
        repeats_held = sum(card.showing for card in seat.hand)
        repeats = seat.repeats + repeats_held
        # A question in someone else's hand goes only to those who have nothing to do.
        if not self._pending or (seat.hand and self._all_dealt()):
            more_rounds = self.budget is None or self._earlier + len(self._round) < self.budget
            in_a_row = seat.repeats_in_a_row + repeats_held
            may_repeat = in_a_row < _SPARES_IN_A_ROW and repeats <= len(seat.answered) // _SPARE_EVERY
            return self._repeat(seat, held) if more_rounds and may_repeat else None
        if repeats < len(seat.answered) // REPEAT_EVERY and (card := self._repeat(seat, held)):
            return card
        question, _ = self._pending.popitem(last=False)
        self._pending[question] = True
        reference, *candidates = question
        first, second = self._random.sample(candidates, 2)
        return Card((reference, first, second))

    def _repeat(self, seat: _Seat, held: set[tuple[Triplet, int]]) -> Card | None:
        """An earlier question with its candidates swapped, so that favouring one side is inconsistent."""
        while len(seat.repeatable) > _TOO_RECENT:
            reference, first, second = seat.repeatable.pop(
                self._random.randrange(len(seat.repeatable) - _TOO_RECENT)
            )
            card = Card((reference, second, first), showing=1)
            fresh = card.key not in seat.answered and card.key not in held
            if fresh and (card.key[0], 0) in seat.answered and all(key in self.items for key in card.triplet):
                return card
        return None
