"""A run in its folder: started, resumed or extended, checkpointed as it goes, and written out at the end."""

import shutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from qd_envs import Task
from qd_envs.task import FullTask
from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.experiments.cluster import ClusterEvaluator
from ribs_qdhf.experiments.folder import creation, files
from ribs_qdhf.experiments.folder.checkpoint import Checkpoint
from ribs_qdhf.experiments.folder.manifest import Manifest
from ribs_qdhf.experiments.folder.trust import refuse_links
from ribs_qdhf.experiments.given_answers import copy_answers, sparing_peoples_answers
from ribs_qdhf.experiments.interrupts import stop_requests
from ribs_qdhf.experiments.machine_judges import holds_replies, machine_judge
from ribs_qdhf.experiments.reports.run_pictures import save_pictures
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec
from ribs_qdhf.experiments.unused_settings import refuse_unused
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.storage import measure_arrays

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
        people: Opens a judge that asks people, given the task, the store of answers and the manifest.
        judgments: Answers for a new run to start from, or a run folder or store that holds them.
        host: The address to serve the judging page on. The folder remembers it.
        when_written: Called when the results are in the folder. People's page stays up after that, and
            the results are written again if they change an answer.
    """

    console: Console | None = None
    reports: bool = True
    checkpoint_seconds: float | None = None
    client: Any = None
    people: Callable[[FullTask, AnswerStore, Manifest], AbstractContextManager[Any]] | None = None
    judgments: Judgments | Path | None = None
    host: str | None = None
    when_written: Callable[[Run], None] = lambda run: None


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
    overrides = sparing_peoples_answers(overrides, options.judgments)
    if not (folder / files.RUN).exists():
        creation.check_unused(folder)
    with creation.locked(folder):
        if (folder / files.RUN).exists():
            stored = Manifest.read(folder, trust=True)  # Only the caller's own task and method get past this.
            stored.check_same_task(spec)
            built = FullTask.of(task or stored.spec.build())
            stored.check_same_run(spec, Settings.for_task(built, **overrides))
            return _carry_out(stored, built, options)
        built = FullTask.of(task or spec.build())
        manifest = Manifest(folder, spec, Settings.for_task(built, **overrides), host=options.host)
        creation.check_unused(folder)  # Another process may have used it before the lock was ours.
        with ExitStack() as unless_begun:
            unless_begun.push(partial(_empty_after_a_mistake, folder))
            given = copy_answers(options.judgments, folder / files.ANSWERS)
            manifest = replace(manifest, given_answers=given).with_copies(built.input_files)
            manifest.write()
            return _carry_out(manifest, built, options, begun=unless_begun.pop_all)


def resume_folder(
    folder: Path,
    *,
    iterations: int | None = None,
    judgments: int | None = None,
    trust: bool = False,
    options: Options | None = None,
) -> Run:
    """Goes on with the run in a folder, finished or not.

    Args:
        iterations: A new total.
        judgments: A new budget, which includes those already asked.
        trust: Whether to run the code that someone else's folder names.
    """
    Manifest.read(folder, trust=trust)  # The lock must not be made in what is no run's folder.
    if not trust:
        refuse_links(folder)
    if files.is_finished_for_good(folder):
        raise FileNotFoundError(
            f"{folder} is finished, and as a study's run has no checkpoint to go on from. "
            f"Start a longer run from its answers with `qdhf run TASK --answers {folder}`."
        )
    with creation.locked(folder):
        stored = Manifest.read(folder, trust=trust)
        totals: dict[str, Any] = {
            name: n for name, n in [("iterations", iterations), ("judgments", judgments)] if n is not None
        }
        if iterations is not None:
            totals["evaluation_budget"] = None  # It would decide the iterations.
        return _carry_out(stored, stored.spec.build(), options or Options(), totals)


def _empty_after_a_mistake(folder: Path, _: object, error: BaseException | None, __: object) -> None:
    """So that the corrected command may use the folder."""
    for path in folder.glob("[!.]*") if isinstance(error, Exception) else ():
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _carry_out(
    stored: Manifest,
    task: FullTask,
    options: Options,
    totals: dict[str, Any] | None = None,
    begun: Callable[[], Any] = lambda: None,
) -> Run:
    """Calls ``begun`` at the end, if the folder then holds work that must not be lost."""
    folder = stored.folder
    manifest = replace(
        stored, settings=replace(stored.settings, **totals or {}), host=options.host or stored.host
    )
    with ExitStack() as stack:
        store = stack.enter_context(AnswerStore(folder / files.ANSWERS, create=stored.given_answers is None))
        run = _build(manifest, task, store, options, stack)
        known = store.last_id

        def holds_work() -> bool:
            return bool(run.iteration or store.last_id > known or task.uses_folder or holds_replies(folder))

        stack.callback(lambda: holds_work() and begun())
        checkpoint = Checkpoint(folder, run)
        page: Any = run.judge if run.settings.judge == "web" else None
        if checkpoint.path.exists():
            checkpoint.load()
        else:
            checkpoint.save()  # A method that cannot be saved fails now, not hours in.
        if totals:
            _check_totals(run, totals, stored)
        if not run.finished:
            (folder / files.SUMMARY).unlink(missing_ok=True)
        if manifest != stored or not stored.is_current:
            manifest.with_copies(task.input_files).write()
        if page and "judgments" in (totals or {}):
            page.ask_more()
        _advance(run, checkpoint, page, options)
        write_out = partial(_write_out, run, manifest, store, options)
        write_out()
        if page:
            _stay_up(run, checkpoint, page, write_out)
    return run


def _build(manifest: Manifest, task: FullTask, store: AnswerStore, options: Options, stack: ExitStack) -> Run:
    task.use_folder(manifest.folder)
    if manifest.settings.judge == "web":
        if options.people is None:
            raise ValueError("This run is judged by people: continue it with `qdhf resume`.")
        if manifest.settings.noise and not (manifest.folder / files.CHECKPOINT).exists():
            raise ValueError("--noise simulates a judge's mistakes. It is not for people's answers.")
        judge = stack.enter_context(options.people(task, store, manifest))
    else:
        judge = machine_judge(task, store, manifest)
    given = options.judgments if isinstance(options.judgments, Judgments) else None
    if given is None and manifest.given_answers:
        given = store.judgments(last_id=manifest.given_answers.last_id)
    evaluate = options.client and ClusterEvaluator(options.client, manifest.spec, manifest.folder)
    return Run(task, manifest.settings, judge=judge, evaluate=evaluate, judgments=given)


def _check_totals(run: Run, totals: dict[str, int], stored: Manifest) -> None:
    refuse_unused(totals, run.parts.used, f"the method {run.settings.method}")
    for name, done in [("iterations", run.iteration), ("judgments", run.judgments_used)]:
        if totals.get(name, done) < done:
            raise ValueError(f"--{name} is the new total, and this run has already used {done:,}.")
    if run.finished and run.settings == stored.settings and (stored.folder / files.SUMMARY).exists():
        raise ValueError(f"{stored.folder} has finished with these totals, so they would change nothing.")


def _advance(run: Run, checkpoint: Checkpoint, page: Any, options: Options) -> None:
    console = options.console
    if console and not run.finished and run.task.describe_cost:
        console.print(run.task.describe_cost(run.settings.evaluations - run.evaluations), markup=False)
    if page:
        page.watch(run.search.scheduler)
    bar = Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=console, disable=console is None
    )
    interval = _MIN_CHECKPOINT_SECONDS if options.checkpoint_seconds is None else options.checkpoint_seconds
    saved_at = time.monotonic()
    with stop_requests() as stop, bar:
        line = bar.add_task("Searching", total=run.settings.iterations, completed=run.iteration)
        while not run.finished:
            run.step()
            if page:
                page.refresh()
            bar.update(line, completed=run.iteration)
            stopping, now = stop.is_set(), time.monotonic()
            if stopping or run.finished or now - saved_at >= interval:
                _save(run, checkpoint)
                saved_at = time.monotonic()
                if options.checkpoint_seconds is None:
                    interval = max(_MIN_CHECKPOINT_SECONDS, _WORK_PER_CHECKPOINT * (saved_at - now))
            if stopping:
                raise KeyboardInterrupt


def _stay_up(run: Run, checkpoint: Checkpoint, page: Any, write_out: Callable[[], None]) -> None:
    """Serves the pages until Ctrl-C. The results follow each answer that changes meanwhile."""
    learning, written = run.search.learning, len(run.fits)

    def follow_answers() -> None:
        nonlocal written
        if learning and (learning.fit_is_overdue or len(run.fits) > written):
            run.finished = False
            run.finish()
            _save(run, checkpoint)
            write_out()
            written = len(run.fits)

    page.wait(follow_answers)


def _save(run: Run, checkpoint: Checkpoint) -> None:
    checkpoint.save()
    if run.task.keep:
        learning = run.search.learning
        reserve = [learning.learned_archive.reserve.data()["solution"]] if learning else []
        run.task.keep(np.concatenate([run.archive.data("solution"), *reserve]))


def _write_out(run: Run, manifest: Manifest, store: AnswerStore, options: Options) -> None:
    if run.search.is_stuck:
        hint = " cma-mae accepts only objectives above --min-objective, by default 0."
        raise ValueError(
            f"The run ended with no elite: none of its {run.evaluations:,} solutions was valid and accepted."
            + hint * (run.settings.emitter == "cma-mae")
        )
    summary = {}
    if learning := run.search.learning:
        if len(store):
            store.mark_random(learning.judgments)
        if measure_arrays.can_export(learning.learned_archive):
            measure_arrays.export_measure(
                manifest.folder / measure_arrays.FILE_NAME, learning.learned_archive
            )
        if options.reports:
            run.advice = learning.advice()
        if given := manifest.given_answers:
            summary = {"given_answers": {"source": given.source, "used": run.given_answers_used}}
    files.write_results(manifest.folder, run.elites(), run.metrics, run.summary() | summary)
    if options.reports:
        save_pictures(manifest.folder, run)
    options.when_written(run)
