"""Runs the kernels' own code under JAX. Needs the ``jax`` extra.

A kernel keeps its robots in rows of lanes. Here a row is an array with a value for each robot, in a list, so
tracing a step unrolls its loops into plain arithmetic, which XLA fuses.
"""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from qd_envs.checks import one_of
from qd_envs.extras import needs_extra
from qd_envs.robot.direction import PERIODS, period_ticks, quadrant, quadrant_value
from qd_envs.robot.elementwise import tanh
from qd_envs.robot.kinematics import COS, SIN, X, Y
from qd_envs.robot.mlp import layers, weight_count
from qd_envs.robot.perceptrons import side_by_side
from qd_envs.robot.policies import Network

with needs_extra("jax"):
    import jax
    import jax.numpy as jnp

# Beyond these, unrolled code takes seconds longer to compile, and runs no faster than whole arrays do.
_UNROLLED_WEIGHTS, _UNROLLED_RAY_TESTS = 200, 100
_CACHED_WEIGHTS = 1_000_000

ScoringFn = Callable[..., tuple[Any, Any, dict[str, Any]]]


class Rollout(NamedTuple):
    """One episode, or a batch of them, as in ``Evaluation``."""

    objective: jax.Array
    features: jax.Array
    measures: dict[str, jax.Array]


# From ``(n, solution_dim)`` solutions, and ``n`` random keys or None.
Episodes = Callable[[jax.Array, jax.Array | None], Rollout]


def as_rollout(episodes: Episodes, solution_dim: int) -> Callable[..., Rollout]:
    """Returns ``rollout(weights, key=None)`` for one policy."""

    def rollout(weights: Any, key: jax.Array | None = None) -> Rollout:
        batch, keys = jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], (weights, key))
        return jax.tree.map(lambda leaf: leaf[0], _score(episodes, _flatten(batch, solution_dim), keys))

    return rollout


def as_scoring_fn(episodes: Episodes, solution_dim: int, measures: str, names: Collection[str]) -> ScoringFn:
    """Returns QDax's ``scoring_fn(genotypes, key)``, with the measure of this name as its descriptor."""
    one_of("measures", measures, names)
    # A CPU is fastest on as many policies at a time as stay in its cache. A GPU wants them all.
    most = max(1, _CACHED_WEIGHTS // solution_dim) if jax.default_backend() == "cpu" else math.inf

    @jax.jit
    def scoring_fn(genotypes: Any, key: jax.Array) -> tuple[Any, Any, dict[str, Any]]:
        solutions = _flatten(genotypes, solution_dim)
        count = len(solutions)
        parts = max(1, math.ceil(count / most))
        rows = np.arange(parts * math.ceil(count / parts)).reshape(parts, -1) % count
        batches = solutions[rows], jax.random.split(key, count)[rows]
        result = jax.lax.map(lambda batch: _score(episodes, *batch), batches)
        result = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2)[:count], result)
        return result.objective, result.measures[measures], {"features": result.features}

    return scoring_fn


def _flatten(genotypes: Any, solution_dim: int) -> jax.Array:
    leaves = [jax.lax.collapse(jnp.asarray(leaf)[..., None], 1) for leaf in jax.tree.leaves(genotypes)]
    solutions = jnp.concatenate(leaves, axis=1).astype(jnp.float32)
    if solutions.shape[1] != solution_dim:
        raise ValueError(
            f"Expected each policy to have {solution_dim} weights, but got {solutions.shape[1]}."
        )
    return solutions


def _score(episodes: Episodes, solutions: jax.Array, keys: jax.Array | None) -> Rollout:
    result = episodes(solutions, keys)
    return result._replace(
        objective=jnp.where(jnp.isfinite(solutions).all(axis=1), result.objective, -jnp.inf)
    )


def start_rows(restart: Callable[..., None], world: Any, rows: int, count: int) -> list[jax.Array]:
    """The first ``rows`` of the state of ``count`` robots at the start."""
    state = np.zeros((rows, 1), np.float32)
    restart(world, state, 0)
    return list(jnp.asarray(state.repeat(count, axis=1)))


def carried(state: list[Any], like: list[jax.Array]) -> list[jax.Array]:
    """The first rows of ``state``, in the form that a loop began with."""
    return [jnp.broadcast_to(row, old.shape).astype(old.dtype) for row, old in zip(state, like, strict=False)]


def run_steps(step: Callable[[Any], Any], start: tuple[Any, ...], steps: int) -> tuple[Any, jax.Array]:
    """Repeats ``step`` on a tuple that begins with the rows of state.

    Returns the last tuple, and ``(steps, 3, n)``: the ``x``, ``y`` and heading's quadrant before each step.
    """

    def log(rows: list[jax.Array]) -> jax.Array:
        return jnp.stack([rows[X], rows[Y], quadrant(rows[COS], rows[SIN])])

    def logged_step(carry: Any, _: None) -> tuple[Any, jax.Array]:
        carry = step(carry)
        # Logging the new rows spares XLA a copy of the old ones.
        return carry, log(carry[0])

    last, logs = jax.lax.scan(logged_step, start, length=steps)
    return last, jnp.concatenate([log(start[0])[None], logs[:-1]])


def unrolls_walls(walls: int, rays: int) -> bool:
    """Whether to trace a loop over the walls, and not one turn of it that takes them all along an axis."""
    return walls * max(rays, 2) <= _UNROLLED_RAY_TESTS


class _MatrixProducts(NamedTuple):
    """A ``Network`` whose weights are each layer's bias and kernel."""

    lanes: int
    weight_rows: int
    unit_rows: int
    inputs: int

    def run_policies(self, weights: list[tuple[jax.Array, jax.Array]], units: list[Any], tags: Any) -> None:
        values = jnp.stack(units[: self.inputs], axis=1)
        for bias, matrix in weights:
            # By default a GPU would round the product to fewer bits.
            totals = bias + jnp.einsum("ri,rio->ro", values, matrix, precision="highest")
            values = jax.nn.relu(totals)
        units[self.inputs :] = map(tanh, totals.T)


def traced_mlp(sizes: tuple[int, ...], solutions: jax.Array) -> tuple[Network, Any]:
    """A network, and the weights that it takes."""
    if weight_count(sizes) <= _UNROLLED_WEIGHTS:
        return side_by_side(sizes), solutions.T
    return _MatrixProducts(0, 0, sizes[0] + sizes[-1], sizes[0]), list(layers(solutions, sizes))


def direction(quadrants: jax.Array, ticks: jax.Array) -> jax.Array:
    """``measure_direction`` of ``(most ticks, n)`` quadrants, as ``(n, 5)``."""
    first, stop = period_ticks(jnp.arange(PERIODS)[:, None, None], ticks.astype(jnp.int32))
    times = jnp.arange(len(quadrants))[:, None]
    within = (first <= times) & (times < stop)
    counts = jnp.stack([(within & (quadrants == index)).sum(axis=1) for index in range(4)])
    return quadrant_value(counts.argmax(axis=0)).T
