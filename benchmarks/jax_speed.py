"""Times the JAX maze and gauntlet against jitted Kheperax, with the same walls, on JAX's default device.

python -m benchmarks.jax_speed [usual] [gpu]     (needs the `kheperax` extra)
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np

import qd_envs
import qd_envs.gauntlet.jax
import qd_envs.maze.jax
from benchmarks.kheperax_peer import KEY, jax_seconds, kheperax_scorer, paper_config, same_world
from benchmarks.markdown import print_markdown
from benchmarks.timing import run_sections
from qd_envs.robot.mlp import initial_weights


def compiled(function, solutions):
    """The call to time, and the seconds that it took to compile."""
    start, solutions = time.perf_counter(), jax.device_put(solutions)
    return partial(function.lower(solutions, KEY).compile(), solutions, KEY), time.perf_counter() - start


def kheperax(name, count):
    task = qd_envs.make_task(name)
    score, to_parameters = kheperax_scorer(paper_config() if name == "maze" else same_world(task, (8,)))
    return score, to_parameters(initial_weights((5 if name == "maze" else 8, 8, 2), count, 0))


def compare(cases):
    tasks = [qd_envs.make_task(name) for name, _ in cases]
    batches = [np.float32(task.initial_solutions(n, 0)) for task, (_, n) in zip(tasks, cases, strict=True)]
    jobs = []
    for (name, count), task, batch in zip(cases, tasks, batches, strict=True):
        jobs += [kheperax(name, count), (getattr(qd_envs, name).jax.make_scoring_fn(task), batch)]
    with ThreadPoolExecutor(max(1, os.cpu_count() - 1)) as pool:
        calls = iter(list(pool.map(lambda job: compiled(*job), jobs)))
    rows = []
    for (name, count), task, batch in zip(cases, tasks, batches, strict=True):
        (peer, peer_compile), (own, own_compile) = next(calls), next(calls)
        theirs, ours = jax_seconds(peer), jax_seconds(own)
        # Rollouts are chaotic, so some end elsewhere than in the Numba kernel.
        gaps = abs(own()[1] - task.evaluate(batch).measures["endpoint"]).max(axis=1)
        agreed = np.mean(gaps < 1e-3 * task.measure_ranges["endpoint"][0][1])
        times = f"{theirs * 1e3:,.2f}", f"{ours * 1e3:,.2f}", f"{theirs / ours:.1f}×"
        rows.append([name, f"{count:,}", *times, f"{peer_compile:.1f}, {own_compile:.1f}", f"{agreed:.0%}"])
    header = ["Task", "Batch", "Kheperax, ms", "Ours, ms", "Speed-up", "Compiling, s", "End as in `evaluate`"]
    print_markdown(header, rows)


def usual():
    compare([("maze", 200), ("maze", 2000), ("gauntlet", 64), ("gauntlet", 640)])


def gpu():
    """With batches that would take Kheperax minutes on a CPU."""
    compare([("maze", 200), ("maze", 65_536), ("gauntlet", 64), ("gauntlet", 4096), ("gauntlet", 65_536)])


if __name__ == "__main__":
    print(f"JAX {jax.__version__} runs on {jax.devices()[0].device_kind}.")
    run_sections(__doc__, usual, gpu)
