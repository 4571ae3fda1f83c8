"""Studies: many runs, and the tables, tests and plots that compare them."""

from ribs_qdhf.experiments.study.cases import Case
from ribs_qdhf.experiments.study.folder import Row, read_metrics
from ribs_qdhf.experiments.study.report import Report
from ribs_qdhf.experiments.study.running import compare, run_study

__all__ = ["Case", "Report", "Row", "compare", "read_metrics", "run_study"]
