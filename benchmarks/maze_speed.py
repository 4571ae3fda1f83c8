"""Times the maze against jitted Kheperax, on the same cores and the same policies.

python benchmarks/maze_speed.py [default] [variants] [huge] [startup]     (needs the `kheperax` extra)
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from kheperax.tasks.config import KheperaxConfig
from kheperax.tasks.main import KheperaxTask
from kheperax.tasks.quad import make_quad_config
from kheperax.tasks.target import TargetKheperaxConfig, TargetKheperaxTask

import qd_envs
from qd_envs.maze import kheperax_options
from qd_envs.maze.jax import make_scoring_fn

jax.tree_leaves = jax.tree.leaves  # Kheperax calls this name, which JAX has dropped.
KEY = jax.random.PRNGKey(0)
# Kheperax holds every transition of a batch, so it takes a huge one in parts. That is no slower.
KHEPERAX_BATCH = 10_000


def paper_config(layout="standard", *, target=False, quad=False, hidden=(8,), lasers=3, steps=250, noise=0.0):
    config = (TargetKheperaxConfig if target else KheperaxConfig).get_default_for_map(layout)
    config.episode_length, config.mlp_policy_hidden_layer_sizes = steps, hidden
    config.std_noise_wheel_velocities = noise
    config.robot = config.robot.replace(
        laser_angles=jax.numpy.linspace(-np.pi / 4, np.pi / 4, lasers),
        lasers_return_minus_one_if_out_of_range=True,
        std_noise_sensor_measures=noise,
    )
    return make_quad_config(config) if quad else config


def kheperax_scorer(config):
    """Returns Kheperax's jitted fitness and descriptor, and what turns solutions into its parameters."""
    task_class = TargetKheperaxTask if isinstance(config, TargetKheperaxConfig) else KheperaxTask
    env, network, score = task_class.create_default_task(config, KEY)
    unravel = ravel_pytree(network.init(KEY, np.zeros(env.observation_size)))[1]
    return jax.jit(lambda parameters, key: score(parameters, key)[:2]), jax.vmap(unravel)


def seconds(function, warm_up=True):
    """The median of as many calls as fit in half a second, and at least three unless each takes seconds."""
    if warm_up:
        jax.block_until_ready(function())
    times = []
    while sum(times) < 0.5 or (len(times) < 3 and sum(times) < 5):
        start = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - start)
    return statistics.median(times)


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
    theirs = seconds(lambda: [score(part, KEY) for part in parts], warm_up=False)
    ours = seconds(lambda: task.evaluate(solutions).objective)
    on_jax = seconds(lambda: [scoring_fn(part, KEY) for part in parts])
    times = " | ".join(f"{each * 1e3:,.2f}" for each in (theirs, ours, on_jax))
    print(f"| {name} | {count:,} | {times} | {theirs / ours:,.0f}× | {theirs / on_jax:.1f}× |", flush=True)


def default():
    for count in (1, 200, 4000):
        compare("default", paper_config(), count)
    compare("default, mutated elites", paper_config(), 200, evolved=True)


def variants():
    for name, config in {
        "pointmaze": paper_config("pointmaze"),
        "snake": paper_config("snake"),
        "quad": paper_config(quad=True),
        "target objective": paper_config(target=True),
        "1,000 steps": paper_config(steps=1000),
        "noise": paper_config(noise=0.002),
        "9 lasers": paper_config(lasers=9),
        "hidden 32": paper_config(hidden=(32,)),
        "hidden 64, 64": paper_config(hidden=(64, 64)),
        "hidden 256, 256": paper_config(hidden=(256, 256)),
    }.items():
        compare(name, config, 200)


def huge():
    compare("default", paper_config(), 100_000)


def startup():
    ours = "import qd_envs; task = qd_envs.make_task('maze'); task.evaluate(task.initial_solutions(200, 0))"
    theirs = (
        "import jax; jax.tree_leaves = jax.tree.leaves\n"
        "from kheperax.tasks.main import KheperaxConfig, KheperaxTask\n"
        "config, key = KheperaxConfig.get_default(), jax.random.PRNGKey(0); config.episode_length = 250\n"
        "_, network, score = KheperaxTask.create_default_task(config, key)\n"
        "policies = jax.vmap(network.init)(jax.random.split(key, 200), jax.numpy.zeros((200, 5)))\n"
        "jax.block_until_ready(jax.jit(lambda policies: score(policies, key)[:2])(policies))"
    )
    with tempfile.TemporaryDirectory() as cache:
        for name, code in [("ours, compiling", ours), ("ours, cached", ours), ("Kheperax", theirs)]:
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", code], check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache}
            )
            print(f"First result in a new process, {name}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (default, variants, huge, startup)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="|".join(sections), default=list(sections))
    print(f"JAX runs on {jax.devices()[0]}. Times are in ms.")
    print("| Case | Batch | Kheperax | `evaluate` | JAX path | `evaluate` speed-up | JAX speed-up |")
    for chosen in parser.parse_args().sections:
        sections[chosen]()
