"""Solutions drawn on one thread, and remembered."""

import atexit
import logging
import threading
from collections import OrderedDict
from concurrent.futures import Future
from typing import Any

from ribs_qdhf.answers.exhibits import Item
from ribs_qdhf.media import Media, Show, View, captured, encode

_REMEMBERED_BYTES = 256 * 2**20
_Key = tuple[str, View]


class Renderer:
    """Calls ``show`` and ``animate`` from a single thread, since few drawing libraries allow more."""

    def __init__(self, show: Show, animate: Show | None = None) -> None:
        if not callable(show):
            raise TypeError(f"show must be a function of one solution, but got {show!r}.")
        self.animated = animate is not None
        self._show, self._animate = show, animate or show
        self._lock = threading.Condition()
        self._closed = False
        self._drawing = threading.Lock()
        self._results: OrderedDict[_Key, Future[Media]] = OrderedDict()
        self._waiting: OrderedDict[_Key, tuple[Item, Future[Media]]] = OrderedDict()
        self._bytes = 0
        # Not an executor, which would take no more work once a script has reached its end.
        self._worker = threading.Thread(target=self._work, name="qdhf-render", daemon=True)
        self._worker.start()
        atexit.register(self._end)

    def media(self, item: Item, view: View = "quick", *, urgent: bool = False) -> Future[Media]:
        """Starts to draw, unless that is done or under way. What is ``urgent`` is drawn next."""
        key = item.id, view
        with self._lock:
            if key not in self._results:
                self._lock.notify()
                self._results[key] = Future()
                self._waiting[key] = item, self._results[key]
            if urgent and key in self._waiting:
                self._waiting.move_to_end(key, last=False)
            self._results.move_to_end(key)
            return self._results[key]

    def call(self, show: Show, solution: Any) -> Any:
        """A copy of what ``show`` returns, drawn on the caller's thread while no other draws."""
        with self._drawing:
            return captured(show(solution))

    def close(self) -> None:
        """Drops the drawings that have not started."""
        with self._lock:
            self._closed = True
            self._lock.notify()
            while self._waiting:
                self._waiting.popitem()[1][1].cancel()

    def _end(self) -> None:
        """A drawing that is under way when Python exits can crash it."""
        self.close()
        self._worker.join()

    def _work(self) -> None:
        while True:
            with self._lock:
                self._lock.wait_for(lambda: self._waiting or self._closed)
                if self._closed:
                    atexit.unregister(self._end)
                    return
                key, (item, result) = self._waiting.popitem(last=False)
            self._draw(key, item, result)

    def _draw(self, key: _Key, item: Item, result: Future[Media]) -> None:
        view = key[1]
        try:
            with self._drawing:
                media = encode((self._animate if view == "animation" else self._show)(item.solution), view)
        except BaseException as error:
            logging.getLogger(__name__).error("Could not draw a solution: %r", error)
            with self._lock:  # The next request tries again.
                del self._results[key]
            result.set_exception(error)
            return
        result.set_result(media)
        with self._lock:
            self._bytes += len(media.content)
            while self._bytes > _REMEMBERED_BYTES and next(iter(self._results.values())).done():
                self._bytes -= len(self._results.popitem(last=False)[1].result().content)
