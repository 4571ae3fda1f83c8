"""The settings of a run."""

import math
from dataclasses import dataclass
from typing import Any

from qd_envs import Task
from ribs_qdhf.validation import check_count


@dataclass(frozen=True)
class Settings:
    """Everything but the task that decides a run's result.

    Attributes:
        method: The name of a method.
        measures: The hand-made measure for a method that takes one. None is the task's first.
        seed: Seeds everything.
        iterations: The number of batches, of which the first is the initial solutions.
        batch_size: Solutions per later batch.
        sigma: The strength of mutation.
        initial: The number of random solutions to start from.
        judgments: The budget of judgments.
        noise: The share of the judge's answers to flip.
        dims: The shape of a learned grid. An archive without a grid has as many axes, and as many elites.
        judge: ``"simulated"``, or ``"web"`` for people.
        wait: Whether the search waits for the judge's answers, or goes on meanwhile.
    """

    method: str = "qdhf"
    measures: str | None = None
    seed: int = 0
    iterations: int = 1000
    batch_size: int = 100
    sigma: float = 0.1
    initial: int = 100
    judgments: int = 1000
    noise: float = 0.0
    dims: tuple[int, ...] = (50, 50)
    judge: str = "simulated"
    wait: bool = True

    def __post_init__(self) -> None:
        for name in ("iterations", "batch_size", "initial"):
            check_count(name, getattr(self, name))
        check_count("seed", self.seed, minimum=0)
        check_count("judgments", self.judgments, minimum=0)
        if not 0 <= self.sigma < math.inf:
            raise ValueError(f"sigma must be finite and not negative, but got {self.sigma}.")
        if not 0 <= self.noise <= 1:
            raise ValueError(f"noise must be from 0 to 1, but got {self.noise}.")
        if self.judge not in ("simulated", "web"):
            raise ValueError(f"judge must be 'simulated' or 'web', but got {self.judge!r}.")
        object.__setattr__(self, "dims", tuple(self.dims))

    @classmethod
    def for_task(cls, task: Task, **overrides: Any) -> "Settings":
        """The task's own settings, then those of ``overrides`` that are not None."""
        chosen = {**getattr(task, "settings", {}), **{k: v for k, v in overrides.items() if v is not None}}
        return cls(**{"initial": chosen.get("batch_size", cls.initial), **chosen})

    @property
    def evaluations(self) -> int:
        """The number of solutions that the run evaluates."""
        return self.initial + (self.iterations - 1) * self.batch_size
