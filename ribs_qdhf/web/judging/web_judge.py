"""The judge that asks people."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ribs_qdhf.answers.answer import QUESTION, items_of, triplets_between
from ribs_qdhf.answers.exhibits import Item
from ribs_qdhf.answers.store import FILE_NAME, AnswerStore, triplets_of
from ribs_qdhf.extras import needs_extra
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.media import Show
from ribs_qdhf.rows import Rows, join
from ribs_qdhf.web.gallery.background_advice import Adviser
from ribs_qdhf.web.gallery.content import GalleryContent
from ribs_qdhf.web.gallery.live_updates import Watcher
from ribs_qdhf.web.gallery.shown_elites import ShownElites
from ribs_qdhf.web.judging.dealer import Dealer
from ribs_qdhf.web.server.renderer import Renderer

with needs_extra("web"):
    from ribs_qdhf.web.gallery.routes import gallery_routes
    from ribs_qdhf.web.judging.routes import Tickets, judging_routes
    from ribs_qdhf.web.server.responses import page
    from ribs_qdhf.web.server.site import Site


class WebJudge(Site):
    """A judge that asks people, on a page that it serves from its own thread. It prints the page's link.

    A call waits until its triplets are answered, or the owner says that it is enough. Use it in a ``with``
    block, or call :meth:`close`.

    Args:
        show: Returns a solution as text, a picture (pixels, a Pillow image or a matplotlib figure) or frames.
            It is called from one other thread.
        store: An SQLite file, or an open :class:`AnswerStore`. The answers that it already holds are used,
            and count against the budget unless the scheduler was given them as ``judgments``.
        animate: Returns a solution's frames, to play in the gallery.
        question: What participants are asked.
        title: What the search is about, such as its prompt.
        legend: A line that says what ``show`` draws.
        host: The address to listen on. Anything but loopback serves other machines.
        port: The default is the port that this store had last, or any free one. A busy one is passed over.

    Attributes:
        url: The owner's link: answer, see the gallery, and say that it is enough.
        participant_url: The link that can answer, and nothing else.
        store: The answers.
        reopen_command: What the gallery suggests running, once the run is over and the server has gone.
    """

    min_batch = 10

    def __init__(
        self,
        show: Show,
        store: AnswerStore | str | os.PathLike[str] = FILE_NAME,
        *,
        animate: Show | None = None,
        question: str = QUESTION,
        title: str = "",
        legend: str = "",
        host: str = "127.0.0.1",
        port: int = 0,
    ) -> None:
        renderer = Renderer(show, animate)
        self._owns_store = not isinstance(store, AnswerStore)
        self.store = store if isinstance(store, AnswerStore) else AnswerStore(store)
        self.store.sync_every_commit()
        super().__init__(renderer, host, port, self.store.path)
        self.reopen_command = ""
        self._dealer = Dealer(self.store)
        self._gallery = GalleryContent(self.store, self._status)
        self._gallery.show(ShownElites(note="Call judge.watch(scheduler) to see the archive here."))
        self._words = {"title": title, "question": question, "legend": legend}
        self._finished = self._has_drawn = False
        self._watcher: Watcher | None = None
        self._given: Judgments | None = None
        self._standing: tuple[int, Judgments] | None = None

        def judging(owner: bool) -> Any:
            return judging_routes(
                self._dealer,
                self.store,
                renderer,
                Tickets(self._links),
                lambda: self._about() | {"owner": owner},
            )

        owner = gallery_routes(self._gallery, renderer)
        owner.get("/gallery")(page("gallery"))
        owner.post("/api/enough")(self.enough)
        greeting = [
            f"Answer at {self.url}",
            f"Others can answer, and do nothing else, at {self.participant_url}",
        ]
        if held := len(self.store):
            greeting.append(f"{self.store.path} holds {held:,} answers, which this search goes on from.")
        self._serve([judging(owner=True), owner], [judging(owner=False)], *greeting)

    @property
    def budget(self) -> int | None:
        """The number of answers that the pages count up to. :meth:`watch` sets it."""
        return self._dealer.budget

    @budget.setter
    def budget(self, budget: int | None) -> None:
        said_early = self._dealer.budget is None and self._dealer.has_enough
        self._dealer.budget = budget
        if said_early:
            self.enough()
        if self._dealer.has_enough:
            print("“That's enough” was pressed, so nothing more is asked until the budget is set anew.")

    def __call__(self, reference: Rows, first: Rows, second: Rows) -> np.ma.MaskedArray:
        rows = join(reference, first, second)
        triplets = triplets_between(rows["features"])
        if triplets and not (self._dealer.finished or self._dealer.has_enough):
            self.store.add(items=items_of(triplets, rows["features"]))
            if not self._has_drawn:
                # A fault in show() belongs to the caller, and not on a participant's screen.
                self._renderer.media(Item.from_row(rows, 0)).result()
                self._has_drawn = True
            places = {key: row for row, key in enumerate(np.transpose(triplets).ravel().tolist())}
            self._dealer.keep({key: Item.from_row(rows, row) for key, row in places.items()})
        if self._watcher:
            self._watcher.before_asking(rows)
        return self._dealer.ask(triplets)

    def standing(self, given: Judgments, latest: Judgments | None = None) -> Judgments:
        """One weighted judgment per question that stands in the store, but for the questions of ``given``.

        Args:
            latest: The answers of the last call, which say whether their triplets were drawn at random.
        """
        if given is not self._given:
            self._given, self._standing = given, None
            self._dealer.set_free(map(tuple, triplets_of(given).tolist()))
        if latest is not None and latest.at_random.any():
            self.store.mark_random(latest)
            self._standing = None
        last_id = self.store.last_id
        if self._standing is None or self._standing[0] != last_id:
            own = self.store.judgments(without=given)
            if (width := own.features.shape[1]) not in (0, given.features.shape[1]):
                raise ValueError(
                    f"{self.store.path} is about {width} features, but got {given.features.shape[1]}."
                )
            self._standing = last_id, own if len(own) else Judgments.none(given.features[:0])
        return self._standing[1]

    def watch(self, scheduler: Any) -> None:
        """Shows a scheduler's budget as the progress, and its archive in the gallery."""
        self._dealer.finished = self._finished = False
        if hasattr(scheduler, "judgments"):
            self._gallery.adviser = Adviser(
                scheduler.advice, lambda: (len(scheduler.history), len(scheduler.judgments))
            )
            self.standing(scheduler.judgments[: scheduler.judgments_given])
            self.budget = scheduler.budget
        self._watcher = Watcher(scheduler, self._gallery)

    def show(self, elites: Any) -> None:
        """Puts elites in the gallery, as :class:`Gallery` takes them, where no scheduler is watched."""
        self._gallery.show(ShownElites.of(elites))

    def refresh(self) -> None:
        """Call this after each ``tell`` to keep the gallery live. It does something about once a second."""
        if self._watcher:
            self._watcher.show_if_due()

    def enough(self) -> None:
        """Asks no more: the search finishes with the answers so far. The store remembers that."""
        self._dealer.set_enough(True)

    def ask_more(self) -> None:
        """Takes :meth:`enough` back."""
        self._dealer.set_enough(False)

    def finish(self) -> None:
        """Fits any answers that came late, and tells the pages that the run is over. They stay open."""
        self._dealer.finish()
        if self._watcher:
            self._watcher.finish_fits()
            self._watcher.show()
        self._finished, self._gallery.adviser.rests = True, False
        self._dealer.announcer.ring()

    def wait(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        """Finishes, and keeps the pages up until Ctrl-C. An answer that changes meanwhile brings a fit."""

        def follow() -> None:
            meanwhile()
            if self._watcher:
                self._watcher.finish_fits()
                self._watcher.show_if_due()

        self.finish()
        super().wait(follow)

    def close(self) -> None:
        """Stops serving. Open pages keep their unsent answers, and carry on if this store is served again."""
        super().close()
        self._dealer.finish()
        if self._owns_store:
            self.store.close()

    def __exit__(self, *failure: object) -> None:
        try:
            if not any(failure):
                self.finish()
                self._linger()
        finally:
            self.close()

    def _about(self) -> dict[str, Any]:
        return self._words | {
            "finished": self._finished,
            "answered": self._dealer.answered,
            "budget": self.budget,
            "wanted": self._dealer.wanted,
        }

    def _status(self) -> dict[str, Any]:
        return self._about() | {
            "reopen_command": self.reopen_command,
            "participant_url": self.participant_url,
            **(self._watcher.progress() if self._watcher else {"iteration": None, "fits": []}),
        }
