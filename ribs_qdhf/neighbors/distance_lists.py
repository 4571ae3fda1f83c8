"""Keeps every point's nearest distances exact as points come and go.

Equal points, which discrete measures and neutral mutations make common, share a site. Each site has a sorted
list of its smallest squared distances, a little longer than novelty needs. A change takes one pass over the
sites, and edits only the lists that it falls within. A list that runs short is made afresh.

A kernel's ``state`` is ``(points, lists, lengths, reach, novelty, copies)``, each over a multiple of
``BLOCK`` sites:
    points: ``(1 + dim, sites)``. The first row is infinity for an empty site, and otherwise 0.
    lists: ``(sites, width + 2)``, each between a -1 and an infinity.
    lengths: How many entries each list has. Infinities follow them.
    reach: Each list has every point that is nearer than this. It is -1 for an empty site.
    novelty: The mean distance to the nearest neighbours, or -1 if it is out of date.
    copies: How many points are there.
"""

import numpy as np

from ribs_qdhf.neighbors.simd import (
    BLOCK,
    LIST_STEP,
    aligned_floats,
    count_at_most,
    find_at_most,
    inlined,
    kernel,
    lower,
    measure_block,
    shift,
    sum_roots,
)

Arrays = tuple[np.ndarray, ...]
_SPARE_ENTRIES = 8


