"""The table and pictures of `lsi_diversity`, with a check of what each image shows."""

import json
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
import transformers
from scipy.stats import wilcoxon

from benchmarks.markdown import print_markdown

LABELLER = "google/siglip-base-patch16-224"  # It plays no part in the search.
CLASSES = [
    "an airplane",
    "a car",
    "a bird",
    "a cat",
    "a deer",
    "a dog",
    "a frog",
    "a horse",
    "a ship",
    "a truck",
]
CURVES = {"pick": "Picks from random images", "judged pick": "The same, with as many answers"}
SHOWN = ["best-of-n", "varied-pick", "qdhf"]


def labeller():
    """Returns a function that names the class that an image is most like."""
    model = transformers.AutoModel.from_pretrained(LABELLER)
    processor = transformers.AutoProcessor.from_pretrained(LABELLER)
    words = processor(
        text=[f"a photo of {name}" for name in CLASSES], padding="max_length", return_tensors="pt"
    )
    with torch.inference_mode():
        texts = torch.nn.functional.normalize(model.get_text_features(**words).pooler_output)

    @torch.inference_mode()
    def label(image):
        pixels = processor(images=image, return_tensors="pt")
        return CLASSES[(model.get_image_features(**pixels).pooler_output @ texts.T).argmax()]

    return label


def read(out):
    """A row for each gallery, with its score and distances set against best-of-n's in that cell."""
    label, cells = labeller(), []
    label_once = cache(lambda pixels, shape: label(np.frombuffer(pixels, np.uint8).reshape(shape).copy()))
    for path in sorted(out.glob("*.npz")):
        saved = np.load(path)
        if not (labelled := path.with_suffix(".csv")).exists():
            cell = pd.DataFrame(json.loads(str(saved["rows"]))).set_index("method")
            for method in cell.index.intersection(saved.files):
                labels = [label_once(image.tobytes(), image.shape) for image in saved[method]]
                cell.loc[method, "on_topic"] = labels.count(cell.subject[method]) / len(labels)
            cell.to_csv(labelled)
        cell = pd.read_csv(labelled, index_col="method")
        best = cell.loc["best-of-n"]
        cell["gain"] = cell.clip_score - best.clip_score
        cell["ratio"], cell["judged_ratio"] = (
            cell.other_mean_pd / best.other_mean_pd,
            cell.mean_pd / best.mean_pd,
        )
        # How far a gallery lies beyond the better curve, at its own score.
        curves = [curve_of(cell, name) for name in CURVES]
        cell["beyond"] = cell.ratio - np.max([np.interp(cell.gain, x.gain, x.ratio) for x in curves], axis=0)
        cells.append(cell.reset_index())
    return pd.concat(cells)


def curve_of(rows, name):
    return rows[rows.index.str.match(f"{name} 0|best-of-n")].sort_values("gain")


def print_tables(rows):
    def figures(group):
        return [
            f"{group.clip_score.mean():.1f} ({group.gain.mean():+.1f})",
            f"{group.other_mean_pd.mean():.3f} ({group.ratio.mean():.2f}×)",
            f"{group.judged_ratio.mean():.2f}×",
            f"{group.on_topic.mean():.0%}",
        ]

    columns = ["CLIP score", "ResNet-50 distance", "DINOv2 distance", "On topic"]
    labelled, ours = rows.dropna(subset="on_topic"), rows[rows.method == "qdhf"]
    by_method = labelled.groupby("method", sort=False)
    print_markdown(["Method", *columns], [[name, *figures(group)] for name, group in by_method])
    by_prompt = labelled[labelled.method.isin(SHOWN)].groupby(["subject", "method"], sort=False)
    print_markdown(["Prompt", "Method", *columns], [[*names, *figures(group)] for names, group in by_prompt])
    print(
        f"qdhf lies beyond both curves in {(ours.beyond > 0).sum()} of {len(ours)} runs, by a mean of "
        f"{ours.beyond.mean():.3f} in the ratio (signed-rank p = {wilcoxon(ours.beyond).pvalue:.2g})."
    )


def plot_curves(rows, path):
    means = rows.groupby("method")[["clip_score", "other_mean_pd", "gain"]].mean()
    figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
    best = means.loc["best-of-n"]
    axes.axvspan(best.clip_score - 1, best.clip_score + 1, color="0.93", label="Within 1 of best-of-n")
    axes.axhline(1.2 * best.other_mean_pd, color="0.6", linestyle=":", label="1.2 times its distance")
    for name, label in CURVES.items():
        curve = curve_of(means, name)
        axes.plot(curve.clip_score, curve.other_mean_pd, ".-", label=label)
    for name, point in means[~means.index.str.contains("pick 0")].iterrows():
        place = point.clip_score, point.other_mean_pd
        axes.plot(*place, "o", color="C3" if name.split(",")[0] == "qdhf" else "0.2")
        side = {"xytext": (6, 0)} if name in SHOWN else {"xytext": (-6, 0), "ha": "right"}
        axes.annotate(name, place, textcoords="offset points", va="center", **side)
    axes.set(xlabel="Mean CLIP score", ylabel="Mean pairwise distance, by ResNet-50")
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=120)


def plot_galleries(out, rows, path):
    """Every image of the first seed's galleries."""
    first = rows[rows.seed == rows.seed.min()].set_index(["subject", "method"])
    subjects = first.index.unique("subject")
    size = 3 * len(SHOWN), 3.2 * len(subjects)
    figure, grid = plt.subplots(len(subjects), len(SHOWN), figsize=size, layout="constrained", squeeze=False)
    for subject, line in zip(subjects, grid, strict=True):
        saved = np.load(out / f"{subject} {first.seed.min()}.npz")
        for method, axes in zip(SHOWN, line, strict=True):
            row = first.loc[subject, method]
            axes.imshow(
                np.vstack([np.hstack(five) for five in np.split(saved[method], 5)]), interpolation="bicubic"
            )
            title = f"{method}: {subject}\nscore {row.clip_score:.1f}, distance {row.other_mean_pd:.2f}"
            axes.set_title(title, fontsize=10)
            axes.axis("off")
    figure.savefig(path, dpi=110)


def report(out):
    rows = read(out)
    print_tables(rows)
    plot_curves(rows, out / "lsi-curves.png")
    plot_galleries(out, rows, out / "lsi-galleries.jpg")
