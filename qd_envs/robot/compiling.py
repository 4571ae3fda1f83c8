"""Decorators that compile with Numba, and keep its disk cache honest."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numba
from numba.extending import overload, register_jitable

# No fastmath: every kernel then rounds alike, so chaotic rollouts agree bit for bit between kernels.
_OPTIONS = {"error_model": "numpy", "boundscheck": False, "no_cfunc_wrapper": True}
_INLINED = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False, **_OPTIONS}


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets kernels call ``function``, which stays a plain Python function for NumPy and JAX.

    It cannot allocate or return arrays: Numba's atomic reference counts would slow every inner loop.
    """
    return register_jitable(**_INLINED)(function)


def method(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes ``function(record, ...)`` in a kernel inline the method of that name of the named tuple's class.

    A kernel is compiled for each class that it meets, so it spends no time compiling the others.
    """

    def choose(record: Any, *_: Any) -> Callable[..., Any]:
        return getattr(record.instance_class, function.__name__)

    call = _method_call(function)
    overload(call, jit_options=_INLINED, strict=False)(choose)
    return call


def replaced_in_jax(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like ``inlined``, but outside a kernel it calls the method of that name of its first argument."""
    call = _method_call(function)
    overload(call, jit_options=_INLINED, strict=False)(lambda *_: function)
    return call


def _method_call(function: Callable[..., Any]) -> Callable[..., Any]:
    return wraps(function)(lambda owner, *arguments: getattr(owner, function.__name__)(*arguments))


def kernel(function: Callable[..., Any], nogil: bool = True) -> Callable[..., Any]:
    """Compiles ``function`` on first use, caches it on disk, and by default runs it without the GIL."""
    # Numba only watches the kernel's own file. It names cache files after the qualified name, so a digest
    # there makes an edit to an inlined function in another file miss the cache.
    function.__qualname__ += f"_{_digest(function.__module__.split('.')[1])}"
    dispatcher = numba.njit(nogil=nogil, **_OPTIONS)(function)
    # With a read-only install and no writable home there is no cache, and each process compiles anew.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return dispatcher


@cache
def _digest(package: str) -> str:
    """Of the sources that this package's kernels can inline. The shared ones take any robot's methods."""
    folders = ["robot", *(["gauntlet", "maze"] if package == "robot" else [package])]
    sources = sorted(path for name in folders for path in (Path(__file__).parents[1] / name).glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
