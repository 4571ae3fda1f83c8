"""Makes a course from a seed.

Stored runs name their course by its seed, so nothing here may change what a seed gives. Every choice is
made in whole numbers, from a hash, so that no library's version and no platform's rounding has a say.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count, pairwise, product

from qd_envs.gauntlet.drawings import CELL_HEIGHT, CELL_WIDTH, HALL_HEIGHT

# For each difficulty, an inner leg and then an outer one, which is further to drive to. Each has the fewest
# steps that its way adds to a straight run (it may add two more), and the fewest dead ends that deceive.
_LEVELS = {
    1: ((6, 3), (6, 3)),
    2: ((11, 3), (10, 3)),
    3: ((15, 3), (13, 3)),
    4: ((18, 4), (14, 3)),
    5: ((20, 5), (14, 4)),
}
DEFAULT_DIFFICULTY, MAX_DIFFICULTY = 3, len(_LEVELS)
_ROWS, _COLUMNS = 12, 17
# The columns of each leg, with the blind alley between the second and third. Three are too few for an inner
# leg, whose walls could then be followed in time.
_WIDTHS = [each for each in product((3, 4, 5), (4, 5), (4, 5), (3, 4, 5)) if sum(each) == _COLUMNS - 1]
_SEGMENT_HEIGHTS = [each for each in product((2, 3, 4), repeat=4) if sum(each) == _ROWS]
# The robot can cover 2,160 in its time.
_LONGEST_ROUTE, _SHORTEST_WALL = 1_980, 2_380
# What rounding a corner saves, half a cell away from the wall.
_CORNER = 11

Cell = tuple[int, int]  # Column and row. Rows -1 and 12 are the halls.
Passages = dict[Cell, list[Cell]]
Route = list[tuple[float, float]]


class _Dice:
    def __init__(self, name: str) -> None:
        self._bytes = (byte for n in count() for byte in hashlib.sha512(f"{name} {n}".encode()).digest())

    def pick[T](self, choices: Sequence[T]) -> T:
        return choices[(256 * next(self._bytes) + next(self._bytes)) % len(choices)]


@lru_cache(maxsize=16)
def generate(seed: int, difficulty: int) -> tuple[str, list[Route]]:
    """Returns a drawing for ``drawn_course``, and the way through each leg as points to drive by."""
    dice = _Dice(f"gauntlet {seed} {difficulty}")
    widths = dice.pick(_WIDTHS)
    alley, alley_end = widths[0] + widths[1], dice.pick(range(5, 9))
    passages: Passages = {}
    for row in range(-1, _ROWS):
        if row != alley_end - 1:
            _join(passages, (alley, row), (alley, row + 1))
    routes = []
    for leg, width in enumerate(widths):
        left = sum(widths[:leg]) + (leg >= 2)
        own, cells = _leg(dice, range(left, left + width), alley, *_LEVELS[difficulty][leg in (0, 3)])
        passages |= own
        routes.append([_centre(cell) for cell in [*cells, (alley, _ROWS)]])
    return _draw(passages), routes


def _leg(dice: _Dice, columns: range, alley: int, sidesteps: int, traps: int) -> tuple[Passages, list[Cell]]:
    """Carves legs until one has every property. Returns it, and the cells from hall to hall."""
    while True:
        passages: Passages = {}
        entrance = door = dice.pick(columns), -1
        for height in dice.pick(_SEGMENT_HEIGHTS):
            rows = range(door[1] + 1, door[1] + 1 + height)
            _carve(dice, passages, door, set(product(columns, rows)))
            door = dice.pick(columns), rows[-1]
        _join(passages, door, end := (door[0], _ROWS))
        route = _without_detours(_follow_wall(passages, entrance, end, 1))
        if not 0 <= len(route) - (_ROWS + 2) - sidesteps <= 2:
            continue
        if (
            _route_length([(alley, -1), *route, (alley, _ROWS)]) <= _LONGEST_ROUTE
            and _traps(passages, route, (alley, _ROWS)) >= traps
            and all(
                _wall_length(list(_follow_wall(passages, entrance, end, side)), side, alley) >= _SHORTEST_WALL
                for side in (1, -1)
            )
        ):
            return passages, route


def _carve(dice: _Dice, passages: Passages, door: Cell, closed: set[Cell]) -> None:
    """Opens a segment from the cell below it, as a tree, so that all but one way through is a dead end."""
    growing = [door]
    while closed:
        # Mostly the newest cell, which makes corridors, and sometimes any, which makes branches.
        cell = dice.pick(growing) if dice.pick(range(4)) == 0 else growing[-1]
        if options := [other for other in _beside(cell) if other in closed]:
            growing.append(dice.pick(options))
            closed.remove(growing[-1])
            _join(passages, cell, growing[-1])
        if len(options) <= 1:
            growing.remove(cell)


def _beside(cell: Cell) -> list[Cell]:
    x, y = cell
    return [(x, y + 1), (x + 1, y), (x, y - 1), (x - 1, y)]


def _join(passages: Passages, a: Cell, b: Cell) -> None:
    passages.setdefault(a, []).append(b)
    passages.setdefault(b, []).append(a)


def _follow_wall(passages: Passages, cell: Cell, end: Cell, side: int) -> Iterator[Cell]:
    """The cells that a robot passes with its left hand (1) or its right (-1) on the wall."""
    dx, dy = 0, 1
    while cell != end:
        yield cell
        dx, dy = -side * dy, side * dx
        while (cell[0] + dx, cell[1] + dy) not in passages[cell]:
            dx, dy = side * dy, -side * dx
        cell = cell[0] + dx, cell[1] + dy
    yield end


def _without_detours(walk: Iterator[Cell]) -> list[Cell]:
    route: list[Cell] = []
    for cell in walk:
        route[-1:] = [] if route[-2:-1] == [cell] else [*route[-1:], cell]
    return route


def _turns(cells: list[Cell]) -> list[int]:
    """1 for each turn to the left, -1 to the right, and 0 for neither."""
    steps = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(cells)]
    return [a[0] * b[1] - a[1] * b[0] for a, b in pairwise(steps)]


def _length(cells: list[Cell]) -> int:
    return sum(abs(b[0] - a[0]) * CELL_WIDTH + abs(b[1] - a[1]) * CELL_HEIGHT for a, b in pairwise(cells))


def _route_length(cells: list[Cell]) -> int:
    return _length(cells) - _CORNER * sum(map(bool, _turns(cells)))


def _wall_length(walk: list[Cell], side: int, alley: int) -> int:
    """The least that a robot drives along this wall, going straight through both halls."""
    in_leg = _length(walk) - CELL_HEIGHT - _CORNER * _turns(walk).count(side)
    across = [abs(cell[0] - alley) * CELL_WIDTH - CELL_WIDTH // 3 for cell in (walk[0], walk[-1])]
    return in_leg + sum(math.isqrt(x**2 + (HALL_HEIGHT // 2) ** 2) for x in across) - 20


def _traps(passages: Passages, route: list[Cell], goal: Cell) -> int:
    """How many dead ends lead nearer to the goal, as the crow flies, than the route's own next cell."""

    def gap(cell: Cell) -> int:
        return (cell[0] - goal[0]) ** 2 + (cell[1] - goal[1]) ** 2

    def nearest(cell: Cell, before: Cell) -> int:
        return min([gap(cell), *(nearest(other, cell) for other in passages[cell] if other != before)])

    return sum(
        nearest(branch, cell) < min(gap(cell), gap(following))
        for cell, following in pairwise(route)
        for branch in passages[cell]
        if branch not in route
    )


def _centre(cell: Cell) -> tuple[float, float]:
    halls = {-1: HALL_HEIGHT / 2, _ROWS: 1.5 * HALL_HEIGHT + _ROWS * CELL_HEIGHT}
    return (cell[0] + 0.5) * CELL_WIDTH, halls.get(cell[1], HALL_HEIGHT + (cell[1] + 0.5) * CELL_HEIGHT)


def _draw(passages: Passages) -> str:
    lines = []
    for y in range(_ROWS, -1, -1):
        if y < _ROWS:
            sides = ("   " if (x + 1, y) in passages[x, y] else "  |" for x in range(_COLUMNS))
            lines.append("|" + "".join(sides))
        floors = ("  +" if (x, y - 1) in passages.get((x, y), ()) else "--+" for x in range(_COLUMNS))
        lines.append("+" + "".join(floors))
    return "\n".join(lines)
