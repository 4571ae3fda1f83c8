"""A run in its folder: started or resumed, checkpointed as it goes, and written out at the end."""

import shutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from qd_envs import Task
from ribs_qdhf.experiments import claims
from ribs_qdhf.experiments import folder as files
from ribs_qdhf.experiments.checkpoint import read_checkpoint, write_checkpoint
from ribs_qdhf.experiments.cluster import ClusterEvaluator
from ribs_qdhf.experiments.interrupts import stop_requests
from ribs_qdhf.experiments.parts import simulated_judge
from ribs_qdhf.experiments.pictures import save_pictures
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.feedback.store import AnswerStore, RecordedJudge
from ribs_qdhf.storage.files import CHECKPOINT

_MIN_CHECKPOINT_SECONDS = 2.0
_WORK_PER_CHECKPOINT = 40  # So checkpoints take about a fortieth of the time, however large they are.


@dataclass(frozen=True)
class Options:
    """How a run is carried out.

    Attributes:
        console: Where to show progress. None is silent.
        reports: Whether to draw pictures and work out advice at the end.
        checkpoint_seconds: The time between checkpoints. By default it follows how long one takes.
        client: A Dask client over which to spread the evaluations.
        people: Opens a judge that asks people, given the task, the store of answers and the folder.
        judgments: Answers from elsewhere, for a new run to start from.
    """

    console: Console | None = None
    reports: bool = True
    checkpoint_seconds: float | None = None
    client: Any = None
    people: Callable[[Task, AnswerStore, Path], AbstractContextManager[Any]] | None = None
    judgments: Judgments | None = None


def run_in_folder(
    spec: TaskSpec,
    folder: Path,
    overrides: dict[str, Any],
    *,
    task: Task | None = None,
    options: Options | None = None,
) -> Run:
    """Runs a method to its end in a new folder, or goes on with the same run in one that holds it.

    Args:
        overrides: Fields of :class:`Settings`, in place of the task's own.
        task: ``spec``, if it is already built.

    Raises:
        KeyboardInterrupt: On Ctrl-C or SIGTERM. The folder can then be resumed.
    """
    options = options or Options()
    resuming = (folder / files.RUN).exists()
    if not resuming:
        claims.check_unused(folder)
    with claims.locked(folder), ExitStack() as stack:
        task = task or spec.build()
        settings = Settings.for_task(task, **overrides)
        if resuming:
            files.check_same_run(folder, spec, settings)
        else:
            claims.check_unused(folder)  # Another process may have used it before the lock was ours.
            files.write_run(folder, spec, settings)
        run = store = None
        try:
            store = stack.enter_context(AnswerStore(folder / files.ANSWERS))
            run = _prepare(spec, task, settings, folder, store, options, stack)
            _advance(run, folder, options)
        except Exception:
            if not resuming and not _holds_work(run, store):
                stack.close()
                _empty(folder)  # So that the corrected command may use the folder.
            raise
        _write_out(run, folder, store, options)
    return run


def _prepare(
    spec: TaskSpec,
    task: Task,
    settings: Settings,
    folder: Path,
    store: AnswerStore,
    options: Options,
    stack: ExitStack,
) -> Run:
    if hasattr(task, "use_folder"):
        task.use_folder(folder)
    if settings.judge == "web":
        if options.people is None:
            raise ValueError("This run is judged by people: continue it with `qdhf resume`.")
        judge = stack.enter_context(options.people(task, store, folder))
    else:
        simulated = simulated_judge(task)
        judge = None if simulated is None else RecordedJudge(simulated, store)
    evaluate = options.client and ClusterEvaluator(options.client, spec, folder)
    run = Run(task, settings, judge=judge, evaluate=evaluate, judgments=options.judgments)
    if (folder / CHECKPOINT).exists():
        read_checkpoint(folder, run)
    else:
        write_checkpoint(folder, run)  # A method that cannot be saved fails now, not hours in.
    if hasattr(judge, "watch"):
        judge.watch(run.search.scheduler)
    return run


def _holds_work(run: Run | None, store: AnswerStore | None) -> bool:
    answered = store is not None and len(store) > 0
    return answered or (run is not None and (run.iteration > 0 or hasattr(run.task, "use_folder")))


def _empty(folder: Path) -> None:
    for path in folder.glob("[!.]*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _advance(run: Run, folder: Path, options: Options) -> None:
    console = options.console
    if console and not run.finished and hasattr(run.task, "describe_cost"):
        console.print(run.task.describe_cost(run.settings.evaluations - run.evaluations), markup=False)
    refresh = getattr(run.judge, "refresh", lambda: None)
    bar = Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=console, disable=console is None
    )
    interval = _MIN_CHECKPOINT_SECONDS if options.checkpoint_seconds is None else options.checkpoint_seconds
    saved_at = time.monotonic()
    with stop_requests() as stop, bar:
        line = bar.add_task("Searching", total=run.settings.iterations, completed=run.iteration)
        while not run.finished:
            run.step()
            refresh()
            bar.update(line, completed=run.iteration)
            stopping, now = stop.is_set(), time.monotonic()
            if stopping or run.finished or now - saved_at >= interval:
                _checkpoint(run, folder)
                saved_at = time.monotonic()
                if options.checkpoint_seconds is None:
                    interval = max(_MIN_CHECKPOINT_SECONDS, _WORK_PER_CHECKPOINT * (saved_at - now))
            if stopping:
                raise KeyboardInterrupt


def _checkpoint(run: Run, folder: Path) -> None:
    write_checkpoint(folder, run)
    if hasattr(run.task, "keep"):
        learned = getattr(run.search.scheduler, "learned_archive", None)
        reserve = [] if learned is None else [learned.reserve.data()["solution"]]
        run.task.keep(np.concatenate([run.archive.data("solution"), *reserve]))


def _write_out(run: Run, folder: Path, store: AnswerStore, options: Options) -> None:
    if len(store):
        store.mark_random(run.search.scheduler.judgments)
    if options.reports and hasattr(run.search.scheduler, "advice"):
        run.advice = run.search.scheduler.advice()
    files.write_results(folder, run)
    if options.reports:
        save_pictures(folder, run)
