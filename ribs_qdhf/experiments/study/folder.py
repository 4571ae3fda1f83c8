"""A study's folder: GROUP/LABEL/seed-N for the runs, and beside them the files of its report."""

import csv
import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from ribs_qdhf.experiments.folder import files
from ribs_qdhf.experiments.folder.creation import distinct_name
from ribs_qdhf.experiments.folder.manifest import file_digest
from ribs_qdhf.experiments.option_text import shown
from ribs_qdhf.experiments.scoring import flatten
from ribs_qdhf.storage.files import FORMAT_VERSION, as_storage_error, atomic_write, to_json, write_json

ROW = "row.json"
_WRITTEN = ".report.json"
_NOT_SCORES = ("format_version", "settings", "advice")
_EARLIER_HEADER = re.compile(rb"task,method,seeds(,([^,]+),\2_ci95,\2_sd)+\s*")


@dataclass(frozen=True)
class Row:
    """Where a case stands in the tables. Rows with the same ``task`` and ``conditions`` are compared.

    Attributes:
        method: The label to show.
        conditions: The task's options, and the length of a run if that is swept.
        swept: The other settings that are swept.
    """

    task: str
    method: str
    conditions: dict[str, Any] = field(default_factory=dict)
    swept: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if list(map(type, vars(self).values())) != [str, str, dict, dict]:
            raise ValueError(f"A row takes two texts and two dicts, but got {self}.")

    @property
    def name(self) -> str:
        """The label, with the swept settings."""
        return ", ".join([self.method, *shown(self.swept)])


@dataclass
class FinishedRun:
    """One run's results."""

    row: Row
    folder: Path
    seed: int
    scores: dict[str, float]

    @cached_property
    def metrics(self) -> dict[str, np.ndarray]:
        """Its scores over time."""
        metrics = read_metrics(self.folder)
        with as_storage_error(self.folder / files.METRICS):
            if metrics["evaluations"][-1] != self.scores["evaluations"]:
                raise ValueError("It stops before the run's end.")
        return metrics


def read_metrics(run_folder: Path) -> dict[str, np.ndarray]:
    """The columns of a run's metrics.csv."""
    path = Path(run_folder, files.METRICS)
    with open(path, encoding="utf-8", newline="") as file, as_storage_error(path):
        lines = file.readlines()
        header, *rows = list(csv.reader(lines)) or [[]]
        if not rows or not lines[-1].endswith("\n") or any(len(row) != len(header) for row in rows):
            raise ValueError("It is cut short.")
        columns = np.array([[cell or "nan" for cell in row] for row in rows], float).T
    return dict(zip(header, columns, strict=True))


def stored_runs(case_folder: Path) -> list[Path]:
    """The folders of the runs that were begun, by their seeds."""
    found = (path.parent for path in case_folder.glob(f"seed-*/{files.RUN}"))
    return sorted((path for path in found if path.name[5:].isdecimal()), key=lambda path: int(path.name[5:]))


def stored_rows(study: Path) -> dict[Path, tuple[int, Row]]:
    """The position and row of each case that has runs, by its folder, in the tables' order."""
    rows = {}
    for folder in sorted(study.glob("*/*/")):
        if next(folder.glob(f"seed-*/{files.RUN}"), None) is None:
            continue
        if (folder / ROW).exists():
            with as_storage_error(folder / ROW):
                content = files.read_json(folder / ROW)
                rows[folder] = int(content["position"]), Row(**content["row"])
        else:
            rows[folder] = -1, _earlier_row(folder)
    return dict(sorted(rows.items(), key=lambda item: item[1][0]))


def _earlier_row(folder: Path) -> Row:
    """Up to 0.3.0, only the folders' names said what a row is called."""
    path = next(folder.glob(f"seed-*/{files.RUN}"))
    with as_storage_error(path):
        content = files.read_json(path)
        task, options, settings = content["task"]["name"], content["task"]["options"], content["settings"]
        prompt, method = str(options.get("prompt")), settings["method"]
        names = {
            distinct_name(name): name for name in (prompt, task, method, f"{method}/{settings['measures']}")
        }
        group = names.get(folder.parent.name, folder.parent.name)
        conditions = {name: value for name, value in options.items() if (name, value) != ("prompt", group)}
        return Row(group, names.get(folder.name, folder.name), conditions)


