"""Spreading work with Dask."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from qd_envs import Evaluation
from qd_envs.task import FullTask, join
from ribs_qdhf.experiments.folder.manifest import file_digest
from ribs_qdhf.experiments.tasks import TaskSpec
from ribs_qdhf.extras import needs_extra
from ribs_qdhf.storage.files import to_json
from ribs_qdhf.validation import check_count


@contextmanager
def connect(workers: int | None = None, address: str | None = None) -> Iterator[Any]:
    """Yields a Dask client: of the scheduler at ``address``, or of a new local cluster with ``workers``
    processes (by default one per core)."""
    with needs_extra("dask"):
        from dask.distributed import Client, LocalCluster
    if address is not None:
        with Client(address) as client:
            yield client
        return
    local = LocalCluster(
        n_workers=None if workers is None else check_count("workers", workers),
        threads_per_worker=1,
        memory_limit=0,  # Dask would restart a worker whose models take more than its share.
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        env={"NUMBA_NUM_THREADS": "1"},
    )
    with local, Client(local) as client:
        client.register_worker_callbacks(_number_worker)
        yield client


def _number_worker(dask_worker: Any) -> None:
    """By its number, a worker's task chooses among the machine's accelerators."""
    os.environ["QD_ENVS_WORKER"] = str(dask_worker.name)


@dataclass
class _Shared:
    """The task that this process built last, and the run folder that it was last given."""

    key: str = ""
    spec: TaskSpec | None = None
    task: Any = None
    folder: Path | None = None

    def key_for(self, spec: TaskSpec) -> str:
        """A file that the task has read may change under its name."""
        files = self.task.input_files.values() if self.task else ()
        return to_json(
            [spec.name, spec.options, [os.path.isfile(path) and file_digest(path) for path in files]]
        )

    def switch_to(self, spec: TaskSpec) -> None:
        """Keeps the task's models if it can. Else they go before others are loaded, as both may not fit."""
        # With the same options, it is a file of theirs that has changed.
        old = self.spec
        task = spec.sharing(old, self.task) if old and old != spec else None
        self.key, self.spec, self.task, self.folder = "", None, None, None
        if task is None and old:
            gc.collect()
        self.task = task or spec.build()
        self.key, self.spec = self.key_for(spec), spec


_shared, _turn = _Shared(), Lock()


@contextmanager
def shared_task(spec: TaskSpec, folder: Path | None = None) -> Iterator[FullTask]:
    """Lends the task, which is built once per process so that its models are loaded once.

    A worker's threads take turns, as a task need not be safe to share.

    Args:
        folder: The run folder, for a task that keeps files in it.
    """
    with _turn:
        if _shared.key_for(spec) != _shared.key:
            _shared.switch_to(spec)
        if folder not in (None, _shared.folder):
            _shared.task.use_folder(folder)
        _shared.folder = folder
        yield _shared.task


class ClusterEvaluator:
    """Evaluates a batch in equal parts, one per worker. Dask repeats the part of a worker that dies.

    Args:
        folder: The run folder, for a task that keeps files in it.
    """

    def __init__(self, client: Any, spec: TaskSpec, folder: Path | None = None) -> None:
        self._client = client
        self._spec = spec
        self._folder = folder and folder.resolve()

    def __call__(self, solutions: np.ndarray) -> Evaluation:
        count = max(1, min(len(solutions), len(self._client.nthreads())))
        futures = self._client.map(
            _evaluate, np.array_split(solutions, count), spec=self._spec, folder=self._folder, pure=False
        )
        return join(self._client.gather(futures))


def _evaluate(solutions: np.ndarray, spec: TaskSpec, folder: Path | None) -> Evaluation:
    with shared_task(spec, folder) as task:
        return task.evaluate(solutions)
