"""The gauntlet as pure JAX functions, for GPUs and for QDax. Needs the ``jax`` extra."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qd_envs.extras import needs_extra
from qd_envs.gauntlet.culling import SQUARE
from qd_envs.gauntlet.neat import neat_network
from qd_envs.gauntlet.rules import FEATURE_STRIDE, RANGEFINDER_DEGREES
from qd_envs.gauntlet.simulation import LIST, World, at_goal, closeness, restart, take_tick
from qd_envs.gauntlet.task import GauntletTask
from qd_envs.robot import tracing
from qd_envs.robot.kinematics import X, Y
from qd_envs.robot.policies import Network
from qd_envs.robot.tracing import Rollout, ScoringFn

with needs_extra("jax"):
    import jax
    import jax.numpy as jnp


def make_rollout(task: GauntletTask) -> Callable[..., Rollout]:
    """Returns ``rollout(solution)`` for one controller, to ``jax.jit`` and ``jax.vmap``.

    Traced code cannot raise, so weights that are not finite score -inf, which QDax never keeps.
    """
    return tracing.as_rollout(partial(_episodes, task), task.solution_dim)


def make_scoring_fn(task: GauntletTask, measures: str | None = None) -> ScoringFn:
    """Returns QDax's ``scoring_fn(genotypes, key) -> fitnesses, descriptors, {"features": ...}``, jitted.

    The descriptors are the task's first measure, unless ``measures`` names the other.
    """
    names = list(task.measure_ranges)
    return tracing.as_scoring_fn(partial(_episodes, task), task.solution_dim, measures or names[0], names)


def traced_network(task: GauntletTask, solutions: jax.Array) -> tuple[Network, Any]:
    """The task's network, and the weights that it takes."""
    if task.sizes:
        return tracing.traced_mlp(task.sizes, solutions)
    return neat_network(task.capacity), solutions.T


def traced_tick(world: World, network: Network, weights: Any, rows: list[jax.Array]) -> list[jax.Array]:
    """From each robot's pose and speed to the next."""
    of_square, walls, counts = world.lists
    most_touched, most_seen = counts.max(axis=0)
    column, row = ((rows[axis] * (1 / SQUARE)).astype(int) for axis in (X, Y))
    lists = jnp.asarray(of_square).at[column, row].get(mode="clip")
    ends = jnp.asarray(walls.T).at[:, lists].get(mode="promise_in_bounds")
    if not tracing.unrolls_walls(most_seen, len(RANGEFINDER_DEGREES)):
        ends, most_touched, most_seen = ends.reshape(-1, 4, len(lists)).swapaxes(0, 1), 1, 1
    state = [*rows, None, *ends]
    take_tick(world, network, weights, [0.0] * network.unit_rows, state, most_touched, most_seen, 1.0)
    return tracing.carried(state, rows)


def _episodes(task: GauntletTask, solutions: jax.Array, keys: jax.Array | None) -> Rollout:
    world, count = task.world, len(solutions)
    network, weights = traced_network(task, solutions)

    def tick(carry: tuple[list[jax.Array]]) -> tuple[list[jax.Array]]:
        return (traced_tick(world, network, weights, *carry),)

    (rows,), log = tracing.run_steps(tick, (tracing.start_rows(restart, world, LIST, count),), world.ticks)
    ends = jnp.stack([rows[X], rows[Y]], axis=1)
    samples = jax.lax.collapse(log[FEATURE_STRIDE::FEATURE_STRIDE, :2], 0, 2)
    directions = tracing.direction(log[:, 2], (~at_goal(world, log[:, 0], log[:, 1])).sum(axis=0))
    return Rollout(
        closeness(world, rows[X], rows[Y]), jnp.hstack([samples.T, ends]), task.measures(ends, directions)
    )