def with_rows(study: Path, rows: Mapping[Path, Row]) -> dict[Path, tuple[int, Row]]:
    """:func:`stored_rows`, as it will be with these in it too, in their order."""
    stored = stored_rows(study)
    positions = [stored[folder][0] if folder in stored else -1 for folder in rows]
    if -1 in positions or positions != sorted(positions):
        start = 1 + max((position for position, _ in stored.values()), default=-1)
        positions = list(range(start, start + len(rows)))
    merged = stored | dict(zip(rows, zip(positions, rows.values(), strict=True), strict=True))
    taken: dict[tuple[str, ...], Path] = {}
    for folder, (_, row) in merged.items():
        if (
            other := taken.setdefault((row.task, row.name, *sorted(shown(row.conditions))), folder)
        ) != folder:
            raise ValueError(
                f"{other} and {folder} would both be called {row.name!r}. Give one another label."
            )
    return merged


def write_row(folder: Path, position: int, row: Row) -> None:
    """Each case has a file of its own, so that its folder can be deleted, or copied to another study."""
    content = {"format_version": FORMAT_VERSION, "position": position, "row": asdict(row)}
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / ROW).exists() or (folder / ROW).read_bytes() != to_json(content).encode():
            write_json(folder / ROW, content)


def finished_runs(study: Path) -> list[FinishedRun]:
    """Reads every one. It runs no code that they name."""
    runs = []
    for folder, (_, row) in stored_rows(study).items():
        for run in stored_runs(folder):
            if (path := run / files.SUMMARY).exists():
                with as_storage_error(path):
                    summary = files.read_json(path)
                    scores = flatten({k: v for k, v in summary.items() if k not in _NOT_SCORES})
                    scores["evaluations"] = int(scores["evaluations"])
                    runs.append(FinishedRun(row, run, int(summary["settings"]["seed"]), scores))
    return runs


def check_replaceable(folder: Path, names: Iterable[str]) -> None:
    """Refuses if one of these files exists, and is not as a report left it."""
    ours = _report_files(folder)
    for name in names:
        if (folder / name).exists() and name not in ours:
            raise FileExistsError(
                f"The study would replace {folder / name}, which it did not write, or which was edited. "
                "Move or rename that file, or choose another folder."
            )


def write_report_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Puts these in the place of the last report's files, and touches no others."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        check_replaceable(folder, contents)
        earlier = _report_files(folder)
        # Both are noted first, so that each file is still known after a kill.
        digests = [
            *earlier.items(),
            *((name, hashlib.sha256(data).hexdigest()) for name, data in contents.items()),
        ]
        write_json(folder / _WRITTEN, {"format_version": FORMAT_VERSION, "files": digests})
        for name, data in contents.items():
            with atomic_write(folder / name) as file:
                file.write(data)
        for name in earlier.keys() - contents.keys():
            (folder / name).unlink()


def _report_files(folder: Path) -> dict[str, str]:
    """The digest of each file that is as a report left it."""
    present = [
        path
        for path in folder.glob("*")
        if path.suffix in (".csv", ".tex", ".png", ".pdf") and path.is_file()
    ]
    if (folder / _WRITTEN).exists():
        with as_storage_error(folder / _WRITTEN):
            written = set(map(tuple, files.read_json(folder / _WRITTEN)["files"]))
            names = {name for name, _ in written}
        return dict(written & {(path.name, file_digest(path)) for path in present if path.name in names})
    # Up to 0.3.0, a report was table.csv and a picture for each group, and nothing noted that.
    groups = {path.parent.name for path in stored_rows(folder)}
    return {
        path.name: file_digest(path)
        for path in present
        if (path.suffix == ".png" and path.stem in groups)
        or (
            path.name == "table.csv"
            and groups
            and _EARLIER_HEADER.fullmatch(path.read_bytes().split(b"\n")[0])
        )
    }
