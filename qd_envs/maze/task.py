"""The maze as a task."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qd_envs.canvas import save_gif
from qd_envs.checks import flag, one_of, real_number, real_numbers, whole_number
from qd_envs.maze.layouts import LAYOUTS
from qd_envs.maze.pictures import best_to_film, save_paths
from qd_envs.maze.rollout import run_episodes
from qd_envs.maze.rules import DISTANCE_COST, ENERGY, OBJECTIVES, TARGET, World, touches
from qd_envs.maze.stepping import MazeSimulator
from qd_envs.robot.direction import DIRECTION_DIMS, DIRECTION_RANGES, PERIODS
from qd_envs.robot.drawing import Scene
from qd_envs.robot.geometry import nearest_point, wall_table
from qd_envs.robot.layout import MAX_COORDINATE, MIN_LENGTH, Layout
from qd_envs.robot.mlp import initial_weights, layer_sizes, weight_count
from qd_envs.robot.noise import noise_keys, normal_quantiles
from qd_envs.robot.perceptrons import mlp_network
from qd_envs.robot.policies import Policies
from qd_envs.robot.threads import run_threaded
from qd_envs.robot.wall_file import read_layout
from qd_envs.task import Evaluation, as_batch_of_one, as_solutions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_EPISODE_LENGTH = 100_000
MAX_LASERS = 1_000
MAX_RADII = 100_000
_NO_KEYS = np.empty(0, np.uint64)


class MazeTask:
    """Drive a two-wheeled robot to every point of a maze. It behaves as Kheperax does.

    A solution is the weights of a policy from lasers and bumpers to wheel speeds. The features are the
    ``x, y`` before each step. The ``endpoint`` measure is the last of them, and ``direction`` is where the
    robot mostly faced in each fifth of its run. The defaults are those of the QDHF paper.

    Args:
        layout: ``"standard"``, ``"pointmaze"``, ``"snake"``, the path of a wall file, or a ``Layout``.
        quad: Whether to mirror the layout into four, with the start in the middle.
        objective: ``"energy"``, ``"target"`` or ``"final_distance"``. The last two stop at the target.
        normalize: Whether the objective is on a scale of 0 to 100, or is Kheperax's sum of rewards.
        episode_length: The most ticks in an episode.
        action_repeat: The ticks that each action lasts.
        hidden_sizes: The policy's hidden layers.
        laser_angles: Each laser's angle, in radians anticlockwise from the heading.
        laser_range: How far the lasers reach: one number, or one for each.
        minus_one_out_of_range: Whether a laser that hits nothing reads -1, or its range.
        radius: The robot's radius. Its wheels are on its rim.
        max_speed: How far a wheel rolls in a tick at an action of 1.
        sensor_noise: The standard deviation of the noise on each laser's reading.
        wheel_noise: The standard deviation of the noise on each wheel's speed.
        seed: Seeds the noise, together with each solution's own weights.
    """

    def __init__(
        self,
        *,
        layout: str | os.PathLike[str] | Layout = "standard",
        quad: bool = False,
        objective: str = "energy",
        normalize: bool = True,
        episode_length: int = 250,
        action_repeat: int = 1,
        hidden_sizes: Sequence[int] = (8,),
        laser_angles: ArrayLike = (-math.pi / 4, 0.0, math.pi / 4),
        laser_range: ArrayLike = 0.2,
        minus_one_out_of_range: bool = True,
        radius: float = 0.015,
        max_speed: float = 0.025,
        sensor_noise: float = 0.0,
        wheel_noise: float = 0.0,
        seed: int = 0,
    ) -> None:
        from_file = isinstance(layout, str | os.PathLike) and layout not in LAYOUTS
        self.input_files = {"layout": layout} if from_file else {}
        layout = _find_layout(layout)
        self.layout = layout.quad() if flag("quad", quad) else layout
        self.objective = one_of("objective", objective, OBJECTIVES)
        self.normalize = flag("normalize", normalize)
        self.seed = _checked_seed(seed)
        target = (0.0, 0.0, 0.0) if objective == "energy" else self.layout.target
        if target is None:
            raise ValueError(f"The {objective} objective needs a layout with a target.")
        ticks = whole_number("episode_length", episode_length, 1, MAX_EPISODE_LENGTH)
        action_repeat = whole_number("action_repeat", action_repeat, 1, ticks)
        sensor_noise = real_number("sensor_noise", sensor_noise, 0, MAX_COORDINATE)
        wheel_noise = real_number("wheel_noise", wheel_noise, 0, MAX_COORDINATE)
        # Float32 positions cannot follow a robot that is any smaller beside its arena.
        smallest = max(MIN_LENGTH, max(map(abs, self.layout.bounds)) / MAX_RADII)
        radius = real_number("For these bounds, radius", radius, smallest, MAX_COORDINATE)
        # Kheperax's start aims a laser at the very end of a wall, so its rounding of the heading matters.
        x, y, heading = np.array(self.layout.start, np.float32).tolist()
        self.world = World(
            walls=wall_table(self.layout.all_walls),
            lasers=_laser_table(laser_angles, laser_range, minus_one_out_of_range),
            quantiles=normal_quantiles() if sensor_noise or wheel_noise else np.empty(0, np.float32),
            start_x=x,
            start_y=y,
            start_cos=math.cos(heading),
            start_sin=math.sin(heading),
            target_x=target[0],
            target_y=target[1],
            target_radius=target[2],
            radius=radius,
            max_speed=real_number("max_speed", max_speed, MIN_LENGTH, 100 * radius),
            sensor_noise=sensor_noise,
            wheel_noise=wheel_noise,
            objective=OBJECTIVES.index(objective),
            steps=math.ceil(ticks / action_repeat),
            action_repeat=action_repeat,
        )
        _check_start(self.world)
        self.scene = Scene(self.layout.all_walls, self.layout.bounds, (x, y), self.layout.target, radius)

        self.sizes = layer_sizes(len(self.world.lasers) + 2, hidden_sizes, 2)
        self.solution_dim = weight_count(self.sizes)
        self.feature_dim = 2 * self.world.steps
        self.feature_dtype = np.float32
        left, bottom, right, top = self.layout.bounds
        self.measure_ranges = {
            "endpoint": [(left, right), (bottom, top)],
            "direction": list(DIRECTION_RANGES),
        }
        self.measure_dims = {"endpoint": (50, 50), "direction": DIRECTION_DIMS}
        self.circular_measures = ("direction",)
        self.settings = {"iterations": 1000, "batch_size": 200, "sigma": 0.2, "judgments": 200}
        self._worst_cost = _worst_cost(self.world, math.hypot(right - left, top - bottom))

    def initial_solutions(self, n: int, seed: int | None = None) -> np.ndarray:
        """Returns ``(n, solution_dim)`` policies with LeCun uniform kernels and zero biases."""
        return initial_weights(self.sizes, n, seed)

    def evaluate(self, solutions: ArrayLike, seed: int | None = None) -> Evaluation:
        """Runs an episode of each of ``(n, solution_dim)`` policies. A new ``seed`` draws new noise."""
        weights = as_solutions(solutions, self.solution_dim, np.float32)
        count = len(weights)
        keys = self.noise_keys(weights, seed) if len(self.world.quantiles) else _NO_KEYS
        outputs = np.empty(count), np.empty((count, self.feature_dim), np.float32), np.empty((count, PERIODS))
        network = mlp_network(self.sizes, count)
        blocks = math.ceil(count / network.lanes)
        run_threaded(run_episodes, blocks, self.world, network, weights, keys, *outputs)
        return self.evaluation(*outputs)

    def evaluation(self, returns: np.ndarray, paths: np.ndarray, directions: np.ndarray) -> Evaluation:
        """Describes finished episodes."""
        measures = {"endpoint": paths[:, -2:].astype(float), "direction": directions}
        return Evaluation(objective=self.score(returns), features=paths, measures=measures)

    def score(self, returns: np.ndarray) -> np.ndarray:
        """The objective of episodes with these sums of rewards."""
        return 100 + returns * (100 / self._worst_cost) if self.normalize else returns

    def noise_keys(self, solutions: ArrayLike, seed: int | None = None) -> np.ndarray:
        """The number that fixes each solution's noise. The environments take it as a reset option."""
        words = (as_solutions(solutions, self.solution_dim, np.float32) + 0.0).view(np.uint32)
        return noise_keys(words, np.uint64(self.seed if seed is None else _checked_seed(seed)))

    def policy(self, solutions: ArrayLike) -> Policies:
        """Turns one solution, or ``(n, solution_dim)``, into a function from observations to actions."""
        weights = as_solutions(np.atleast_2d(solutions), self.solution_dim, np.float32)
        return Policies(mlp_network(self.sizes, len(weights)), weights, self.sizes[0], self.sizes[-1])

    @property
    def legend(self) -> str:
        """What :meth:`render` shows."""
        return self.scene.legend

    def render(self, solution: ArrayLike) -> np.ndarray:
        """Draws one solution's path, as ``(height, width, 3)`` uint8."""
        return self.scene.frame(
            self.evaluate(as_batch_of_one(solution, self.solution_dim)).features.reshape(-1, 2)
        )

    def animate(self, solution: ArrayLike) -> np.ndarray:
        """Films one solution with its lasers, until it stops, as ``(frames, height, width, 3)`` uint8."""
        solutions = as_batch_of_one(solution, self.solution_dim)
        moves = np.flatnonzero(np.diff(self.evaluate(solutions).features.reshape(-1, 2), axis=0).any(axis=1))
        simulator = MazeSimulator(self, 1)
        simulator.reset(
            np.ones(1, bool), np.random.default_rng(0), {"noise_keys": self.noise_keys(solutions)}
        )
        return simulator.film(self.policy(solutions), moves[-1] + 2 if len(moves) else 1)

    def draw_background(self, ax: Axes) -> None:
        """Draws the walls, start and target over an archive's heat map."""
        self.scene.draw(ax)

    def save_pictures(self, folder: str | os.PathLike[str], elites: Mapping[str, np.ndarray]) -> None:
        """Writes ``paths.png``, and ``rollout.gif`` of an elite at the target, or else the farthest one."""
        if len(solutions := elites["solution"]):
            Path(folder).mkdir(parents=True, exist_ok=True)
            save_paths(Path(folder, "paths.png"), self.scene, result := self.evaluate(solutions))
            filmed = solutions[best_to_film(self.scene, result.measures["endpoint"])]
            save_gif(Path(folder, "rollout.gif"), self.animate(filmed))


