"""Deals a round's questions to whoever is there, and takes their answers."""

import math
import threading
import time
from collections import Counter, OrderedDict, defaultdict, deque
from itertools import compress

import numpy as np

from ribs_qdhf.answers.answer import Answer, Triplet, question_of
from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.web.judging.announcer import Announcer
from ribs_qdhf.web.judging.participant import Card, ParticipantCards
from ribs_qdhf.web.server.renderer import Item

HAND_SIZE = 2
# Between rounds come a few questions that others answered, but not to hide a pause that nobody would notice.
_SECOND_OPINIONS, _NOTICED_SECONDS = 4, 0.1


class Dealer:
    """Stands between the search, which waits for a round of answers, and the participants.

    Nobody owns a question. Once all are dealt, the unanswered are dealt again, so a closed tab holds nothing
    up, and an answer that comes second is kept as a second opinion.

    Attributes:
        items: The solutions that questions are about, by the keys of their features.
        budget: How many judgments the search will ask in all, if that is known.
        closed: Whether no more answers are wanted.
        announcer: Rings when a round opens, and when no more answers are wanted.
    """

    def __init__(self, store: AnswerStore) -> None:
        self.items: dict[int, Item] = {}
        self.budget: int | None = None
        self.closed = False
        self.announcer = Announcer()
        self._store = store
        self._changed = threading.Condition()
        self._round: set[Triplet] = set()
        # Whether each unanswered question has been dealt. The longest without a deal comes first.
        self._pending: OrderedDict[Triplet, bool] = OrderedDict()
        self._latest: deque[Triplet] = deque()  # The last round's questions, in turn for a second opinion.
        self._second_opinions: Counter[str] = Counter()
        self._paused_at, self._last_pause = math.inf, 0.0
        self._earlier = 0
        self._participants: defaultdict[str, ParticipantCards] = defaultdict(ParticipantCards)
        for answer in store.history().values():
            self._participants[answer.participant].note(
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
        return len(self._participants[name].answered)

    def has_answered(self, name: str, card: Card) -> bool:
        """Whether a participant's answer to a card stands."""
        return card.key in self._participants[name].answered

    def ask(self, triplets: list[Triplet]) -> np.ma.MaskedArray:
        """Waits until every triplet has an answer or the dealer is closed. The unanswered are masked."""
        questions = list(map(question_of, triplets))
        with self._changed:
            self._round, self._latest = set(questions), deque(questions)
            self._second_opinions.clear()
            self._paused_at, self._last_pause = math.inf, time.monotonic() - self._paused_at
            unanswered = np.ma.getmaskarray(self._store.first_choices(triplets))
            self._pending = OrderedDict.fromkeys(compress(questions, unanswered), False)
            self.announcer.ring()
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
            self.announcer.ring()
            self._changed.notify_all()

    def hand(self, name: str) -> list[Card]:
        """A participant's next questions. The first stays the same until they answer it."""
        with self._changed:
            cards = self._participants[name]
            if not self.wanted:
                cards.hand = []
                return []
            cards.hand[1:] = [card for card in cards.hand[1:] if self._still_useful(cards, card)]
            while len(cards.hand) < HAND_SIZE and (card := self._deal(name)):
                cards.hand.append(card)
            return cards.hand[:HAND_SIZE]

    def answer(self, name: str, card: Card, choice: int) -> None:
        """Commits an answer, unless this participant's answer to the card already stands."""
        with self._changed:
            cards = self._participants[name]
            if card.key not in cards.answered:
                self._store.add([Answer(card.triplet, choice, name, card.showing)])
                cards.answer(card, choice)
            cards.hand = [held for held in cards.hand if held.key != card.key]
            if self._pending.pop(question_of(card.triplet), None) is not None and not self._pending:
                self._paused_at = time.monotonic()
                self._changed.notify_all()
                if not self.wanted:
                    self.announcer.ring()

    def undo(self, name: str, card: Card) -> None:
        """Takes an answer back, and puts its card on the participant's screen again."""
        with self._changed:
            cards, question = self._participants[name], question_of(card.triplet)
            if card.key not in cards.answered:
                return
            if question in self._round:
                self._store.erase(question, name, card.showing)
                if question not in self._store:
                    self._pending[question] = True
            else:
                # The search has seen this answer, and a resumed one must too. It will lose its weight.
                self._store.add([Answer(card.triplet, None, name, card.showing)])
            cards.note(card, standing=False)
            if self._can_show(card):
                cards.hand.insert(0, card)

    def _can_show(self, card: Card) -> bool:
        return all(key in self.items for key in card.triplet)

    def _still_useful(self, cards: ParticipantCards, card: Card) -> bool:
        if card.showing:
            return self._all_dealt() or cards.repeats_due() > 0
        return question_of(card.triplet) in self._pending or not self._pending

    def _all_dealt(self) -> bool:
        return next(iter(self._pending.values()), True)

    def _deal(self, name: str) -> Card | None:
        cards = self._participants[name]
        # A question in someone else's hand goes only to those who have nothing to do.
        idle = not self._pending or (bool(cards.hand) and self._all_dealt())
        if idle and self.budget is not None and self._earlier + len(self._round) >= self.budget:
            return None
        if cards.wants_repeat(idle=idle) and (card := next(filter(self._can_show, cards.repeats()), None)):
            return card
        if idle:
            return self._second_opinion(name)
        question, _ = self._pending.popitem(last=False)
        self._pending[question] = True
        return Card.shuffled(question)

    def _second_opinion(self, name: str) -> Card | None:
        pause = max(time.monotonic() - self._paused_at, self._last_pause)
        if self._pending or pause < _NOTICED_SECONDS or self._second_opinions[name] >= _SECOND_OPINIONS:
            return None
        for _ in range(len(self._latest)):
            self._latest.rotate()
            if self._participants[name].is_new(Card(self._latest[0])):
                self._second_opinions[name] += 1
                return Card.shuffled(self._latest[0])
        return None
