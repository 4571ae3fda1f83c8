"""Times the maze against jitted Kheperax, on the same cores and the same policies.

python -m benchmarks.maze_speed [default] [variants] [large_policies] [huge] [stepping] [startup]

It needs the `kheperax` extra.
"""

import tempfile
from functools import partial

import gymnasium
import jax
import numba
import numpy as np
from kheperax.tasks.main import KheperaxTask

import qd_envs
from benchmarks.env_speed import step_seconds
from benchmarks.kheperax_peer import (
    KEY,
    jax_seconds,
    kheperax_scorer,
    paper_config,
    scattered_walls,
    set_walls,
)
from benchmarks.markdown import print_markdown
from benchmarks.timing import process_seconds, run_sections, seconds
from qd_envs.maze import kheperax_options
from qd_envs.maze.jax import make_scoring_fn
from qd_envs.maze.stepping import MazeSimulator
from qd_envs.robot.lanes import broadcast, lane_rows, load, store
from qd_envs.robot.mlp import layers

# Kheperax holds every transition of a batch, so it takes a huge one in parts. That is no slower.
KHEPERAX_BATCH = 10_000


def evolved_solutions(task, count):
    """Mutated elites, as a search evaluates them: 300 rounds of MAP-Elites on a 50 × 50 grid."""
    rng, elites, batch = np.random.default_rng(0), {}, task.initial_solutions(200, 0)
    for _ in range(300):
        result = task.evaluate(batch)
        cells = map(tuple, np.floor(result.measures["endpoint"] * 50))
        for cell, objective, solution in zip(cells, result.objective, batch, strict=True):
            if cell not in elites or objective > elites[cell][0]:
                elites[cell] = objective, solution
        parents = rng.choice([solution for _, solution in elites.values()], max(count, 200))
        batch = parents + rng.normal(0, 0.2, parents.shape)
    return batch[:count]


