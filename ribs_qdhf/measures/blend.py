"""One set of axes from the two fits: a few learned directions, and the features' corrected distance."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ribs_qdhf.measures.pca import leading_first
from ribs_qdhf.measures.whole import Doubt, WholeFit
from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_array

# Both evidences are approximate, so their ratio is tempered. A side with under the least share is dropped.
_TEMPERATURE, _LEAST_SHARE = 3.0, 0.15
# Evidence sums the scores of every earlier answer, and so lags behind the few directions, which start slowly
# and then learn fast. From this many answers on they get a lead, and before that plain distance does.
_EVEN_AT, _LEAD_RANGE = 250, (-4, 3)
# In a search, few directions among few features are soon found, but only by a search that follows them.
_NARROW, _LEAD_IF_NARROW = 64, 8
_MIXED = 128  # Axes of the whole distance. The rest are too slight to overlap with the few directions.
_TOLERATED_LOSS = 0.0003  # Of accuracy, from leaving out the least telling axes.


def share_of_few(log_odds: float, answers: int, features: int, decisive: bool) -> float:
    """How much the few directions count, given how far their evidence is ahead."""
    lead = np.clip(2 * np.log(answers / _EVEN_AT), *_LEAD_RANGE)
    if decisive and features <= _NARROW:
        lead = _LEAD_IF_NARROW
    share = expit((log_odds + lead) / _TEMPERATURE)
    return float(share if _LEAST_SHARE < share < 1 - _LEAST_SHARE and not decisive else round(share))


@dataclass(frozen=True)
class Blend:
    """The measures are ``few @ of_few + standard @ of_features``, the most telling first.

    Attributes:
        share: How much the few directions count.
        doubt: That of the whole distance. It and ``of_features`` are None where the share is 1.
    """

    share: float
    of_few: np.ndarray
    of_features: np.ndarray | None = None
    doubt: Doubt | None = None

    @classmethod
    def of(cls, standard: np.ndarray, few: np.ndarray, whole: WholeFit | None, share: float) -> Blend:
        """``few`` are the measures that the few directions give the rows of ``standard``."""
        few = few - few.mean(axis=0)
        covariance = few.T @ few / len(few)
        if whole is None or share == 1:
            return cls(1.0, leading_first(covariance)[1])
        variances, of_features = whole.variances, whole.projection
        of_few = np.zeros((few.shape[1], len(variances)))
        if share:
            # Squared distances are averaged, each scaled so that its margins are of the same size.
            gain = np.sqrt(
                share / (1 - share) * np.linalg.norm(variances) / (np.linalg.norm(covariance) or 1)
            )
            mixed, rest = of_features[:, :_MIXED], of_features[:, _MIXED:]
            both = np.hstack([few * gain, standard @ mixed])
            joint = both.T @ both / len(both)
            # Some axes have no spread in these rows, and will have in new ones.
            unseen = variances[:_MIXED] - joint.diagonal()[len(of_few) :]
            spreads, turn = leading_first(joint + np.diag(np.append(np.zeros(len(of_few)), unseen.clip(0))))
            of_few = np.hstack([gain * turn[: len(of_few)], of_few[:, _MIXED:]])
            of_features = np.hstack([mixed @ turn[len(covariance) :], rest])
            variances = np.concatenate([spreads, variances[_MIXED:]])
        order = np.argsort(-variances, kind="stable")
        # Leaving out a share of the margins' variance loses about a tenth of it, times their size in logits.
        left_out = np.cumsum(variances[order][::-1] ** 2)[::-1]
        kept = order[: max(1, np.sum(0.1 * whole.sharpness * left_out > _TOLERATED_LOSS * left_out[0]))]
        return cls(share, of_few[:, kept], of_features[:, kept], whole.doubt)

    @classmethod
    def from_state(cls, state: State, features: int) -> Blend:
        """Undoes :meth:`state_dict`, checked."""
        axes = np.shape(state["of_few"])[1:2]
        share, of_few = float(state["share"]), check_array("of_few", state["of_few"], axes)
        if not 0 <= share <= 1:
            raise ValueError(f"A share must be from 0 to 1, but got {share}.")
        if share == 1:
            return cls(share, of_few)
        of_features = check_array("of_features", state["of_features"], axes, rows=features)
        return cls(share, of_few, of_features, Doubt.from_state(state["doubt"], features))

    def state_dict(self) -> State:
        return vars(self) | {"doubt": self.doubt and self.doubt.state_dict()}
