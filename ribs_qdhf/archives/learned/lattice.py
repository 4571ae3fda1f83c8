"""Endless lattices over learned measures, with cells in proportion to how far the elites spread."""

import numpy as np

from ribs_qdhf.compiling import compiled

_EXTENT = 3.5  # The elites span about this many standard deviations.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def cell_width(measures: np.ndarray, cells: int) -> float:
    """The width at which ``measures`` cover about this many cells. A few far outliers don't count."""
    ordered = np.sort(measures, axis=0).astype(float)
    trim = len(ordered) // 50
    spread = np.sqrt(ordered.clip(ordered[trim], ordered[-1 - trim]).var(axis=0).mean())
    return float(_EXTENT * spread / cells ** (1 / measures.shape[1])) or 1.0


def cell_keys(measures: np.ndarray, width: float) -> np.ndarray:
    """A 64-bit hash of each row's cell. The origin is the centre of one."""
    return _cell_keys(np.ascontiguousarray(measures.T, np.float32), float(width))


@compiled(nogil=True)
def _cell_keys(by_axis: np.ndarray, width: float) -> np.ndarray:
    keys = np.ones(by_axis.shape[1], np.uint64)
    for axis in range(len(by_axis)):
        for row in range(len(keys)):
            cell = np.int64(np.floor(min(max(by_axis[axis, row] * (1 / width), -1e15), 1e15) + 0.5))
            keys[row] = (keys[row] + np.uint64(cell)) * _MIXER
    return keys


def filled_cells(measures: np.ndarray, width: float) -> np.ndarray:
    """The key of each cell that holds any row."""
    keys = cell_keys(measures, width)
    return keys[_best_per_key(keys, np.zeros(len(keys)))]


def best_per_cell(measures: np.ndarray, objective: np.ndarray, width: float) -> np.ndarray:
    """The row with the best objective in each cell. Of equals, it is the last."""
    return _best_per_key(cell_keys(measures, width), objective.astype(float, copy=False))


@compiled(nogil=True)
def _best_per_key(keys: np.ndarray, objective: np.ndarray) -> np.ndarray:
    """A hash table, as this runs for every batch of parents and a sort would cost several times as much."""
    bits = int(np.log2(len(keys) + 1)) + 2
    table, best, count = np.zeros(1 << bits, np.int32), np.empty(len(keys), np.int64), 0
    for row in range(len(keys)):
        at = np.int64(keys[row] >> np.uint64(64 - bits))
        while table[at] and keys[best[table[at] - 1]] != keys[row]:
            at = (at + 1) & (len(table) - 1)
        if not table[at]:
            best[count] = row
            table[at] = count = count + 1
        elif objective[row] >= objective[best[table[at] - 1]]:
            best[table[at] - 1] = row
    return best[:count]
