"""Kernels that find near points exactly, while points come and go.

Points sit in numbered slots, and each has a radius. Up to ``BLOCK`` nearby ones share a leaf. A search
measures every leaf's bounding box, and looks only inside those that could matter. Distances are squared. Ties
go to the lowest slot, so no result depends on how the leaves were formed.
"""

from typing import Any, NamedTuple

import numpy as np

from ribs_qdhf.neighbors.simd import (
    BLOCK,
    aligned_floats,
    at_most,
    block_max,
    block_min,
    find_at_most,
    inlined,
    kernel,
    lowest_bit,
    measure_boxes,
)

FAR = np.float32(3e38)
_NO_KEY = np.uint64(np.iinfo(np.uint64).max)


class Index(NamedTuple):
    """``points`` and ``radii`` are the caller's. The rest follows from them."""

    points: np.ndarray  # (axes, capacity)
    radii: np.ndarray  # (capacity,)
    places: np.ndarray  # (capacity, 2) each slot's leaf, and its lane there.
    in_use: np.ndarray  # (1,) the number of leaves.
    sizes: np.ndarray  # (leaves,) how many lanes are filled, from the left.
    slots: np.ndarray  # (leaves, BLOCK)
    leaf_points: np.ndarray  # (leaves, axes, BLOCK), infinite in an empty lane.
    leaf_radii: np.ndarray  # (leaves, BLOCK), -1 in an empty lane.
    boxes: np.ndarray  # (2, axes, leaves) the lowest and the highest corner. They shrink only at a split.
    largest: np.ndarray  # (leaves,) radius.
    smallest: np.ndarray  # (leaves,) radius, as a key.
    point: np.ndarray  # (axes,) what a search is for. It is scratch, as are the rest.
    to_boxes: np.ndarray
    to_points: np.ndarray
    found: np.ndarray


