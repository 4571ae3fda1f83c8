"""QDHF against best-of-n with the CPPN and real CLIP, on the example prompts. Repeat the command to resume.

python -m benchmarks.lsi_diversity --out runs/lsi-diversity
"""

import argparse
import csv
from pathlib import Path

from ribs_qdhf.experiments.images import run_prompts
from ribs_qdhf.experiments.tasks import TaskSpec

PROMPTS = Path(__file__).parents[1] / "examples/prompts.txt"
# It is neither the judge nor the source of the features, so the search never sees it.
OTHER_MODEL = "microsoft/resnet-50"


def print_row(name, best, ours):
    best, ours = (
        {key: float(row[key]) for key in ("clip_score", "mean_pd", "other_mean_pd")} for row in (best, ours)
    )
    distances = (
        f"{best[key]:.3f} | {ours[key]:.3f} | {ours[key] / best[key]:.2f}× |" for key in list(best)[1:]
    )
    print(f"| {name} | {best['clip_score']:.1f} | {ours['clip_score']:.1f} |", *distances)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--prompts", type=Path, default=PROMPTS)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()

    spec = TaskSpec("lsi", {"generator": "cppn"})
    means = run_prompts(spec, given.prompts, given.out, {"seed": given.seed}, other_model=OTHER_MODEL)
    rows = list(csv.DictReader((given.out / "prompts.csv").read_text(encoding="utf-8").splitlines()))
    print(
        "| Prompt | CLIP score: best-of-n | QDHF |",
        *(f"{model}: best-of-n | QDHF | Ratio |" for model in ("DINOv2", "ResNet-50")),
    )
    for best, ours in zip(rows[::3], rows[2::3], strict=True):
        print_row(ours["prompt"], best, ours)
    print_row("Mean", means[0], means[2])
