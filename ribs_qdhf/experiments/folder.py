"""The run folder: its files, and its lock. docs/formats.md describes them."""

import json
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.feedback.store import AnswerStore
from ribs_qdhf.feedback.tables import csv_text
from ribs_qdhf.storage.archives import CHECKPOINT
from ribs_qdhf.storage.files import (
    FORMAT_VERSION,
    StorageError,
    atomic_write,
    check_version,
    to_json,
    write_json,
    write_text,
)
from ribs_qdhf.storage.snapshot import load_snapshot, save_snapshot

RUN = "run.json"
SUMMARY = "summary.json"
ELITES = "elites.npz"
METRICS = "metrics.csv"
ANSWERS = "judgments.sqlite"
MAX_JSON_BYTES = 16 * 2**20
_RUN_STATE = ("search", "all_solutions", "scoreboard", "iteration", "evaluations", "seconds", "metrics")


def safe_name(text: str) -> str:
    """A short file name made from any text."""
    words = "".join(letter if letter.isascii() and letter.isalnum() else " " for letter in text).split()
    return "-".join(words)[:60] or "run"


def distinct_name(text: str) -> str:
    """Like :func:`safe_name`, but different texts get different names, also where letter case is ignored."""
    name = safe_name(text).lower()
    return name if name == text else f"{name}-{zlib.crc32(text.encode()):08x}"


@contextmanager
def new_folder(name: str) -> Iterator[Path]:
    """Claims a folder under ``runs/``, numbered if the name is taken. It is removed if it stays unused."""
    for number in count(1):
        folder = Path("runs", safe_name(name) + (f"-{number}" if number > 1 else ""))
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    try:
        yield folder
    finally:
        if _is_unused(folder):
            shutil.rmtree(folder, ignore_errors=True)


def _is_unused(folder: Path) -> bool:
    return not folder.exists() or (
        folder.is_dir() and all(path.name.startswith(".") for path in folder.iterdir())
    )


def check_unused(folder: Path) -> None:
    """Refuses a folder that holds anything of value."""
    if not _is_unused(folder):
        hint = f"Continue it with `qdhf resume {folder}`, or choose" if (folder / RUN).exists() else "Choose"
        raise FileExistsError(
            f"{folder} exists and is not empty, and is never overwritten. {hint} another folder."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other processes out. The system lifts the lock if this one is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise BlockingIOError(f"Another process is running in {folder}. Wait for it, or stop it.") from None
    with lock:
        yield


def read_json(path: Path) -> dict[str, Any]:
    """Reads one of the folder's JSON files."""
    if path.stat().st_size > MAX_JSON_BYTES:
        raise StorageError(f"{path} is larger than the limit of {MAX_JSON_BYTES // 2**20} MiB.")
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise StorageError(f"{path} is damaged: {error}") from error
    check_version(path, content)
    return content


def write_run(folder: Path, spec: TaskSpec, settings: Settings) -> None:
    """Records what the run is."""
    write_json(
        folder / RUN, {"format_version": FORMAT_VERSION, "task": asdict(spec), "settings": asdict(settings)}
    )


def read_run(folder: Path) -> tuple[TaskSpec, Settings]:
    """Returns what :func:`write_run` recorded."""
    if not (folder / RUN).is_file():
        raise FileNotFoundError(f"{folder} is not a run folder: it has no {RUN}.")
    content = read_json(folder / RUN)
    try:
        return TaskSpec(**content["task"]), Settings(**content["settings"])
    except (KeyError, TypeError, ValueError) as error:
        raise StorageError(f"{folder / RUN} is damaged: {error!r}") from error


def check_same_run(folder: Path, spec: TaskSpec, settings: Settings) -> None:
    """Refuses a folder that holds a run with another task or other settings."""
    held, wanted = ({**asdict(pair[0]), **asdict(pair[1])} for pair in (read_run(folder), (spec, settings)))
    if differing := [name for name in wanted if to_json(held[name]) != to_json(wanted[name])]:
        name = differing[0]
        raise FileExistsError(
            f"{folder} holds a run with {name} {held[name]!r}, not {wanted[name]!r}. Choose another folder."
        )


def read_answers(path: Path) -> Judgments:
    """The answers in a run folder, or in a file of answers."""
    with AnswerStore(path / ANSWERS if path.is_dir() else path, create=False) as store:
        if len(store) == 0:
            raise ValueError(f"{path} holds no answers.")
        return store.judgments()


def write_checkpoint(folder: Path, run: Run) -> None:
    """Saves all that the run needs to go on."""
    judgments = getattr(run.search.scheduler, "judgments", None)
    roots = {
        "archive": run.archive,
        "judgments": judgments,
        **{name: getattr(run, name) for name in _RUN_STATE},
    }
    save_snapshot(folder / CHECKPOINT, roots, _outside(run))


def read_checkpoint(folder: Path, run: Run) -> None:
    """Brings a new run to the state of the folder's checkpoint."""
    examples = [getattr(run, name) for name in _RUN_STATE]
    vars(run).update(load_snapshot(folder / CHECKPOINT, list(_RUN_STATE), _outside(run), examples))


def _outside(run: Run) -> dict[str, Any]:
    """What is built anew on resuming, and not stored: the task, its parts, and the judge."""
    members = {
        f"task.{name}": getattr(run.task, name) for name in ("mutate", "judge") if hasattr(run.task, name)
    }
    parts = {
        f"task.{name}": value
        for name, value in getattr(run.task, "__dict__", {}).items()
        if hasattr(value, "__dict__")
    }
    return {**parts, **members, "task": run.task, "judge": run.judge}


def write_results(folder: Path, run: Run) -> None:
    """Writes the elites and the metrics, and last the summary, which marks the run as finished."""
    with atomic_write(folder / ELITES) as file:
        np.savez(file, allow_pickle=False, **run.elites())
    write_csv(folder / METRICS, run.metrics)
    write_json(folder / SUMMARY, {"format_version": FORMAT_VERSION, **run.summary()})


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    """Writes a table in which text stays text."""
    write_text(path, csv_text(rows))
