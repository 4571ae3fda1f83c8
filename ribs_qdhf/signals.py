"""The signals by which a user stops a command or a page."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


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
