"""When fits come, and how much of the budget each may use."""

from collections.abc import Iterable, Mapping
from itertools import accumulate

from ribs_qdhf.validation import check_count

Schedule = Iterable[int] | Mapping[int, int]


def paper_schedule(iterations: int) -> list[int]:
    """The QDHF paper's: at the start, and after 10%, 25% and 50% of the iterations."""
    return sorted({0, iterations // 10, iterations // 4, iterations // 2})


def plan_fits(schedule: Schedule | None, budget: int, iterations: int | None) -> dict[int, int]:
    """Returns, in order, the iteration of each fit and the judgments that may have been asked by its end."""
    if iterations is not None:
        check_count("iterations", iterations)
    if schedule is None:
        if iterations is None:
            raise ValueError("Pass iterations, the length of the run, or a schedule of your own.")
        schedule = paper_schedule(iterations)
    last = float("inf") if iterations is None else iterations - 1
    moments = sorted({check_count("An iteration in the schedule", moment, 0, last) for moment in schedule})
    if not isinstance(schedule, Mapping):
        return {moment: -(-budget * done // len(moments)) for done, moment in enumerate(moments, 1)}
    shares = [check_count("A number of judgments in the schedule", schedule[moment], 0) for moment in moments]
    if sum(shares) > budget:
        raise ValueError(f"The schedule asks for {sum(shares)} judgments, but the budget is {budget}.")
    return dict(zip(moments, accumulate(shares), strict=True))