def _checked_seed(seed: int) -> int:
    return whole_number("seed", seed, 0, 2**64 - 1)


def _find_layout(layout: str | os.PathLike[str] | Layout) -> Layout:
    if isinstance(layout, Layout):
        return layout
    if not isinstance(layout, str | os.PathLike):
        raise TypeError(
            f"layout must be a name, a path or a Layout, but got a {type(layout).__name__}. Wrap an array of "
            "walls in qd_envs.maze.Layout, and pass a Kheperax config through qd_envs.maze.kheperax_options."
        )
    if isinstance(layout, str) and layout in LAYOUTS:
        return LAYOUTS[layout]
    if not os.path.isfile(layout):
        raise ValueError(
            f"layout must be {', '.join(LAYOUTS)} or a wall file, but there is no file '{layout}'."
        )
    return read_layout(layout)


def _laser_table(angles: ArrayLike, ranges: ArrayLike, minus_one_out_of_range: bool) -> np.ndarray:
    angles, ranges = np.atleast_1d(real_numbers("laser_angles", angles)), real_numbers("laser_range", ranges)
    if angles.ndim != 1 or len(angles) > MAX_LASERS or not np.isfinite(angles).all():
        raise ValueError(
            f"laser_angles must be a list of at most {MAX_LASERS:,} finite angles, but got {angles}."
        )
    if ranges.shape not in [(), angles.shape] or not ((ranges > 0) & (ranges <= MAX_COORDINATE)).all():
        raise ValueError(f"laser_range must be one positive number, or one for each laser, but got {ranges}.")
    ranges = np.broadcast_to(ranges, angles.shape)
    misses = np.full(len(angles), -1) if flag("minus_one_out_of_range", minus_one_out_of_range) else ranges
    return np.column_stack([np.cos(angles), np.sin(angles), ranges, misses]).astype(np.float32)


def _check_start(world: World) -> None:
    ax, ay, _, _, *edges = world.walls.T
    touched = touches(*nearest_point(ax - world.start_x, ay - world.start_y, *edges), world.radius)
    if touched.any():
        wall = ", ".join(f"{number:g}" for number in world.walls[touched][0, :4])
        raise ValueError(
            f"The start ({world.start_x:g}, {world.start_y:g}) is inside the wall ({wall}): "
            f"a robot of radius {world.radius:g} would never move."
        )


def _worst_cost(world: World, diagonal: float) -> float:
    """Minus the sum of rewards that scores 0."""
    ticks = world.steps * world.action_repeat
    if world.objective == ENERGY:
        # The QDHF paper's 0.3 at its settings, which is 96% of the cost of full speed throughout.
        return 0.96 * 2 * world.max_speed**2 * ticks
    if world.objective == TARGET:
        return diagonal * ticks
    return world.steps + DISTANCE_COST * diagonal * world.action_repeat