class DistanceLists:
    """Points in numbered slots, and each one's distances to its nearest ``neighbors``.

    With ``wrap`` the points lie in the unit box, each of whose axes is a circle.
    """

    def __init__(self, dim: int, neighbors: int, wrap: bool) -> None:
        self.count = 0
        self._neighbors, self._wrap = neighbors, wrap
        width = -(-(neighbors + _SPARE_ENTRIES) // LIST_STEP) * LIST_STEP
        self._points = np.empty((1 + dim, 0), np.float32)
        self._lists = np.empty((0, width + 2), np.float32)
        self._reach, self._novelty = np.empty(0, np.float32), np.empty(0, np.float32)
        self._lengths, self._copies = np.empty(0, np.int32), np.empty(0, np.int32)
        self._sites = np.empty(0, np.int64)  # Of each slot, or -1.

    @property
    def in_use(self) -> np.ndarray:
        """``(slots,)`` whether each holds a point."""
        return self._sites >= 0

    @property
    def points(self) -> np.ndarray:
        """``(slots, dim)``, with zeros in the empty slots."""
        return np.where(self.in_use, self._points[1:, self._sites], 0).T

    def add(self, points: np.ndarray) -> np.ndarray:
        """Puts ``(n, dim)`` finite points in the first empty slots, and returns those."""
        self.count += len(points)
        if self.count > len(self._sites):
            self._grow(-(-(self.count - len(self._sites)) // BLOCK) * BLOCK)
        return _add_points(self._state, self._wrap, self._sites, points.astype(np.float32, order="C"))

    def remove(self, slots: np.ndarray) -> None:
        """Empties slots that are in use."""
        _remove_points(self._state, self._wrap, self._neighbors, self._sites[slots])
        self._sites[slots] = -1
        self.count -= len(slots)

    def mean_distances(self, slots: np.ndarray) -> np.ndarray:
        """From each of these points to its neighbours."""
        _update_novelty(self._lists, self._novelty, min(self._neighbors, self.count - 1))
        return self._novelty[self._sites[slots]]

    def share_beaten(self, slots: np.ndarray, objective: np.ndarray) -> np.ndarray:
        """For each of these points, the share of its neighbours among them that it beats, or 1 with none."""
        return _share_beaten(self._state, self._wrap, self._neighbors, self._sites[slots], objective)

    @property
    def _state(self) -> Arrays:
        return self._points, self._lists, self._lengths, self._reach, self._novelty, self._copies

    def _grow(self, extra: int) -> None:
        rows, sites = self._points.shape
        points = aligned_floats(rows * (sites + extra)).reshape(rows, -1)
        points[:, :sites], points[0, sites:] = self._points, np.inf
        self._points = points
        self._lists = np.pad(self._lists, [(0, extra), (0, 0)], constant_values=np.inf)
        self._lists[:, 0] = -1
        self._reach = np.pad(self._reach, (0, extra), constant_values=-1)
        self._lengths = np.pad(self._lengths, (0, extra), constant_values=self._neighbors)
        self._novelty, self._copies = np.pad(self._novelty, (0, extra)), np.pad(self._copies, (0, extra))
        self._sites = np.pad(self._sites, (0, extra), constant_values=-1)


@inlined
def _scan(points: np.ndarray, top: int, wrap: bool, site: int, out: np.ndarray) -> None:
    """The squared distances from one site to the first ``top``. Empty ones are infinitely far."""
    if wrap:
        for start in range(0, top, BLOCK):
            measure_block(points, len(points), points.shape[1], True, site, start, out)
    else:
        for start in range(0, top, BLOCK):
            measure_block(points, len(points), points.shape[1], False, site, start, out)


@inlined
def _insert(lists: np.ndarray, site: int, distance: np.float32) -> None:
    for at in range(lists.shape[1] - 1 - LIST_STEP, 0, -LIST_STEP):
        shift(lists, site * lists.shape[1] + at, -1, distance)


@inlined
def _make_list(
    state: Arrays, top: int, site: int, distances: np.ndarray, found: np.ndarray, few: np.ndarray
) -> None:
    _, lists, lengths, reach, novelty, copies = state
    width = lists.shape[1] - 2
    # Split the sites into groups. If `width` groups have a point within some limit, besides the site's own
    # group, the list ends within it.
    groups = -(-2 * width // BLOCK) * BLOCK
    for first in range(0, groups, BLOCK):
        for group in range(BLOCK):
            few[np.uint64(first + group)] = np.inf
        for start in range(first, top, groups):
            lower(few, first, distances, start)
    enough = 0
    for group in range(groups):
        found[np.uint64(enough)] = group
        enough += count_at_most(few, groups, few[group]) > width
    limit = np.float32(np.inf)
    for at in range(enough):
        limit = min(limit, few[found[at]])

    for at in range(width):
        lists[site, at + 1] = limit
    for hit in range(find_at_most(distances, top, np.nextafter(limit, np.float32(-1)), found)):
        other = found[hit]
        for _ in range(min(copies[other] - (other == site), width)):
            _insert(lists, site, distances[other])
    lengths[site], reach[site], novelty[site] = width, lists[site, width], -1


@kernel
def _scratch(state: Arrays) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """How many sites to scan, and room for their distances, a list of sites, and a few of the distances."""
    top = sites = state[0].shape[1]
    while top and state[0][0, top - 1]:
        top -= 1
    groups = 2 * state[1].shape[1] + BLOCK
    found = np.empty(sites + groups, np.uint32)
    return -(-top // BLOCK) * BLOCK, aligned_floats(sites), found, aligned_floats(groups)


@kernel
def _add_points(state: Arrays, wrap: bool, sites: np.ndarray, new: np.ndarray) -> np.ndarray:
    points, lists, lengths, reach, novelty, copies = state
    top, distances, found, few = _scratch(state)
    slots, slot, free, width = np.empty(len(new), np.int64), 0, 0, lists.shape[1] - 2
    for row in range(len(new)):
        while sites[np.uint64(slot)] >= 0:
            slot += 1
        while copies[np.uint64(free)]:
            free += 1
        site, top = free, max(top, (free // BLOCK + 1) * BLOCK)
        for axis in range(new.shape[1]):
            points[1 + axis, free] = new[row, axis]
        _scan(points, top, wrap, free, distances)
        for hit in range(find_at_most(distances, top, reach, found)):
            other = found[hit]
            distance = distances[other]
            site = int(other) if distance == 0 else site
            # The list's new last entry, found before the shift so as not to wait for its store.
            last = max(lists[other, np.uint64(width - 1)], min(lists[other, np.uint64(width)], distance))
            lengths[other], reach[other], novelty[other] = (
                min(lengths[other] + 1, width),
                min(reach[other], last),
                -1,
            )
            _insert(lists, np.int64(other), distance)
        slots[row], sites[slot] = slot, site
        copies[site] += 1
        if site == free:
            points[0, site] = distances[site] = 0
            _make_list(state, top, site, distances, found, few)
    return slots


@kernel
def _remove_points(state: Arrays, wrap: bool, neighbors: int, sites: np.ndarray) -> None:
    points, lists, lengths, reach, novelty, copies = state
    top, distances, found, few = _scratch(state)
    for site in sites:
        copies[site] -= 1
        if not copies[site]:
            points[0, site], reach[site], novelty[site], lengths[site] = np.inf, -1, 0, neighbors
    for site in sites:
        _scan(points, top, wrap, site, distances)
        for hit in range(find_at_most(distances, top, reach, found)):
            other = found[hit]
            # Of the points just at the reach, only some may be listed.
            lengths[other] -= distances[other] <= lists[other, np.uint64(lengths[other])]
            novelty[other] = -1
            for at in range(1, lists.shape[1] - 1, LIST_STEP):
                shift(lists, other * lists.shape[1] + at, 1, distances[other])
    for site in range(top):
        if lengths[site] < neighbors:
            _scan(points, top, wrap, site, distances)
            _make_list(state, top, site, distances, found, few)


@kernel
def _update_novelty(lists: np.ndarray, novelty: np.ndarray, neighbors: int) -> None:
    """Brings ``novelty`` up to date. ``neighbors`` is at most the number of other points."""
    found = np.empty(len(novelty) + 4, np.uint32)
    for hit in range(find_at_most(novelty, len(novelty), np.float32(-1), found)):
        total = 0.0
        for at in range(0, neighbors, LIST_STEP):
            total += sum_roots(lists, found[hit] * lists.shape[1] + 1 + at, neighbors - at)
        novelty[found[hit]] = total / max(neighbors, 1)


@kernel
def _share_beaten(
    state: Arrays, wrap: bool, neighbors: int, sites: np.ndarray, objective: np.ndarray
) -> np.ndarray:
    count, rows = len(sites), len(state[0])
    top = -(-count // BLOCK) * BLOCK
    points = aligned_floats(rows * top).reshape(rows, top)
    points[0, count:] = np.inf
    for axis in range(1, rows):
        for row in range(count):
            points[axis, row] = state[0][axis, sites[row]]
    distances, found, shares = aligned_floats(top), np.empty(top + 4, np.uint32), np.ones(count)
    for row in range(count):
        _scan(points, top, wrap, row, distances)
        rivals = find_at_most(
            distances, top, min(state[1][sites[row], neighbors], np.finfo(np.float32).max), found
        )
        beaten = 0
        for hit in range(rivals):
            beaten += objective[found[hit]] < objective[row]
        if rivals > 1:  # One is the point itself.
            shares[row] = beaten / (rivals - 1)
    return shares
