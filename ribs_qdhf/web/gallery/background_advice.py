"""Advice on the answers, worked out in the background."""

import threading
import time
from typing import Any

from ribs_qdhf.feedback.advice import advise
from ribs_qdhf.feedback.judgments import Judgments

_REST_PER_WORK = 4  # Advice takes about 20 fits, and must not slow those that people are waiting for.


class Adviser:
    """Keeps advice up to date with ``judgments``, for as long as someone asks for it.

    Attributes:
        rests: Whether to pause between one piece of advice and the next.
    """

    def __init__(self, advice: Any = None, judgments: Judgments | None = None, measure_dim: Any = 2) -> None:
        self.judgments, self.measure_dim, self.rests = judgments, measure_dim, True
        self._advice = advice
        self._advised: Judgments | None = None
        self._working = threading.Lock()
        self._rested_at = 0.0

    def status(self) -> dict[str, Any]:
        """The latest ``advice``, and as ``advising``, whether newer is to come. It does not wait for that."""
        stale = self.judgments is not self._advised
        rested = not self.rests or time.monotonic() >= self._rested_at
        if stale and rested and self._working.acquire(blocking=False):
            threading.Thread(target=self._update, args=[self.judgments], daemon=True).start()
        return {"advice": self._advice, "advising": stale}

    def wait(self) -> None:
        """Returns once the advice is up to date."""
        while self.status()["advising"]:
            time.sleep(0.05)

    def _update(self, judgments: Judgments) -> None:
        started = time.monotonic()
        try:
            self._advice = advise(judgments, self.measure_dim)
        finally:
            now = time.monotonic()
            self._advised, self._rested_at = judgments, now + _REST_PER_WORK * (now - started)
            self._working.release()
