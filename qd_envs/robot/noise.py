"""Gaussian noise that is a pure function of a robot's key and its tick, whichever lane or thread it is on."""

from functools import cache

import numpy as np

from qd_envs.robot.compiling import inlined, kernel, replaced_in_jax
from qd_envs.robot.lanes import WIDTH

# A table that stays in the first-level cache.
_QUANTILE_BITS = 12
_DRAWS_PER_HASH = 64 // _QUANTILE_BITS


@cache
def normal_quantiles() -> np.ndarray:
    """4,096 equally likely values of a unit normal. They reach 3.7 standard deviations."""
    from scipy.special import ndtri  # Slow to import, and only noisy tasks need it.

    count = 2**_QUANTILE_BITS
    return ndtri((np.arange(count) + 0.5) / count).astype(np.float32)


@inlined
def _mix(key: np.uint64, word: np.uint64) -> np.uint64:
    """Output number ``word`` of the SplitMix64 generator that ``key`` seeds."""
    bits = key + (word + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def noise_keys(words: np.ndarray, seed: np.uint64) -> np.ndarray:
    """Hashes each row of uint32 ``words`` with ``seed``."""
    keys = np.full(len(words), _mix(seed, np.uint64(0)))
    for column in range(words.shape[1]):
        for row in range(len(words)):
            keys[row] = _mix(keys[row], np.uint64(words[row, column]))
    return keys


@inlined
def normal_rows(count: int) -> int:
    """How many rows ``draw_normals`` fills when asked for ``count``."""
    return -(-count // _DRAWS_PER_HASH) * _DRAWS_PER_HASH


@replaced_in_jax
def draw_normals(
    rows: np.ndarray, quantiles: np.ndarray, keys: np.ndarray, tick_row: int, first_row: int, count: int
) -> None:
    """Fills ``count`` rows of lanes with unit normals, for each lane's key and its tick in ``tick_row``."""
    for group in range(0, count, _DRAWS_PER_HASH):
        for lane in range(WIDTH):
            bits = _mix(keys[lane], np.uint64(np.int64(rows[tick_row, lane]) * count + group))
            for draw in range(_DRAWS_PER_HASH):
                index = (bits >> np.uint64(draw * _QUANTILE_BITS)) % np.uint64(2**_QUANTILE_BITS)
                rows[np.uint64(first_row + group + draw), lane] = quantiles[index]
