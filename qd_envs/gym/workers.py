"""Shares a batch with other processes, when that is quicker and gives the same results.

This process works from the front of the batch, and workers take rows from the back once they are ready. So it
never waits for one to start, and does any row that a worker fails on itself. A pool from joblib or
multiprocessing would hold up the first batch and the exit, and the latter needs a ``__main__`` guard.
"""

import atexit
import multiprocessing
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from functools import cache
from typing import Any

import cloudpickle
import numpy as np

Opener = Callable[[], AbstractContextManager[Callable[[np.ndarray], list[Any]]]]

_SECONDS_BEFORE_STARTING = 0.2  # Of work, done or in sight. A worker takes most of a second to start.
_SECONDS_PER_WORKER = 0.01  # The least share of a batch that repays the messages.
_SECONDS_PER_PART = 0.25  # Episodes differ in length, so parts are small. They shrink towards the end.
_PAUSE_SECONDS, _SECONDS_BETWEEN_PAUSES = 0.0003, 0.01
_IDLE_SECONDS = 300


class Workers:
    """Maps a function over batches, in up to ``count`` processes.

    With ``count=None`` there is one for each core, and each must first reproduce the result of row 0. A
    function that can't be sent, or depends on this process's state, then stays here.
    """

    def __init__(self, count: int | None) -> None:
        self.count = count
        self.refusal: str | None = None  # Why workers can't help.
        self.row_seconds = 0.0  # The mean in the latest batch.
        self._seconds_spent = 0.0

    def map(self, opener: Opener, rows: np.ndarray) -> list[Any]:
        """Returns ``[function(row) for row in rows]``, where ``with opener() as function``."""
        batch = _Batch(rows, self)
        settled = self.count == 1 or bool(self.refusal) or self._share(batch, opener, len(rows))
        with closing(batch), opener() as function:
            started = time.perf_counter()
            for row in range(len(rows)):
                if not batch.is_done_elsewhere(row):
                    batch.results[row] = function(rows[row])
                    self.row_seconds = (time.perf_counter() - started) / (row + 1)
                    self._seconds_spent += self.row_seconds
                if row == 0:
                    batch.first_is_done.set()
                settled = settled or self._share(batch, opener, len(rows) - row - 1)
                batch.let_threads_run()
        return batch.results

    def refuse(self, reason: str) -> None:
        """Keeps later batches in this process."""
        self.refusal = reason
        if self.count:
            warnings.warn(f"workers={self.count} can't be used: {reason}", stacklevel=2)

    def _share(self, batch: _Batch, opener: Opener, rows_left: int) -> bool:
        """Offers the batch to workers if enough of it is left. Returns whether that is settled."""
        seconds = rows_left * self.row_seconds
        # Unless the count is given, every process begins with row 0.
        worthwhile = min(int(seconds / _SECONDS_PER_WORKER), len(batch.rows) - (self.count is None))
        if worthwhile < 2 or self._seconds_spent + seconds < _SECONDS_BEFORE_STARTING:
            return False
        batch.processes = min(worthwhile, self.count or _cores())
        if batch.processes > 1:
            try:
                batch.job = cloudpickle.dumps(opener)
            except Exception as error:
                self.refuse(str(error))
            else:
                _pool(os.getpid()).offer(batch)
        return True


def _cores() -> int:
    if multiprocessing.parent_process():  # A pool or a cluster is already using the others.
        return 1
    return _allowed_cores()


@cache
def _allowed_cores() -> int:
    from joblib import cpu_count  # It knows a container's quota, and is slow to import.

    return cpu_count()


