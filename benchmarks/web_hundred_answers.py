"""What 100 answers teach on the arm, asked in the judging page's rounds and answered by a simulated judge.

python -m benchmarks.web_hundred_answers
"""

import numpy as np

import qd_envs
from ribs_qdhf import DistanceJudge, WebJudge
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings

SEEDS, TRIPLETS = range(100, 120), 2000


def accuracy(measures, endpoints, rng):
    """The share of random triplets on which the measures agree with the end points."""
    triplets = rng.integers(len(measures), size=(3, TRIPLETS))

    def first_is_nearer(points):
        reference, first, second = points[triplets]
        return np.linalg.norm(reference - first, axis=1) < np.linalg.norm(reference - second, axis=1)

    return np.mean(first_is_nearer(measures) == first_is_nearer(endpoints))


def main():
    task, judge, rng = qd_envs.make_task("arm"), DistanceJudge("endpoint"), np.random.default_rng(0)
    judge.min_batch = WebJudge.min_batch
    random = task.evaluate(task.initial_solutions(5000, seed=0))
    results = {"the final elites": [], "random solutions": []}
    for seed in SEEDS:
        archive = Run(task, Settings.for_task(task, judgments=100, seed=seed), judge=judge).finish().archive
        results["the final elites"].append(accuracy(archive.data("measures"), archive.data("endpoint"), rng))
        results["random solutions"].append(
            accuracy(archive.encode(random.features), random.measures["endpoint"], rng)
        )
    for name, shares in results.items():
        print(f"Fresh triplets of {name}: {np.mean(shares):.1%}, from {min(shares):.1%} to {max(shares):.1%}")


if __name__ == "__main__":
    main()
