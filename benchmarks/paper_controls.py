"""Our method beside its controls, and the steps that lead to it from the QDHF paper's.

Run `python -m benchmarks.paper_controls` in the checkout. It skips the runs that are finished.
"""

from benchmarks.learner_study import pair
from benchmarks.markdown import print_markdown
from benchmarks.paper_tables import arguments, case, study
from ribs_qdhf import TripletMeasure
from ribs_qdhf.experiments.study import Report

METHODS = [
    "qdhf-paper",
    "benchmarks.paper_controls:our_learner",
    "benchmarks.learner_study:uniform_parents",
    "qdhf",
    "no-judgments",
    "oracle",
]


def our_learner(parts):
    """Our model, choice of triplets and times of fitting, in the paper's grid."""
    return parts.learned(parts.paper_grid(lambda axes, seed: TripletMeasure(axes, decisive=True)))


if __name__ == "__main__":
    args = arguments(__doc__)
    columns = [study([case(task, method) for method in METHODS], args) for task in ("arm", "maze")]
    print_markdown(
        ["All / archive", "Arm", "Maze"],
        [[name.rpartition(":")[2], *map(pair, rows)] for name, *rows in zip(METHODS, *columns, strict=True)],
    )
    Report(args.out, against="qdhf").write()
