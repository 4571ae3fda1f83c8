"""What a study costs beside its searches, at the usual size and ten times that.

Run `python -m benchmarks.study_speed` in the checkout.
"""

from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
from ribs.archives import DNSArchive

from benchmarks.markdown import print_markdown
from benchmarks.timing import run_sections, seconds, timed
from ribs_qdhf.experiments.methods.stock import QuickDNSArchive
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
    times = (f"{time:.1f} s" for time in (report, pooled, again))
    return [len(searches), f"{sum(searches):.1f} s", f"{1000 * each:.0f} ms", *times]


def studies():
    row([10], seeds=1)  # Compiles the kernels.
    print_markdown(
        ["Runs", "Searching", "Each run's files", "The report", "Pooled", "Repeating the finished study"],
        [row([10]), row(range(10, 20))],
    )


def dns():
    """The scores that Dominated Novelty Search works out for each batch, against pyribs' own."""
    rng, rows = np.random.default_rng(0), []
    for count, axes in [(260, 2), (2600, 2), (2600, 5)]:
        given = rng.random((count, axes)), rng.random(count)
        options = {"solution_dim": 1, "measure_dim": axes, "capacity": count, "k_neighbors": 3}
        stock, ours = (
            seconds(partial(kind(**options).compute_dns, *given)) for kind in (DNSArchive, QuickDNSArchive)
        )
        rows.append([count, axes, f"{1000 * ours:.2f} ms", f"{stock / ours:.0f}"])
    print_markdown(["Solutions", "Axes", "Ours", "Times as fast as pyribs"], rows)


if __name__ == "__main__":
    run_sections(__doc__, studies, dns)
