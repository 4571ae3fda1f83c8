"""Times MAP-Elites to given QD scores on the maze, from the start of a new process, compiling included.

python -m benchmarks.maze_race [--seeds 3]     (needs the `kheperax` extra)

Every entrant has the paper's settings: batches of 200, Gaussian mutation of 0.2, and a 50 × 50 grid.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial

from benchmarks.markdown import print_markdown

TARGETS = 10, 20, 30
BATCH, STRETCH = 200, 10


def ours(seed):
    """Yields the QD score after every ``STRETCH`` iterations. Each entrant imports only what it uses."""
    import qd_envs
    from ribs_qdhf.experiments.run import Run
    from ribs_qdhf.experiments.settings import Settings

    task = qd_envs.make_task("maze")
    run = Run(task, Settings.for_task(task, method="map-elites", iterations=100_000, seed=seed))
    while True:
        for _ in range(STRETCH):
            run.step()
        yield float(run.archive.stats.norm_qd_score)


def qdax(score, genotypes, seed):
    import jax
    from qdax.core.containers.mapelites_repertoire import compute_euclidean_centroids
    from qdax.core.emitters.mutation_operators import isoline_variation
    from qdax.core.emitters.standard_emitters import MixingEmitter
    from qdax.core.map_elites import MAPElites
    from qdax.utils.metrics import default_qd_metrics

    emitter = MixingEmitter(None, partial(isoline_variation, iso_sigma=0.2, line_sigma=0.0), 1.0, BATCH)
    search = MAPElites(score, emitter, partial(default_qd_metrics, qd_offset=0.0))
    first_key, key = jax.random.split(jax.random.PRNGKey(seed))
    centroids = compute_euclidean_centroids((50, 50), 0.0, 1.0)
    carry = *jax.jit(search.init)(genotypes, centroids, first_key)[:2], key
    advance = jax.jit(lambda carry: jax.lax.scan(search.scan_update, carry, length=STRETCH))
    while True:
        carry, metrics = advance(carry)
        yield float(metrics["qd_score"][-1]) / len(centroids)


def qdax_with_our_maze(seed):
    import qd_envs
    from qd_envs.maze.jax import make_scoring_fn

    task = qd_envs.make_task("maze")
    return qdax(make_scoring_fn(task), task.initial_solutions(BATCH, seed).astype("float32"), seed)


def qdax_with_kheperax(seed):
    from benchmarks.kheperax_peer import kheperax_scorer, paper_config
    from qd_envs.robot.mlp import initial_weights

    scorer, to_parameters = kheperax_scorer(paper_config())

    def score(genotypes, key):
        energy, ends = scorer(genotypes, key)
        return 100 * (1 + energy / 0.3), ends, {}

    return qdax(score, to_parameters(initial_weights((5, 8, 2), BATCH, seed)), seed)


def report(entrant, seed, start):
    """Prints the seconds to each target, and then the CPU seconds and the evaluations to the last."""
    waiting = list(TARGETS)
    for stretch, score in enumerate(entrant(seed), start=1):
        while waiting and score >= waiting[0]:
            print(time.time() - start)
            waiting.pop(0)
        if not waiting:
            print(time.process_time(), stretch * STRETCH * BATCH)
            return


def race(entrant, seed, numba_cache):
    code = f"from benchmarks.maze_race import *; report({entrant.__name__}, {seed}, {time.time()})"
    environment = os.environ | {"NUMBA_CACHE_DIR": numba_cache}
    return list(map(float, subprocess.check_output([sys.executable, "-c", code], env=environment).split()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    entrants = {
        "QDax with Kheperax": qdax_with_kheperax,
        "QDax with our JAX maze": qdax_with_our_maze,
        "`map-elites`, the first time": ours,
        "`map-elites`, with Numba's cache": ours,
    }
    results = {name: [] for name in entrants}
    for seed in range(parser.parse_args().seeds):
        with tempfile.TemporaryDirectory() as cache:
            for name, entrant in entrants.items():
                results[name].append(race(entrant, seed, cache))
    rows = []
    for name, runs in results.items():
        *times, evaluations = map(statistics.median, zip(*runs, strict=True))
        rows.append([name, *(f"{each:.1f}" for each in times), f"{evaluations:,.0f}"])
    print_markdown(["Search", *(f"To {target}, s" for target in TARGETS), "CPU, s", "Evaluations"], rows)
