"""How well each learner predicts answers that it has not seen, on real embeddings and real people's answers.

python -m benchmarks.human_answers FILE.npz ...     (cblearn's row needs `pip install cblearn`)

A file has ``features``, ``triplets`` (reference, the one chosen, the other) and ``is_test``. Or it has two
embeddings of the same images, ``clip`` and ``dinov2``: the first is the features, and the second a simulated
judge. Each finished cell is kept under runs/answers, so a stopped benchmark goes on where it was.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from benchmarks.markdown import print_markdown
from ribs_qdhf import DistanceJudge, HingeTripletMeasure, Judgments, TripletMeasure
from ribs_qdhf.feedback.learner import Learner
from ribs_qdhf.feedback.triplet_choice import TripletDeck

COUNTS = (25, 50, 100, 300, 1000, None)
SIMULATED = 40_000  # Answers to learn from, and as many to test on.
CHOSEN = '`TripletMeasure("auto")`, chosen triplets'


def read(path):
    """The features, the answers to learn from, those to test on, and the simulated judge's view or None."""
    data = np.load(path)
    if "triplets" in data:
        return data["features"], data["triplets"][~data["is_test"]], data["triplets"][data["is_test"]], None
    features, truth = data["clip"], data["dinov2"]
    triplets = TripletDeck(len(features), np.random.default_rng(0)).draw(2 * SIMULATED)
    answers = DistanceJudge("truth")(*({"truth": truth[items]} for items in triplets.T))
    return features, *np.split(Judgments.about(features, triplets, answers).ordered(), 2), truth


def with_model(make):
    def measures(features, triplets, seed):
        """The model is shown no item but those in the answers."""
        items, renumbered = np.unique(triplets, return_inverse=True)
        return make(seed).fit(features[items], renumbered.reshape(-1, 3)).transform(features)

    return measures


def with_cblearn(features, triplets, seed):
    """It uses no features, so an item that no answer mentioned is put in the middle."""
    from cblearn.embedding import SOE

    items, renumbered = np.unique(triplets, return_inverse=True)
    placed = SOE(n_components=2, n_init=1, random_state=seed).fit_transform(renumbered.reshape(-1, 3))
    measures = np.tile(placed.mean(axis=0), (len(features), 1))
    measures[items] = placed
    return measures


def with_chosen_triplets(features, truth, known, count, seed):
    learner = Learner(DistanceJudge("truth"), Judgments.none(features[:0]), active=True, seed=seed, fits=1)
    pool = {"solution": known, "features": features[known], "truth": truth[known]}
    return learner.learn(TripletMeasure("auto"), pool, count).model.transform(features)


LEARNERS = {
    "Plain distance": lambda features, triplets, seed: features,
    '`TripletMeasure("auto")`': with_model(lambda seed: TripletMeasure("auto")),
    "`TripletMeasure(2)`": with_model(lambda seed: TripletMeasure(2)),
    "`HingeTripletMeasure(2)`": with_model(lambda seed: HingeTripletMeasure(2, seed=seed)),
    "cblearn `SOE(2)`": with_cblearn,
}


def accuracy(measures, triplets):
    """In percent. A tie counts as half."""
    margins = Judgments.about(measures, triplets, np.zeros(len(triplets))).margins(measures)
    return float(50 + 50 * np.sign(margins).mean())


def one_draw(data, learner, count, hide, seed):
    """With ``hide``, a third of the items are in no answer learned from, and only they are in the test."""
    features, training, tests, truth = data
    rng = np.random.default_rng(seed)
    hidden = rng.permutation(len(features)) < hide * len(features) / 3
    training = rng.permutation(training[~hidden[training].any(axis=1)])[:count]
    tests = tests[hidden[tests].all(axis=1)] if hide else tests
    if learner == CHOSEN:
        return accuracy(with_chosen_triplets(features, truth, np.flatnonzero(~hidden), count, seed), tests)
    return accuracy(LEARNERS[learner](features, training, seed), tests)


def mean_accuracy(data, learner, count, hide, draws, kept):
    if learner == CHOSEN and count is None:
        return np.nan
    path = kept / f"{''.join(filter(str.isalnum, learner))}-{count}-{hide}-{draws}"
    if not path.exists():
        seeds = range(draws if count else 10 if hide else 1)  # All the answers are the same in every draw.
        scores = [one_draw(data, learner, count, hide, seed) for seed in seeds]
        kept.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(scores))
    return np.mean(json.loads(path.read_text()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--only", default="", help="Only the learners with this in their name.")
    parser.add_argument("--out", type=Path, default=Path("runs/answers"))
    args = parser.parse_args()
    for file in args.files:
        data, rows = read(file), []
        for learner in [*LEARNERS, *[CHOSEN] * (data[3] is not None)]:
            if args.only in learner:
                cells = [
                    [
                        mean_accuracy(data, learner, count, hide, args.draws, args.out / file.stem)
                        for hide in (0, 1)
                    ]
                    for count in COUNTS
                ]
                rows.append([learner, *(f"{a:.1f} / {b:.1f}".replace("nan / nan", "") for a, b in cells)])
        print_markdown([file.stem, *(f"{count:,}" for count in COUNTS[:-1]), "All"], rows)
