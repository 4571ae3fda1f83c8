"""Lets requests wait for something that another thread announces."""

import asyncio
from contextlib import suppress


class Announcer:
    """Any thread may ring it.

    Attributes:
        rings: How often it has rung.
        listeners: How many are waiting.
    """

    def __init__(self) -> None:
        self.rings = self.listeners = 0
        self._rung = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None

    def ring(self) -> None:
        """Ends every wait."""
        self.rings += 1
        if self._loop is not None:
            with suppress(RuntimeError):  # The server has stopped.
                self._loop.call_soon_threadsafe(self._wake)

    async def wait(self, heard: int, seconds: float) -> None:
        """Waits at most ``seconds``, and not at all unless ``heard`` is the number of rings so far."""
        self._loop = asyncio.get_running_loop()
        if heard == self.rings:
            self.listeners += 1
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await self._rung.wait()
            finally:
                self.listeners -= 1

    def _wake(self) -> None:
        self._rung.set()
        self._rung.clear()
