"""The judge that asks people."""

import os
import threading
import time
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ribs_qdhf.extras import needs_extra
from ribs_qdhf.feedback.answers import items_of, triplets_between
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.feedback.media import Show
from ribs_qdhf.feedback.store import AnswerStore
from ribs_qdhf.measures.triplet import TripletMeasure
from ribs_qdhf.rows import Rows, distinct, join, take
from ribs_qdhf.web.desk import Desk
from ribs_qdhf.web.renderer import Item, Renderer

with needs_extra("web"):
    from ribs_qdhf.web.exhibition import Exhibition, Snapshot
    from ribs_qdhf.web.judging import Tickets, judging_routes
    from ribs_qdhf.web.site import Site, page

_SNAPSHOT_SECONDS = 1.0
_WORK_PER_SNAPSHOT = 100  # So the gallery costs the search a hundredth of its time, however large it is.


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
        store: AnswerStore | str | os.PathLike[str] = "judgments.sqlite",
        *,
        animate: Show | None = None,
        question: str = "Which is more like the reference?",
        title: str = "",
        host: str = "127.0.0.1",
        port: int = 0,
    ) -> None:
        self._renderer = Renderer(show, animate)
        self._owns_store = not isinstance(store, AnswerStore)
        self.store = store if isinstance(store, AnswerStore) else AnswerStore(store)
        self.store.sync_every_commit()
        super().__init__(host, port, self.store.path)
        self.reopen_command = ""
        self._desk = Desk(self.store)
        self._exhibition = Exhibition(self._renderer, self.store, self._status)
        self._exhibition.show(Snapshot(note="Call judge.watch(scheduler) to see the archive here."))
        self._title = title
        self._finished = False
        self._scheduler: Any = None
        self._searching_thread: threading.Thread | None = None
        self._snapshot_due = 0.0
        self._first_items: Rows | None = None
        self._marked = 0

        def judging(owner: bool) -> Any:
            about = {"question": question, "title": title, "owner": owner}
            tickets = Tickets(self._links.owner)
            return judging_routes(
                self._desk, self._renderer, tickets, lambda: {**about, "finished": self._finished}
            )

        owner = self._exhibition.routes()
        owner.get("/gallery")(page("gallery"))
        owner.post("/api/enough")(self.enough)
        greeting = [
            f"Answer at {self.url}",
            f"Others can answer, and do nothing else, at {self.participant_url}",
        ]
        if len(self.store):
            greeting.append(
                f"{self.store.path} holds {len(self.store):,} answers, which will not be asked again."
            )
        self._serve([judging(owner=True), owner], [judging(owner=False)], *greeting)

    def __call__(self, reference: Rows, first: Rows, second: Rows) -> np.ma.MaskedArray:
        rows = join(reference, first, second)
        triplets = triplets_between(rows["features"])
        if triplets and not self._desk.closed:
            self.store.add(items=items_of(triplets, rows["features"]))
            for row, key in enumerate(np.transpose(triplets).ravel().tolist()):
                if key not in self._desk.items:
                    self._desk.items[key] = Item.from_row(rows, row)
            # A fault in show() belongs to the caller, and not on a participant's screen.
            self._renderer.media(self._desk.items[triplets[0][0]]).result()
        if threading.current_thread() is self._searching_thread:
            self._show_archive(rows)
        return self._desk.ask(triplets)

    def weigh(self, judgments: Judgments) -> np.ndarray:
        """How much each answer counts, by the consistency of those who gave it."""
        weights = self.store.weigh(judgments)
        self.store.mark_random(judgments[self._marked :])
        self._marked = len(judgments)
        self._exhibition.judgments = replace(judgments, weights=weights)
        return weights

    def watch(self, scheduler: Any) -> None:
        """Shows a scheduler's budget as the progress, and its archive in the gallery."""
        self._scheduler, self._searching_thread = scheduler, threading.current_thread()
        self._marked, self._first_items = 0, None
        if hasattr(scheduler, "judgments"):
            self._desk.budget = scheduler.budget
            self._desk.count_from(scheduler.judgments_used)
            self._exhibition.judgments = scheduler.judgments
            self._exhibition.measure_dim = scheduler.learned_archive.measure_dim
        self._show_archive()

    def refresh(self) -> None:
        """Call this after each ``tell`` to keep the gallery live. It does something about once a second."""
        if self._scheduler is not None and time.monotonic() >= self._snapshot_due:
            self._show_archive()

    def enough(self) -> None:
        """Asks no more: the search finishes with the answers so far."""
        self._desk.close()

    def finish(self) -> None:
        """Tells the pages that the run is over. The gallery stays open, with the final archive."""
        self.enough()
        if self._scheduler is not None:
            self._show_archive()
        self._finished = True

    def close(self) -> None:
        """Stops serving. Open pages keep their unsent answers, and carry on if this store is served again."""
        super().close()
        self.enough()
        self._renderer.close()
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
            "answered": self._desk.answered,
            "budget": self._desk.budget,
            "wanted": self._desk.wanted,
            "iteration": getattr(self._scheduler, "iteration", None),
            "fits": [asdict(fit) for fit in getattr(self._scheduler, "history", ())],
        }

    def _show_archive(self, asked: Rows | None = None) -> None:
        """Runs on the search's thread, the only one on which the archive holds still."""
        started = time.monotonic()
        archive = getattr(self._scheduler, "learned_archive", self._scheduler.archive)
        if not archive.empty:
            learned = bool(getattr(self._scheduler, "history", None))
            self._exhibition.show(Snapshot(archive.data(), "Learned axis" if learned else "Axis"))
        elif asked is not None:
            self._exhibition.show(self._preview(asked))
        else:
            self._exhibition.show(Snapshot())
        now = time.monotonic()
        self._snapshot_due = now + max(_SNAPSHOT_SECONDS, _WORK_PER_SNAPSHOT * (now - started))

    def _preview(self, asked: Rows) -> Snapshot:
        """The archive is empty during the first fit, so the solutions being judged stand in for it."""
        rows = asked if self._first_items is None else join(self._first_items, asked)
        self._first_items = rows = take(rows, distinct(rows["features"]))
        note = "These are the starting solutions. The search begins after the first fit."
        if self._exhibition.judgments is None or not len(known := self._exhibition.judgments.decided()):
            return Snapshot(rows, note=note)
        model = TripletMeasure(self._exhibition.measure_dim).fit(
            known.features, known.ordered(), known.weights
        )
        return Snapshot({**rows, "measures": model.transform(rows["features"])}, note=note)
