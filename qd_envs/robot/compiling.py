"""Decorators that compile with Numba, and keep its disk cache honest."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.extending import register_jitable

from qd_envs.robot import lanes

# No fastmath: every kernel then rounds alike, so chaotic rollouts agree bit for bit between kernels.
_OPTIONS = {"error_model": "numpy", "boundscheck": False, "no_cfunc_wrapper": True}


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets kernels call ``function``, which stays a plain Python function for NumPy and JAX.

    It cannot allocate or return arrays: Numba's atomic reference counts would slow every inner loop.
    """
    return register_jitable(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles ``function`` on first use, caches it on disk, and runs it without the GIL."""
    # Numba only watches the kernel's own file. It names cache files after the qualified name, so a digest
    # there makes an edit to an inlined function in another file miss the cache.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)


def _source_digest(module_name: str) -> str:
    """Hashes a module and, transitively, each module of this package whose functions it imports."""
    names = [module_name, lanes.__name__]
    for name in names:
        for value in list(vars(sys.modules[name]).values()):
            source = getattr(value, "py_func", value)
            home = source.__module__ if isinstance(source, FunctionType) else ""
            if home.startswith("qd_envs.") and home not in names:
                names.append(home)
    sources = [Path(inspect.getfile(sys.modules[name])).read_bytes() for name in sorted(names)]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]
