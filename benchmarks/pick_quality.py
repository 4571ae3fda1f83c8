"""Quality against spread of `pick` and of the usual ways to choose, under a simulated judge's true distance.

    python -m benchmarks.pick_quality IMAGES.npz [--plot FILE]

The file holds `images`, their `clip` and `dinov2` embeddings, and a `car_score`.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from benchmarks.markdown import print_markdown
from ribs_qdhf import DistanceJudge, pick
from ribs_qdhf.picking.picks import Items

K, ANSWERS, SHARE = 25, 100, 0.7
QUALITIES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 1)
SPREADS = ("mean distance", "distance to the nearest")


def cases(file):
    """Features, objective, and the points whose distances the judge goes by."""
    images, digits = np.load(file), load_digits()
    classifier = LogisticRegression(C=1e-3, max_iter=2000)
    chances = cross_val_predict(classifier, digits.data, digits.target, method="predict_proba")
    legible = chances[np.arange(len(chances)), digits.target]
    ink, (down, across) = digits.data.sum(axis=1), np.indices((8, 8)).reshape(2, -1) - 3.5
    style = np.column_stack([ink, digits.data @ (down * across) / ink])
    colour = images["images"].mean(axis=(1, 2)) / 255
    quiet_colour = np.hstack([images["clip"], colour / 10])
    return {
        "images, by DINOv2": (images["clip"], images["car_score"], images["dinov2"]),
        "images, by colour": (images["clip"], images["car_score"], colour),
        "the same, with colour as quiet features": (quiet_colour, images["car_score"], colour),
        "digits, by pixels": (digits.data, legible, digits.data),
        "digits, by class": (digits.data, legible, np.eye(10)[digits.target]),
        "digits, by ink and slant": (digits.data, legible, style / style.std(axis=0)),
    }


def greedy(distances, merit):
    taken = [merit.argmax()]
    while len(taken) < K:
        gains = merit + distances[taken].min(axis=0)
        gains[taken] = -np.inf
        taken.append(gains.argmax())
    return np.array(taken)


def baselines(features, objective):
    """Each one's picks, from its most varied setting to its best."""
    ranked = np.argsort(-objective)
    bests = [ranked[:count] for count in (len(ranked), 200, 100, 50, 35)]
    cosine = cdist(features, features, "cosine")
    relevance = (objective - objective.mean()) / objective.std() * cosine.mean()
    clusters = [KMeans(K, n_init=3, random_state=0).fit_predict(features[best]) for best in bests]
    return {
        "top-k": [ranked[:K]],
        "farthest-first": [best[greedy(cdist(features[best], features[best]), 0.0 * best)] for best in bests],
        "k-means": [
            best[np.unique(of, return_index=True)[1]] for best, of in zip(bests, clusters, strict=True)
        ],
        "MMR": [greedy(cosine, weight * relevance) for weight in (1e-6, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)],
    }


def ours(features, objective, truth, seed):
    """The questions do not depend on the quality, so one model serves the whole curve."""

    def judge(*items):
        return DistanceJudge("truth")(*({"truth": truth[each["solution"]]} for each in items))

    asking = Items(features, objective, K, 0.5)
    model = asking.learn(asking.learner(judge, None, seed), ANSWERS).model
    return {
        "pick": [pick(features, objective, K, quality=quality) for quality in QUALITIES],
        f"pick, {ANSWERS} answers": [Items(features, objective, K, each).picked(model) for each in QUALITIES],
    }


def curves(features, objective, truth, draws):
    """For each method, ``(draws, settings, 3)``: the mean objective and the two spreads."""
    found = {}
    for seed in range(draws):
        rows = np.random.default_rng(seed).permutation(len(features))[: int(SHARE * len(features))]
        given, true = (features[rows], objective[rows]), truth[rows]
        for method, picks in (baselines(*given) | ours(*given, true, seed)).items():
            apart = [np.sort(squareform(pdist(true[each])), axis=1)[:, 1:] for each in picks]
            scores = [
                [given[1][p].mean(), a.mean(), a[:, 0].mean()] for p, a in zip(picks, apart, strict=True)
            ]
            found.setdefault(method, []).append(scores)
    return {method: np.array(scores) for method, scores in found.items()}


def lead(curve, rival, spread):
    """In percent, the most spread that our curve has at no less quality, over that of each rival point."""
    curve = curve[np.argsort(curve[:, 0])]
    best = np.maximum.accumulate(curve[::-1, spread])[::-1]
    return 100 * (np.interp(rival[:, 0], curve[:, 0], best) / rival[:, spread] - 1)


def leads(found, method, spread):
    """The least and the mean lead over every baseline's every setting. The first has a 95% interval."""
    rivals = np.concatenate([each for name, each in found.items() if "pick" not in name], axis=1)
    everywhere = lead(found[method].mean(axis=0), rivals.mean(axis=0), spread)
    resampled = np.random.default_rng(0).integers(len(rivals), size=(200, len(rivals)))
    worst = everywhere.argmin()
    again = [lead(found[method][at].mean(axis=0), rivals[at].mean(axis=0), spread)[worst] for at in resampled]
    return f"{everywhere[worst]:+.1f} ± {2 * np.std(again):.1f} / {everywhere.mean():+.1f}"


def plot(results, file):
    figure = Figure(figsize=(3.3 * len(results), 6.6), layout="constrained")
    for column, (case, found) in zip(figure.subplots(2, len(results)).T, results.items(), strict=True):
        for spread, ax in enumerate(column, 1):
            for method, scores in found.items():
                mean, is_ours = scores.mean(axis=0), "pick" in method
                (line,) = ax.plot(mean[:, spread], mean[:, 0], "-" if is_ours else "x:", label=method)
                if is_ours:
                    ax.plot(*mean[QUALITIES.index(0.5), [spread, 0]], "o", color=line.get_color())
            ax.set(xlabel=SPREADS[spread - 1], ylabel="mean objective", title=case * (spread == 1))
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.savefig(file, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--plot", default="pick-quality.png")
    arguments = parser.parse_args()
    results = {case: curves(*data, arguments.draws) for case, data in cases(arguments.images).items()}
    columns = [(method, spread) for method in ("pick", f"pick, {ANSWERS} answers") for spread in (1, 2)]
    print_markdown(
        ["Judge", *(f"{method}: {SPREADS[spread - 1]}" for method, spread in columns)],
        [[case, *(leads(found, *column) for column in columns)] for case, found in results.items()],
    )
    plot(results, arguments.plot)


if __name__ == "__main__":
    main()
