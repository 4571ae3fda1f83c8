"""The time and memory of `pick`, beside libraries for diverse selection.

Needs `pip install pyversity fpsample divsel`. The features are random unit vectors.
"""

import tracemalloc
from functools import partial

import divsel
import fpsample
import numpy as np
import pyversity

from benchmarks.markdown import print_markdown
from benchmarks.timing import run_sections, seconds
from ribs_qdhf import DistanceJudge, pick

WIDTH = 384


def items(count):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((count, WIDTH), np.float32)
    features /= np.sqrt(np.einsum("ij,ij->i", features, features))[:, None]
    return features, rng.random(count)


def by_two_features(*triplet):
    return DistanceJudge("seen")(*({"seen": each["features"][:, :2]} for each in triplet))


JUDGES = {
    "No answers": None,
    "100 answers about two features": by_two_features,
    "100 answers about all": DistanceJudge("features"),
}


def peers():
    rows = []
    for count, k in [(2000, 50), (20_000, 100), (1_000_000, 100)]:
        features, objective = items(count)
        diversify = partial(pyversity.diversify, features, objective, k, normalize=False)
        ways = {
            "pick": partial(pick, features, objective, k),
            "pick, no objective": partial(pick, features, None, k),
            "pyversity MMR": partial(diversify, strategy="mmr"),
            "pyversity MSD": partial(diversify, strategy="msd"),
            "fpsample": partial(fpsample.fps_sampling, features, k),
            "divsel": partial(divsel.gist_select, features, objective, k=k, diameter="approx"),
        }
        too_slow = ["fpsample", "divsel"] * (count > 10**5)  # They take half a minute, and minutes.
        times = {name: seconds(way, count < 10**6) for name, way in ways.items() if name not in too_slow}
        ratio = min(list(times.values())[2:]) / times["pick"]
        rows.append(
            [
                f"{k} of {count:,}",
                *(f"{1000 * each:,.1f}" for each in times.values()),
                *["–"] * len(too_slow),
                f"{ratio:.1f}",
            ]
        )
    print_markdown(["Milliseconds", *ways, "Best peer over pick"], rows)


def passes():
    """A pass is the product of the features with one vector."""
    features, objective = items(1_000_000)
    one_pass, rows = seconds(lambda: features @ features[0]), []
    for name, judge in JUDGES.items():
        options = {"judge": judge, "budget": 100 if judge else 0}
        pick(features[:1000], objective[:1000], 10, seed=0, **options)
        way = partial(pick, features, objective, 100, seed=0, **options)
        took = seconds(way, warm_up=False)
        tracemalloc.start()
        way()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rows.append([name, f"{took:.2f}", f"{took / one_pass:.0f}", f"{1 + peak / features.nbytes:.2f}"])
    print_markdown(["100 of 1,000,000", "Seconds", "Passes", "Memory, over the features'"], rows)


if __name__ == "__main__":
    run_sections(__doc__, peers, passes)
