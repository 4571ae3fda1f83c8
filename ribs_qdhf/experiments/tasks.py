"""Finding a task by name, and reading it."""

import hashlib
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

import qd_envs
from qd_envs import Evaluation, Task
from ribs_qdhf.validation import check_array, check_dims

_MEMBERS = ("solution_dim", "feature_dim", "measure_ranges", "initial_solutions", "evaluate")
_RESERVED_FIELDS = {
    "solution",
    "objective",
    "measures",
    "features",
    "threshold",
    "index",
    "member",
    "file",
    "allow_pickle",
    "add_info",
}


@dataclass(frozen=True)
class TaskSpec:
    """A built-in task's name, or ``module:factory``, and the options to build it with."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)

    def build(self) -> Task:
        """Builds the task."""
        if ":" not in self.name:
            return qd_envs.make_task(self.name, **self.options)
        task = load_name("task", self.name)(**self.options)
        if missing := [name for name in _MEMBERS if not hasattr(task, name)]:
            raise TypeError(f"{self.name} gave a {type(task).__name__}, which lacks {', '.join(missing)}.")
        return task

    def layout_digest(self) -> str | None:
        """The SHA-256 of the file of walls, if a built-in task is given one. It may change under its name."""
        layout = self.options.get("layout")
        if ":" in self.name or not isinstance(layout, str | Path) or not os.path.isfile(layout):
            return None
        from qd_envs.maze.wall_file import MAX_FILE_BYTES  # The maze is slow to import.

        with open(layout, "rb") as file:  # A larger file is refused when the task is built.
            return hashlib.sha256(file.read(MAX_FILE_BYTES + 1)).hexdigest()


def load_name(kind: str, name: str) -> Any:
    """Imports ``module:attribute``. The module may be in the working directory."""
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Could not load the {kind} {name!r}: {error}") from error


def ground_truth(task: Task) -> str | None:
    """The name of the task's first hand-made measure, if it has any."""
    return next(iter(task.measure_ranges), None)


def grid_shape(task: Task, measure: str) -> tuple[int, ...]:
    """The cells along each axis of a hand-made measure: the task's choice, or about 2,500 in all."""
    axes = len(task.measure_ranges[measure])
    dims = tuple(getattr(task, "measure_dims", {}).get(measure, (max(2, round(2500 ** (1 / axes))),) * axes))
    check_dims(dims, f"the grid over the task's measure {measure!r}")
    return dims


def field_names(task: Task) -> dict[str, str]:
    """The archive field of each hand-made measure: its own name, where pyribs allows that."""
    return {
        name: name if name.isidentifier() and name not in _RESERVED_FIELDS else f"hand_made_{number}"
        for number, name in enumerate(task.measure_ranges)
    }


def check_evaluation(task: Task, evaluation: Evaluation, count: int) -> None:
    """Checks what scoring reads. The archives check the features."""
    if not all(hasattr(evaluation, name) for name in ("objective", "features", "measures")):
        raise TypeError(
            f"evaluate() must return a qd_envs.Evaluation, but gave a {type(evaluation).__name__}."
        )
    check_array("the task's objective", evaluation.objective, (), rows=count)
    for name, ranges in task.measure_ranges.items():
        if name not in evaluation.measures:
            raise ValueError(f"evaluate() gave no measure {name!r}, which is in the task's measure_ranges.")
        check_array(
            f"the task's measure {name!r}", np.asarray(evaluation.measures[name]), (len(ranges),), rows=count
        )
