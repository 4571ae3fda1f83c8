"""Finding a task by name, and reading it."""

import inspect
import os
import sys
from annotationlib import Format
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pkgutil import resolve_name
from typing import Any

import numpy as np

import qd_envs
from qd_envs import Evaluation, Task
from qd_envs.task import FullTask, as_evaluation
from ribs_qdhf.experiments import picked_items
from ribs_qdhf.feedback.judges import DistanceJudge, Judge
from ribs_qdhf.storage.json_solutions import as_json_data
from ribs_qdhf.validation import check_array, check_dims

_RESERVED_FIELDS = {
    *("solution", "objective", "measures", "features", "threshold", "index", "member"),
    *("file", "allow_pickle", "add_info", "solution_is_json", "task_features"),
}


@dataclass(frozen=True)
class TaskSpec:
    """A built-in task's name, or ``module:factory``, and the options to build it with."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)

    def build(self) -> FullTask:
        """Builds the task."""
        if self.name == picked_items.NAME:
            return FullTask(picked_items.PickedItems(**self.options))
        factory = self.factory()
        try:
            return FullTask.of(factory(**self.options))
        except TypeError:
            self._check_options(factory)
            raise

    def sharing(self, other: TaskSpec, built: FullTask) -> FullTask | None:
        """This task with the models of ``other``, which is ``built``, if it can share them."""
        if not built.with_options or self.name != other.name or self.options.keys() != other.options.keys():
            return None
        task = built.with_options(**{k: v for k, v in self.options.items() if v != other.options[k]})
        return None if task is None else FullTask.of(task)

    def factory(self) -> Any:
        """The class or function that builds the task."""
        return load_name("task", self.name) if ":" in self.name else qd_envs.task_class(self.name)

    def _check_options(self, factory: Any) -> None:
        try:
            inspect.signature(factory, annotation_format=Format.FORWARDREF).bind(**self.options)
        except TypeError as error:
            raise ValueError(f"The options do not fit the task {self.name}: {error}.") from None
        except ValueError:  # It has no signature.
            return


def module_origin(name: str, places: list[str]) -> str | None:
    """The file or folder among ``places`` that ``module:attribute`` would come from. It imports nothing."""
    found = PathFinder.find_spec(name.partition(":")[0].partition(".")[0], places)
    if found is None:
        return None
    return os.path.realpath(found.origin or next(iter(found.submodule_search_locations or ())))


def load_name(kind: str, name: str) -> Any:
    """Imports ``module:attribute``. The module may be in the working directory."""
    if os.getcwd() not in sys.path and module_origin(name, [os.getcwd()]):
        sys.path.insert(0, os.getcwd())
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Could not load the {kind} {name!r}: {error}") from error


def name_of(named: Any) -> str:
    """A name as it is, or ``module:attribute`` for a class or a function."""
    if isinstance(named, str):
        return named
    name = f"{getattr(named, '__module__', '')}:{getattr(named, '__qualname__', '<')}"
    if "<" in name:
        raise ValueError(
            f"A run stores its task and method by name, and {named!r} has none. "
            "Give a class or a function that is defined at the top level."
        )
    return name


def ground_truth(task: Task) -> str | None:
    """The name of the task's first hand-made measure, if it has any."""
    return next(iter(task.measure_ranges), None)


def grid_shape(task: FullTask, measure: str) -> tuple[int, ...]:
    """The cells along each axis of a hand-made measure: the task's choice, or about 2,500 in all."""
    axes = len(task.measure_ranges[measure])
    dims = tuple(task.measure_dims.get(measure, (max(2, round(2500 ** (1 / axes))),) * axes))
    check_dims(dims, f"the grid over the task's measure {measure!r}")
    return dims


def field_names(task: Task) -> dict[str, str]:
    """The archive field of each hand-made measure: its own name, where pyribs allows that."""
    return {
        name: name if name.isidentifier() and name not in _RESERVED_FIELDS else f"hand_made_{number}"
        for number, name in enumerate(task.measure_ranges)
    }


def simulated_judge(task: FullTask) -> Judge | None:
    """The task's own judge, or distance in its ground truth. None if it has neither."""
    truth = ground_truth(task)
    return task.judge or (None if truth is None else DistanceJudge(field_names(task)[truth]))


def initial_solutions(task: FullTask, count: int, seed: int) -> np.ndarray:
    """The task's random solutions, checked."""
    given, dtype = task.initial_solutions(count, seed), task.solution_dtype
    if dtype is None and task.solution_shape:
        dtype = found if (found := np.asarray(given).dtype).kind == "f" else float
    elif dtype is None or np.dtype(dtype).kind == "U":  # NumPy's own strings would cut longer children short.
        dtype = object
    solutions = check_array("initial_solutions", given, task.solution_shape, dtype=dtype, rows=count)
    return as_json_data(solutions) if solutions.dtype.hasobject else solutions


def valid_part(task: FullTask, result: Any, count: int) -> tuple[Evaluation, np.ndarray | None]:
    """Checks what ``evaluate`` gave. Returns its valid rows as arrays, and their mask unless it is all."""
    given = as_evaluation(result)
    valid = None if given.valid is None else check_array("valid", given.valid, (), dtype=bool, rows=count)
    valid = None if valid is None or valid.all() else valid

    def checked(name: str, values: Any, shape: tuple[int, ...], dtype: Any = float) -> np.ndarray:
        array = check_array(f"the task's {name}", values, shape, dtype=dtype, rows=count, finite=False)
        kept = array if valid is None else array[valid]
        if np.count_nonzero(np.isfinite(kept)) < kept.size:
            row = np.arange(count)[slice(None) if valid is None else valid][
                np.argwhere(~np.isfinite(kept))[0, 0]
            ]
            raise ValueError(
                f"The task's {name} must be finite, but row {row} has NaN or infinity. "
                "Mark a failed evaluation with Evaluation(..., valid=), and the run goes on."
            )
        return kept

    objective, measures = checked("objective", given.objective, ()), {}
    for name, ranges in task.measure_ranges.items():
        if name not in given.measures:
            raise ValueError(f"evaluate() gave no measure {name!r}, which is in the task's measure_ranges.")
        measures[name] = checked(f"measure {name!r}", given.measures[name], (len(ranges),))
    features = checked("features", given.features, (task.feature_dim,), task.feature_dtype)
    return Evaluation(objective, features, measures), valid
