"""What latent space illumination adds to a run: comparisons with best-of-n, and batches of prompts."""

from ribs_qdhf.experiments.images.batch import prompt_tasks, run_prompts
from ribs_qdhf.experiments.images.comparison import report
from ribs_qdhf.experiments.images.metrics import gallery_metrics
from ribs_qdhf.experiments.images.prompts import read_prompts

__all__ = ["gallery_metrics", "prompt_tasks", "read_prompts", "report", "run_prompts"]
