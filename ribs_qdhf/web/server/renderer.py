"""Solutions drawn on one thread, and remembered."""

import logging
import threading
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from ribs_qdhf.media import Media, Show, View, encode, solution_id
from ribs_qdhf.rows import Rows

_REMEMBERED_BYTES = 256 * 2**20
_CORE_FIELDS = ("solution", "objective", "measures", "features", "threshold", "index")
_MAX_SPOKEN_NUMBERS = 8
_Key = tuple[str, View]


class Item(NamedTuple):
    """A solution, its name in addresses, and its short extra fields."""

    id: str
    solution: Any
    fields: dict[str, Any]

    @classmethod
    def from_row(cls, rows: Rows, row: int) -> "Item":
        """Copies one row, so that it does not keep the others in memory."""
        solution = rows["solution"][row : row + 1].copy()[0]
        fields = {
            name: values[row : row + 1].tolist()[0]
            for name, values in rows.items()
            if name not in _CORE_FIELDS
            and values.dtype.kind in "biuf"
            and values[row].size <= _MAX_SPOKEN_NUMBERS
        }
        return cls(solution_id(solution), solution, fields)

    @property
    def caption(self) -> str:
        """The extra fields in words, for those who cannot see the picture."""
        return "; ".join(
            f"{name} {', '.join(f'{number:.3g}' for number in np.ravel(values))}"
            for name, values in self.fields.items()
        )


class Renderer:
    """Calls ``show`` and ``animate`` from a single thread, since few drawing libraries allow more."""

    def __init__(self, show: Show, animate: Show | None = None) -> None:
        if not callable(show):
            raise TypeError(f"show must be a function of one solution, but got {show!r}.")
        self.animated = animate is not None
        self._show, self._animate = show, animate or show
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="qdhf-render")
        self._lock = threading.Lock()
        self._results: OrderedDict[_Key, Future[Media]] = OrderedDict()
        self._waiting: OrderedDict[_Key, tuple[Item, Future[Media]]] = OrderedDict()
        self._bytes = 0

    def media(self, item: Item, view: View = "quick", *, urgent: bool = False) -> Future[Media]:
        """Starts to draw, unless that is done or under way. What is ``urgent`` is drawn next."""
        key = item.id, view
        with self._lock:
            if key not in self._results:
                self._worker.submit(self._draw_next)
                self._results[key] = Future()
                self._waiting[key] = item, self._results[key]
            if urgent and key in self._waiting:
                self._waiting.move_to_end(key, last=False)
            self._results.move_to_end(key)
            return self._results[key]

    def close(self) -> None:
        """Drops the drawings that have not started."""
        self._worker.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            while self._waiting:
                self._waiting.popitem()[1][1].cancel()

    def _draw_next(self) -> None:
        with self._lock:
            if not self._waiting:
                return
            key, (item, result) = self._waiting.popitem(last=False)
        view = key[1]
        try:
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
