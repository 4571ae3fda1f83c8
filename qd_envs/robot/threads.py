"""Runs a kernel on several threads that take their work from one queue.

Numba's own ``parallel=True`` aborts the process after a fork (OpenMP) or when two Python threads call at once
(its work queue), so kernels release the GIL and run on plain threads.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic


@intrinsic
def claim(typing: Any, queue: Any) -> Any:
    """``claim(queue)`` returns 0, 1, 2 and so on, each to just one thread."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counter = context.make_array(queue)(context, builder, values[0]).data
        return builder.atomic_rmw("add", counter, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(queue), emit


def thread_count() -> int:
    """Numba's thread count: ``NUMBA_NUM_THREADS``, or what ``numba.set_num_threads`` set."""
    try:
        numba.threading_layer()
    except ValueError:
        # Asking Numba would start its threading layer, and make later forks unsafe for others' kernels.
        return numba.config.NUMBA_NUM_THREADS
    return numba.get_num_threads()


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since a fork has none of its parent's threads."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="qd_envs")


def run_threaded(work: Callable[..., None], most_threads: int, *arguments: Any) -> None:
    """Calls ``work(queue, *arguments)`` on up to ``most_threads`` threads. It takes jobs with ``claim``."""
    queue = np.zeros(1, np.int64)
    helpers = []
    # The pool refuses work once the main thread has ended. This thread then does it all.
    with suppress(RuntimeError):
        for _ in range(min(most_threads, thread_count()) - 1):
            helpers.append(_pool(os.getpid()).submit(work, queue, *arguments))
    work(queue, *arguments)
    for helper in helpers:
        if not helper.cancel():
            helper.result()
