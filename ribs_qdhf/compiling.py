"""Compiling with Numba, cached on disk where that can be done."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """``njit(cache=True, **options)``, which also works where there is no folder to write a cache to."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = njit(**options)(function)
        # With NUMBA_DISABLE_JIT it is the plain function, which has no such method.
        with suppress(RuntimeError, AttributeError):
            dispatcher.enable_caching()
        return dispatcher

    return decorate
