"""Courses on a grid of cells, drawn as text: legs side by side, between the start's hall and the goal's."""

import math
import re

from qd_envs.gauntlet.course import Course
from qd_envs.gauntlet.rules import GOAL_RADIUS

CELL_WIDTH, CELL_HEIGHT = 53, 54
HALL_HEIGHT = 76

# The paper's walls are unpublished, so these are a reconstruction. A leg is four columns wide, and a segment
# three rows high. The middle column is a blind alley.
STANDARD = """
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


def drawn_course(drawing: str) -> Course:
    """The middle door in the bottom line is the blind alley's, in line with the start and the goal."""
    lines = drawing.strip().splitlines()[::-1]
    columns = len(lines[0]) // 3
    right, top = columns * CELL_WIDTH, len(lines) // 2 * CELL_HEIGHT + 2 * HALL_HEIGHT
    walls = [(0, 0, right, 0), (0, top, right, top), (0, 0, 0, top), (right, 0, right, top)]
    for row, line in enumerate(lines[::2]):
        y = HALL_HEIGHT + row * CELL_HEIGHT
        walls += [(a * CELL_WIDTH, y, b * CELL_WIDTH, y) for a, b in _runs(line[1::3])]
    for column in range(1, columns):
        x = column * CELL_WIDTH
        for a, b in _runs("".join(line[3 * column] for line in lines[1::2])):
            walls.append((x, HALL_HEIGHT + a * CELL_HEIGHT, x, HALL_HEIGHT + b * CELL_HEIGHT))
    doors = [column * CELL_WIDTH for column, mark in enumerate(lines[0][1::3]) if mark == " "]
    middle = doors.pop(len(doors) // 2) + CELL_WIDTH / 2
    return Course(
        width=float(right),
        height=float(top),
        wall_ends=tuple(walls),
        entrances=tuple((x, HALL_HEIGHT, x + CELL_WIDTH, HALL_HEIGHT) for x in doors),
        start=(middle, HALL_HEIGHT / 2),
        heading=math.pi / 2,
        goal=(middle, top - HALL_HEIGHT / 2),
        goal_radius=GOAL_RADIUS,
    )


def _runs(marks: str) -> list[tuple[int, int]]:
    return [run.span() for run in re.finditer(r"\S+", marks)]
