"""The gauntlet's walls. The paper's are unpublished, so these are a reconstruction."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qd_envs.robot.compiling import inlined
from qd_envs.robot.elementwise import Value, where
from qd_envs.robot.geometry import nearest_point, wall_table

LEGS = 4
CELL_WIDTH, CELL_HEIGHT = 53.0, 54.0
HALL_HEIGHT = 76.0
_LEG_COLUMNS = 4
_ALLEY = LEGS // 2 * _LEG_COLUMNS

# A leg is four columns wide, and a segment three rows high. The middle column is a blind alley.
DRAWING = """
+  +--+--+--+--+--+--+  +  +--+--+  +--+--+--+  +--+
|           |        |  |  |        |  |           |
+  +--+  +--+--+  +  +  +  +--+  +--+  +  +--+--+--+
|     |     |  |  |     |  |     |     |           |
+  +  +--+--+  +  +--+  +  +  +  +  +  +--+  +  +--+
|  |        |     |     |  |  |     |  |     |     |
+--+--+--+  +--+  +--+--+  +--+--+--+  +--+--+  +--+
|           |        |  |  |  |     |  |  |  |     |
+--+  +--+--+  +  +--+  +  +  +  +  +  +  +  +  +--+
|           |  |  |     |  |     |     |        |  |
+--+--+  +--+  +  +  +  +  +  +  +  +--+  +--+--+  +
|           |  |     |  |  |  |  |     |           |
+--+--+  +--+--+--+--+  +--+--+  +--+--+--+  +--+--+
|     |     |        |  |  |        |  |           |
+  +--+--+  +  +--+--+  +  +  +--+--+  +--+--+  +--+
|           |     |     |  |        |  |           |
+  +--+  +  +  +  +  +  +  +  +--+  +  +  +--+--+--+
|     |  |  |  |     |  |  |  |        |           |
+  +--+--+--+  +--+--+--+  +--+--+--+  +  +--+--+--+
|     |     |  |        |  |        |  |     |     |
+--+  +--+  +  +  +  +--+  +  +  +  +  +  +  +  +--+
|           |     |     |  |  |  |     |  |        |
+--+--+--+  +  +--+  +  +  +  +  +--+--+  +--+  +  +
|           |  |     |  |  |  |        |  |     |  |
+--+--+  +--+--+  +--+--+  +--+--+  +--+--+  +--+--+
"""


@dataclass(frozen=True)
class Course:
    """Four legs side by side, between a hall that holds the start and a hall that holds the goal."""

    drawing: str = DRAWING

    @cached_property
    def _lines(self) -> list[str]:
        """From the bottom up."""
        return self.drawing.strip().splitlines()[::-1]

    @property
    def width(self) -> float:
        return len(self._lines[0]) // 3 * CELL_WIDTH

    @property
    def height(self) -> float:
        return len(self._lines) // 2 * CELL_HEIGHT + 2 * HALL_HEIGHT

    @property
    def start(self) -> tuple[float, float]:
        """The robot starts here at rest, facing north."""
        return self.width / 2, HALL_HEIGHT / 2

    @property
    def goal(self) -> tuple[float, float]:
        return self.width / 2, self.height - HALL_HEIGHT / 2

    @cached_property
    def walls(self) -> np.ndarray:
        """``(n, 4)`` segments, each ``x1, y1, x2, y2``, with the border."""
        right, top = self.width, self.height
        walls = [(0, 0, right, 0), (0, top, right, top), (0, 0, 0, top), (right, 0, right, top)]
        for row, line in enumerate(self._lines[::2]):
            y = HALL_HEIGHT + row * CELL_HEIGHT
            walls += [(a * CELL_WIDTH, y, b * CELL_WIDTH, y) for a, b in _runs(line[1::3])]
        for column in range(1, len(self._lines[0]) // 3):
            x = column * CELL_WIDTH
            for a, b in _runs("".join(line[3 * column] for line in self._lines[1::2])):
                walls.append((x, HALL_HEIGHT + a * CELL_HEIGHT, x, HALL_HEIGHT + b * CELL_HEIGHT))
        table = np.array(walls, float)
        table.flags.writeable = False
        return table

    def wall_distances(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """``(..., walls)``: how far each point is from each wall."""
        ax, ay, _, _, *edges = wall_table(self.walls).T
        return np.hypot(
            *nearest_point(ax - x.astype(np.float32)[..., None], ay - y.astype(np.float32)[..., None], *edges)
        )


@inlined
def leg_at(x: Value) -> Value:
    """Which leg is at ``x``, between the halls: 0 to 3 from the left, or -1 in the blind alley."""
    column = x // CELL_WIDTH
    return where(column == _ALLEY, -1.0, (column - (column > _ALLEY)) // _LEG_COLUMNS)


def _runs(marks: str) -> list[tuple[int, int]]:
    return [run.span() for run in re.finditer(r"\S+", marks)]
