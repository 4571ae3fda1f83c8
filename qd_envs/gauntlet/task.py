"""The gauntlet as a task."""

import math
import os
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qd_envs.canvas import save_gif
from qd_envs.checks import one_of, real_number, whole_number
from qd_envs.gauntlet.blend import Blend
from qd_envs.gauntlet.course import Course, course_of
from qd_envs.gauntlet.drawings import STANDARD, drawn_course
from qd_envs.gauntlet.generator import DEFAULT_DIFFICULTY, MAX_DIFFICULTY, generate
from qd_envs.gauntlet.neat import (
    MAX_WEIGHT,
    connections,
    genome_length,
    initial_genomes,
    mutate_genomes,
    neat_network,
)
from qd_envs.gauntlet.pilot import drive_routes
from qd_envs.gauntlet.rollout import run_episodes
from qd_envs.gauntlet.routes import distance_to_go, find_routes
from qd_envs.gauntlet.rules import FEATURE_STRIDE, INPUTS, MAX_SPEED, OUTPUTS, RADIUS, TICKS
from qd_envs.gauntlet.scoreboard import Scoreboard, grade
from qd_envs.gauntlet.simulation import closeness, world_of
from qd_envs.gauntlet.stepping import GauntletSimulator
from qd_envs.robot.direction import DIRECTION_DIMS, DIRECTION_RANGES, PERIODS
from qd_envs.robot.drawing import Scene
from qd_envs.robot.elementwise import Value
from qd_envs.robot.layout import Layout
from qd_envs.robot.mlp import initial_weights, layer_sizes, weight_count
from qd_envs.robot.perceptrons import mlp_network
from qd_envs.robot.policies import Network, Policies
from qd_envs.robot.threads import run_threaded
from qd_envs.robot.wall_file import read_layout
from qd_envs.task import Evaluation, as_batch_of_one, as_solutions

MAX_EPISODE_LENGTH = 100_000
MAX_HIDDEN = 256


