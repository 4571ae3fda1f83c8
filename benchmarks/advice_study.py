"""Whether advice is true, on simulated judges with 1 to 6 axes and up to 30% of their answers flipped.

Run `python -m benchmarks.advice_study` in the checkout.
"""

import numpy as np

from benchmarks.markdown import print_markdown
from ribs_qdhf import Judgments, TripletMeasure, advise
from ribs_qdhf.feedback.triplet_choice import TripletDeck

COUNTS, JUDGES, ITEMS = (50, 200, 400, 1000, 3000), 60, 1000


def one_judge(count, seed):
    """Whether the interval holds the truth, and how far off the axes and the error rate are, if stated."""
    rng = np.random.default_rng([count, seed, 14])
    width, axes, rate = rng.choice([8, 16, 48, 200]), 1 + seed % 6, rng.choice([0, 0.1, 0.2, 0.3])
    features = rng.normal(size=(ITEMS, width)) * np.arange(1, width + 1) ** -rng.choice([0, 0.5])
    features = features @ np.linalg.qr(rng.normal(size=(width, width)))[0]
    directions = (
        np.linalg.qr(rng.normal(size=(width, axes)))[0] if rng.random() < 0.5 else np.eye(width, axes)
    )
    triplets = TripletDeck(ITEMS, rng).draw(count + 20_000)
    first = Judgments.about(features, triplets, np.zeros(len(triplets))).agreement(features @ directions)
    answers = Judgments.about(features, triplets, first == (rng.random(len(first)) < rate))
    given, fresh = answers[:count].compacted(), answers[count:]
    model = TripletMeasure("auto").fit(given.features, given.ordered())
    advice, truth = advise(given, "auto"), fresh.agreement(model.transform(features)).mean()
    return (
        advice.interval[0] <= truth <= advice.interval[1],
        np.nan if advice.axes is None else advice.axes - axes,
        np.nan if advice.judge_error_rate is None else advice.judge_error_rate - rate,
    )


def row(name, results):
    covered, *errors = np.array(results).T
    axes, rates = (np.abs(each[~np.isnan(each)]) for each in errors)
    return [
        name,
        f"{covered.sum():.0f} of {len(covered)}",
        f"{np.sum(axes <= 1)} of {len(axes)}",
        f"{np.sum(rates <= 0.05)} of {len(rates)}",
    ]


if __name__ == "__main__":
    results = {f"{count:,}": [one_judge(count, seed) for seed in range(JUDGES)] for count in COUNTS}
    results["All"] = [result for each in results.values() for result in each]
    headings = ["Interval holds the truth", "Stated axes within one", "Stated error rate within 5 points"]
    print_markdown(["Answers", *headings], [row(*pair) for pair in results.items()])
