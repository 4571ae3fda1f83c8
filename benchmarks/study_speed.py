"""What a study costs beside its searches, at the usual size and ten times that.

Run `python -m benchmarks.study_speed` in the checkout.
"""

from functools import partial
from tempfile import TemporaryDirectory

from benchmarks.markdown import print_markdown
from benchmarks.timing import timed
from ribs_qdhf.experiments.study import Report, compare

METHODS = ["map-elites", "map-elites[emitter=iso-line]", "mepgd", "best-of-n"]


def row(joints, seeds=10):
    """The searches are short, so that the rest shows."""
    with TemporaryDirectory() as folder:
        study = partial(
            compare, "arm", METHODS, folder, sweep={"joints": joints}, seeds=seeds, iterations=100
        )
        whole, again = timed(study), timed(study)
        report = timed(lambda: Report(folder).write())
        pooled = timed(lambda: Report(folder, pool=["joints"] * (len(joints) > 1)).write())
        searches = [run["seconds"] for run in Report(folder).runs]
    each = (whole - report - sum(searches)) / len(searches)
    times = (f"{seconds:.1f} s" for seconds in (report, pooled, again))
    return [len(searches), f"{sum(searches):.1f} s", f"{1000 * each:.0f} ms", *times]


if __name__ == "__main__":
    row([10], seeds=1)  # Compiles the kernels.
    print_markdown(
        ["Runs", "Searching", "Each run's files", "The report", "Pooled", "Repeating the finished study"],
        [row([10]), row(range(10, 20))],
    )
