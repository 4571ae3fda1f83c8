"""Ctrl-C and SIGTERM, held back until a run is in a state that can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ribs_qdhf.signals import on_stop_signals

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


def _interrupt_main_thread() -> None:
    """Also wakes it from a sleep or a wait. On Windows, ``os.kill`` would end the process outright."""
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        signal.raise_signal(signal.SIGINT)
