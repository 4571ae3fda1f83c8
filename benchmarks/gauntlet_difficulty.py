"""How hard generated gauntlets are for `fitness` and endpoint `map-elites`, the methods that set the levels.

python -m benchmarks.gauntlet_difficulty [standard] [1] [2] [3] [4] [5]
"""

import sys

import numpy as np
from scipy.stats import sem

import qd_envs
from benchmarks.markdown import print_markdown
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings

SEEDS, ITERATIONS = range(1000, 1006), 1555  # 100,000 evaluations.


def progress(level, method, seed):
    options = {} if level == "standard" else {"layout": seed, "difficulty": int(level)}
    task = qd_envs.make_task("gauntlet", **options)
    run = Run(task, Settings.for_task(task, method=method, iterations=ITERATIONS, seed=seed))
    return run.finish().scores()["maze_progress"]


if __name__ == "__main__":
    rows, methods = [], ["fitness", "map-elites"]
    for level in sys.argv[1:] or ["standard", 1, 2, 3, 4, 5]:
        scores = [[progress(level, method, seed) for seed in SEEDS] for method in methods]
        rows.append([level, *(f"{np.mean(each):.0f} ± {sem(each):.0f}" for each in scores)])
    print_markdown(["Course", *(f"`{method}`" for method in methods)], rows)
