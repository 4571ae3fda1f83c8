"""What latent space illumination adds to a run: comparisons with best-of-n, and batches of prompts."""

from ribs_qdhf.experiments.images.batch import prompt_tasks, run_prompts
from ribs_qdhf.experiments.images.comparison import compare, report
from ribs_qdhf.experiments.images.metrics import gallery_metrics, print_metrics
from ribs_qdhf.experiments.images.prompts import read_prompts

__all__ = [
    "compare",
    "gallery_metrics",
    "print_metrics",
    "prompt_tasks",
    "read_prompts",
    "report",
    "run_prompts",
]
