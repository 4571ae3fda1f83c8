"""Times the gauntlet against jitted Kheperax, and each treatment against MAP-Elites.

python -m benchmarks.gauntlet_speed [kheperax] [treatments]     (needs the `kheperax` extra)
"""

from functools import partial

import numpy as np

import qd_envs
from benchmarks.kheperax_peer import KEY, jax_seconds, kheperax_scorer, same_world
from benchmarks.markdown import print_markdown
from benchmarks.timing import cpu_timed, run_sections, seconds
from qd_envs.robot.mlp import initial_weights
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings


def kheperax():
    rows = []
    for count, options in [
        (1, {}),
        (64, {}),
        (640, {}),
        (64, {"episode_length": 3600}),
        (64, {"controller": "mlp"}),
        (64, {"controller": "mlp", "hidden_sizes": (80,)}),
        (64, {"controller": "mlp", "hidden_sizes": (256, 256)}),
    ]:
        task, hidden = qd_envs.make_task("gauntlet", **options), options.get("hidden_sizes", (8,))
        score, to_parameters = kheperax_scorer(same_world(task, hidden))
        theirs = to_parameters(initial_weights((8, *hidden, 2), count, 0))
        their_rate = count * task.world.ticks / jax_seconds(partial(score, theirs, KEY))
        # Evolved robots roam the whole maze, which is slower than circling at the start.
        iterations = 1000 if task.solution_dim < 10_000 else 20
        run = Run(task, Settings.for_task(task, method="ns", iterations=iterations)).finish()
        solutions = run.archive.sample_elites(count)["solution"]
        rate = sum(len(path) - 1 for path in task.paths(solutions)) / seconds(
            partial(task.evaluate, solutions)
        )
        rows.append([options, count, f"{their_rate:,.0f}", f"{rate:,.0f}", f"{rate / their_rate:,.0f}×"])
    print_markdown(["Options", "Batch", "Kheperax, steps a second", "Ours", "Speed-up"], rows)


def treatments():
    """Takes turns in short stretches, so that other load falls on all alike."""
    task = qd_envs.make_task("gauntlet")
    names = ["map-elites", "ns", "me-me", "ns-ns", "ns-nslc", "menov-menov", "frontier"]
    runs = [Run(task, Settings.for_task(task, method=name)) for name in names]

    def stretch(run):
        for _ in range(156):
            run.step()

    times = np.array([[cpu_timed(stretch, run) for run in runs] for _ in range(20)])
    costs, ratios = np.median(times, axis=0) / 156 / 64, np.median(times / times[:, :1], axis=0)
    rows = zip(names, (costs * 1e6).round(1), ratios.round(2), strict=True)
    print_markdown(["Treatment", "CPU µs an evaluation", "Over `map-elites`"], rows)


if __name__ == "__main__":
    run_sections(__doc__, kheperax, treatments)
