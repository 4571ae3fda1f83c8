"""The learner against a stock pyribs run, and a SpreadArchive with many axes against pyribs' DNSArchive.

python -m benchmarks.learner_speed [fits] [batches]     (on an idle machine)
"""

import tracemalloc

import numpy as np
from ribs.archives import DNSArchive
from ribs.emitters import GaussianEmitter

from benchmarks.core_speed import stock_run
from benchmarks.markdown import print_markdown
from benchmarks.timing import quickest, run_sections, timed
from ribs_qdhf import DistanceJudge, Judgments, NoisyJudge, QDHFScheduler, SpreadArchive, TripletMeasure

WIDTH, ITEMS, BATCH = 768, 10_000, 100


def fits():
    stock, rng = quickest(stock_run), np.random.default_rng(0)
    features = rng.normal(size=(ITEMS, 40)) @ rng.normal(size=(40, WIDTH)) + 3 * rng.normal(
        size=(ITEMS, WIDTH)
    )
    judge = NoisyJudge(DistanceJudge("truth"), 0.1, seed=0)

    def through_the_scheduler(count, truth):
        fields = {"truth": (truth.shape[1:], float)}
        archive = SpreadArchive(solution_dim=1, feature_dim=WIDTH, measure_dim="auto", extra_fields=fields)
        emitter = GaussianEmitter(archive, sigma=1, initial_solutions=features[:2500, :1])
        scheduler = QDHFScheduler(archive, [emitter], judge=judge, budget=count, schedule=[0], seed=0)
        scheduler.ask()
        scheduler.tell(None, features[:2500], truth=truth[:2500])

    rows = []
    for count in (300, 2500, 10_000, 40_000):
        for axes in (2, 40):
            truth, triplets = features @ rng.normal(size=(WIDTH, axes)), rng.integers(ITEMS, size=(count, 3))
            answers = judge(*({"solution": items, "truth": truth[items]} for items in triplets.T))
            given = Judgments.about(features, triplets, answers).decided().compacted()
            times = [
                *(
                    quickest(TripletMeasure(dim).fit, given.features, given.ordered(), repeats=3)
                    for dim in ("auto", 2)
                ),
                timed(through_the_scheduler, count, truth),
            ]
            tracemalloc.start()
            TripletMeasure("auto").fit(given.features, given.ordered())
            memory = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            cells = (f"{took:.2f} s ({took / stock:.1f}×)" for took in times)
            rows.append([f"{count:,}", axes, *cells, f"{memory / 1e6:.0f} MB"])
    headings = [
        '`TripletMeasure("auto").fit`',
        "`TripletMeasure(2).fit`",
        "A scheduler's fit that also asks them",
    ]
    print_markdown(["Answers", "Judge's axes", *headings, "Peak memory of the first"], rows)
    print(f"A stock run takes {stock:.2f} s.")


class Identity:
    def fit(self, features, triplets):
        return self

    def transform(self, features):
        return features


def batches():
    rows, rng = [], np.random.default_rng(0)

    def per_batch(archive, points, count):
        archive.add(np.zeros((len(points), 1)), rng.random(len(points)), points)
        offers = rng.normal(size=(count, BATCH, points.shape[1]))
        return np.median(
            [timed(archive.add, np.zeros((BATCH, 1)), rng.random(BATCH), each) for each in offers]
        )

    for capacity, axes in [(2500, 2), (2500, 12), (2500, 48), (2500, 384), (25_000, 64)]:
        points, sizes = (
            rng.normal(size=(capacity, axes)),
            {"solution_dim": 1, "measure_dim": axes, "capacity": capacity},
        )
        archive = SpreadArchive(feature_dim=axes, **sizes)
        archive.remeasure(Identity(), points)
        ours, theirs = (
            per_batch(archive, points, 30),
            per_batch(DNSArchive(k_neighbors=5, **sizes), points, 3 if capacity < 10_000 else 1),
        )
        rows.append(
            [
                f"{capacity:,}",
                axes,
                f"{1000 * theirs:,.0f} ms",
                f"{1000 * ours:.2f} ms ({theirs / ours:.0f}×)",
            ]
        )
    print_markdown(["Elites", "Axes", "`DNSArchive`", "`SpreadArchive`"], rows)


if __name__ == "__main__":
    run_sections(__doc__, fits, batches)
