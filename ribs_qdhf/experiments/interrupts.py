"""Ctrl-C and SIGTERM, held back until a run is in a state that can be saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_GRACE_SECONDS = 2.0


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yields an event that a signal sets. If the block does not end soon after, it gets a KeyboardInterrupt.

    That happens in a slow evaluation, or while people are answering. The last checkpoint then stands.
    """
    requested = threading.Event()
    insist = threading.Timer(_GRACE_SECONDS, _interrupt_main_thread)

    def handle(*_: object) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()
        insist.start()

    with on_stop_signals(handle):
        try:
            yield requested
        finally:
            insist.cancel()


@contextmanager
def on_stop_signals(handle: Callable[..., object]) -> Iterator[None]:
    """Handles SIGINT and SIGTERM in the block, also in a background job, which starts out ignoring SIGINT."""
    # Only the main thread receives signals.
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handle) for number in signals}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _interrupt_main_thread() -> None:
    """Also wakes it from a sleep or a wait. On Windows, ``os.kill`` would end the process outright."""
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        signal.raise_signal(signal.SIGINT)
