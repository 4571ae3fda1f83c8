"""A fit with a few learned directions, kept up to date as answers come in."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from ribs_qdhf.measures.bumps import Bumps
from ribs_qdhf.measures.candidates import Candidate, Contest, Options
from ribs_qdhf.measures.laplace import Laplace
from ribs_qdhf.measures.likelihood import Answers, Habits
from ribs_qdhf.measures.posterior import Posterior
from ribs_qdhf.measures.tails import Tails, levelled, reach_of
from ribs_qdhf.rows import State
from ribs_qdhf.validation import check_array, check_count

_CONTEST_GROWTH = 1.3  # Fresh starts are tried each time the judgments have grown by this factor.
_PRICE_OF_CHOICE, _FREE_CHOICES, _MOST_PRICE = (
    0.3,
    4,
    35.0,
)  # Set by how well fits then predict unseen answers.
_EVIDENCE_FOR_TAILS = 3.0  # The log odds by which features with their tails pulled in must win.


@dataclass(frozen=True)
class FewAxes:
    """Maps standardized features through ``tails``, levels them off past ``reach``, and applies ``best``.

    Attributes:
        contested_at: The number of answers when fresh starts were last due.
    """

    tails: Tails | None
    reach: np.ndarray
    best: Candidate
    contested_at: int

    @property
    def is_linear(self) -> bool:
        return self.best.bumps is None and self.tails is None

    def measures(self, standard: np.ndarray) -> np.ndarray:
        """Returns ``(m, axes)``."""
        return self.best.measures(self._tamed(standard))

    def sober_evidence(self, standard: np.ndarray) -> float:
        """The evidence, for comparison with a fit that picks no features.

        Of many unrelated features, a few always seem to explain the answers. So each one used has a price.
        """
        if self.best.basis is not None:
            return self.best.posterior.evidence
        some = self.best.inputs(self._tamed(standard[:: -(-len(standard) // 200)]))
        some = some - some.mean(axis=0)
        gram = some.T @ some if some.shape[1] < len(some) else some @ some.T
        unrelated = (gram.trace() / (np.linalg.norm(gram) or 1)) ** 2  # The spectrum's participation ratio.
        price = _PRICE_OF_CHOICE * np.log(max(1, unrelated / _FREE_CHOICES))
        return self.best.posterior.evidence - min(price * self.best.posterior.inputs_used, _MOST_PRICE)

    def is_crisp(self, standard: np.ndarray) -> bool:
        """See :meth:`Candidate.is_crisp`."""
        return self.best.is_crisp(self._tamed(standard))

    def sample(self, standard: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Returns ``(m, count, axes)`` plausible measures."""
        inputs, maps = self.best.inputs(self._tamed(standard)), self.best.posterior.sample(count, rng)
        return (inputs @ maps.reshape(-1, inputs.shape[1]).T).reshape(len(inputs), *maps.shape[:2])

    def restandardized(self, scale: np.ndarray, shift: np.ndarray) -> FewAxes:
        """A start for a fit to features ``x`` whose former values were ``x * scale + shift``."""
        tails = self.tails and self.tails.restandardized(scale, shift)
        if tails:
            scale, shift = scale.copy(), shift.copy()
            scale[tails.columns], shift[tails.columns] = 1, 0
        return replace(self, tails=tails, best=self.best.restandardized(scale, shift))

    def state_dict(self) -> State:
        """The map is the first five, in their order. The rest only lets the next fit go on from this one."""
        posterior, bumps = self.best.posterior, self.best.bumps
        return {
            "tails": self.tails and self.tails.state_dict(),
            "reach": self.reach,
            "bumps": bumps and bumps.state_dict(),
            "basis": self.best.basis,
            "projection": posterior.projection,
            "habits": asdict(posterior.habits),
            "variances": posterior.variances,
            "evidence": posterior.evidence,
            "uncertainty": posterior.laplace.state_dict(),
            "contested_at": self.contested_at,
        }

    @classmethod
    def from_state(cls, state: State, features: int) -> FewAxes:
        """Undoes :meth:`state_dict`, checked."""
        projection = check_array("projection", state["projection"], np.shape(state["projection"])[1:2])
        posterior = Posterior(
            projection,
            check_array("variances", state["variances"], (), rows=len(projection)),
            Habits.from_state(state["habits"]),
            float(state["evidence"]),
            Laplace.from_state(state["uncertainty"], projection.size),
        )
        bumps, basis = state["bumps"], state["basis"]
        few = cls(
            None if state["tails"] is None else Tails.from_state(state["tails"]),
            check_array("reach", state["reach"], (), rows=features, finite=False),
            Candidate(
                posterior,
                None if bumps is None else Bumps.from_state(bumps),
                None if basis is None else check_array("basis", basis, (len(projection),), rows=features),
            ),
            check_count("contested_at", state["contested_at"], minimum=0),
        )
        check_array("the model's output", few.measures(np.zeros((1, features))), (posterior.axes,), rows=1)
        return few

    def _tamed(self, standard: np.ndarray) -> np.ndarray:
        return levelled(standard if self.tails is None else self.tails(standard), self.reach)


def fit_few_axes(
    standard: np.ndarray,
    answers: Answers,
    before: FewAxes | None,
    options: Options,
) -> tuple[FewAxes, bool]:
    """Goes on from ``before``, and sets fresh starts against it when due.

    Returns:
        The fit, and whether it only went on.
    """
    first_axes = int(np.clip(max(2, before.best.posterior.axes if before else 2), *options.axes))

    def contest_with(tails: Tails | None) -> Contest:
        inputs = standard if tails is None else tails(standard)
        return Contest(inputs, answers, first_axes, options)

    tails, best, contested_at = before.tails if before else None, None, len(answers)
    contest = contest_with(tails)
    if before:
        plenty = len(answers) > 2 * contest.fresh_start_size
        best = contest.pruned(contest.refined(before.best, tunings=1 if plenty else 3))
        due = len(answers) >= (2 if plenty else _CONTEST_GROWTH) * before.contested_at
        due = due and not (plenty and best.is_crisp(contest.standard))
        if not due or contest.is_settled(best):
            contested_at = contested_at if due else before.contested_at
            return FewAxes(tails, reach_of(contest.standard), best, contested_at), True
    pulled = Tails.of(standard) if contest.may_bend else None
    for rival in [None] * (tails is not None) + [pulled] * (pulled is not None):
        other = contest_with(rival)
        odds = _EVIDENCE_FOR_TAILS * ((rival is not None) - (tails is not None))
        if other.linear_evidence(None) > contest.linear_evidence(best) + odds:
            contest, tails, best = other, rival, None
    return FewAxes(
        tails, reach_of(contest.standard), contest.pruned(contest.winner(best)), contested_at
    ), False
