"""Pulls in the heavy tails of features, whose rare huge values would otherwise rule a linear measure."""

from dataclasses import dataclass, replace

import numpy as np

from ribs_qdhf.rows import State

_HEAVY_KURTOSIS = 6  # A Gaussian has 3.
_ROWS = 200
_SHARES = np.array([0.01, 0.1, 0.5])  # Of the distances from a centre: where linear turns into logarithmic.
# A feature counts in full up to twice as far out as the fit saw it, or this many deviations. Then by its log.
_REACH, _LEAST_REACH = 2, 3
_STORED = ("columns", "centres", "widths", "shift", "gain")  # In the fields' order.


@dataclass(frozen=True)
class Tails:
    """Replaces some standardized features by ``asinh((x - centre) / width)``, standardized in turn.

    That is a logarithm away from the centre, which is a feature's median, or its end if it has only one tail.
    """

    columns: np.ndarray
    centres: np.ndarray
    widths: np.ndarray
    shift: np.ndarray
    gain: np.ndarray

    @classmethod
    def of(cls, standard: np.ndarray) -> Tails | None:
        """Makes each heavy-tailed feature as Gaussian as it can. None if there is no such feature."""
        squares = standard**2
        columns = np.flatnonzero(np.einsum("ij,ij->j", squares, squares) > _HEAVY_KURTOSIS * len(standard))
        if len(columns) == 0:
            return None
        ordered = np.sort(standard[:, columns], axis=0)
        values = ordered[np.linspace(0, len(ordered) - 1, min(_ROWS, len(ordered))).astype(int)]
        centres = values[[0, len(values) // 2, -1]]
        offsets = values[:, None] - centres  # (rows, centres, columns)
        distances = np.sort(np.abs(offsets), axis=0)
        # Values that tie at a centre would draw the width to zero, so as many others must lie within it.
        ties = np.count_nonzero(distances == 0, axis=0)
        ranks = np.maximum(2 * ties - 1, ties + (_SHARES[:, None, None] * (len(values) - ties)).astype(int))
        widths = np.take_along_axis(distances, ranks.clip(max=len(values) - 1), axis=0)
        scaled = offsets[:, None] / widths  # (rows, widths, centres, columns)
        pulled = np.arcsinh(scaled)
        # The Gaussian log likelihood of a feature's values, with the change of variables.
        likelihood = -np.log(pulled.std(axis=0) * widths) - np.log1p(scaled**2).mean(axis=0) / 2
        width, centre = np.unravel_index(
            likelihood.reshape(-1, len(columns)).argmax(axis=0), widths.shape[:2]
        )
        each = np.arange(len(columns))
        chosen = pulled[:, width, centre, each]
        return cls(
            columns,
            centres[centre, each],
            widths[width, centre, each],
            chosen.mean(axis=0),
            1 / chosen.std(axis=0),
        )

    @classmethod
    def from_state(cls, state: State) -> Tails:
        """Undoes :meth:`state_dict`."""
        return cls(*(np.asarray(state[name]) for name in _STORED))

    def state_dict(self) -> State:
        return dict(zip(_STORED, vars(self).values(), strict=True))

    def restandardized(self, scale: np.ndarray, shift: np.ndarray) -> Tails:
        """The same functions, of features ``x`` whose former values were ``x * scale + shift``."""
        scale = np.where(scale[self.columns] > 0, scale[self.columns], 1)
        return replace(self, centres=(self.centres - shift[self.columns]) / scale, widths=self.widths / scale)

    def __call__(self, standard: np.ndarray) -> np.ndarray:
        pulled = standard.copy()
        pulled[:, self.columns] = (
            np.arcsinh((standard[:, self.columns] - self.centres) / self.widths) - self.shift
        ) * self.gain
        return pulled


def reach_of(standard: np.ndarray) -> np.ndarray:
    """How far from its mean each of these standardized features counts in full."""
    return np.maximum(_REACH * np.maximum(standard.max(axis=0), -standard.min(axis=0)), _LEAST_REACH)


def levelled(standard: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Pulls in whatever lies far beyond all that a fit has seen."""
    if not np.count_nonzero(np.abs(standard) > reach):
        return standard
    excess = np.abs(standard) - reach
    return np.where(excess > 0, np.sign(standard) * (reach + np.log1p(np.abs(excess))), standard)
