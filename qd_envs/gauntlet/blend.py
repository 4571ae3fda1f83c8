"""Measures between ``endpoint``, which is aligned with quality, and ``direction``, which is not."""

from dataclasses import dataclass

import numpy as np

from qd_envs.robot.direction import DIRECTION_DIMS, DIRECTION_RANGES, PERIODS
from qd_envs.robot.elementwise import Value, clip, namespace, where

_ENDPOINT_DIMS = (36, 36)


@dataclass(frozen=True)
class Blend:
    """Step 0 is ``endpoint``, and step 5 is ``direction``.

    Each step halves the end point's resolution along both axes, and adds the heading in one more fifth of the
    run, so the grid keeps 1,024 cells. A heading is two axes, one for each diagonal that it may be on either
    side of. That puts west next to north, with no axis that wraps.
    """

    step: int
    arena: list[tuple[float, float]]

    @property
    def ranges(self) -> list[tuple[float, float]]:
        return list(DIRECTION_RANGES) if self.step == PERIODS else self.arena + [(0.0, 1.0)] * 2 * self.step

    @property
    def dims(self) -> tuple[int, ...]:
        between = (2 ** (PERIODS - self.step),) * 2 + (2, 2) * self.step
        return {0: _ENDPOINT_DIMS, PERIODS: DIRECTION_DIMS}.get(self.step, between)

    def __call__(self, ends: Value, directions: Value) -> Value:
        """The measure, from ``(..., 2)`` end points and ``(..., 5)`` directions."""
        if self.step in (0, PERIODS):
            return directions if self.step else ends
        cells, headings = self.dims[0], directions[..., : self.step]
        cell_size = np.array(self.arena)[:, 1] / cells
        centres = (clip(ends // cell_size, 0, cells - 1) + 0.5) * cell_size
        sides = [where(side, 0.75, 0.25) for side in (headings < 0.5, abs(headings - 0.5) < 0.25)]
        return namespace(ends).concat([centres, *sides], axis=-1)