def new_index(points: np.ndarray, radii: np.ndarray) -> Index:
    """An index for these slots, to be filled by :func:`rebuild`."""
    axes, capacity = points.shape
    # A rebuild leaves each leaf at least half full, so a third of them or more are then free.
    leaves = (3 * capacity // BLOCK // BLOCK + 1) * BLOCK

    def floats(*shape: int) -> np.ndarray:
        return aligned_floats(np.prod(shape)).reshape(shape)

    return Index(
        points,
        radii,
        places=np.zeros((capacity, 2), np.uint32),
        in_use=np.zeros(1, np.int64),
        sizes=np.zeros(leaves, np.int64),
        slots=np.zeros((leaves, BLOCK), np.uint32),
        leaf_points=floats(leaves, axes, BLOCK),
        leaf_radii=floats(leaves, BLOCK),
        boxes=floats(2, axes, leaves),
        largest=floats(leaves),
        smallest=np.zeros(leaves, np.uint64),
        point=floats(axes),
        to_boxes=floats(leaves),
        to_points=floats(BLOCK),
        found=np.zeros(leaves + 4, np.uint32),
    )


@inlined
def _key(distance: np.float32, slot: int) -> np.uint64:
    """Sorts by distance, and then by slot."""
    return np.uint64(np.int64(np.float32(distance).view(np.int32)) << 32 | np.int64(slot))


@inlined
def unpack(key: np.uint64) -> tuple[np.float32, Any]:
    """A key's distance and slot."""
    return np.int32(np.int64(key) >> 32).view(np.float32), np.int64(np.int32(key))


@inlined
def _least_key(index: Index, leaf: int, values: np.ndarray, limit: np.float32) -> np.uint64:
    """The least key of a value for each lane of a leaf, if that is at most ``limit``."""
    least, key = block_min(values, 0), _NO_KEY
    lanes = at_most(values, least, 0) & ~(-1 << index.sizes[leaf]) if least <= limit else 0
    while lanes:
        key, lanes = min(key, _key(least, index.slots[leaf, lowest_bit(lanes)])), lanes & (lanes - 1)
    return key


@inlined
def look_from(index: Index, points: np.ndarray, column: int) -> int:
    """Starts a search from one of ``(axes, n)`` points. Returns the ``top`` that the next steps take."""
    for axis in range(len(points)):
        index.point[axis] = points[axis, column]
    top = -(-index.in_use[0] // BLOCK) * BLOCK
    for start in range(0, top, BLOCK):
        measure_boxes(index.boxes[0], index.boxes[1], start, index.point, index.to_boxes)
    return top


@inlined
def _nearest_leaf(index: Index, top: int) -> int:
    least, at = np.float32(np.inf), 0
    for start in range(0, top, BLOCK):
        if block_min(index.to_boxes, start) < least:
            least, at = block_min(index.to_boxes, start), start
    return at + lowest_bit(at_most(index.to_boxes, least, at))


@inlined
def _measure_leaf(index: Index, leaf: int) -> None:
    measure_boxes(index.leaf_points[leaf], None, 0, index.point, index.to_points)


@inlined
def _nearest_in(index: Index, leaf: int, skip: int, least: np.uint64) -> np.uint64:
    _measure_leaf(index, leaf)
    if skip >= 0 and index.places[skip, 0] == leaf:
        index.to_points[index.places[skip, 1]] = np.inf
    return min(least, _least_key(index, leaf, index.to_points, unpack(least)[0]))


@inlined
def nearest(index: Index, top: int, skip: int) -> tuple[np.float32, int]:
    """The distance to the nearest point but that in slot ``skip``, and its slot. With none: far, and 0."""
    first = _nearest_leaf(index, top)
    least = _nearest_in(index, first, skip, _key(FAR, 0))
    for hit in range(find_at_most(index.to_boxes, top, unpack(least)[0], index.found)):
        leaf = np.int64(index.found[hit])
        if leaf != first and index.to_boxes[leaf] <= unpack(least)[0]:
            least = _nearest_in(index, leaf, skip, least)
    return unpack(least)


@inlined
def reaching(index: Index, top: int, keys: np.ndarray) -> int:
    """Writes a key for each point that has the search's within its radius, and returns how many there are."""
    count = 0
    for hit in range(find_at_most(index.to_boxes, top, index.largest, index.found)):
        leaf = np.int64(index.found[hit])
        _measure_leaf(index, leaf)
        lanes = at_most(index.to_points, index.leaf_radii[leaf], 0)
        while lanes:
            lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
            keys[count] = _key(index.to_points[lane], index.slots[leaf, lane])
            count += 1
    return count


@inlined
def smallest_radius(index: Index) -> tuple[np.float32, int]:
    """The smallest radius, and its slot."""
    least = _NO_KEY
    for leaf in range(index.in_use[0]):
        least = min(least, index.smallest[leaf])
    return unpack(least)


@inlined
def set_radius(index: Index, slot: int, radius: np.float32) -> None:
    """Changes the radius of a point in the index."""
    leaf = np.int64(index.places[slot, 0])
    index.radii[slot] = index.leaf_radii[leaf, index.places[slot, 1]] = radius
    _summarise(index, leaf)


@inlined
def _summarise(index: Index, leaf: int) -> None:
    index.largest[leaf] = block_max(index.leaf_radii[leaf], 0)
    index.smallest[leaf] = _least_key(index, leaf, index.leaf_radii[leaf], FAR)


@inlined
def _set_lane(index: Index, leaf: int, lane: int, slot: int) -> None:
    """A slot of -1 empties the lane."""
    if slot >= 0:
        index.slots[leaf, lane], index.places[slot, 0], index.places[slot, 1] = slot, leaf, lane
    index.leaf_radii[leaf, lane] = index.radii[slot] if slot >= 0 else -1
    for axis in range(len(index.points)):
        index.leaf_points[leaf, axis, lane] = index.points[axis, slot] if slot >= 0 else np.inf


@inlined
def _clear(index: Index, leaf: int) -> None:
    index.sizes[leaf], index.largest[leaf] = 0, -1
    for lane in range(BLOCK):
        _set_lane(index, leaf, lane, np.int64(-1))
    for axis in range(len(index.points)):
        index.boxes[0, axis, leaf], index.boxes[1, axis, leaf] = np.inf, -np.inf


@inlined
def _append(index: Index, leaf: int, slot: int) -> None:
    _set_lane(index, leaf, index.sizes[leaf], slot)
    index.sizes[leaf] += 1
    for axis in range(len(index.points)):
        index.boxes[0, axis, leaf] = min(index.boxes[0, axis, leaf], index.points[axis, slot])
        index.boxes[1, axis, leaf] = max(index.boxes[1, axis, leaf], index.points[axis, slot])


@kernel
def _split(index: Index, leaf: int) -> None:
    """Moves half of a full leaf to a new one, across its longest side."""
    other, longest, boxes = index.in_use[0], 0, index.boxes
    index.in_use[0] += 1
    for axis in range(len(index.points)):
        if boxes[1, axis, leaf] - boxes[0, axis, leaf] > boxes[1, longest, leaf] - boxes[0, longest, leaf]:
            longest = axis
    along, in_order = index.leaf_points[leaf, longest], index.found
    for lane in range(BLOCK):
        rank = 0
        for rival in range(BLOCK):
            rank += (along[rival] < along[lane]) | ((along[rival] == along[lane]) & (rival < lane))
        in_order[rank] = index.slots[leaf, lane]
    _clear(index, leaf)
    for rank in range(BLOCK):
        _append(index, leaf if rank < BLOCK // 2 else other, np.int64(in_order[rank]))
    for half in (leaf, other):
        _summarise(index, half)


@inlined
def insert(index: Index, top: int, slot: int, radius: np.float32) -> None:
    """Puts the search's point in a free slot. ``has_room`` must hold."""
    index.radii[slot] = radius
    for axis in range(len(index.points)):
        index.points[axis, slot] = index.point[axis]
    leaf = _nearest_leaf(index, top)
    _append(index, leaf, slot)
    if index.sizes[leaf] == BLOCK:
        _split(index, leaf)
    else:
        _summarise(index, leaf)


@inlined
def remove(index: Index, slot: int) -> None:
    """Frees a slot."""
    leaf = np.int64(index.places[slot, 0])
    last = index.sizes[leaf] = index.sizes[leaf] - 1
    _set_lane(index, leaf, np.int64(index.places[slot, 1]), np.int64(index.slots[leaf, last]))
    _set_lane(index, leaf, last, np.int64(-1))
    _summarise(index, leaf)


@inlined
def has_room(index: Index) -> bool:
    """Whether there is a leaf to split into. If not, or in a new index, call :func:`rebuild`."""
    return 0 < index.in_use[0] < len(index.sizes)


@kernel
def rebuild(index: Index, count: int) -> None:
    """Indexes the first ``count`` slots afresh."""
    for leaf in range(len(index.sizes)):
        _clear(index, leaf)
    index.in_use[0] = 1
    for slot in range(count):
        insert(index, look_from(index, index.points, slot), slot, index.radii[slot])
