"""Proves that routes can be driven in time, by driving them."""

from collections.abc import Sequence

import numpy as np

from qd_envs.gauntlet.rules import MAX_SPEED, MAX_TURN, TICKS
from qd_envs.gauntlet.simulation import SPEED
from qd_envs.gauntlet.stepping import GauntletSimulator
from qd_envs.robot.kinematics import COS, SIN, X, Y

# At this speed the robot's turning circle is half a cell in radius, so it turns that far before a corner.
_TURN_SPEED, _TURN_AHEAD = 5.5, 27.0


def drive_routes(simulator: GauntletSimulator, routes: Sequence[Sequence[tuple[float, float]]]) -> np.ndarray:
    """Steers a robot along each list of points. Returns the ``(ticks, routes, 2)`` actions.

    Raises:
        RuntimeError: If one has not reached the goal within the time limit.
    """
    count, longest = len(routes), max(map(len, routes))
    points = np.array([[*route, *[route[-1]] * (longest - len(route))] for route in routes]) @ [1, 1j]
    robots, aims, actions = np.arange(count), np.zeros(count, int), []
    for _ in range(TICKS):
        x, y, cos, sin, speed = simulator.states[0, [X, Y, COS, SIN, SPEED], :count]
        near = abs(points[robots, aims] - (x + 1j * y)) < _TURN_AHEAD
        aims = np.minimum(aims + near, longest - 1)
        bearing = np.angle((points[robots, aims] - (x + 1j * y)) * (cos - 1j * sin))
        wanted = np.where(abs(bearing) > MAX_TURN, _TURN_SPEED, MAX_SPEED)
        actions.append(np.column_stack([bearing / MAX_TURN, wanted - speed]).clip(-1, 1))
        arrived = simulator.step(np.ones(count, bool), actions[-1])[1]
        if arrived.all():
            return np.array(actions)
    raise RuntimeError(f"Leg {arrived.argmin() + 1} could not be driven in {TICKS} ticks. Use another seed.")
