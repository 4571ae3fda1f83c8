"""The maze as pure JAX functions, for GPUs and for QDax. Needs the ``jax`` extra."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qd_envs.extras import needs_extra
from qd_envs.maze.simulation import RAYS, restart, state_rows, take_step
from qd_envs.maze.task import MazeTask
from qd_envs.robot import tracing
from qd_envs.robot.kinematics import X
from qd_envs.robot.tracing import Rollout, ScoringFn

with needs_extra("jax"):
    import jax
    import jax.numpy as jnp


def make_rollout(task: MazeTask) -> Callable[..., Rollout]:
    """Returns ``rollout(weights, key=None)`` for one policy, to ``jax.jit`` and ``jax.vmap``.

    ``weights`` is a solution, or Flax parameters as Kheperax has them. A task with noise needs a ``key``.
    Traced code cannot raise, so weights that are not finite score -inf, which QDax never keeps.
    """
    return tracing.as_rollout(partial(_episodes, task), task.solution_dim)


def make_scoring_fn(task: MazeTask, measures: str = "endpoint") -> ScoringFn:
    """Returns QDax's ``scoring_fn(genotypes, key) -> fitnesses, descriptors, {"features": ...}``, jitted."""
    return tracing.as_scoring_fn(partial(_episodes, task), task.solution_dim, measures, task.measure_ranges)


class _State(list[Any]):
    """Rows of state, with JAX's forms of what cannot be unrolled."""

    def draw_normals(self, _: Any, normals: jax.Array, tick_row: int, first_row: int, count: int) -> None:
        self[first_row : first_row + count] = normals[self[tick_row][0].astype(int)]

    def repeat(self, times: int, function: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        def once(_: int, rows: list[jax.Array]) -> list[jax.Array]:
            function(state := _State(rows), *arguments)
            return tracing.carried(state, rows)

        if times:
            self[:] = jax.lax.fori_loop(0, times, once, tracing.carried(self, [self[X]] * len(self)))


def _episodes(task: MazeTask, solutions: jax.Array, keys: jax.Array | None) -> Rollout:
    world, count, normals = task.world, len(solutions), None
    if len(world.quantiles):
        if keys is None:
            raise ValueError("This maze has noise, so a rollout needs a random key.")
        shape = world.steps * world.action_repeat, 2 + len(world.lasers)
        normals = jax.vmap(lambda key: jax.random.normal(key, shape, jnp.float32), out_axes=2)(keys)
    if not tracing.unrolls_walls(len(world.walls), len(world.lasers)):
        world = world._replace(walls=world.walls.T[None, :, :, None])
    network, weights = tracing.traced_mlp(task.sizes, solutions)

    def step(carry: Any) -> Any:
        rows, total, steps, running = carry
        state, units = _State(rows + [0.0] * (state_rows(world) - RAYS)), [0.0] * network.unit_rows
        reward, ended = take_step(world, network, weights, units, state, normals, running)
        total += jnp.where(running, reward, 0)
        return tracing.carried(state, rows), total, steps + running, running & ~ended

    rows = tracing.start_rows(restart, world, RAYS, count)
    start = rows, jnp.zeros(count, jnp.float32), jnp.zeros(count, jnp.int32), jnp.ones(count, bool)
    (_, total, steps, _), log = tracing.run_steps(step, start, world.steps)
    ends = log[steps - 1, :2, jnp.arange(count)]
    paths = jnp.where(jnp.arange(world.steps)[:, None, None] < steps, log[:, :2], ends.T)
    measures = {"endpoint": ends, "direction": tracing.direction(log[:, 2], steps)}
    return Rollout(task.score(total), jax.lax.collapse(paths, 0, 2).T, measures)
