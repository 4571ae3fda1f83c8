"""Our method beside its controls and today's baselines, and the steps to it from the QDHF paper's.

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
BASELINES = [
    *(("map-elites", emitter) for emitter in (None, "iso-line", "cma-me", "cma-mae")),
    ("cvt-map-elites", None),
    ("dns", None),
]


def our_learner(parts):
    """Our model, choice of triplets and times of fitting, in the paper's grid."""
    return parts.learned(parts.paper_grid(lambda axes, seed: TripletMeasure(axes, decisive=True)))


if __name__ == "__main__":
    args = arguments(__doc__, seeds=10)
    for methods in ([(method, None) for method in METHODS], BASELINES):
        arm, maze = ([case(task, name, emitter=kind) for name, kind in methods] for task in ("arm", "maze"))
        rows = zip(arm, study(arm, args), study(maze, args), strict=True)
        print_markdown(["All / archive", "Arm", "Maze"], [[c.label, *map(pair, both)] for c, *both in rows])
    Report(args.out, against="qdhf").write()