def compare(name, config, count, evolved=False):
    task = qd_envs.make_task("maze", **kheperax_options(config))
    solutions = evolved_solutions(task, count) if evolved else task.initial_solutions(count, 0)
    score, to_parameters = kheperax_scorer(config)
    parts = [to_parameters(part) for part in np.array_split(solutions, -(-count // KHEPERAX_BATCH))]
    scoring_fn = make_scoring_fn(task)
    jax.block_until_ready(score(parts[0], KEY))
    theirs = jax_seconds(lambda: [score(part, KEY) for part in parts], warm_up=False)
    ours = seconds(lambda: task.evaluate(solutions))
    on_jax = jax_seconds(lambda: [scoring_fn(part, KEY) for part in parts])
    times = " | ".join(f"{each * 1e3:,.2f}" for each in (theirs, ours, on_jax))
    print(f"| {name} | {count:,} | {times} | {theirs / ours:,.0f}× | {theirs / on_jax:.1f}× |", flush=True)


def default():
    for count in (1, 200, 2000, 4000):
        compare("default", paper_config(), count)
    compare("default, mutated elites", paper_config(), 200, evolved=True)


def variants():
    for name, config in {
        "pointmaze": paper_config("pointmaze"),
        "snake": paper_config("snake"),
        "quad": paper_config(quad=True),
        "target objective": paper_config(target=True),
        "130 random walls": set_walls(paper_config(), scattered_walls(130)),
        "2,500 steps": paper_config(steps=2500),
        "noise": paper_config(noise=0.002),
        "9 lasers": paper_config(lasers=9),
    }.items():
        compare(name, config, 200)


@numba.njit
def read_rows(rows, times):
    a = b = broadcast(0.0)
    for _ in range(times):
        for row in range(0, len(rows), 2):
            a, b = a + load(rows, row), b + load(rows, row + 1)
    store(rows, 0, a + b)


def large_policies():
    """And how long one core needs just to read, from its second-level cache, the weights that matter."""
    for hidden in [(80,), (64, 64), (256, 256)]:
        compare(f"hidden {str(list(hidden))[1:-1]}", paper_config(hidden=hidden), 200)
    cached = lane_rows(2048)
    rate = 1000 * cached.nbytes / seconds(partial(read_rows, cached, 1000))
    print(f"\nOne core reads {rate / 1e9:.0f} GB/s from its second-level cache.")
    threads, rows = numba.get_num_threads(), []
    numba.set_num_threads(1)
    for hidden in [(8,), (80,), (64, 64)]:
        task = qd_envs.make_task("maze", hidden_sizes=hidden)
        solutions = task.initial_solutions(200, 0)
        size, taken = needed_bytes(task, solutions), seconds(partial(task.evaluate, solutions))
        rows.append([hidden, f"{size / 1e6:.0f}", f"{size / rate * 1e3:.2f}", f"{taken * 1e3:.2f}"])
    numba.set_num_threads(threads)
    print_markdown(["Hidden", "MB to read", "Reading, ms", "`evaluate` on one core, ms"], rows)


def needed_bytes(task, solutions):
    """Leaves out the weights behind a silent unit, and each step that observes what the last one did."""
    simulator, policy = MazeSimulator(task, len(solutions)), task.policy(solutions)
    weights, before = 0, np.nan
    for _ in range(task.world.steps):
        values = seen = simulator.observe()
        for bias, matrix in layers(solutions, task.sizes):
            weights += (1 + np.count_nonzero(values, axis=1))[
                (seen != before).any(axis=1)
            ].sum() * bias.shape[1]
            values = np.maximum(bias + np.einsum("ri,rio->ro", values, matrix), 0)
        simulator.step(np.ones(len(solutions), bool), policy(before := seen).astype(float))
    return 4 * weights


def huge():
    compare("default", paper_config(), 100_000)


def stepping():
    """One action at a time, from Python, with the observations brought back as NumPy arrays."""
    rows = []
    for name, config, copies in [
        ("single", paper_config(), 0),
        ("single, 130 random walls", set_walls(paper_config(), scattered_walls(130)), 0),
        ("1,024 copies", paper_config(), 1024),
        ("10,240 copies", paper_config(), 10_240),
    ]:
        options = kheperax_options(config)
        make = partial(gymnasium.make_vec, num_envs=copies) if copies else gymnasium.make
        env = make("qd_envs/Maze-v0", **options)
        ours = step_seconds(env, config.episode_length)
        theirs = kheperax_step_seconds(config, env.action_space.sample())
        rows.append([name, f"{theirs * 1e6:,.0f}", f"{ours * 1e6:,.0f}", f"{theirs / ours:.0f}×"])

    # Its render cannot be jitted.
    kheperax = KheperaxTask(paper_config())
    state, env = kheperax.reset(KEY), gymnasium.make("qd_envs/Maze-v0", render_mode="rgb_array")
    env.reset()
    for _ in range(200):
        env.step([0.2, 0.5])
    kheperax.kheperax_config.resolution = env.render().shape[:2]
    theirs, ours = seconds(partial(kheperax.render, state)), seconds(env.render)
    rows.append(
        ["`render`, 400 × 400", f"{theirs * 1e6:,.0f}", f"{ours * 1e6:,.0f}", f"{theirs / ours:.1f}×"]
    )
    print_markdown(["Call", "Kheperax, µs", "`Maze-v0`, µs", "Speed-up"], rows)


def kheperax_step_seconds(config, actions, steps=20):
    env = KheperaxTask(config)
    if actions.ndim == 1:
        start, step = env.reset(KEY), jax.jit(env.step)
    else:
        start, step = jax.vmap(env.reset)(jax.random.split(KEY, len(actions))), jax.jit(jax.vmap(env.step))

    def drive():
        state = start
        for _ in range(steps):
            state = step(state, actions)
            np.asarray(state.obs)

    return seconds(drive) / steps


def startup():
    """Ours is in env_speed.py."""
    theirs = (
        "import jax; jax.tree_leaves = jax.tree.leaves\n"
        "from kheperax.tasks.main import KheperaxConfig, KheperaxTask\n"
        "config, key = KheperaxConfig.get_default(), jax.random.PRNGKey(0); config.episode_length = 250\n"
        "_, network, score = KheperaxTask.create_default_task(config, key)\n"
        "policies = jax.vmap(network.init)(jax.random.split(key, 200), jax.numpy.zeros((200, 5)))\n"
        "jax.block_until_ready(jax.jit(lambda policies: score(policies, key)[:2])(policies))"
    )
    with tempfile.TemporaryDirectory() as cache:
        print(f"Kheperax's first result in a new process: {process_seconds(theirs, cache):.1f} s")


if __name__ == "__main__":
    print(f"JAX runs on {jax.devices()[0]}. Times are in ms.")
    print("| Case | Batch | Kheperax | `evaluate` | JAX path | `evaluate` speed-up | JAX speed-up |")
    run_sections(__doc__, default, variants, large_policies, huge, stepping, startup)
