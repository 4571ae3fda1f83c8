"""The judge that asks people."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from ribs_qdhf.answers.answer import items_of, triplets_between
from ribs_qdhf.answers.store import FILE_NAME, AnswerStore
from ribs_qdhf.extras import needs_extra
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.media import Show
from ribs_qdhf.rows import Rows, join
from ribs_qdhf.web.gallery.background_advice import Adviser
from ribs_qdhf.web.gallery.snapshot import Snapshot
from ribs_qdhf.web.judging.dealer import Dealer
from ribs_qdhf.web.server.renderer import Item, Renderer

with needs_extra("web"):
    from ribs_qdhf.web.gallery.live_updates import Watcher
    from ribs_qdhf.web.gallery.routes import GalleryRoutes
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
        store: An SQLite file, or an open :class:`AnswerStore`. What it already holds is not asked again.
        animate: Returns a solution's frames, to play in the gallery.
        question: What participants are asked.
        title: What the search is about, such as its prompt.
        host: The address to listen on. Anything but loopback serves other machines.
        port: The default is the port that this store had last, or any free one. A busy one is passed over.

    Attributes:
        url: The owner's link: answer, see the gallery, and say that it is enough.
        participant_url: The link that can answer, and nothing else.
        store: The answers.
        reopen_command: What the gallery suggests running, once the run is over and the server has gone.
    """

    min_batch = 10  # It must not vary, or a resumed run would ask other questions.

    def __init__(
        self,
        show: Show,
        store: AnswerStore | str | os.PathLike[str] = FILE_NAME,
        *,
        animate: Show | None = None,
        question: str = "Which is more like the reference?",
        title: str = "",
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
        self._gallery = GalleryRoutes(renderer, self.store, self._status)
        self._gallery.show(Snapshot(note="Call judge.watch(scheduler) to see the archive here."))
        self._title = title
        self._finished = False
        self._watcher: Watcher | None = None
        self._marked = 0

        def judging(owner: bool) -> Any:
            about = {"question": question, "title": title, "owner": owner}
            return judging_routes(
                self._dealer, renderer, Tickets(self._links), lambda: {**about, "finished": self._finished}
            )

        owner = self._gallery.routes()
        owner.get("/gallery")(page("gallery"))
        owner.post("/api/enough")(self.enough)
        greeting = [
            f"Answer at {self.url}",
            f"Others can answer, and do nothing else, at {self.participant_url}",
        ]
        if held := len(self.store):
            greeting.append(f"{self.store.path} holds {held:,} answers, which will not be asked again.")
        self._serve([judging(owner=True), owner], [judging(owner=False)], *greeting)

    def __call__(self, reference: Rows, first: Rows, second: Rows) -> np.ma.MaskedArray:
        rows = join(reference, first, second)
        triplets = triplets_between(rows["features"])
        if triplets and not self._dealer.closed:
            items = items_of(triplets, rows["features"])
            self.store.add(items=items)
            if not self._dealer.items:
                # A fault in show() belongs to the caller, and not on a participant's screen.
                self._renderer.media(Item.from_row(rows, 0)).result()
            places = {key: row for row, key in enumerate(np.transpose(triplets).ravel().tolist())}
            for key in items.keys() - self._dealer.items.keys():
                self._dealer.items[key] = Item.from_row(rows, places[key])
        if self._watcher:
            self._watcher.before_asking(rows)
        return self._dealer.ask(triplets)

    def weigh(self, judgments: Judgments) -> np.ndarray:
        """How much each answer counts, by the consistency of those who gave it."""
        weights = self.store.weigh(judgments)
        self.store.mark_random(judgments[self._marked :])
        self._marked = len(judgments)
        self._gallery.adviser.judgments = replace(judgments, weights=weights)
        return weights

    def watch(self, scheduler: Any) -> None:
        """Shows a scheduler's budget as the progress, and its archive in the gallery."""
        self._marked = 0
        if hasattr(scheduler, "judgments"):
            self._dealer.budget = scheduler.budget
            self._dealer.count_from(scheduler.judgments_used)
            self._gallery.adviser = Adviser(None, scheduler.judgments, scheduler.learned_archive.measure_dim)
        self._watcher = Watcher(scheduler, self._gallery)

    def refresh(self) -> None:
        """Call this after each ``tell`` to keep the gallery live. It does something about once a second."""
        if self._watcher:
            self._watcher.show_if_due()

    def enough(self) -> None:
        """Asks no more: the search finishes with the answers so far."""
        self._dealer.close()

    def finish(self) -> None:
        """Tells the pages that the run is over. The gallery stays open, with the final archive."""
        self.enough()
        if self._watcher:
            self._watcher.show()
        self._finished, self._gallery.adviser.rests = True, False
        self._dealer.announcer.ring()

    def close(self) -> None:
        """Stops serving. Open pages keep their unsent answers, and carry on if this store is served again."""
        super().close()
        self.enough()
        if self._owns_store:
            self.store.close()

    def __exit__(self, *failure: object) -> None:
        try:
            if not any(failure):
                self.finish()
                self._linger()
        finally:
            self.close()

    def _status(self) -> dict[str, Any]:
        return {
            "title": self._title,
            "finished": self._finished,
            "reopen_command": self.reopen_command,
            "participant_url": self.participant_url,
            "answered": self._dealer.answered,
            "budget": self._dealer.budget,
            "wanted": self._dealer.wanted,
            **(self._watcher.progress() if self._watcher else {"iteration": None, "fits": []}),
        }
