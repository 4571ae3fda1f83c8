"""Advice on the answers, worked out in the background."""

import threading
import time
from collections.abc import Callable
from typing import Any

_REST_PER_WORK = 4  # Advice takes a dozen fits, and must not slow those that people are waiting for.


class Adviser:
    """Keeps advice up to date, for as long as someone asks for it.

    Args:
        advise: Works it out.
        version: Changes when it must be worked out again. None says that there is nothing to work out.
        advice: What to say until then.

    Attributes:
        rests: Whether to pause between one piece of advice and the next.
    """

    def __init__(self, advise: Callable[[], Any], version: Callable[[], Any], advice: Any = None) -> None:
        self.rests = True
        self._advise, self._version, self._advice = advise, version, advice
        self._advised: Any = None
        self._working = threading.Lock()
        self._rested_at = 0.0

    def status(self) -> dict[str, Any]:
        """The latest ``advice``, and as ``advising``, whether newer is to come. It does not wait for that."""
        stale = (version := self._version()) != self._advised
        rested = not self.rests or time.monotonic() >= self._rested_at
        if stale and rested and self._working.acquire(blocking=False):
            threading.Thread(target=self._update, args=[version], daemon=True).start()
        return {"advice": self._advice, "advising": stale}

    def wait(self) -> None:
        """Returns once the advice is up to date."""
        self.rests = False
        while self.status()["advising"]:
            time.sleep(0.05)

    def _update(self, version: Any) -> None:
        started = time.monotonic()
        try:
            self._advice = self._advise()
        finally:
            now = time.monotonic()
            self._advised, self._rested_at = version, now + _REST_PER_WORK * (now - started)
            self._working.release()