class GauntletTask:
    """Drive a robot through a deceptive maze to its goal, by any of several legs.

    The objective is straight-line closeness to the goal, from 0 to 100. The features are the ``x, y`` after
    every 16 ticks. The ``endpoint`` measure is the last of them, and ``direction`` is where the robot mostly
    faced in each fifth of its run.

    Args:
        layout: ``"standard"``, the seed of a generated course, the path of a wall file, or a ``Layout``.
        difficulty: How much the legs of a generated course wind, from 1 to 5. The default is 3.
        blend: Puts the measure ``blend`` in the place of ``endpoint``. It goes by steps from ``endpoint``, at
            0, to ``direction``, at 5.
        controller: ``"neat"``, whose topology evolves through :meth:`mutate`, or ``"mlp"``, which is fixed.
        max_hidden: The most hidden nodes that a NEAT controller can grow.
        hidden_sizes: The hidden layers of an MLP controller.
        episode_length: The most ticks in an episode. The default is too few to follow a wall to the goal.
    """

    def __init__(
        self,
        *,
        layout: str | int | os.PathLike[str] | Layout = "standard",
        difficulty: int | None = None,
        blend: int | None = None,
        controller: str = "neat",
        max_hidden: int = 8,
        hidden_sizes: Sequence[int] = (8,),
        episode_length: int = TICKS,
    ) -> None:
        self.controller = one_of("controller", controller, ("neat", "mlp"))
        ticks = whole_number("episode_length", episode_length, 1, MAX_EPISODE_LENGTH)
        capacity = whole_number("max_hidden", max_hidden, 0, MAX_HIDDEN)
        sizes = layer_sizes(INPUTS, hidden_sizes, OUTPUTS)
        evolves = controller == "neat"
        if evolves and sizes[1:-1] != (8,):
            warnings.warn("hidden_sizes has no effect unless controller is 'mlp'.", stacklevel=2)
        self.capacity, self.sizes = (capacity, ()) if evolves else (0, sizes)
        self._connections = connections(self.capacity)

        self.input_files = {}
        routes = None
        if isinstance(layout, Integral):
            seed = whole_number("layout", layout, 0, 2**64 - 1)
            level = DEFAULT_DIFFICULTY if difficulty is None else difficulty
            drawing, routes = generate(seed, whole_number("difficulty", level, 1, MAX_DIFFICULTY))
            course = drawn_course(drawing)
        elif difficulty is not None:
            raise ValueError(f"difficulty needs a seed for a layout, such as 7, but got {layout!r}.")
        elif isinstance(layout, str) and layout == "standard":
            course = drawn_course(STANDARD)
        else:
            course = _own_course(layout)
            _warn_of_long_legs(course, ticks)
            self.input_files = {} if isinstance(layout, Layout) else {"layout": layout}
        self.course, self.world = course, world_of(course, ticks)
        bounds = 0, 0, course.width, course.height
        self.scene = Scene(course.walls, bounds, course.start, (*course.goal, course.goal_radius), RADIUS)
        if routes:
            drive_routes(GauntletSimulator(self, len(routes)), routes)

        self.solution_dim = genome_length(capacity) if evolves else weight_count(sizes)
        self.feature_dim = 2 * math.ceil(ticks / FEATURE_STRIDE)
        arena = [(0.0, course.width), (0.0, course.height)]
        self._blend = None if blend is None else Blend(whole_number("blend", blend, 0, PERIODS), arena)
        name, first = ("blend", self._blend) if self._blend else ("endpoint", Blend(0, arena))
        self.measure_ranges = {name: first.ranges, "direction": list(DIRECTION_RANGES)}
        self.measure_dims = {name: first.dims, "direction": DIRECTION_DIMS}
        self.circular_measures = ("blend", "direction") if blend == PERIODS else ("direction",)
        self.feature_dtype = np.float32
        self.continuous, self.crossover = not evolves, True
        # 1,000,000 evaluations, with the 512 of the first iteration.
        self.settings = {
            "iterations": 15_618,
            "batch_size": 64,
            "initial": 512,
            "sigma": 0.05 if evolves else 0.2,
        }

    def initial_solutions(self, n: int, seed: int | None = None) -> np.ndarray:
        """Returns ``(n, solution_dim)`` random controllers. NEAT's have no hidden nodes."""
        if self.sizes:
            return initial_weights(self.sizes, n, seed)
        return initial_genomes(self.capacity, n, seed)

    def mutate(self, parents: ArrayLike, sigma: float, rng: np.random.Generator) -> np.ndarray:
        """Returns a child of each parent: by one NEAT mutation, or for an MLP, by Gaussian noise."""
        sigma, rng = _checked_sigma(sigma), np.random.default_rng(rng)
        if self.sizes:
            return rng.normal(as_solutions(parents, self.solution_dim), sigma)
        children = as_solutions(parents, self.solution_dim, np.float32).copy()
        mutate_genomes(children, *self._connections, sigma, rng)
        return children

    def refine(self, parents: ArrayLike, sigma: float, rng: np.random.Generator) -> np.ndarray:
        """Returns a child of each parent that has the same topology, with Gaussian noise on every weight."""
        if self.sizes:
            return self.mutate(parents, sigma, rng)
        children = as_solutions(parents, self.solution_dim, np.float32).copy()
        present = children != 0
        moved = np.random.default_rng(rng).normal(children[present], _checked_sigma(sigma))
        children[present] = moved.clip(-MAX_WEIGHT, MAX_WEIGHT)
        return children

    def evaluate(self, solutions: ArrayLike) -> Evaluation:
        """Runs an episode of each of ``(n, solution_dim)`` controllers."""
        paths, directions, _ = self._run(solutions, FEATURE_STRIDE)
        return self.evaluation(paths, directions)

    def evaluation(self, paths: np.ndarray, directions: np.ndarray) -> Evaluation:
        """Describes finished episodes."""
        ends = paths[:, -2:].astype(float)
        return Evaluation(self.closeness(ends), paths, self.measures(ends, directions))

    def measures(self, ends: Value, directions: Value) -> dict[str, Value]:
        """The measures of episodes with these end points and directions, for NumPy or JAX."""
        first = {"blend": self._blend(ends, directions)} if self._blend else {"endpoint": ends}
        return first | {"direction": directions}

    def closeness(self, points: np.ndarray) -> np.ndarray:
        """The objective at ``(n, 2)`` points: 100 at the goal, and 0 in the arena's farthest corner."""
        return closeness(self.world, points[:, 0], points[:, 1])

    def quality(self, evaluation: Evaluation) -> np.ndarray:
        """The percentage of the shortest drivable path to the goal that each robot has covered."""
        return grade(self.course, evaluation.features)[2]

    def scoreboard(self) -> Scoreboard:
        """Returns an empty tally of the paper's two metrics."""
        return Scoreboard(self.course, self.solution_dim)

    def paths(self, solutions: ArrayLike) -> list[np.ndarray]:
        """Each robot's ``x, y`` at the start and after every tick that it ran."""
        paths, _, ticks = self._run(solutions, 1)
        return [
            np.vstack([self.course.start, path.reshape(-1, 2)[:n]])
            for path, n in zip(paths, ticks, strict=True)
        ]

    def policy(self, solutions: ArrayLike) -> Policies:
        """Turns one solution, or ``(n, solution_dim)``, into a function from observations to actions."""
        weights = as_solutions(np.atleast_2d(solutions), self.solution_dim, np.float32)
        return Policies(self._network(len(weights)), weights, INPUTS, OUTPUTS)

    @property
    def legend(self) -> str:
        """What :meth:`render` shows."""
        return self.scene.legend

    def render(self, solution: ArrayLike) -> np.ndarray:
        """Draws one robot's whole path, as a ``(height, width, 3)`` uint8 picture."""
        return self.scene.frame(self.paths(as_batch_of_one(solution, self.solution_dim))[0])

    def animate(self, solution: ArrayLike) -> np.ndarray:
        """Films one robot, as ``(frames, height, width, 3)`` uint8 pictures."""
        solutions = as_batch_of_one(solution, self.solution_dim)
        return GauntletSimulator(self, 1).film(self.policy(solutions), len(self.paths(solutions)[0]) - 1)

    def draw_background(self, ax: Any) -> None:
        """Draws the walls, start and goal on matplotlib axes."""
        self.scene.draw(ax)

    def save_pictures(
        self,
        folder: str | os.PathLike[str],
        elites: Mapping[str, np.ndarray],
        scoreboard: Scoreboard | None = None,
    ) -> None:
        """Writes ``endpoints.png`` of the elites, and ``legs.png``, ``directions.png`` and ``rollout.gif``.

        The last three show the ``scoreboard``, or without one, the elites.
        """
        import qd_envs.gauntlet.pictures as pictures  # Matplotlib is slow to import.

        solutions, board = elites["solution"], scoreboard or self.scoreboard()
        if not len(solutions):
            return
        if scoreboard is None:
            board.add(self.evaluate(solutions), solutions)
        Path(folder).mkdir(parents=True, exist_ok=True)
        pictures.save_plots(self, Path(folder), solutions, board)
        best = board.leg_solutions[board.leg_progress.argmax()] if board.leg_progress.any() else solutions[0]
        save_gif(Path(folder, "rollout.gif"), self.animate(best))

    def _run(self, solutions: ArrayLike, stride: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights = as_solutions(solutions, self.solution_dim, np.float32)
        count, samples = len(weights), math.ceil(self.world.ticks / stride)
        outputs = np.empty((count, 2 * samples), np.float32), np.empty((count, PERIODS)), np.empty(count, int)
        network = self._network(count)
        blocks = math.ceil(count / network.lanes)
        run_threaded(run_episodes, blocks, self.world, network, weights, stride, *outputs)
        return outputs

    def _network(self, robots: int) -> Network:
        return mlp_network(self.sizes, robots) if self.sizes else neat_network(self.capacity)


def _own_course(layout: object) -> Course:
    if isinstance(layout, Layout):
        return _with_routes(layout)
    if not isinstance(layout, str | os.PathLike) or not os.path.isfile(layout):
        raise ValueError(
            f"layout must be standard, a seed, a wall file or a Layout, but there is no file {layout!r}."
        )
    read = read_layout(layout)
    try:
        return _with_routes(read)
    except ValueError as error:
        raise ValueError(f"{layout}: {error}") from None


def _with_routes(layout: Layout) -> Course:
    """Refuses a course that cannot be scored now, and not after a search."""
    find_routes(course := course_of(layout))
    return course


def _warn_of_long_legs(course: Course, ticks: int) -> None:
    lengths = [distance_to_go(find_routes(course).fields, leg, *course.start) for leg in range(course.legs)]
    if (needed := math.ceil(max(lengths) / MAX_SPEED)) > ticks:
        warnings.warn(
            f"The longest leg takes {needed} ticks at full speed, but episode_length is {ticks}.",
            stacklevel=3,
        )


def _checked_sigma(sigma: float) -> float:
    return real_number("sigma", sigma, 0, 1e6)
