"""The arm as a task."""

import numpy as np
from numpy.typing import ArrayLike

from qd_envs.canvas import BODY, HIGHLIGHT, INK, TRAIL, Canvas
from qd_envs.checks import whole_number
from qd_envs.task import Evaluation, as_batch_of_one, as_solutions

MAX_JOINTS = 1_000_000
_MOST_JOINTS_DRAWN = 1_000


class ArmTask:
    """Reach every point with a planar arm of unit links, keeping the joint angles alike.

    A solution is one angle per joint, in radians, never clipped. The objective is
    ``100 * (1 - variance of the angles)``. The features are the cosines, then the sines, of each link's
    direction. The ``endpoint`` measure is the position of the tip.

    Args:
        joints: The number of joints.
    """

    def __init__(self, *, joints: int = 10) -> None:
        self.solution_dim = whole_number("joints", joints, 1, MAX_JOINTS)
        self.feature_dim = 2 * self.solution_dim
        self.measure_ranges = {"endpoint": [(-float(joints), float(joints))] * 2}
        self.measure_dims = {"endpoint": (50, 50)}
        self.settings = {"iterations": 1000, "batch_size": 100, "sigma": 0.1, "judgments": 1000}

    def initial_solutions(self, n: int, seed: int | None = None) -> np.ndarray:
        """Returns ``(n, joints)`` angles, uniform in ±π."""
        return np.random.default_rng(seed).uniform(-np.pi, np.pi, (n, self.solution_dim))

    def evaluate(self, solutions: ArrayLike) -> Evaluation:
        """Evaluates ``(n, joints)`` angles."""
        angles = as_solutions(solutions, self.solution_dim)
        directions = angles.cumsum(axis=1)
        links = np.empty((len(angles), 2, self.solution_dim))
        np.cos(directions, out=links[:, 0])
        np.sin(directions, out=links[:, 1])
        # This is `angles.var`, to the bit, which alone would take longer than the rest of a small batch.
        deviations = angles - angles.sum(axis=1, keepdims=True) / self.solution_dim
        variance = np.square(deviations, out=deviations).sum(axis=1) / self.solution_dim
        return Evaluation(
            objective=100 * (1 - variance),
            features=links.reshape(len(angles), self.feature_dim),
            measures={"endpoint": links.sum(axis=2)},
        )

    @property
    def legend(self) -> str:
        """What :meth:`render` shows."""
        return "The arm starts at the black dot, and its tip is red."

    def render(self, solution: ArrayLike) -> np.ndarray:
        """Draws one pose inside the disc that the arm can reach, as ``(400, 400, 3)`` uint8."""
        links = self.evaluate(as_batch_of_one(solution, self.solution_dim)).features.reshape(2, -1).T
        joints = np.vstack([[0, 0], links.cumsum(axis=0)])
        reach = self.solution_dim
        canvas = Canvas((-reach, -reach, reach, reach))
        canvas.disc(joints[0], reach, "#f1f3f5")
        canvas.line(joints, TRAIL, 5)
        for joint in joints[:: 1 + reach // _MOST_JOINTS_DRAWN]:
            canvas.disc(joint, reach / 60, BODY)
        canvas.disc(joints[0], reach / 40, INK)
        canvas.disc(joints[-1], reach / 30, HIGHLIGHT)
        return canvas.picture()
