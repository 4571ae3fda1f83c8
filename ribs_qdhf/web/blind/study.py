"""The QDHF paper's blind study: two grids side by side, and two questions."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from ribs_qdhf.answers.votes import QUESTIONS, Tally, Vote, VoteStore
from ribs_qdhf.extras import needs_extra
from ribs_qdhf.media import Show, solution_id
from ribs_qdhf.web.server.renderer import Item, Renderer

with needs_extra("web"):
    from fastapi import APIRouter, HTTPException, Response
    from pydantic import BaseModel

    from ribs_qdhf.web.server.responses import Name, data, drawing, page, table
    from ribs_qdhf.web.server.site import Site

MAX_GRID = 100
Side = Literal["left", "right", "neither"]


@dataclass(frozen=True)
class Grid:
    """One run's side of a comparison: the solutions to show, row by row, and how to show one."""

    solutions: Any
    show: Show


@dataclass(frozen=True)
class Pair:
    """Two grids to compare, and what both are meant to show, such as a prompt."""

    a: Grid
    b: Grid
    title: str = ""


class _Ballot(BaseModel):
    pair: str
    preferred: Side
    diverse: Side


class _Turn(BaseModel):
    name: Name
    ballot: _Ballot | None = None


class BlindStudy(Site):
    """Shows each participant every pair, in an order and on sides of their own, and prints the links.

    Nothing that a participant's browser receives says which grid is which.

    Args:
        pairs: The comparisons.
        names: What to call the ``a`` and the ``b`` grids in the results.
        votes: An SQLite file. Votes that it holds on these pairs count, and are not asked again.
        host: The address to listen on. Anything but loopback serves other machines.
        port: The default is the port that this file had last, or any free one.

    Attributes:
        url: The owner's link, to the results.
        participant_url: The link that can vote, and nothing else.
    """

    def __init__(
        self,
        pairs: Sequence[Pair],
        names: tuple[str, str] = ("A", "B"),
        votes: str | os.PathLike[str] = "votes.sqlite",
        *,
        host: str = "127.0.0.1",
        port: int = 0,
    ) -> None:
        grids = [grid for pair in pairs for grid in (pair.a, pair.b)]
        if not grids or not all(0 < len(grid.solutions) <= MAX_GRID for grid in grids):
            raise ValueError(f"A study needs at least one pair, and each grid 1 to {MAX_GRID} solutions.")
        self.names = names
        self._pairs = {_pair_id(pair): pair for pair in pairs}
        self._votes = VoteStore(votes)
        self._votes.sync_every_commit()
        # An item's solution is the grid and the solution, since each grid has its own way to show one.
        super().__init__(Renderer(lambda shown: shown[0].show(shown[1])), host, port, self._votes.path)
        self._items = {
            key: Item(key, (grid, solution), {})
            for pair_id, pair in self._pairs.items()
            for side, grid in (("a", pair.a), ("b", pair.b))
            for key, solution in zip(self._keys(pair_id, side), grid.solutions, strict=True)
        }
        greeting = [f"Participants vote at {self.participant_url}", f"The results are at {self.url}"]
        if self._votes.counts("preferred").keys() - self._pairs.keys():
            greeting.append(
                f"{self._votes.path} also has votes on other pairs, or on these in the other order. "
                "They are kept, and not counted."
            )
        self._serve([self._result_routes()], [self._voting_routes()], *greeting)

    def tally(self, pair: str | None = None) -> dict[str, Tally]:
        """The tally for ``"preferred"`` and for ``"diverse"``, over all pairs or the one with this id."""
        pairs = [each for each in self._pairs if pair in (None, each)]
        return {question: Tally.of(self._votes.counts(question), pairs) for question in QUESTIONS}

    def report(self) -> str:
        """The tally in words."""
        lines = []
        for question, tally in self.tally().items():
            line = f"{QUESTIONS[question]} {self.names[0]} {tally.a}, {self.names[1]} {tally.b}"
            line += f", no difference {tally.neither}."
            if tally.interval:
                low, high = tally.interval
                line += f" {tally.share:.0%} chose {self.names[0]} (95% interval {low:.0%} to {high:.0%})."
            lines.append(line)
        return "\n".join(lines)

    def close(self) -> None:
        """Stops serving, and closes the file of votes."""
        super().close()
        self._votes.close()

    def _signed(self, *parts: str) -> str:
        return self._links.sign("\n".join(parts))

    def _sides(self, name: str, pair_id: str) -> dict[Side, Vote]:
        a_left = int(self._signed("side", name, pair_id), 16) % 2
        return {"left": "a" if a_left else "b", "right": "b" if a_left else "a", "neither": "neither"}

    def _keys(self, pair_id: str, side: str) -> list[str]:
        count = len(getattr(self._pairs[pair_id], side).solutions)
        return [self._signed(pair_id, side, str(number)) for number in range(count)]

    def _grids(self, name: str, pair_id: str) -> list[list[str]]:
        """The addresses of the pictures on this participant's left, and on their right."""
        sides = self._sides(name, pair_id)
        return [[f"item/{key}" for key in self._keys(pair_id, sides[side])] for side in ("left", "right")]

    def _voting_routes(self) -> APIRouter:
        router = APIRouter()
        router.get("/")(page("blind"))
        by_alias = {self._signed("pair", pair_id): pair_id for pair_id in self._pairs}

        @router.post("/api/turn")
        def turn(request: _Turn) -> dict[str, Any]:
            name, ballot = request.name, request.ballot
            if ballot is not None:
                if (voted := by_alias.get(ballot.pair)) is None:
                    raise HTTPException(404, "That pair is not in this study. Reload the page.")
                sides = self._sides(name, voted)
                self._votes.add(
                    voted, name, self.names, sides["left"], sides[ballot.preferred], sides[ballot.diverse]
                )
            left = self._pairs.keys() - self._votes.voted_on(name)
            progress = {"done": len(self._pairs) - len(left), "total": len(self._pairs)}
            if not left:
                return progress
            now, *later = sorted(left, key=lambda pair_id: self._signed("order", name, pair_id))
            return {
                **progress,
                "pair": self._signed("pair", now),
                "title": self._pairs[now].title,
                "grids": self._grids(name, now),
                "next": self._grids(name, later[0]) if later else [],
            }

        @router.get("/item/{key}")
        async def item(key: str) -> Response:
            return await drawing(self._renderer, self._items.get(key), "thumbnail")

        return router

    def _result_routes(self) -> APIRouter:
        router = APIRouter()
        router.get("/")(page("results"))

        @router.get("/api/results")
        def results() -> Response:
            counts = {question: self._votes.counts(question) for question in QUESTIONS}
            reply = {
                "names": self.names,
                "participants": self._votes.voters(self._pairs),
                "participant_url": self.participant_url,
                "overall": [
                    {"question": words, **asdict(Tally.of(counts[question], self._pairs))}
                    for question, words in QUESTIONS.items()
                ],
                "pairs": [
                    {"title": pair.title, "tallies": [by_pair[pair_id] for by_pair in counts.values()]}
                    for pair_id, pair in self._pairs.items()
                ],
            }
            return data(reply)

        @router.get("/votes.csv")
        def votes() -> Response:
            rows = [row for row in self._votes.rows() if row["pair"] in self._pairs]
            return table([{"title": self._pairs[row["pair"]].title, **row} for row in rows], "votes.csv")

        return router


def _pair_id(pair: Pair) -> str:
    """Changes with either grid, so that votes on other pictures never count."""
    grids = [" ".join(map(solution_id, grid.solutions)) for grid in (pair.a, pair.b)]
    return "p" + solution_id(np.array([pair.title, *grids], dtype=object))
