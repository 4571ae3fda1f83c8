"""The ``direction`` measure of Pugh, Soros and Stanley: where a robot mostly faced in each fifth of its run.

North (+y) is 0.125, east 0.375, south 0.625 and west 0.875: the centres of four cells over the unit range.
"""

import numpy as np

from qd_envs.robot.compiling import inlined
from qd_envs.robot.elementwise import Value, where

PERIODS = 5
DIRECTION_RANGES = [(0.0, 1.0)] * PERIODS
DIRECTION_DIMS = (4,) * PERIODS


@inlined
def quadrant(cos: Value, sin: Value) -> Value:
    """0, 1, 2 or 3 for a heading that is nearest to north, east, south or west."""
    return where(abs(sin) >= abs(cos), where(sin > 0.0, 0.0, 2.0), where(cos > 0.0, 1.0, 3.0))


@inlined
def period_ticks(period: Value, ticks: Value) -> tuple[Value, Value]:
    """The first tick of a fifth, and the one after its last. In a run of under five, fifths share ticks."""
    first = period * ticks // PERIODS
    stop = (period + 1) * ticks // PERIODS
    return first, stop + (stop == first)


@inlined
def quadrant_value(index: Value) -> Value:
    return (index + 0.5) / 4


@inlined
def measure_direction(quadrants: np.ndarray, ticks: int, direction: np.ndarray) -> None:
    """Writes five values to ``direction``, from the first ``ticks`` of one robot's uint8 ``quadrants``.

    A tie goes to the first of north, east, south and west.
    """
    for period in range(PERIODS):
        first, stop = period_ticks(period, ticks)
        # Four 16-bit counts in one word, which bounds a run at 327,675 ticks.
        counts = 0
        for tick in range(np.uint64(first), np.uint64(stop)):
            counts += 1 << (16 * int(quadrants[tick]))
        best = most = 0
        for index in range(4):
            count = (counts >> (16 * index)) & 0xFFFF
            if count > most:
                best, most = index, count
        direction[period] = quadrant_value(best)
