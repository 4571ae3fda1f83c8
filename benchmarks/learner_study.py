"""The default method against the paper's: by budget, and with each idea taken out.

Run `python -m benchmarks.learner_study` in the checkout. It skips the runs that are finished.
"""

from unittest import mock

import numpy as np
from matplotlib.figure import Figure

from benchmarks.markdown import print_markdown
from benchmarks.paper_tables import arguments, case, study
from ribs_qdhf import LearnedMeasureArchive, TripletMeasure
from ribs_qdhf.schedulers.schedule import paper_schedule

ALL, ARCHIVE = "all_solutions_qd_score", "archive_solutions_qd_score"
MODULE = "benchmarks.learner_study"
METHODS = ("qdhf", "qdhf-paper")
BUDGETS = (25, 50, 100, 300, 1000, 3000)
CLUTTERED, SCROLL = "benchmarks.development_tasks:Cluttered", "benchmarks.development_tasks:Scroll"
SETTINGS = {
    "Arm, 100": ("arm", {"judgments": 100}),
    "Arm, 1,000, 20% flipped": ("arm", {"noise": 0.2}),
    "Maze, 200": ("maze", {}),
    "Cluttered, 1,000": (CLUTTERED, {}),
    "Scroll, 1,000": (SCROLL, {}),
}


def random_triplets(parts):
    return parts.learned(parts.spread(), active=False)


def no_variety(parts):
    """The default, to be run with the choice of varied batches patched out."""
    return parts.learned(parts.spread())


def default_but(**options):
    return TripletMeasure("auto", decisive=True, **options)


def two_axes(parts):
    return parts.learned(parts.spread(measure_dim=2))


def no_error_rate(parts):
    return parts.learned(parts.spread(model=default_but(error_rate=0)))


def no_relevance(parts):
    return parts.learned(parts.spread(model=default_but(sparse=False)))


def linear_only(parts):
    return parts.learned(parts.spread(model=default_but(nonlinear=False)))


def grid_archive(parts):
    return parts.learned(LearnedMeasureArchive(dims=(50, 50), **parts.archive_options(learned=True)))


def uniform_parents(parts):
    return parts.learned(parts.spread(selection="uniform"))


def fixed_schedule(parts):
    return parts.learned(parts.spread(), schedule=paper_schedule(parts.settings.iterations))


def no_reserve(parts):
    return parts.learned(parts.spread(reserve=0))


def late_fit(parts, **options):
    """The answers come at the start and near the end, which leaves little time to refill the archive."""
    return parts.learned(parts.spread(**options), schedule=[0, parts.settings.iterations - 10])


def late_fit_no_reserve(parts):
    return late_fit(parts, reserve=0)


ABLATIONS = [
    random_triplets,
    no_variety,
    two_axes,
    no_error_rate,
    no_relevance,
    linear_only,
    grid_archive,
    uniform_parents,
    fixed_schedule,
    no_reserve,
]


def pair(row):
    return " / ".join(f"{row[score]:.1f} ± {row[score + '_ci95']:.1f}" for score in (ALL, ARCHIVE))


def by_budget(args):
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    axes = figure.subplots(1, 2)
    for method in METHODS:
        rows = study([case("arm", method, judgments=n if n != 1000 else None) for n in BUDGETS], args)
        print_markdown([method, *BUDGETS], [["all / archive", *map(pair, rows)]])
        for ax, score, title in zip(
            axes, (ALL, ARCHIVE), ("all solutions", "archive solutions"), strict=True
        ):
            mean, half = np.array([[row[score], row[score + "_ci95"]] for row in rows]).T
            ax.errorbar(BUDGETS, mean, half, marker="o", capsize=3, label=method)
            ax.set(xscale="log", xlabel="judgments", ylabel=f"QD score, {title}")
            ax.set_xticks(BUDGETS, BUDGETS)
    axes[0].legend()
    figure.savefig(args.out / "judgments.png", dpi=90)


def same_items_allowed():
    return mock.patch("ribs_qdhf.feedback.triplet_choice._varied", lambda ranked, count: ranked[:count])


def variety_with_few_answers(args):
    (varied,) = study([case(CLUTTERED, "qdhf", judgments=200)], args)
    with same_items_allowed():
        (plain,) = study([case(CLUTTERED, f"{MODULE}:no_variety", judgments=200)], args, spread=False)
    print_markdown(["Cluttered, 200", "qdhf", "no_variety"], [["all / archive", pair(varied), pair(plain)]])


def reserve_after_a_late_fit(args):
    names = ["late_fit", "late_fit_no_reserve"]
    rows = study([case("arm", f"{MODULE}:{name}", judgments=200) for name in names], args)
    print_markdown(["Arm, 200", *names], [["all / archive", *map(pair, rows)]])


def by_idea(args):
    def row(method, **options):
        cases = [case(task, method, **overrides) for task, overrides in SETTINGS.values()]
        return [method.rpartition(":")[2], *map(pair, study(cases, args, **options))]

    table = [row(method) for method in METHODS]
    args.seeds = max(1, args.seeds // 2)  # These are most of the runs.
    for ablation in ABLATIONS:
        name = f"{MODULE}:{ablation.__name__}"
        if ablation is no_variety:
            with same_items_allowed():
                table.append(row(name, spread=False))
        else:
            table.append(row(name))
        print(*table[-1], flush=True)
    print_markdown(["", *SETTINGS], table)


if __name__ == "__main__":
    args = arguments(__doc__)
    by_budget(args)
    variety_with_few_answers(args)
    reserve_after_a_late_fit(args)
    by_idea(args)
