"""An emitter for solutions that need their own mutation operator."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from ribs.archives import ArchiveBase
from ribs.emitters import EmitterBase

from ribs_qdhf.validation import check_array, check_count

Mutate = Callable[[np.ndarray, float, np.random.Generator], ArrayLike]


class MutationEmitter(EmitterBase):
    """Draws parents from the archive, and returns ``mutate(parents, sigma, rng)``.

    Args:
        archive: Gives the parents.
        mutate: Returns one child for each row of ``parents``. A task's ``mutate`` method is one.
        sigma: Passed to ``mutate``.
        initial_solutions: ``(n, solution_dim)`` to return while the archive is empty.
        batch_size: The number of children per ``ask``.
        seed: Seeds the generator that ``mutate`` is given.
    """

    def __init__(
        self,
        archive: ArchiveBase,
        *,
        mutate: Mutate,
        sigma: float,
        initial_solutions: ArrayLike,
        batch_size: int = 64,
        seed: int | None = None,
    ) -> None:
        super().__init__(
            archive, solution_dim=archive.solution_dim, bounds=None, lower_bounds=None, upper_bounds=None
        )
        if not callable(mutate):
            raise TypeError(f"mutate must be a function of parents, sigma and rng, but got {mutate!r}.")
        self.mutate = mutate
        self.sigma = sigma
        self.batch_size = check_count("batch_size", batch_size)
        self.initial_solutions = self._checked("initial_solutions", initial_solutions, None).copy()
        check_count("The number of initial_solutions", len(self.initial_solutions))
        self._rng = np.random.default_rng(seed)

    def ask(self) -> np.ndarray:
        """Returns ``(batch_size, solution_dim)`` children, or at first the initial solutions."""
        if self.archive.empty:
            return self.initial_solutions.copy()
        parents = self.archive.sample_elites(self.batch_size)["solution"]
        return self._checked("mutate's result", self.mutate(parents, self.sigma, self._rng), self.batch_size)

    def _checked(self, name: str, solutions: ArrayLike, rows: int | None) -> np.ndarray:
        return check_array(
            name, solutions, self.lower_bounds.shape, dtype=self.archive.dtypes["solution"], rows=rows
        )
