"""When fits come, and how much of the budget each may use."""

from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import NamedTuple

from ribs_qdhf.validation import check_count

Schedule = Iterable[int] | Mapping[int, int]

# The default: each fit's earliest and latest moment, in hundredths of the run.
_WINDOWS = [(0, 0), (1, 8), (2, 16), (4, 25), (8, 35), (15, 45), (30, 60), (50, 75)]
_FEWEST_PER_FIT = 10  # With a smaller share of the budget, every other fit is left out.


class PlannedFit(NamedTuple):
    """A fit comes at the iteration ``latest``, or from ``earliest`` on once the elites have moved.

    Attributes:
        judgments: How many may have been asked by its end, in all.
    """

    earliest: int
    latest: int
    judgments: int


def paper_schedule(iterations: int) -> list[int]:
    """The QDHF paper's: at the start, and after 10%, 25% and 50% of the iterations."""
    return sorted({0, iterations // 10, iterations // 4, iterations // 2})


def plan_fits(schedule: Schedule | None, budget: int, iterations: int | None) -> list[PlannedFit]:
    """Returns the fits in order."""
    if iterations is not None:
        check_count("iterations", iterations)
    if schedule is None:
        if iterations is None:
            raise ValueError("Pass iterations, the length of the run, or a schedule of your own.")
        if budget:
            windows = _WINDOWS[:: 1 if budget >= _FEWEST_PER_FIT * len(_WINDOWS) else 2]
            earliest = {
                iterations * last // 100: iterations * first // 100 for first, last in reversed(windows)
            }
            windows = [(earliest[latest], latest) for latest in sorted(earliest)]
            return _with_equal_shares(windows[:budget], budget)
        schedule = paper_schedule(iterations)
    last = float("inf") if iterations is None else iterations - 1
    moments = sorted({check_count("An iteration in the schedule", moment, 0, last) for moment in schedule})
    if not isinstance(schedule, Mapping):
        return _with_equal_shares([(moment, moment) for moment in moments], budget)
    shares = [check_count("A number of judgments in the schedule", schedule[moment], 0) for moment in moments]
    if sum(shares) > budget:
        raise ValueError(f"The schedule asks for {sum(shares)} judgments, but the budget is {budget}.")
    return list(map(PlannedFit, moments, moments, accumulate(shares), strict=True))


def _with_equal_shares(windows: list[tuple[int, int]], budget: int) -> list[PlannedFit]:
    return [PlannedFit(*window, -(-budget * done // len(windows))) for done, window in enumerate(windows, 1)]
