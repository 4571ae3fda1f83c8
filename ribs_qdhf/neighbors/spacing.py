"""Keeps a fixed number of points apart: when there is one too many, the worse of the closest two goes."""

from typing import Any

import numpy as np

import ribs_qdhf.neighbors.point_index as near
from ribs_qdhf.neighbors.simd import inlined, kernel


class Spacing:
    """The points, each one's objective, and each one's nearest neighbour, in ``capacity`` slots."""

    _index: near.Index | None = (
        None  # Made on first use. A copy makes its own, which must be aligned in memory.
    )

    def __init__(self, capacity: int, measure_dim: int) -> None:
        self.count = 0
        self._points = np.zeros((measure_dim, capacity), np.float32)
        self._objective = np.zeros(capacity)
        self._gaps = np.zeros(capacity, np.float32)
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
        self._index = self._index or near.new_index(self._points, self._gaps)
        doomed = (self.objective < floor).nonzero()[0]
        if len(doomed) > 1:
            doomed = doomed[np.argsort(self._objective[doomed], kind="stable")]
        state = self._index, self._objective, self._nearest
        self.count, taken, status, value = _offer(
            *state, self.count, points, objective.astype(float), doomed, float(floor)
        )
        latest_first = status.nonzero()[0][::-1]
        slots, last = np.unique(taken[latest_first], return_index=True)
        return slots, latest_first[last], status, value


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
def _offer(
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
        status[new], value[new], slot = 2, new_objective[new], count
        while replaced < len(doomed) and objective[doomed[replaced]] >= floor:
            replaced += 1
        if replaced < len(doomed) and gap > 0:
            slot = doomed[replaced]
        elif gap <= least_gap:
            value[new] -= objective[rival]
            status[new], slot = value[new] > 0, rival
            if not status[new]:
                continue
        elif count == capacity:
            slot = crowded if objective[crowded] < objective[nearest[crowded]] else nearest[crowded]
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
