"""Follows a running search, for the gallery."""

import threading
import time
from typing import Any

from ribs_qdhf.rows import Rows, distinct, join, take
from ribs_qdhf.web.gallery.content import GalleryContent
from ribs_qdhf.web.gallery.shown_elites import ShownElites

_UPDATE_SECONDS = 1.0
_WORK_PER_UPDATE = 100  # So the gallery costs the search a hundredth of its time, however large it is.


class Watcher:
    """Shows a scheduler's archive. Make it on the search's thread, the only one on which that holds still."""

    def __init__(self, scheduler: Any, gallery: GalleryContent) -> None:
        self._scheduler = scheduler
        self._archive = getattr(scheduler, "learned_archive", scheduler.archive)
        self._gallery = gallery
        self._thread = threading.current_thread()
        self._due = 0.0
        self._starting: Rows | None = None
        self.show()

    def progress(self) -> dict[str, Any]:
        """The ``iteration``, and the ``fits`` so far. A stock scheduler has neither."""
        return {
            "iteration": getattr(self._scheduler, "iteration", None),
            "fits": list(getattr(self._scheduler, "history", ())),
        }

    def show(self) -> None:
        """Shows the archive as it is now."""
        started = time.monotonic()
        self._shown_at = self.progress()
        self._gallery.show(ShownElites(self._archive.data()))
        now = time.monotonic()
        self._due = now + max(_UPDATE_SECONDS, _WORK_PER_UPDATE * (now - started))

    def show_if_due(self) -> None:
        """Like :meth:`show`, about once a second."""
        if time.monotonic() >= self._due:
            self._show_if_changed()

    def finish_fits(self) -> None:
        """Makes the fits that are due, such as one for an answer that has changed."""
        if threading.current_thread() is self._thread and hasattr(self._scheduler, "finish_fits"):
            self._scheduler.finish_fits()

    def before_asking(self, asked: Rows) -> None:
        """The search is about to wait for people, who may look at the gallery meanwhile."""
        if threading.current_thread() is not self._thread:
            return
        if self._archive.empty:
            # That is so during the first fit, and the solutions being judged stand in for it.
            rows = asked if self._starting is None else join(self._starting, asked)
            self._starting = rows = take(rows, distinct(rows["features"]))
            note = "These are the starting solutions. The search begins after the first fit."
            judgments = getattr(self._scheduler, "judgments", None)
            self._gallery.show(ShownElites(rows, note=note, judgments=judgments))
        else:
            self._show_if_changed()

    def _show_if_changed(self) -> None:
        """The archive stays the same while the search waits. A stock scheduler can't say when it does."""
        if self._shown_at != (now := self.progress()) or now["iteration"] is None:
            self.show()
