"""The files of a run folder. docs/formats.md describes them."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec
from ribs_qdhf.feedback import store
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.feedback.tables import csv_text
from ribs_qdhf.storage.files import (
    FORMAT_VERSION,
    StorageError,
    atomic_write,
    check_version,
    to_json,
    write_json,
    write_text,
)

if TYPE_CHECKING:  # Reading a folder should not wait for pyribs to load.
    from ribs_qdhf.experiments.run import Run

RUN = "run.json"
SUMMARY = "summary.json"
ELITES = "elites.npz"
METRICS = "metrics.csv"
ANSWERS = store.FILE_NAME
MAX_JSON_BYTES = 16 * 2**20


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
    what = {"task": asdict(spec), "layout_sha256": spec.layout_digest(), "settings": asdict(settings)}
    write_json(folder / RUN, {"format_version": FORMAT_VERSION, **what})


def read_run(folder: Path) -> tuple[TaskSpec, Settings]:
    """Returns what :func:`write_run` recorded."""
    if not (folder / RUN).is_file():
        raise FileNotFoundError(f"{folder} is not the folder of one run: it has no {RUN}.")
    content = read_json(folder / RUN)
    try:
        return _migrated(TaskSpec(**content["task"])), Settings(**content["settings"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise StorageError(f"{folder / RUN} is damaged: {error!r}") from error


def _migrated(spec: TaskSpec) -> TaskSpec:
    """Options that the robot tasks no longer take as text keep the meaning that they had in a stored run."""
    switches = {"quad", "normalize", "minus_one_out_of_range"} if spec.name == "maze" else set()
    options = {k: bool(v) if k in switches and v not in (0, 1) else v for k, v in spec.options.items()}
    if spec.name in ("maze", "gauntlet") and options.get("hidden_sizes") == "":
        options["hidden_sizes"] = []
    return TaskSpec(spec.name, options)


def check_same_run(folder: Path, spec: TaskSpec, settings: Settings) -> None:
    """Refuses a folder that holds a run with another task or other settings."""
    held, wanted = ({**asdict(pair[0]), **asdict(pair[1])} for pair in (read_run(folder), (spec, settings)))
    if differing := [name for name in wanted if to_json(held[name]) != to_json(wanted[name])]:
        name = differing[0]
        raise FileExistsError(
            f"{folder} holds a run with {name} {held[name]!r}, not {wanted[name]!r}. Choose another folder."
        )
    check_same_walls(folder, spec)


def check_same_walls(folder: Path, spec: TaskSpec) -> None:
    """Refuses a folder whose file of walls has changed since its run started."""
    if read_json(folder / RUN).get("layout_sha256") not in (None, spec.layout_digest()):
        raise FileExistsError(
            f"{folder} holds a run on other walls than {spec.options['layout']} has now. "
            "Restore that file, or start a run in another folder."
        )


def read_answers(path: Path) -> Judgments:
    """The answers in a run folder, or in a file of answers."""
    with store.AnswerStore(path / ANSWERS if path.is_dir() else path, create=False) as answers:
        if len(answers) == 0:
            raise ValueError(f"{path} holds no answers.")
        return answers.judgments()


def write_results(folder: Path, run: "Run") -> None:
    """Writes the elites and the metrics, and last the summary, which marks the run as finished."""
    with atomic_write(folder / ELITES) as file:
        np.savez(file, allow_pickle=False, **run.elites())
    write_csv(folder / METRICS, run.metrics)
    write_json(folder / SUMMARY, {"format_version": FORMAT_VERSION, **run.summary()})


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    """Writes a table in which text stays text."""
    write_text(path, csv_text(rows))
