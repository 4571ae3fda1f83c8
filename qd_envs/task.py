"""What a task is, and what evaluating solutions on one gives."""

import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qd_envs.checks import all_finite


@dataclass(frozen=True)
class Evaluation:
    """The result of evaluating ``n`` solutions.

    Attributes:
        objective: ``(n,)``. Higher is better.
        features: ``(n, feature_dim)``. What a learned measure is computed from.
        measures: ``{name: (n, k)}`` for each hand-made measure.
        valid: ``(n,)``, False for a solution that failed. Its other values are ignored, and may be NaN.
            None if all are valid.
    """

    objective: np.ndarray
    features: np.ndarray
    measures: dict[str, np.ndarray] = field(default_factory=dict)
    valid: np.ndarray | None = None


def as_evaluation(result: Any) -> Evaluation:
    """A user's task may return an object of its own, with the same members or all but ``valid``."""
    if isinstance(result, Evaluation):
        return result
    if not all(hasattr(result, name) for name in ("objective", "features", "measures")):
        raise TypeError(f"evaluate() must return a qd_envs.Evaluation, but gave a {type(result).__name__}.")
    return Evaluation(result.objective, result.features, result.measures, getattr(result, "valid", None))


def join(parts: Sequence[Evaluation]) -> Evaluation:
    """The evaluation of a batch, from those of its parts."""
    given = [as_evaluation(part).valid for part in parts]
    valid = [np.ones(len(p.objective), bool) if v is None else v for p, v in zip(parts, given, strict=True)]
    return Evaluation(
        np.concatenate([part.objective for part in parts]),
        np.concatenate([part.features for part in parts]),
        {name: np.concatenate([part.measures[name] for part in parts]) for name in parts[0].measures},
        None if all(v is None for v in given) else np.concatenate(valid),
    )


class Task(Protocol):
    """Any object with these members is a task. :class:`FullTask` has the optional ones."""

    @property
    def solution_dim(self) -> Any:
        """An integer, or ``()`` where a solution is text or other JSON data."""

    @property
    def feature_dim(self) -> int: ...

    @property
    def measure_ranges(self) -> Mapping[str, Sequence[tuple[float, float]]]:
        """The range of each axis of each hand-made measure. The first measure is the ground truth."""

    def initial_solutions(self, n: int, seed: int | None) -> np.ndarray:
        """Returns ``(n, solution_dim)`` random solutions."""

    def evaluate(self, solutions: ArrayLike) -> Evaluation:
        """Evaluates ``(n, solution_dim)`` solutions."""


def _nothing(*_: Any) -> None:
    return None


class FullTask:
    """Any task, with a default for each optional member that it lacks. See docs/reference/task.md.

    Attributes:
        source: The task itself, whose other members are reached through this too.
    """

    # The search.
    settings: Mapping[str, Any] = MappingProxyType({})
    measure_dims: Mapping[str, Sequence[int]] = MappingProxyType({})
    circular_measures: Collection[str] = ()
    solution_dtype: DTypeLike | None = None  # By default, that of the initial solutions.
    feature_dtype: DTypeLike = np.float64
    continuous: bool = True
    mutate: Callable[[np.ndarray, float, np.random.Generator], ArrayLike] | None = None
    refine: Callable[[np.ndarray, float, np.random.Generator], ArrayLike] | None = None
    crossover: bool = False
    judge: Callable[..., ArrayLike] | None = None
    # Scores.
    scoreboard: Callable[[], Any] | None = None
    quality: Callable[[Evaluation], np.ndarray] | None = None
    # What people see.
    render: Callable[[np.ndarray], Any] | None = None
    animate: Callable[[np.ndarray], Any] | None = None
    show: Callable[[np.ndarray], Any]  # By default `render`, `animate`, or the solution as text.
    question: str | None = None
    title: str | None = None
    legend: str | None = None
    draw_background: Callable[[Any], None] = staticmethod(_nothing)
    save_pictures: Callable[..., None] | None = None
    describe_cost: Callable[[int], str] | None = None
    # Files, and models that are costly to load.
    input_files: Mapping[str, str | os.PathLike[str]] = MappingProxyType({})
    use_folder: Callable[[Path], None] = staticmethod(_nothing)
    keep: Callable[[np.ndarray], None] | None = None
    with_options: Callable[..., Task | None] | None = None

    def __init__(self, source: Task) -> None:
        if missing := [name for name in vars(Task) if name[0] != "_" and not hasattr(source, name)]:
            raise TypeError(f"A {type(source).__name__} is no task: it lacks {', '.join(missing)}.")
        self.source = source
        members = {name: getattr(source, name, None) for name in FullTask.__annotations__}
        vars(self).update({name: member for name, member in members.items() if member is not None})
        self.show = members["show"] or self.render or self.animate or as_text
        shape = source.solution_dim
        self.solution_shape: tuple[int, ...] = tuple(shape) if np.iterable(shape) else (shape,)
        self.uses_folder = members["use_folder"] is not None

    @classmethod
    def of(cls, task: Task) -> Self:
        """Wraps a task, unless that is done."""
        return task if isinstance(task, cls) else cls(task)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "source":  # Unpickling asks before there is a source.
            raise AttributeError(name)
        return getattr(self.source, name)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # A fit copies its model, which may hold the task.


def as_text(solution: Any) -> str:
    """Numbers, text or other JSON data, for people to read."""
    if isinstance(solution, str):
        return solution
    if isinstance(solution, np.ndarray | np.generic):
        return np.array2string(np.asarray(solution), precision=3, threshold=100)
    return json.dumps(solution, ensure_ascii=False, indent=2)


def as_solutions(solutions: ArrayLike, solution_dim: int, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Returns ``solutions`` as a contiguous ``(n, solution_dim)`` array, or says what is wrong with them."""
    with np.errstate(over="ignore"):  # Overflow in the cast is reported below, as a value that is not finite.
        batch = np.ascontiguousarray(solutions, dtype=dtype)
    if batch.shape == (0,):
        return batch.reshape(0, solution_dim)
    if batch.ndim != 2 or batch.shape[1] != solution_dim:
        raise ValueError(f"Expected solutions with shape (n, {solution_dim}), but got shape {batch.shape}.")
    if not all_finite(batch):
        row = np.flatnonzero(~np.isfinite(batch).all(axis=1))[0]
        raise ValueError(f"Solutions must be finite, but row {row} has NaN or infinity as {batch.dtype}.")
    # Numba would compile each kernel again for a read-only array, and torch warns of one.
    return batch if batch.flags.writeable else batch.copy()


def as_batch_of_one(solution: ArrayLike, solution_dim: int) -> np.ndarray:
    """Returns one solution as ``(1, solution_dim)``."""
    if np.shape(solution) not in [(solution_dim,), (1, solution_dim)]:
        raise ValueError(
            f"Expected one solution with shape ({solution_dim},), but got shape {np.shape(solution)}."
        )
    return as_solutions(np.atleast_2d(solution), solution_dim)
