"""The names of a run folder's files, and its results."""

import json
from pathlib import Path
from typing import Any

from ribs_qdhf.answers import store
from ribs_qdhf.rows import Rows
from ribs_qdhf.storage.files import (
    CHECKPOINT,
    FORMAT_VERSION,
    StorageError,
    as_storage_error,
    check_version,
    open_arrays,
    write_arrays,
    write_json,
    write_text,
)
from ribs_qdhf.storage.json_solutions import packed, unpacked
from ribs_qdhf.tables import csv_text

RUN = "run.json"
SUMMARY = "summary.json"
ELITES = "elites.npz"
METRICS = "metrics.csv"
INPUTS = "inputs"
ANSWERS = store.FILE_NAME
MAX_JSON_BYTES = 16 * 2**20


def read_json(path: Path) -> dict[str, Any]:
    """Reads one of the folder's JSON files."""
    if path.stat().st_size > MAX_JSON_BYTES:
        raise StorageError(f"{path} is larger than the limit of {MAX_JSON_BYTES // 2**20} MiB.")
    with as_storage_error(path):
        content = json.loads(path.read_bytes())
    check_version(path, content)
    return content


def is_finished_for_good(folder: Path) -> bool:
    """Whether it is finished and has no checkpoint to go on from, as in a study."""
    return (folder / SUMMARY).exists() and not (folder / CHECKPOINT).exists()


def open_answers(path: Path) -> store.AnswerStore:
    """The answers in a run folder, or in a file of answers."""
    answers = store.AnswerStore(path / ANSWERS if path.is_dir() else path, create=False)
    if len(answers) == 0:
        answers.close()
        raise ValueError(f"{path} holds no answers.")
    return answers


def read_elites(folder: Path) -> Rows:
    """A finished run's elites."""
    with open_arrays(folder / ELITES) as arrays:
        elites = dict(arrays)
        if len({len(elites[name]) for name in (*elites, "solution", "objective", "measures")}) > 1:
            raise ValueError("Its arrays differ in length.")
        return unpacked(elites)


def write_results(folder: Path, elites: Rows, metrics: list[dict[str, Any]], summary: dict[str, Any]) -> None:
    """Writes the elites and the metrics, and last the summary, which marks the run as finished."""
    write_arrays(folder / ELITES, packed(elites))
    write_csv(folder / METRICS, metrics)
    write_json(folder / SUMMARY, {"format_version": FORMAT_VERSION, **summary})


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    """Writes a table in which text stays text."""
    write_text(path, csv_text(rows))
