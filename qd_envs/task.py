"""What a task is, and what evaluating solutions on one gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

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
        valid: ``(n,)``, False for a solution that must not become an elite. None if all are valid.
    """

    objective: np.ndarray
    features: np.ndarray
    measures: dict[str, np.ndarray] = field(default_factory=dict)
    valid: np.ndarray | None = None


def join(parts: Sequence[Evaluation]) -> Evaluation:
    """The evaluation of a batch, from those of its parts."""
    # A user's task may return an object of its own, without this optional member.
    given = [getattr(part, "valid", None) for part in parts]
    valid = [np.ones(len(p.objective), bool) if v is None else v for p, v in zip(parts, given, strict=True)]
    return Evaluation(
        np.concatenate([part.objective for part in parts]),
        np.concatenate([part.features for part in parts]),
        {name: np.concatenate([part.measures[name] for part in parts]) for name in parts[0].measures},
        None if all(v is None for v in given) else np.concatenate(valid),
    )


class Task(Protocol):
    """Any object with these members is a task. docs/tasks.md lists the optional ones."""

    @property
    def solution_dim(self) -> int: ...

    @property
    def feature_dim(self) -> int: ...

    @property
    def measure_ranges(self) -> Mapping[str, Sequence[tuple[float, float]]]:
        """The range of each axis of each hand-made measure. The first measure is the ground truth."""

    def initial_solutions(self, n: int, seed: int | None) -> np.ndarray:
        """Returns ``(n, solution_dim)`` random solutions."""

    def evaluate(self, solutions: ArrayLike) -> Evaluation:
        """Evaluates ``(n, solution_dim)`` solutions."""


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
