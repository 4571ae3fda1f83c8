"""Galleries from a real diffusion model: the search beside picks from random images, at equal budgets.

python -m benchmarks.lsi_diversity --out runs/lsi-diversity

It needs sentencepiece. Repeat the command to resume.
The settings were chosen on a car, a bird, a ship and a cat, with another seed.
"""

import argparse
import itertools
import json
from functools import partial
from pathlib import Path

import numpy as np

import qd_envs
from benchmarks.lsi_report import report
from ribs_qdhf.experiments.images.metrics import gallery_metrics
from ribs_qdhf.experiments.images.random_galleries import best_random, varied_pick
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.picking.picks import Items
from ribs_qdhf.rows import take

MODELS = {"generator": "google/ddpm-cifar10-32"}
# It is neither the judge nor the source of the features, so the search never sees it.
OTHER_MODEL = "microsoft/resnet-50"
SUBJECTS = ["an airplane", "a frog", "a horse"]
SEARCHES = {
    "qdhf": {"method": "qdhf"},
    "qdhf, all random": {"method": "qdhf", "initial": 600, "iterations": 1, "min_quantile": 0.92},
}
PICK_QUALITIES = [0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6]


def galleries(task, seed):
    """Yields each method's name and gallery. All render the same number of images."""
    budget = Settings.for_task(task).evaluations
    settings = Settings.for_task(task, seed=seed, method="best-of-n", initial=budget, iterations=1)
    count, pool = settings.capacity, best_random(task, settings, budget)
    yield "best-of-n", take(pool, slice(count))
    yield "random", take(pool, np.random.default_rng(seed).choice(len(pool["objective"]), count, False))
    yield "varied-pick", varied_pick(pool, count)

    def judge(*sides):
        return task.judge(*({"solution": pool["solution"][side["solution"]]} for side in sides))

    items = partial(Items, pool["features"], pool["objective"], count)
    learned = items(0.5).learn(items(0.5).learner(judge, None, seed), settings.judgments).model
    for name, model in [("pick", None), ("judged pick", learned)]:
        for quality in PICK_QUALITIES:
            yield f"{name} {quality}", take(pool, items(quality).picked(model))
    for name in SEARCHES:
        yield name, Run(task, Settings.for_task(task, seed=seed, **SEARCHES[name])).finish().elites()


def measure(out, subjects, seeds):
    task = other = None
    for subject, seed in itertools.product(subjects, seeds):
        if (path := out / f"{subject} {seed}.npz").exists():
            continue
        prompt = f"a photo of {subject}"
        task = task.with_prompt(prompt) if task else qd_envs.make_task("lsi", prompt=prompt, **MODELS)
        task.use_folder(out)  # So the prompts share their random images.
        other = other or task.load_similarity(OTHER_MODEL)
        rows, images = [], {}
        for method, gallery in galleries(task, seed):
            rows.append({"subject": subject, "seed": seed, "method": method})
            rows[-1] |= gallery_metrics(task, gallery, other)
            if not method[-1].isdigit():  # Points on a curve are neither shown nor labelled.
                order = np.argsort(-gallery["objective"])
                images[method] = np.array([task.render(latent) for latent in gallery["solution"][order]])
        np.savez_compressed(path, rows=json.dumps(rows), **images)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--subjects", nargs="+", default=SUBJECTS, help="Of CIFAR-10, with their article.")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    given = parser.parse_args()
    measure(given.out, given.subjects, given.seeds)
    report(given.out)
