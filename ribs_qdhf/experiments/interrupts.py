"""Ctrl-C and SIGTERM, held back until a run is in a state that can be saved."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_GRACE_SECONDS = 2.0


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yields an event that a signal sets. If the block does not end soon after, it gets a KeyboardInterrupt.

    That happens in a slow evaluation, or while people are answering. The last checkpoint then stands.
    """
    requested = threading.Event()
    insist = threading.Timer(_GRACE_SECONDS, os.kill, (os.getpid(), signal.SIGINT))

    def handle(*_: object) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()
        insist.start()

    # Only the main thread receives signals.
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handle) for number in signals}
    try:
        yield requested
    finally:
        insist.cancel()
        for number, handler in previous.items():
            signal.signal(number, handler)
