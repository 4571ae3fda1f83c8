"""What a blind study compares."""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ribs_qdhf.media import Show, solution_id

MAX_GRID = 100


@dataclass(frozen=True)
class Grid:
    """One run's side of a comparison: the solutions to show, row by row, and how to show one.

    Attributes:
        source: Where they are from, such as a folder, for the results.
    """

    solutions: Any
    show: Show
    source: str = ""


@dataclass(frozen=True)
class Pair:
    """Two grids to compare, and what both are meant to show, such as a prompt.

    Attributes:
        names: Whom the votes for ``a`` and for ``b`` are credited to, if not to the study's two names.
    """

    a: Grid
    b: Grid
    title: str = ""
    names: tuple[str, str] | None = None

    @cached_property
    def id(self) -> str:
        """Changes with either grid, so that votes on other pictures never count. It is stored with them."""
        grids = [" ".join(map(_stored_id, grid.solutions)) for grid in (self.a, self.b)]
        return "p" + solution_id([self.title, *grids])

    def swapped(self) -> Self:
        """The same comparison, in the other order."""
        return replace(self, a=self.b, b=self.a, names=self.names and (self.names[1], self.names[0]))


def by_id(pairs: Sequence[Pair], names: tuple[str, str], voted_on: Container[str]) -> dict[str, Pair]:
    """The pairs, checked, each with its names, and in the order in which it has been voted on."""
    if not pairs or not all(0 < len(grid.solutions) <= MAX_GRID for p in pairs for grid in (p.a, p.b)):
        raise ValueError(f"A study needs at least one pair, and each grid 1 to {MAX_GRID} solutions.")
    found: dict[str, Pair] = {}
    for number, pair in enumerate(pairs, 1):
        pair = replace(pair, names=pair.names or names)
        if pair.id in found or (other := pair.swapped()).id in found:
            raise ValueError(f"Pair {number} repeats an earlier one. Each is shown on random sides anyway.")
        pair = other if other.id in voted_on and pair.id not in voted_on else pair
        found[pair.id] = pair
    return found


def _stored_id(solution: Any) -> str:
    with suppress(ValueError):  # Lists of different lengths.
        if not (array := np.asarray(solution)).dtype.hasobject:
            return solution_id(np.frombuffer(array.tobytes(), np.uint8))
    return solution_id(solution)
