"""Deals a round's questions to whoever is there, and takes their answers."""

import math
import threading
import time
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from itertools import islice

import numpy as np

from ribs_qdhf.answers.answer import Answer, Triplet, question_of
from ribs_qdhf.answers.exhibits import Item
from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.web.judging.announcer import Announcer
from ribs_qdhf.web.judging.participant import Card, Key, ParticipantCards

HAND_SIZE = 2
_UNDO_AHEAD = 5  # How many earlier cards a page is sent, so that it can undo without waiting.
# Between rounds come a few questions that others answered, but not to hide a pause that nobody would notice.
_SECOND_OPINIONS, _NOTICED_SECONDS = 4, 0.1
_ENOUGH = "enough", "budget"


class Dealer:
    """Stands between the search, which waits for a round of answers, and the participants.

    It knows which answers stand only by reading them from the store. Nobody owns a question. Once all are
    dealt, the unanswered are dealt again, so a closed tab holds nothing up, and an answer that comes second
    is kept as a second opinion.

    Attributes:
        budget: How many judgments the search will ask in all, if that is known.
        finished: Whether the search has ended.
        announcer: Rings when a round opens, and when no more answers are wanted.
    """

    def __init__(self, store: AnswerStore) -> None:
        self.budget: int | None = None
        self.finished = False
        self.announcer = Announcer()
        self._store = store
        self._changed = threading.Condition()
        self._items: dict[int, Item] = {}
        # Whether each unanswered question has been dealt. The longest without a deal comes first.
        self._pending: OrderedDict[Triplet, bool] = OrderedDict()
        self._latest: deque[Triplet] = deque()  # The last round's questions, in turn for a second opinion.
        self._second_opinions: Counter[str] = Counter()
        self._paused_at, self._last_pause = math.inf, 0.0
        self._participants: defaultdict[str, ParticipantCards] = defaultdict(ParticipantCards)
        self._answerers: dict[Triplet, list[tuple[str, int]]] = {}  # Whose answers stand, and their showings.
        self._free: set[Triplet] = set()
        self._last_read = 0
        for answer in self._unread():
            self._note(answer)

    @property
    def answered(self) -> int:
        """How much of the budget is spent."""
        with self._changed:
            return len(self._answerers) - len(self._answerers.keys() & self._free)

    @property
    def has_enough(self) -> bool:
        """Whether the owner has ended the questions. That holds until there is another budget."""
        return self._store.notes(_ENOUGH[0]).get(_ENOUGH[1]) == [self.budget]

    @property
    def wanted(self) -> bool:
        """Whether more questions may come."""
        more = not self.finished and (self.budget is None or self.answered < self.budget)
        return (more or bool(self._pending)) and not self.has_enough

    def set_enough(self, enough: bool) -> None:
        """Ends this round and all later ones with the answers that there are, or takes that back."""
        with self._changed:
            self._store.note(*_ENOUGH, [self.budget] if enough else None)
            self._announce()

    def finish(self) -> None:
        """Ends this round and all later ones, with nothing stored."""
        with self._changed:
            self.finished = True
            self._announce()

    def set_free(self, triplets: Iterable[Triplet]) -> None:
        """Names the questions that were answered before the search, and cost no budget."""
        self._free = set(map(question_of, triplets))

    def item(self, key: int) -> Item | None:
        """The solution with these features."""
        if key not in self._items and (item := self._store.exhibit(str(key))):
            self._items[key] = item
        return self._items.get(key)

    def keep(self, items: dict[int, Item]) -> None:
        """Takes the solutions that questions will be about."""
        new = {key: item for key, item in items.items() if key not in self._items}
        self._store.keep_exhibits({str(key): item for key, item in new.items()})
        self._items.update(new)

    def ask(self, triplets: list[Triplet]) -> np.ma.MaskedArray:
        """Waits for as many more answers as there are unanswered triplets. Those left over are masked."""
        questions = list(map(question_of, triplets))
        with self._changed:
            self._latest = deque(questions)
            self._second_opinions.clear()
            self._paused_at, self._last_pause = math.inf, time.monotonic() - self._paused_at
            new = [question for question in dict.fromkeys(questions) if question not in self._answerers]
            for question in new:  # Those that were taken back since the last round come first.
                if len(self._pending) < len(new):
                    self._pending.setdefault(question, False)
            self.announcer.ring()
            try:
                while self._pending and not (self.finished or self.has_enough):
                    self._changed.wait(0.5)  # On Windows, Ctrl-C cannot break a wait without end.
                return self._store.choices(triplets)
            finally:
                self._pending.clear()

    def progress(self, participant: str) -> dict[str, int]:
        """How many answers are ``yours``, and how many of those ``extra``: not the first to a question."""
        with self._changed:
            theirs = self._participants[participant].answered
            firsts = sum(self._answerers[question][0] == (participant, n) for question, n in theirs)
            return {"yours": len(theirs), "extra": len(theirs) - firsts}

    def has_answered(self, participant: str, card: Card) -> bool:
        """Whether a participant's answer to a card stands."""
        return card.key in self._participants[participant].answered

    def past(self, participant: str) -> list[Card]:
        """The cards that a participant can undo next, latest first."""
        with self._changed:
            latest = reversed(self._participants[participant].answered.values())
            return list(filter(self._can_show, islice(latest, _UNDO_AHEAD)))

    def hand(self, participant: str) -> list[Card]:
        """A participant's next questions. The first stays the same until they answer it."""
        with self._changed:
            cards, wanted = self._participants[participant], self.wanted
            cards.hand = [
                card
                for place, card in enumerate(cards.hand)
                if card.key in cards.undone or (wanted and (place == 0 or self._still_useful(cards, card)))
            ]
            while wanted and len(cards.hand) < HAND_SIZE and (card := self._deal(participant)):
                cards.hand.append(card)
            return cards.hand[:HAND_SIZE]

    def take(self, moves: Iterable[Answer]) -> None:
        """Commits answers, and undos, which have no choice. One that is already in effect is passed over."""
        with self._changed:
            changed: defaultdict[str, dict[Key, bool]] = defaultdict(dict)  # Whether each then stands.
            changes = []
            for move in moves:
                card, theirs = Card(move.triplet, move.showing), changed[move.participant]
                stands = theirs.get(card.key, self.has_answered(move.participant, card))
                # Moves that are sent again may undo and redo an answer. Those after it must stay after it.
                if (stands and self._can_show(card)) if move.choice is None else (theirs or not stands):
                    theirs[card.key] = move.choice is not None
                    changes.append(move)
            self._store.add(changes)
            was_waiting = bool(self._pending)
            for change in self._unread():
                self._follow(change)
            if was_waiting and not self._pending:
                self._paused_at = time.monotonic()
                self._changed.notify_all()
                if not self.wanted:
                    self.announcer.ring()

    def _unread(self) -> Iterable[Answer]:
        rows = self._store.history(self._last_read)
        self._last_read = max(rows, default=self._last_read)
        return rows.values()

    def _note(self, answer: Answer) -> None:
        triplet, choice, participant, showing = answer
        self._participants[participant].note(Card(triplet, showing), choice)
        question, answerer = question_of(triplet), (participant, showing)
        others = [each for each in self._answerers.pop(question, ()) if each != answerer]
        if standing := others + [answerer] * (choice is not None):
            self._answerers[question] = standing

    def _follow(self, answer: Answer) -> None:
        """Notes an answer that has just been stored, and what it means for the round and for their hand."""
        card, cards = Card(answer.triplet, answer.showing), self._participants[answer.participant]
        question = card.key[0]
        was_open = question not in self._answerers
        self._note(answer)
        cards.hand = [held for held in cards.hand if held.key != card.key]
        if answer.choice is None:
            cards.undone.add(card.key)
            cards.hand.insert(0, card)
            if question not in self._answerers and question not in self._free:
                self._pending[question] = True
        elif self._pending.pop(question, None) is None and was_open and self._pending:
            self._pending.popitem(last=False)  # An answer from before a restart takes its place.

    def _announce(self) -> None:
        self.announcer.ring()
        self._changed.notify_all()

    def _can_show(self, card: Card) -> bool:
        return all(map(self.item, card.triplet))

    def _still_useful(self, cards: ParticipantCards, card: Card) -> bool:
        if card.showing:
            return self._all_dealt() or cards.repeats_due() > 0
        question = card.key[0]
        return question in self._pending or (not self._pending and question in self._answerers)

    def _all_dealt(self) -> bool:
        return next(iter(self._pending.values()), True)

    def _deal(self, participant: str) -> Card | None:
        cards = self._participants[participant]
        # A question in someone else's hand goes only to those who have nothing to do.
        idle = not self._pending or (bool(cards.hand) and self._all_dealt())
        if idle and self.budget is not None and self.answered + len(self._pending) >= self.budget:
            return None
        if cards.wants_repeat(idle=idle) and (card := next(filter(self._can_show, cards.repeats()), None)):
            return card
        if idle:
            return self._second_opinion(participant)
        question, _ = self._pending.popitem(last=False)
        self._pending[question] = True
        return Card.shuffled(question)

    def _second_opinion(self, participant: str) -> Card | None:
        pause = max(time.monotonic() - self._paused_at, self._last_pause)
        if (
            self._pending
            or pause < _NOTICED_SECONDS
            or self._second_opinions[participant] >= _SECOND_OPINIONS
        ):
            return None
        for _ in range(len(self._latest)):
            self._latest.rotate()
            question = self._latest[0]
            if question in self._answerers and self._participants[participant].is_new(Card(question)):
                self._second_opinions[participant] += 1
                return Card.shuffled(question)
        return None
