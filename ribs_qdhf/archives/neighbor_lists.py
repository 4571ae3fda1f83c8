"""Kernels that keep every point's nearest distances exact as points come and go.

Each point has a sorted list of its smallest squared distances, a little longer than novelty needs. A change
takes one pass over the points, and edits only the lists that it falls within. A list that runs short is made
afresh. Points sit in slots, and every array over the slots has a multiple of ``BLOCK`` entries.

``state`` is ``(points, lists, lengths, reach, novelty)``:
    points: ``(1 + dim, slots)``. The first row is infinity for an empty slot, and otherwise 0.
    lists: ``(slots, width + 2)``, each between a -1 and an infinity.
    lengths: How many entries each list has. Infinities follow them.
    reach: Each list has every point that is nearer than this. It is -1 for an empty slot.
    novelty: The mean distance to the nearest neighbours, or -1 if it is out of date.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK = 64
LIST_STEP = 16
State = tuple[np.ndarray, ...]

_kernel = njit(cache=True, nogil=True, error_model="numpy")
# Numba's atomic reference counts would cost more than the work in these.
_inlined = njit(error_model="numpy", forceinline=True, _nrt=False)


class _Vectors:
    """Emits operations on ``width`` floats at once, which LLVM does not find in plain loops."""

    def __init__(self, context: Any, builder: Any, width: int) -> None:
        self.context, self.builder, self.kind = context, builder, ir.VectorType(ir.FloatType(), width)

    def address(self, kind: Any, array: Any, start: Any) -> Any:
        return self.builder.gep(
            self.context.make_array(kind)(self.context, self.builder, array).data, [start]
        )

    def read(self, kind: Any, value: Any, start: Any = None) -> Any:
        """Reads an array from a flat ``start``, or repeats a scalar."""
        if isinstance(kind, types.Array):
            address = self.builder.bitcast(self.address(kind, value, start), self.kind.as_pointer())
            return self.builder.load(address, align=4)
        first = self.builder.insert_element(self.kind(None), value, ir.IntType(32)(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), self.kind.count)(None))

    def write(self, kind: Any, array: Any, start: Any, vector: Any) -> None:
        address = self.builder.bitcast(self.address(kind, array, start), self.kind.as_pointer())
        self.builder.store(vector, address, align=4)

    def pick(self, comparison: str, a: Any, b: Any) -> Any:
        """The minimum for ``"<"``, and the maximum for ``">"``."""
        return self.builder.select(self.builder.fcmp_ordered(comparison, a, b), a, b)

    def call(self, name: str, *vectors: Any) -> Any:
        signature = ir.FunctionType(self.kind, [self.kind] * len(vectors))
        callee = cgutils.get_or_insert_function(
            self.builder.module, signature, f"llvm.{name}.v{self.kind.count}f32"
        )
        return self.builder.call(callee, vectors)


def _on_vectors(width: int, emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, _, given: emit(builder, _Vectors(context, builder, width), *given)


@intrinsic
def _measure_block(
    typing: Any, points: Any, rows: Any, slots: Any, wrap: Any, slot: Any, start: Any, out: Any
) -> Any:
    """Writes the squared distances from ``slot`` to the block at ``start``, of ``(rows, slots)`` points."""

    def emit(builder: Any, vectors: _Vectors, table: Any, rows: Any, slots: Any, *given: Any) -> None:
        wrap, slot, start, result = given
        total = cgutils.alloca_once_value(builder, vectors.read(points, table, start))
        with cgutils.for_range(builder, rows, start=rows.type(1)) as loop:
            row = builder.mul(loop.index, slots)
            here = vectors.read(
                types.float32, builder.load(vectors.address(points, table, builder.add(row, slot)))
            )
            gap = vectors.call(
                "fabs", builder.fsub(vectors.read(points, table, builder.add(row, start)), here)
            )
            gap = builder.select(wrap, vectors.pick("<", builder.fsub(vectors.kind(1.0), gap), gap), gap)
            builder.store(vectors.call("fmuladd", gap, gap, builder.load(total)), total)
        vectors.write(out, result, start, builder.load(total))

    whole = types.intp
    return types.none(points, whole, whole, types.boolean, whole, whole, out), _on_vectors(BLOCK, emit)


@intrinsic
def _at_most(typing: Any, values: Any, limits: Any, start: Any) -> Any:
    """One bit for each value in the block at ``start``: whether it is at most its float32 limit."""

    def emit(builder: Any, vectors: _Vectors, left: Any, right: Any, start: Any) -> Any:
        within = builder.fcmp_ordered(
            "<=", vectors.read(values, left, start), vectors.read(limits, right, start)
        )
        return builder.bitcast(within, ir.IntType(BLOCK))

    return types.int64(values, limits, types.intp), _on_vectors(BLOCK, emit)


@intrinsic
def _lower(typing: Any, least: Any, at: Any, values: Any, start: Any) -> Any:
    """Lowers the block of ``least`` at ``at`` to the block of ``values`` at ``start``, where that is less."""

    def emit(builder: Any, vectors: _Vectors, left: Any, at: Any, right: Any, start: Any) -> None:
        vectors.write(
            least,
            left,
            at,
            vectors.pick("<", vectors.read(least, left, at), vectors.read(values, right, start)),
        )

    return types.none(least, types.intp, values, types.intp), _on_vectors(BLOCK, emit)


@intrinsic
def _shift(typing: Any, lists: Any, start: Any, by: Any, value: Any) -> Any:
    """Inserts ``value`` (``by`` -1) or removes it (``by`` 1), in ``LIST_STEP`` entries of a sorted list."""

    def emit(builder: Any, vectors: _Vectors, table: Any, start: Any, by: Any, value: Any) -> None:
        here, value = vectors.read(lists, table, start), vectors.read(types.float32, value)
        moved = vectors.pick(">", vectors.read(lists, table, builder.add(start, by)), value)
        vectors.write(
            lists, table, start, builder.select(builder.fcmp_ordered("<", here, value), here, moved)
        )

    return types.none(lists, types.intp, types.intp, types.float32), _on_vectors(LIST_STEP, emit)


@intrinsic
def _lowest_bit(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, given: builder.cttz(given[0], ir.IntType(1)(0))


@intrinsic
def _bit_count(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, given: builder.ctpop(given[0])


@_inlined
def _scan(points: np.ndarray, top: int, wrap: bool, slot: int, out: np.ndarray) -> None:
    """The squared distances from one slot to the first ``top``. To itself, it is infinitely far."""
    own, points[0, slot] = points[0, slot], np.inf
    if wrap:
        for start in range(0, top, BLOCK):
            _measure_block(points, len(points), points.shape[1], True, slot, start, out)
    else:
        for start in range(0, top, BLOCK):
            _measure_block(points, len(points), points.shape[1], False, slot, start, out)
    points[0, slot] = own


@_inlined
def _find(distances: np.ndarray, top: int, limits: Any, found: np.ndarray) -> int:
    """Lists the slots whose distance is at most their limit, and returns how many there are."""
    count = 0
    for start in range(0, top, BLOCK):
        bits = _at_most(distances, limits, start)
        at, count = count, count + _bit_count(bits)
        # Writing a few too many is quicker than a branch that cannot be predicted.
        while True:
            for _ in range(4):
                found[np.uint64(at)] = start + _lowest_bit(bits)
                at, bits = at + 1, bits & (bits - 1)
            if not bits:
                break
    return count


@_inlined
def _count_at_most(values: np.ndarray, size: int, limit: float) -> int:
    count = 0
    for start in range(0, size, BLOCK):
        count += _bit_count(_at_most(values, limit, start))
    return count


@_inlined
def _make_list(
    state: State, top: int, slot: int, distances: np.ndarray, found: np.ndarray, few: np.ndarray
) -> None:
    _, lists, lengths, reach, novelty = state
    width = lists.shape[1] - 2
    # Split the slots into groups. If `width` groups have a point within some limit, the list ends within it.
    groups = -(-2 * width // BLOCK) * BLOCK
    for first in range(0, groups, BLOCK):
        for group in range(BLOCK):
            few[np.uint64(first + group)] = np.inf
        for start in range(first, top, groups):
            _lower(few, first, distances, start)
    enough = 0
    for group in range(groups):
        found[np.uint64(enough)] = group
        enough += _count_at_most(few, groups, few[group]) >= width
    limit = np.float32(np.inf)
    for at in range(enough):
        limit = min(limit, few[found[at]])

    count = _find(distances, top, np.nextafter(limit, np.float32(-1)), found)
    for at in range(count):
        few[at] = distances[found[at]]
    for at in range(BLOCK):
        few[np.uint64(count + at)] = np.inf
    for at in range(width):
        lists[slot, at + 1] = limit
    # A sort by counting. Equal distances land on the last of their places, and then spread down.
    for at in range(count):
        place = np.uint64(min(_count_at_most(few, count, few[at]), width))
        lists[slot, place] = min(lists[slot, place], few[at])
    for at in range(width, 0, -1):
        lists[slot, np.uint64(at)] = limit = min(limit, lists[slot, np.uint64(at)])
    lengths[slot], reach[slot], novelty[slot] = width, lists[slot, width], -1


@_kernel
def aligned_floats(count: int) -> np.ndarray:
    """Returns float32 zeros that start on a cache line, so that no vector straddles two."""
    padded = np.zeros(count + 16, np.float32)
    skip = -np.intp(padded.ctypes.data) % 64 // 4
    return padded[skip : skip + count]


@_kernel
def _scratch(state: State) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """How many slots to scan, and room for their distances, a list of slots, and a few of the distances."""
    top = slots = state[0].shape[1]
    while top and state[0][0, top - 1]:
        top -= 1
    room = slots + 2 * state[1].shape[1] + BLOCK
    return -(-top // BLOCK) * BLOCK, aligned_floats(slots), np.empty(room, np.uint32), aligned_floats(room)


@_kernel
def add_points(state: State, wrap: bool, new: np.ndarray) -> np.ndarray:
    """Puts ``(n, dim)`` points in the first empty slots, and returns those."""
    points, lists, lengths, reach, novelty = state
    top, distances, found, few = _scratch(state)
    slots, slot, width = np.empty(len(new), np.int64), 0, lists.shape[1] - 2
    for row in range(len(new)):
        while points[0, np.uint64(slot)] == 0:
            slot += 1
        slots[row], points[0, slot], top = slot, 0, max(top, (slot // BLOCK + 1) * BLOCK)
        for axis in range(new.shape[1]):
            points[1 + axis, slot] = new[row, axis]
        _scan(points, top, wrap, slot, distances)
        for hit in range(_find(distances, top, reach, found)):
            other = found[hit]
            distance = distances[other]
            # The list's new last entry, found before the shift so as not to wait for its store.
            last = max(lists[other, np.uint64(width - 1)], min(lists[other, np.uint64(width)], distance))
            lengths[other], reach[other], novelty[other] = (
                min(lengths[other] + 1, width),
                min(reach[other], last),
                -1,
            )
            for at in range(width + 1 - LIST_STEP, 0, -LIST_STEP):
                _shift(lists, other * lists.shape[1] + at, -1, distance)
        _make_list(state, top, slot, distances, found, few)
    return slots


@_kernel
def remove_points(state: State, wrap: bool, neighbors: int, slots: np.ndarray) -> None:
    """Empties ``slots``."""
    points, lists, lengths, reach, novelty = state
    top, distances, found, few = _scratch(state)
    for slot in slots:
        points[0, slot], reach[slot], novelty[slot], lengths[slot] = np.inf, -1, 0, neighbors
    for slot in slots:
        _scan(points, top, wrap, slot, distances)
        for hit in range(_find(distances, top, reach, found)):
            other = found[hit]
            # Of the points just at the reach, only some may be listed.
            lengths[other] -= distances[other] <= lists[other, np.uint64(lengths[other])]
            novelty[other] = -1
            for at in range(1, lists.shape[1] - 1, LIST_STEP):
                _shift(lists, other * lists.shape[1] + at, 1, distances[other])
    for slot in range(top):
        if lengths[slot] < neighbors:
            _scan(points, top, wrap, slot, distances)
            _make_list(state, top, slot, distances, found, few)


@intrinsic
def _sum_roots(typing: Any, lists: Any, start: Any, count: Any) -> Any:
    """The sum of the square roots of the first ``count`` of the ``LIST_STEP`` entries from ``start``."""

    def emit(builder: Any, vectors: _Vectors, table: Any, start: Any, count: Any) -> Any:
        wanted = builder.fcmp_ordered(
            "<", vectors.kind(list(range(LIST_STEP))), vectors.read(types.float32, count)
        )
        total = vectors.call(
            "sqrt", builder.select(wanted, vectors.read(lists, table, start), vectors.kind(0.0))
        )
        for step in (8, 4, 2, 1):
            swapped = ir.VectorType(ir.IntType(32), LIST_STEP)([lane ^ step for lane in range(LIST_STEP)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, swapped))
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float32(lists, types.intp, types.float32), _on_vectors(LIST_STEP, emit)


@_kernel
def update_novelty(lists: np.ndarray, novelty: np.ndarray, neighbors: int) -> None:
    """Brings ``novelty`` up to date. ``neighbors`` is at most the number of other points."""
    found = np.empty(len(novelty) + 4, np.uint32)
    for hit in range(_find(novelty, len(novelty), np.float32(-1), found)):
        total = 0.0
        for at in range(0, neighbors, LIST_STEP):
            total += _sum_roots(lists, found[hit] * lists.shape[1] + 1 + at, neighbors - at)
        novelty[found[hit]] = total / max(neighbors, 1)


@_kernel
def share_beaten(
    state: State, wrap: bool, neighbors: int, slots: np.ndarray, objective: np.ndarray
) -> np.ndarray:
    """For each of ``slots``, the share of its neighbours among them that it beats, or 1 with none."""
    count, rows = len(slots), len(state[0])
    top = -(-count // BLOCK) * BLOCK
    points = aligned_floats(rows * top).reshape(rows, top)
    points[0, count:] = np.inf
    for axis in range(1, rows):
        for row in range(count):
            points[axis, row] = state[0][axis, slots[row]]
    distances, found, shares = aligned_floats(top), np.empty(top + 4, np.uint32), np.ones(count)
    for row in range(count):
        _scan(points, top, wrap, row, distances)
        rivals = _find(distances, top, min(state[1][slots[row], neighbors], np.finfo(np.float32).max), found)
        beaten = 0
        for hit in range(rivals):
            beaten += objective[found[hit]] < objective[row]
        if rivals:
            shares[row] = beaten / rivals
    return shares
