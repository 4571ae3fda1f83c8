"""The baseline for `qdhf run arm`: MAP-Elites on the arm as a pyribs user would write it, with no output.

With --tuned, it keeps the garbage collector off its imports, as the command does.
"""

import gc
import sys


class NoTorch:
    """pyribs imports torch wherever it is installed, and this script is not to be charged for that."""

    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name=name)


def main(tuned):
    sys.meta_path.insert(0, NoTorch())
    if tuned:
        gc.disable()
    import numpy as np
    from ribs.archives import GridArchive
    from ribs.emitters import GaussianEmitter
    from ribs.schedulers import Scheduler

    if tuned:
        gc.freeze()
        gc.enable()
    archive = GridArchive(solution_dim=10, dims=(50, 50), ranges=[(-10, 10)] * 2, seed=0)
    initial = np.random.default_rng(0).uniform(-np.pi, np.pi, (100, 10))
    emitter = GaussianEmitter(archive, sigma=0.1, batch_size=100, initial_solutions=initial, seed=0)
    scheduler = Scheduler(archive, [emitter])
    for _ in range(1000):
        angles = scheduler.ask()
        directions = np.cumsum(angles, axis=1)
        tip = np.column_stack([np.cos(directions).sum(axis=1), np.sin(directions).sum(axis=1)])
        scheduler.tell(100 * (1 - np.var(angles, axis=1)), tip)


if __name__ == "__main__":
    main(tuned="--tuned" in sys.argv)
