"""A blind study of run folders: which may be paired, and whom their votes are credited to."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from qd_envs.arranging import arrange
from ribs_qdhf.answers.votes import VoteStore
from ribs_qdhf.experiments.pages import FinishedRun
from ribs_qdhf.media import encode, solution_id
from ribs_qdhf.web.blind.pairs import Grid, Pair

_SIDES, _USUAL_SIDE = range(1, 11), 4


def blind_study(
    folders: Sequence[Path], votes: Path, side: int | None, *, trust: bool, **address: Any
) -> Any:
    """Serves a study of the runs in ``folders``, taken two by two."""
    from ribs_qdhf.web.blind.study import BlindStudy

    if len(folders) % 2:
        raise ValueError(f"Runs are compared in pairs, but got {len(folders)} of them.")
    runs: list[FinishedRun] = []
    for folder in folders:
        runs.append(FinishedRun.read(folder, runs, trust=trust))
    couples = list(zip(runs[::2], runs[1::2], strict=True))
    for a, b in couples:
        _check_comparable(a, b)
    side = _side(couples, runs, votes, side)
    legends = {run.words["legend"] for run in runs}
    pairs = [_pair(a, b, runs, side) for a, b in couples]
    return BlindStudy(pairs, votes=votes, legend=legends.pop() if len(legends) == 1 else "", **address)


def _check_comparable(a: FinishedRun, b: FinishedRun) -> None:
    if (title := a.words["title"]) != (other := b.words["title"]):
        raise ValueError(f"{a.folder} is about {title!r}, but {b.folder} is about {other!r}.")
    if not (a.task.title or a.spec == b.spec or _draw_alike(a, b)):
        raise ValueError(
            f"{a.folder} and {b.folder} are runs of different tasks, which would give them away: "
            f"their options are {a.spec.options} and {b.spec.options}."
        )
    if list(map(solution_id, a.elites["solution"])) == list(map(solution_id, b.elites["solution"])):
        raise ValueError(f"{a.folder} and {b.folder} have the same elites, so there is nothing to compare.")


def _draw_alike(a: FinishedRun, b: FinishedRun) -> bool:
    """Options can differ and mean the same, as two copies of a wall file do."""
    solution = a.elites["solution"][0]
    with suppress(ValueError):  # The other task takes no such solution.
        return encode(a.task.show(solution)) == encode(b.task.show(solution))
    return False


def _side(
    couples: list[tuple[FinishedRun, FinishedRun]], runs: list[FinishedRun], votes: Path, side: int | None
) -> int:
    """Votes are about the pictures that were shown, so a study goes on with the side that it began with."""
    if not votes.exists():
        return side or _USUAL_SIDE
    with VoteStore(votes) as store:
        voted_on = store.counts("preferred").keys()

    def pairs_with_votes(side: int) -> int:
        pairs = (_pair(a, b, runs, side) for a, b in couples)
        return sum(pair.id in voted_on or pair.swapped().id in voted_on for pair in pairs)

    if pairs_with_votes(side or _USUAL_SIDE) or not pairs_with_votes(
        earlier := max(_SIDES, key=pairs_with_votes)
    ):
        return side or _USUAL_SIDE
    if side:
        raise ValueError(
            f"{votes} has votes on these runs with --side {earlier}, which count only for those pictures. "
            f"Go on with --side {earlier}, or start a study of its own with another --votes."
        )
    return earlier


def _pair(a: FinishedRun, b: FinishedRun, runs: list[FinishedRun], side: int) -> Pair:
    # Grids of different sizes would give the runs away.
    side = min(side, *(int(len(run.elites["objective"]) ** 0.5) for run in (a, b)))

    def grid(run: FinishedRun) -> Grid:
        rows = arrange(run.elites["objective"], run.elites["measures"], side).ravel()
        return Grid(run.elites["solution"][rows], run.task.show, str(run.folder))

    names = _name(a, runs), _name(b, runs)
    return Pair(
        grid(a), grid(b), a.words["title"], (str(a.folder), str(b.folder)) if names[0] == names[1] else names
    )


def _name(run: FinishedRun, runs: list[FinishedRun]) -> str:
    """The method, with each setting but the seed in which its runs of this task differ."""
    peers = [
        r.settings for r in runs if (r.spec.name, r.settings.method) == (run.spec.name, run.settings.method)
    ]
    differing = [
        f"{name} {value}"
        for name, value in vars(run.settings).items()
        if name != "seed" and any(getattr(peer, name) != value for peer in peers)
    ]
    return run.settings.method + f" ({', '.join(differing)})" * bool(differing)
