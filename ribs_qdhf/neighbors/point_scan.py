"""Kernels that find near points by measuring them all, for many axes.

Up to ``BLOCK`` searches share one pass over the points, as in a matrix product. Distances are squared. They
are summed from differences as in point_index.py, so near-copies keep the gap that a product would lose.
"""

from typing import NamedTuple

import numpy as np

from ribs_qdhf.neighbors.point_index import FAR
from ribs_qdhf.neighbors.simd import (
    BLOCK,
    aligned_floats,
    at_most,
    block_min,
    inlined,
    kernel,
    lowest_bit,
    measure_boxes,
)


class Scan(NamedTuple):
    """``points`` and ``radii`` are the caller's. The next two follow from them, and the rest is scratch."""

    points: np.ndarray  # (axes, capacity)
    radii: np.ndarray  # (slots,) a multiple of BLOCK, -1 in an empty one.
    others: np.ndarray  # (slots,) no point but the nearest is closer than this.
    blocks: np.ndarray  # (slots / BLOCK + 1, axes, BLOCK), infinite in an empty slot. The last is scratch.
    searches: np.ndarray  # (BLOCK, axes)
    distances: np.ndarray  # (BLOCK + 1, slots) from each search.
    among: np.ndarray  # (BLOCK, BLOCK) the distances between the searches.
    found: np.ndarray


def new_scan(points: np.ndarray, radii: np.ndarray, count: int) -> Scan:
    """For these slots, of which the first ``count`` are filled."""
    axes, slots = len(points), len(radii)
    shapes = (slots // BLOCK + 1, axes, BLOCK), (BLOCK, axes), (BLOCK + 1, slots), (BLOCK, BLOCK)
    blocks, *scratch = (aligned_floats(np.prod(shape)).reshape(shape) for shape in shapes)
    blocks[:] = np.inf
    block, lane = np.divmod(np.arange(count), BLOCK)
    blocks[block, :, lane] = points.T[:count]
    return Scan(points, radii, radii.copy(), blocks, *scratch, np.zeros(slots + 4, np.uint32))  # type: ignore[call-arg]


@inlined
def put(table: Scan, slot: int, point: np.ndarray) -> None:
    """Fills a slot."""
    for axis in range(len(point)):
        table.points[axis, slot] = table.blocks[slot // BLOCK, axis, slot % BLOCK] = point[axis]


@inlined
def least(values: np.ndarray, count: int) -> tuple[np.float32, int]:
    """The least of the values of ``count`` slots, and the lowest slot that has it. With none: far, and 0."""
    best, at = FAR, -1
    for start in range(0, count, BLOCK):
        if block_min(values, start) < best:
            best, at = block_min(values, start), start
    if at < 0:
        return best, 0
    return best, at + lowest_bit(at_most(values, best, at) & ~at_most(values, np.float32(-1), at))


@inlined
def settle(table: Scan, count: int, slot: int, distances: np.ndarray, nearest: np.ndarray) -> None:
    """Sets a slot's nearest point and its radius, from its ``distances``, which are then spoilt."""
    distances[slot] = np.inf
    table.radii[slot], nearest[slot] = least(distances, count)
    distances[nearest[slot]] = np.inf
    table.others[slot] = least(distances, count)[0]


@kernel
def _measure(table: Scan, count: int, distances: np.ndarray) -> None:
    """From as many searches as ``distances`` has rows, to ``count`` slots."""
    for block in range(-(-count // BLOCK)):
        _measure_block(table.blocks[block], table.searches, distances, block * BLOCK)


@inlined
def _measure_block(block: np.ndarray, searches: np.ndarray, distances: np.ndarray, start: int) -> None:
    for search in range(len(distances)):
        measure_boxes(block, None, 0, searches[search], distances[search, start:])


@kernel
def look_from(table: Scan, count: int, points: np.ndarray) -> None:
    """Fills ``distances`` and ``among``, for up to ``BLOCK`` of ``(axes, n)`` points and ``count`` slots."""
    axes, searches = points.shape
    for axis in range(axes):
        for search in range(searches):
            table.searches[search, axis] = table.blocks[-1, axis, search] = points[axis, search]
    _measure(table, count, table.distances[:searches])
    _measure_block(table.blocks[-1], table.searches, table.among[:searches], 0)


@kernel
def link(table: Scan, count: int, slots: np.ndarray, nearest: np.ndarray, distances: np.ndarray) -> None:
    """Sets the nearest point of up to ``BLOCK`` slots, and their radii. ``distances`` is scratch."""
    for search, slot in enumerate(slots):
        for axis in range(len(table.points)):
            table.searches[search, axis] = table.blocks[slot // BLOCK, axis, slot % BLOCK]
    _measure(table, count, distances[: len(slots)])
    for search, slot in enumerate(slots):
        settle(table, count, slot, distances[search], nearest)
