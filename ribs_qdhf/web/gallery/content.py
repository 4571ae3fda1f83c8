"""What the gallery shows: the elites, what the answers say, and the user's stars and names."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Any

from ribs_qdhf.answers.exhibits import Item
from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.rows import loose_json
from ribs_qdhf.web.gallery.background_advice import Adviser
from ribs_qdhf.web.gallery.shown_elites import ShownElites

_KEPT_LISTINGS, _KEPT_AFTER_LEAVING = 3, 1000
_STAR, _AXIS = "star", "axis"
Elite = tuple[Item, dict[str, Any]]
"""A solution, and those of its ``objective``, ``measures`` and ``features`` that are known."""


class GalleryContent:
    """The search sets the elites, and the server only reads them.

    Args:
        store: The answers. Stars and the names of axes are kept there too.
        about: Its result is added to each status that a page asks for.
        advice: By default it is worked out from the answers.

    Attributes:
        adviser: Says how good the measure is.
    """

    def __init__(self, store: AnswerStore, about: Callable[[], dict[str, Any]], advice: Any = None) -> None:
        self.store = store
        self.adviser = Adviser(self._advise, lambda: store.last_id if advice is None else None, advice)
        self.shown = ShownElites()
        self._about = about
        self._version = 0
        self._lock = threading.Lock()
        self._listed: deque[ShownElites] = deque(maxlen=_KEPT_LISTINGS)
        self._seen: OrderedDict[str, Elite] = OrderedDict()

    def show(self, shown: ShownElites) -> None:
        """Replaces the elites."""
        self.shown = shown
        self._version += 1

    def status(self) -> dict[str, Any]:
        """All but the elites. Their ``version`` says when to ask for those."""
        people = sorted(self.store.panel().participants.values(), key=lambda person: -person.answers)
        return {
            **self._about(),  # First, so that "finished" never comes with the version of older elites.
            "version": self._version,
            **self.adviser.status(),
            "people": people,
            "stars": list(filter(str.isalnum, self.store.notes(_STAR))),  # They become names of files.
            "axis_names": self.store.notes(_AXIS),
        }

    def listing(self) -> dict[str, Any]:
        """The elites, each of which can then be found for a while, whatever the search does."""
        listing = (shown := self.shown).listing
        with self._lock:
            if shown not in self._listed:
                self._listed.appendleft(shown)
        return listing

    def find(self, id: str) -> Elite | None:
        """An elite that is listed, starred or was lately looked at."""
        with self._lock:
            for shown in self._listed or [self.shown]:
                if (row := shown.distinct_rows.get(id)) is not None:
                    names = [name for name in ("objective", "measures", "features") if name in shown.elites]
                    numbers: dict[str, Any] = {
                        name: shown.elites[name][row : row + 1].copy()[0] for name in names
                    }
                    self._seen[id] = Item.from_row(shown.elites, row), numbers
                    break
            if id in self._seen:
                self._seen.move_to_end(id)
                if len(self._seen) > _KEPT_AFTER_LEAVING:
                    self._seen.popitem(last=False)
                return self._seen[id]
        star, item = self.store.notes(_STAR).get(id), self.store.exhibit(f"{_STAR} {id}")
        return (item, star) if star and item else None

    def star(self, elite: Elite, starred: bool) -> None:
        """A starred elite is stored, so that it stays when the search displaces it."""
        item, numbers = elite
        if starred:
            self.store.keep_exhibits({f"{_STAR} {item.id}": item})
        self.store.note(_STAR, item.id, {"objective": float(numbers["objective"])} if starred else None)

    def name_axis(self, axis: str, name: str) -> None:
        """An empty name gives the axis its own again."""
        self.store.note(_AXIS, axis, " ".join(name.split()) or None)

    def _advise(self) -> Any:
        from ribs_qdhf.feedback.advice import advise  # A finished run has its advice, and need not load this.

        return advise(self.store.judgments(), "auto")


def details(elite: Elite) -> dict[str, Any]:
    """What the page lists beside an elite. Integers go as text, since JavaScript would round large ones."""

    def exact(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(exact, value))
        return str(value).lower() if isinstance(value, int) else value

    item, numbers = elite
    fields = {name: exact(values) for name, values in item.fields.items()}
    return {"objective": float(numbers["objective"]), "fields": fields}


def solution_json(elite: Elite) -> bytes:
    """The file that a user saves."""
    item, numbers = elite
    return loose_json({"solution": item.solution, **numbers, **item.fields}).encode()
