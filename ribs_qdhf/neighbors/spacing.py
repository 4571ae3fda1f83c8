"""Keeps a fixed number of points apart: when there is one too many, the worse of the closest two goes."""

from typing import Any

import numpy as np

import ribs_qdhf.neighbors.point_index as near
import ribs_qdhf.neighbors.point_scan as scan
from ribs_qdhf.neighbors.simd import BLOCK, find_at_most, inlined, kernel

_MOST_AXES_FOR_BOXES = 6  # With more, boxes rule out so little that measuring every point is quicker.


class Spacing:
    """The points, each one's objective, and each one's nearest neighbour, in ``capacity`` slots."""

    _index: Any = None  # Made on first use. A copy makes its own, which must be aligned in memory.

    def __init__(self, capacity: int, measure_dim: int) -> None:
        self.count = 0
        self._points = np.zeros((measure_dim, capacity), np.float32)
        self._objective = np.zeros(capacity)
        self._gaps = np.full(-(-capacity // BLOCK) * BLOCK, -1, np.float32)
        self._nearest = np.zeros(capacity, np.int32)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_index"}

    @property
    def points(self) -> np.ndarray:
        """``(count, measure_dim)`` the points, as float32."""
        return self._points.T[: self.count]

    @property
    def objective(self) -> np.ndarray:
        """``(count,)`` each point's objective."""
        return self._objective[: self.count]

    @property
    def gaps(self) -> np.ndarray:
        """``(count,)`` the squared distance from each point to the nearest other one."""
        return self._gaps[: self.count]

    def offer(
        self, measures: np.ndarray, objective: np.ndarray, floor: float = -np.inf
    ) -> tuple[np.ndarray, ...]:
        """Offers points one after another. Those held whose objective is below ``floor`` are the first to go.

        Returns:
            The slots that changed, in order, and the number of the offered point that now holds each. Then,
            for each offered point, its status and value as pyribs defines them.
        """
        points = measures.astype(float).clip(-1e15, 1e15).T.astype(np.float32, order="C")  # No overflow.
        by_boxes = len(points) <= _MOST_AXES_FOR_BOXES
        self._index = self._index or (
            near.new_index(self._points, self._gaps)
            if by_boxes
            else scan.new_scan(self._points, self._gaps, self.count)
        )
        doomed = (self.objective < floor).nonzero()[0]
        if len(doomed) > 1:
            doomed = doomed[np.argsort(self._objective[doomed], kind="stable")]
        state = self._index, self._objective, self._nearest
        self.count, taken, status, value = (_offer_by_boxes if by_boxes else _offer_by_scan)(
            *state, self.count, points, objective.astype(float), np.append(doomed, -1), float(floor)
        )
        latest_first = status.nonzero()[0][::-1]
        slots, last = np.unique(taken[latest_first], return_index=True)
        return slots, latest_first[last], status, value


@inlined
def _place(
    objective: np.ndarray,
    nearest: np.ndarray,
    count: int,
    doomed: int,
    closest: tuple[np.float32, int],
    neighbour: tuple[np.float32, int],
    offered: float,
) -> tuple[int, int, float]:
    """The slot, status and value of an offered point.

    Args:
        doomed: The slot of the worst point below the floor, or -1.
        closest: The smallest gap among the points held, and its slot.
        neighbour: The offered point's gap, and the slot of its nearest.
    """
    (least_gap, crowded), (gap, rival) = closest, neighbour
    if doomed >= 0 and gap > 0:
        return doomed, 2, offered
    if gap <= least_gap:
        return rival, int(offered - objective[rival] > 0), offered - objective[rival]
    if count < len(objective):
        return count, 2, offered
    return crowded if objective[crowded] < objective[nearest[crowded]] else nearest[crowded], 2, offered


@inlined
def _skip_replaced(doomed: np.ndarray, at: int, objective: np.ndarray, floor: float) -> int:
    """Moves on to the next of ``doomed`` that is still below the floor, or to the -1 that ends them."""
    while doomed[at] >= 0 and objective[doomed[at]] >= floor:
        at += 1
    return at


@inlined
def _vacate(index: near.Index, nearest: np.ndarray, slot: int, orphans: np.ndarray) -> int:
    """Frees a slot. Lists the points whose nearest it was, marks them with -1, and returns their number."""
    near.remove(index, slot)
    count = 0
    for hit in range(near.reaching(index, near.look_from(index, index.points, slot), orphans)):
        other = near.unpack(orphans[hit])[1]
        if nearest[other] == slot:
            nearest[other], orphans[count] = -1, other
            count += 1
    return count


@inlined
def _attract(index: near.Index, nearest: np.ndarray, top: int, slot: int, keys: np.ndarray) -> None:
    """Links the points whose nearest is now the search's, in ``slot``. A tie goes to the lowest slot."""
    for hit in range(near.reaching(index, top, keys)):
        distance, other = near.unpack(keys[hit])
        if distance < index.radii[other] or slot < nearest[other]:
            nearest[other] = slot
            near.set_radius(index, other, distance)


@kernel
def _offer_by_boxes(
    index: near.Index,
    objective: np.ndarray,
    nearest: np.ndarray,
    count: int,
    new_points: np.ndarray,
    new_objective: np.ndarray,
    doomed: np.ndarray,
    floor: float,
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    capacity, offers = len(objective), len(new_objective)
    taken, status, value = np.empty(offers, np.int64), np.empty(offers, np.int32), np.empty(offers)
    unlinked, keys = np.empty(capacity, np.uint64), np.empty(capacity, np.uint64)
    least_gap, crowded, replaced = np.float32(0), -1, 0
    for new in range(offers):
        if not near.has_room(index):
            near.rebuild(index, count)
        if count == capacity and crowded < 0:
            least_gap, crowded = near.smallest_radius(index)
        gap, rival = near.nearest(index, near.look_from(index, new_points, new), np.int64(-1))
        replaced = _skip_replaced(doomed, replaced, objective, floor)
        slot, status[new], value[new] = _place(
            objective,
            nearest,
            count,
            doomed[replaced],
            (least_gap, crowded),
            (gap, rival),
            new_objective[new],
        )
        if not status[new]:
            continue
        taken[new], objective[slot], crowded = slot, new_objective[new], -1

        orphans = _vacate(index, nearest, slot, unlinked) if slot < count else 0
        count = max(count, slot + 1)
        top = near.look_from(index, new_points, new)
        _attract(index, nearest, top, slot, keys)
        near.insert(index, top, slot, gap)
        nearest[slot], unlinked[orphans] = -1 if rival == slot else rival, slot
        for hit in range(orphans + 1):
            other = np.int64(unlinked[hit])
            if nearest[other] < 0:
                gap, nearest[other] = near.nearest(index, near.look_from(index, index.points, other), other)
                near.set_radius(index, other, gap)
    return count, taken, status, value


@kernel
def _least_gap(table: scan.Scan, nearest: np.ndarray, count: int) -> tuple[np.float32, int]:
    """The smallest gap and its slot. That of a point marked -1 is only a lower bound, until it matters."""
    while True:
        gap, slot = scan.least(table.radii, count)
        if nearest[slot] >= 0:
            return gap, slot
        table.found[0] = slot
        scan.link(table, count, table.found[:1], nearest, table.distances[BLOCK:])


@kernel
def _offer_by_scan(
    table: scan.Scan,
    objective: np.ndarray,
    nearest: np.ndarray,
    count: int,
    new_points: np.ndarray,
    new_objective: np.ndarray,
    doomed: np.ndarray,
    floor: float,
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    capacity, offers, gaps, others = len(objective), len(new_objective), table.radii, table.others
    taken, status, value = np.empty(offers, np.int64), np.empty(offers, np.int32), np.empty(offers)
    least_gap, crowded, replaced = np.float32(0), -1, 0
    for new in range(offers):
        first = new - new % BLOCK
        if new == first:
            scan.look_from(table, min(capacity, count + BLOCK), new_points[:, first : first + BLOCK])
        distances = table.distances[new - first]
        for earlier in range(first, new):
            if status[earlier]:
                distances[taken[earlier]] = table.among[new - first, earlier - first]
        if count == capacity and crowded < 0:
            least_gap, crowded = _least_gap(table, nearest, count)
        replaced = _skip_replaced(doomed, replaced, objective, floor)
        neighbour = scan.least(distances, count)
        slot, status[new], value[new] = _place(
            objective, nearest, count, doomed[replaced], (least_gap, crowded), neighbour, new_objective[new]
        )
        if not status[new]:
            continue
        taken[new], objective[slot], crowded = slot, new_objective[new], -1

        for other in range(count):
            orphaned = nearest[other] == slot
            nearest[other], gaps[other] = (
                -1 if orphaned else nearest[other],
                (others[other] if orphaned else gaps[other]),
            )
        count, distances[slot] = max(count, slot + 1), np.inf
        scan.put(table, slot, new_points[:, new])
        for hit in range(find_at_most(distances, count, others, table.found)):
            other = table.found[hit]
            others[other] = max(distances[other], gaps[other])
            if distances[other] < gaps[other] or (distances[other] == gaps[other] and slot < nearest[other]):
                gaps[other], nearest[other] = distances[other], slot
        scan.settle(table, count, slot, distances, nearest)
    unlinked = np.flatnonzero(nearest[:count] < 0)
    for first in range(0, len(unlinked), BLOCK):
        scan.link(table, count, unlinked[first : first + BLOCK], nearest, table.distances)
    return count, taken, status, value
