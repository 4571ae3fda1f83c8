"""The maze as pure JAX functions, for GPUs and for QDax. Needs the ``jax`` extra."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from qd_envs.checks import one_of
from qd_envs.extras import needs_extra
from qd_envs.maze.rules import (
    World,
    bumper_sides,
    laser_reading,
    step_reward,
    tick_reward,
    touches,
    wheel_speed,
)
from qd_envs.maze.task import MazeTask
from qd_envs.robot.direction import PERIODS, period_ticks, quadrant, quadrant_value
from qd_envs.robot.elementwise import tanh
from qd_envs.robot.geometry import cast_ray, nearest_point, ray_scale, rotate
from qd_envs.robot.kinematics import differential_drive
from qd_envs.robot.mlp import layers

with needs_extra("jax"):
    import jax
    import jax.numpy as jnp

# XLA fuses a small layer into its neighbours if it is not written as a matrix product.
_MOST_FUSED_WEIGHTS = 256
_CACHED_WEIGHTS = 1_000_000


class Rollout(NamedTuple):
    """One episode, as in ``Evaluation``."""

    objective: jax.Array
    features: jax.Array
    measures: dict[str, jax.Array]


class _Robot(NamedTuple):
    pose: tuple[jax.Array, ...]  # x, y, cos, sin.
    bumpers: tuple[jax.Array, ...]  # At the pose before the last move.


def make_rollout(task: MazeTask) -> Callable[..., Rollout]:
    """Returns ``rollout(weights, key=None)`` for one policy, to ``jax.jit`` and ``jax.vmap``.

    ``weights`` is a solution, or Flax parameters as Kheperax has them. A task with noise needs a ``key``.
    Traced code cannot raise, so weights that are not finite score -inf, which QDax never keeps.
    """
    world, noisy = task.world, len(task.world.quantiles) > 0

    def rollout(weights: Any, key: jax.Array | None = None) -> Rollout:
        flat = jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(weights)]).astype(jnp.float32)
        if flat.shape != (task.solution_dim,):
            raise ValueError(f"Expected one policy of {task.solution_dim} weights, but got {len(flat)}.")
        if noisy and key is None:
            raise ValueError("This maze has noise, so a rollout needs a random key.")
        shape = (world.steps, world.action_repeat, 2 + len(world.lasers))
        noise = jax.random.normal(key, shape, jnp.float32) if noisy else jnp.zeros(shape, jnp.float32)
        total, steps, path, quadrants = _run(world, list(layers(flat, task.sizes)), noise)
        path = jnp.where(jnp.arange(world.steps)[:, None] < steps, path, path[steps - 1])
        return Rollout(
            objective=jnp.where(jnp.isfinite(flat).all(), task.score(total), -jnp.inf),
            features=path.ravel(),
            measures={"endpoint": path[-1], "direction": _direction(quadrants, steps)},
        )

    return rollout


def make_scoring_fn(
    task: MazeTask, measures: str = "endpoint"
) -> Callable[..., tuple[Any, Any, dict[str, Any]]]:
    """Returns QDax's ``scoring_fn(genotypes, key) -> fitnesses, descriptors, {"features": ...}``, jitted."""
    one_of("measures", measures, task.measure_ranges)
    rollout = make_rollout(task)
    # A CPU is fastest on as many policies at a time as stay in its cache. A GPU wants them all.
    most = max(1, _CACHED_WEIGHTS // task.solution_dim) if jax.default_backend() == "cpu" else math.inf

    @jax.jit
    def scoring_fn(genotypes: Any, key: jax.Array) -> tuple[Any, Any, dict[str, Any]]:
        keys = jax.random.split(key, len(jax.tree.leaves(genotypes)[0]))
        if len(keys) <= most:
            result = jax.vmap(rollout)(genotypes, keys)
        else:
            result = jax.lax.map(lambda pair: rollout(*pair), (genotypes, keys), batch_size=most)
        return result.objective, result.measures[measures], {"features": result.features}

    return scoring_fn


def _run(world: World, network: list[tuple[jax.Array, jax.Array]], noise: jax.Array) -> tuple[jax.Array, ...]:
    """Returns the sum of rewards, the steps run, and the position and quadrant before every step."""

    def step(carry: Any, step_noise: jax.Array) -> tuple[Any, Any]:
        robot, total, steps, running = carry
        x, y, cos, sin = robot.pose
        readings = _lasers(world, robot.pose, step_noise[0, 2:] * world.sensor_noise)
        action = _policy(network, jnp.concatenate([readings, jnp.where(jnp.stack(robot.bumpers), 1.0, -1.0)]))

        def tick(robot: _Robot, wheel_noise: jax.Array) -> tuple[_Robot, Any]:
            return _move(world, robot, action, wheel_noise)

        robot, (rewards, reached) = jax.lax.scan(tick, robot, step_noise[:, :2] * world.wheel_noise)
        steps += running
        total += jnp.where(
            running, step_reward(world, rewards.sum(), reached[-1] | (steps == world.steps)), 0
        )
        return (robot, total, steps, running & ~reached[-1]), (x, y, quadrant(cos, sin).astype(jnp.int8))

    pose = tuple(map(jnp.float32, (world.start_x, world.start_y, world.start_cos, world.start_sin)))
    start = _Robot(pose, (jnp.bool_(False),) * 2), jnp.float32(0), jnp.int32(0), jnp.bool_(True)
    (_, total, steps, _), (xs, ys, quadrants) = jax.lax.scan(step, start, noise)
    return total, steps, jnp.stack([xs, ys], axis=1), quadrants


def _lasers(world: World, pose: tuple[jax.Array, ...], noise: jax.Array) -> jax.Array:
    x, y, cos, sin = pose
    ax, ay, bx, by, edge_x, edge_y, _ = world.walls.T
    laser_cos, laser_sin, reach, out_of_range = world.lasers.T
    rays = rotate(cos, sin, laser_cos[:, None], laser_sin[:, None])
    scale = ray_scale(ax - x, ay - y, edge_x, edge_y)
    nearness = cast_ray(0.0, *rays, ax - x, ay - y, bx - x, by - y, scale).max(axis=1)
    return laser_reading(nearness, noise, reach, out_of_range)


def _policy(network: list[tuple[jax.Array, jax.Array]], values: jax.Array) -> jax.Array:
    for index, (bias, matrix) in enumerate(network):
        if matrix.size <= _MOST_FUSED_WEIGHTS:
            values = bias + (values[:, None] * matrix).sum(axis=0)
        else:
            # By default a GPU would round the product to fewer bits.
            values = bias + jnp.matmul(values, matrix, precision="highest")
        values = tanh(values) if index == len(network) - 1 else jax.nn.relu(values)
    return values


def _move(world: World, robot: _Robot, action: jax.Array, noise: jax.Array) -> tuple[_Robot, Any]:
    x, y, cos, sin = robot.pose
    ax, ay, _, _, *edges = world.walls.T
    point = nearest_point(ax - x, ay - y, *edges)
    touch = touches(*point, world.radius)
    bumpers = tuple((touch & side).any() for side in bumper_sides(*point, cos, sin))
    left, right = wheel_speed(action, noise, world.max_speed)
    moved = differential_drive(x, y, cos, sin, left, right, 2 * world.radius)
    pose = tuple(jnp.where(touch.any(), old, new) for old, new in zip(robot.pose, moved, strict=True))
    return _Robot(pose, bumpers), tick_reward(world, pose[0], pose[1], left, right)


def _direction(quadrants: jax.Array, steps: jax.Array) -> jax.Array:
    first, stop = period_ticks(jnp.arange(PERIODS)[:, None, None], steps)
    ticks = jnp.arange(len(quadrants))
    counts = ((first <= ticks) & (ticks < stop) & (quadrants == jnp.arange(4)[:, None])).sum(axis=2)
    return quadrant_value(counts.argmax(axis=1))