class _Batch:
    def __init__(self, rows: np.ndarray, workers: Workers) -> None:
        self.rows, self.workers = rows, workers
        self.results: list[Any] = [None] * len(rows)
        self.job, self.processes = b"", 1
        self.first_is_done = threading.Event()
        self._front, self._back = 1, len(rows)  # Nobody has taken the rows between.
        self._lent: dict[int, Future[None]] = {}
        self._lock = threading.Lock()
        self._paused_at = 0.0

    @property
    def has_work(self) -> bool:
        return self._front < self._back

    def is_done_elsewhere(self, row: int) -> bool:
        """Takes the row, or else waits for the worker that has it."""
        with self._lock:
            self._front = row + 1
        if row in self._lent:
            self._lent[row].result()
        return self.results[row] is not None

    def let_threads_run(self) -> None:
        """Pauses now and then, or the threads that feed the workers would starve.

        A waiting thread forces a switch only after an interval in which the GIL was never let go. A step
        that calls NumPy or a kernel lets go of it often, and takes it back before that thread has woken.
        """
        if self.job and time.perf_counter() - self._paused_at > _SECONDS_BETWEEN_PAUSES:
            time.sleep(_PAUSE_SECONDS)
            self._paused_at = time.perf_counter()

    def contradicts(self, first: list[Any]) -> bool:
        """Whether this process gets another result for row 0."""
        self.first_is_done.wait()
        pairs = zip(self.results[0] or first, first, strict=True)
        return not all(np.array_equal(*pair, equal_nan=True) for pair in pairs)

    def lend(self, compute: Callable[[np.ndarray], list[Any]]) -> None:
        """Takes a part from the back, if any is left, and fills in its results."""
        returned: Future[None] = Future()
        with self._lock:
            left = self._back - self._front
            size = min(left // (2 * self.processes), int(_SECONDS_PER_PART / self.workers.row_seconds))
            part = slice(max(self._back - max(size, 1), min(self._front, self._back)), self._back)
            self._back = part.start
            self._lent |= dict.fromkeys(range(part.start, part.stop), returned)
        try:
            self.results[part] = compute(self.rows[part])
        finally:
            returned.set_result(None)

    def close(self) -> None:
        with self._lock:
            self._front = len(self.rows)
        self.first_is_done.set()


class _Pool:
    """Threads that each keep a worker, and wait for batches."""

    def __init__(self) -> None:
        self._offers: queue.SimpleQueue[_Batch] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []

    def offer(self, batch: _Batch) -> None:
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        for _ in range(batch.processes - 1 - len(self._threads)):
            self._threads.append(threading.Thread(target=self._keep_worker, name="qd_envs", daemon=True))
            self._threads[-1].start()
        for _ in range(batch.processes - 1):
            self._offers.put(batch)

    def _keep_worker(self) -> None:
        # After any fault the worker is ended, and a later batch gets a new one.
        with suppress(queue.Empty, EOFError, OSError, pickle.PickleError, _WorkerError), _Worker() as worker:
            while True:
                if (batch := self._offers.get(timeout=_IDLE_SECONDS)).has_work:
                    worker.help_with(batch)


@cache
def _pool(process_id: int) -> _Pool:
    """One pool for each process, since a fork has none of its parent's threads."""
    return _Pool()


class _WorkerError(Exception):
    pass


class _Worker(subprocess.Popen[bytes]):
    """A process that runs ``serve``. It is silent, since this process meets its errors again."""

    def __init__(self) -> None:
        code = (
            f"import sys; sys.path[:] = {list(map(str, sys.path))!a}; from {__name__} import serve; serve()"
        )
        pipe = subprocess.PIPE
        super().__init__([sys.executable, "-c", code], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        atexit.register(self.kill)

    def __exit__(self, *error: Any) -> None:
        self.kill()
        atexit.unregister(self.kill)
        super().__exit__(*error)

    def help_with(self, batch: _Batch) -> None:
        checked = batch.rows[: 0 if batch.workers.count else 1]
        try:
            self._ask("open", (os.getcwd(), sys.path, batch.job))
            theirs = self._ask("map", checked)
            if theirs and batch.contradicts(theirs[0]):
                raise _WorkerError("Another process gives another result.")
        except _WorkerError as error:
            batch.workers.refuse(str(error))
            raise
        while batch.has_work:
            batch.lend(lambda rows: self._ask("map", rows))
        self._ask("close", None)

    def _ask(self, *request: Any) -> Any:
        assert self.stdin
        assert self.stdout
        pickle.dump(request, self.stdin)
        self.stdin.flush()
        error, reply = pickle.load(self.stdout)
        if error:
            raise _WorkerError(error)
        return reply


def serve() -> None:
    """A worker's whole life. It ends when its parent does."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 0)
    os.dup2(2, 1)  # An environment may print.
    with ExitStack() as opened:
        while True:
            kind, given = pickle.load(requests)
            reply: tuple[str | None, Any] = None, None
            try:
                if kind == "open":
                    folder, sys.path[:], job = given
                    os.chdir(folder)
                    function = opened.enter_context(pickle.loads(job)())
                elif kind == "map":
                    reply = None, list(map(function, given))
                else:
                    opened.close()
            except Exception as error:
                reply = repr(error), None
            pickle.dump(reply, replies)
            replies.flush()
