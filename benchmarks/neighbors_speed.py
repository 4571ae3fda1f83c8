"""Times the hand-written neighbour searches against SciPy and plain Numba loops that give the same results.

python -m benchmarks.neighbors_speed [novelty] [spacing]
"""

from functools import partial

import numpy as np
from numba import njit
from scipy.spatial import KDTree

from benchmarks.markdown import print_markdown
from benchmarks.timing import cpu_timed, run_sections
from ribs_qdhf.neighbors import DistanceLists, Spacing

BATCH, NEIGHBORS = 64, 20


@njit
def measure(axes, point, wrap, out):
    out[:] = 0
    for axis in range(len(axes)):
        for other in range(len(out)):
            gap = abs(axes[axis, other] - point[axis])
            gap = min(gap, np.float32(1) - gap) if wrap else gap
            out[other] += gap * gap


@njit
def list_nearest(axes, own, wrap, squares, nearest):
    measure(axes, axes[:, own], wrap, squares)
    squares[own], nearest[:] = np.inf, np.inf
    for square in squares:
        if square < nearest[-1]:
            insert(nearest, square)


@njit
def insert(nearest, square):
    at = len(nearest) - 1
    while at and nearest[at - 1] > square:
        nearest[at], at = nearest[at - 1], at - 1
    nearest[at] = square


@njit
def plain_novelty(axes, lists, slots, new, wrap):
    """Replaces the points in ``slots``, and makes afresh only the lists that lost a neighbour."""
    squares, stale = np.empty(len(lists), np.float32), lists[:, 0] == np.inf
    for row, slot in enumerate(slots):
        measure(axes, axes[:, slot], wrap, squares)
        stale |= squares <= lists[:, -1]
        axes[:, slot] = new[row]
        measure(axes, new[row], wrap, squares)
        for other in range(len(lists)):
            if squares[other] < lists[other, -1]:
                insert(lists[other], squares[other])
    for own in np.flatnonzero(stale):
        list_nearest(axes, own, wrap, squares, lists[own])
    return np.sqrt(lists).sum(axis=1) / lists.shape[1]


def novelty_row(name, count, axes, levels):
    """One batch comes and one goes, and then every point's novelty is read."""
    rng, wrap = np.random.default_rng(0), levels is not None
    points = (
        rng.integers(levels, size=(count, axes)) / levels if wrap else rng.random((count, axes))
    ).astype("f")
    batches = [
        (np.sort(rng.choice(count, BATCH, replace=False)), rng.permuted(points, axis=0)[:BATCH])
        for _ in range(5)
    ]
    ours, columns, lists = (
        DistanceLists(axes, NEIGHBORS, wrap),
        points.T.copy(),
        np.full((count, NEIGHBORS), np.inf, "f"),
    )
    everyone = ours.add(points)

    def by_lists(slots, new):
        ours.remove(slots)
        ours.add(new)
        return ours.mean_distances(everyone)

    def by_tree(slots, new):
        points[slots] = new
        return KDTree(points, boxsize=1 if wrap else None).query(points, NEIGHBORS + 1)[0][:, 1:].mean(axis=1)

    ways = [by_lists, by_tree, partial(plain_novelty, columns, lists, wrap=wrap)]
    results = [way(*batches[0]) for way in ways]
    np.testing.assert_allclose(results[1:], [results[0]] * 2, rtol=1e-4)
    own, *peers = (min(cpu_timed(way, *batch) for batch in batches[1:]) for way in ways)
    return [name, f"{count:,}", f"{own * 1e3:.2f}", *(f"{peer / own:.0f}×" for peer in peers)]


def novelty():
    kinds = [("2 axes", 2, None), ("5 circular axes of 4 values", 5, 4)]
    rows = [novelty_row(name, count, *kind) for name, *kind in kinds for count in (3000, 30_000)]
    print_markdown(["Measure", "Points", "Ours, ms a batch", "SciPy's KDTree", "A plain Numba loop"], rows)


@njit
def link(axes, own, squares, gaps, nearest):
    measure(axes, axes[:, own], False, squares)
    squares[own] = np.inf
    nearest[own] = squares.argmin()
    gaps[own] = squares[nearest[own]]


@njit
def plain_spacing(axes, objective, gaps, nearest, new, new_objective):
    """Offers points to a full archive. The worse of the closest two goes."""
    squares, crowded = np.empty(len(gaps), np.float32), gaps.argmin()
    for row in range(len(new)):
        measure(axes, new[row], False, squares)
        slot = squares.argmin()
        if squares[slot] > gaps[crowded]:
            slot = crowded if objective[crowded] < objective[nearest[crowded]] else nearest[crowded]
        elif new_objective[row] <= objective[slot]:
            continue
        axes[:, slot], objective[slot], squares[slot] = new[row], new_objective[row], np.inf
        orphans = np.flatnonzero(nearest == slot)
        for other in range(len(gaps)):
            if squares[other] < gaps[other]:
                gaps[other], nearest[other] = squares[other], slot
        nearest[slot] = squares.argmin()
        gaps[slot] = squares[nearest[slot]]
        for other in orphans:
            link(axes, other, squares, gaps, nearest)
        crowded = gaps.argmin()


def spacing_row(count, axes):
    rng = np.random.default_rng(0)
    ours = Spacing(count, axes)
    while ours.count < count:
        ours.offer(rng.random((count, axes)), rng.random(count))
    columns, objective, gaps = ours.points.T.copy(), ours.objective.copy(), ours.gaps.copy()
    nearest, squares = np.empty(count, np.int64), np.empty(count, "f")
    for own in range(count):
        link(columns, own, squares, gaps, nearest)
    batches = [(rng.random((BATCH, axes), "f"), rng.random(BATCH)) for _ in range(20)]
    times = [
        min(cpu_timed(offer, *batch) for batch in batches)
        for offer in (ours.offer, partial(plain_spacing, columns, objective, gaps, nearest))
    ]
    np.testing.assert_array_equal(np.sort(objective), np.sort(ours.objective))
    return [axes, f"{count:,}", f"{times[0] * 1e3:.2f}", f"{times[1] / times[0]:.1f}×"]


def spacing():
    rows = [spacing_row(count, axes) for axes in (2, 6, 8, 32) for count in (2500, 25_000)]
    print_markdown(["Axes", "Elites", "Ours, ms a batch", "A plain Numba loop"], rows)


if __name__ == "__main__":
    run_sections(__doc__, novelty, spacing)
