"""The QDHF paper's blind study: two grids side by side, and two questions."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal

from ribs_qdhf.answers.exhibits import Item
from ribs_qdhf.answers.votes import QUESTIONS, Counts, Tally, Vote, VoteStore
from ribs_qdhf.extras import needs_extra
from ribs_qdhf.web.blind.pairs import Pair, by_id
from ribs_qdhf.web.server.renderer import Renderer

with needs_extra("web"):
    from fastapi import APIRouter, HTTPException, Response
    from pydantic import BaseModel

    from ribs_qdhf.web.server.responses import Visit, data, drawing, page, table
    from ribs_qdhf.web.server.site import Site

Side = Literal["left", "right", "neither"]
Names = tuple[str, str]
_STUDY = "study"


class _Ballot(BaseModel):
    pair: str
    preferred: Side
    diverse: Side


class _Turn(Visit):
    ballot: _Ballot | None = None


class BlindStudy(Site):
    """Shows each participant every pair, in an order and on sides of their own, and prints the links.

    Nothing that a participant's browser receives says which grid is which.

    Args:
        pairs: The comparisons.
        names: What to call the ``a`` and the ``b`` grids in the results, where a pair has no names.
        votes: An SQLite file. Votes that it holds on these pairs count, and are not asked again.
        legend: A line that says what the pictures show.
        host: The address to listen on. Anything but loopback serves other machines.
        port: The default is the port that this study had last, or any free one.

    Attributes:
        url: The owner's link, to the results.
        participant_url: The link that can vote, and nothing else.
        contests: Each two names that meet in a pair. Votes are added up for each.
    """

    def __init__(
        self,
        pairs: Sequence[Pair],
        names: Names = ("A", "B"),
        votes: str | os.PathLike[str] = "votes.sqlite",
        *,
        legend: str = "",
        host: str = "127.0.0.1",
        port: int = 0,
    ) -> None:
        by_id(pairs, names, ())  # A mistake leaves no file behind.
        self._votes = VoteStore(votes)
        self._votes.sync_every_commit()
        voted_on = self._votes.counts("preferred").keys()
        self._pairs, self._legend = by_id(pairs, names, voted_on), legend
        named = [pair.names or names for pair in pairs]
        self.contests = [each for n, each in enumerate(named) if {each, each[::-1]}.isdisjoint(named[:n])]
        # An item's solution is the grid and the solution, since each grid has its own way to show one.
        renderer = Renderer(lambda shown: shown[0].show(shown[1]))
        super().__init__(renderer, host, port, self._votes.path, self._claim_links())
        self._items = {
            key: Item(key, (grid, solution), {})
            for pair_id, pair in self._pairs.items()
            for side, grid in (("a", pair.a), ("b", pair.b))
            for key, solution in zip(self._keys(pair_id, side), grid.solutions, strict=True)
        }
        greeting = [f"Participants vote at {self.participant_url}", f"The results are at {self.url}"]
        if voted_on - self._pairs.keys():
            greeting.append(
                f"{self._votes.path} also has votes on other pairs. They are kept, and not counted."
            )
        self._serve([self._result_routes()], [self._voting_routes()], *greeting)

    def tally(self, pair: str | None = None, *, names: Names | None = None) -> dict[str, Tally]:
        """The tally for ``"preferred"`` and for ``"diverse"``.

        Args:
            pair: The id of the one pair to count.
            names: One of :attr:`contests`, by default the first. ``a`` is then the first of these names.
        """
        names = names or (self._pairs[pair].names if pair else None) or self.contests[0]
        ids = [each for each in self._pairs if pair in (None, each)]
        return {question: self._tally(self._votes.counts(question), ids, names) for question in QUESTIONS}

    def report(self) -> str:
        """The tally in words."""
        lines = []
        for a, b in self.contests:
            for question, tally in self.tally(names=(a, b)).items():
                line = f"{QUESTIONS[question]} {a} {tally.a}, {b} {tally.b}, no difference {tally.neither}."
                if tally.interval:
                    low, high = tally.interval
                    line += f" {tally.share:.0%} chose {a} (95% interval {low:.0%} to {high:.0%})."
                lines.append(line)
        return "\n".join(lines)

    def close(self) -> None:
        """Stops serving, and closes the file of votes."""
        super().close()
        self._votes.close()

    def _claim_links(self) -> str:
        """Studies that share a file have links of their own. One that gains pairs keeps its links."""
        studies = self._votes.notes(_STUDY)
        ids = [each.id for pair in self._pairs.values() for each in (pair, pair.swapped())]
        study = next((studies[each] for each in ids if each in studies), f".{ids[0]}" if studies else "")
        for pair_id in self._pairs.keys() - studies.keys():
            self._votes.note(_STUDY, pair_id, study)
        return study

    def _tally(self, counts: Counts, ids: Sequence[str], names: Names) -> Tally:
        straight = [counts[each] for each in ids if self._pairs[each].names == names]
        swapped = [counts[each] for each in ids if names != self._pairs[each].names == names[::-1]]
        return Tally.of(
            sum(votes["a"] for votes in straight) + sum(votes["b"] for votes in swapped),
            sum(votes["b"] for votes in straight) + sum(votes["a"] for votes in swapped),
            sum(votes["neither"] for votes in straight + swapped),
        )

    def _signed(self, *parts: str) -> str:
        return self._links.sign("\n".join(parts))

    def _sides(self, participant: str, pair_id: str) -> dict[Side, Vote]:
        a_left = int(self._signed("side", participant, pair_id), 16) % 2
        return {"left": "a" if a_left else "b", "right": "b" if a_left else "a", "neither": "neither"}

    def _keys(self, pair_id: str, side: str) -> list[str]:
        count = len(getattr(self._pairs[pair_id], side).solutions)
        return [self._signed(pair_id, side, str(number)) for number in range(count)]

    def _grids(self, participant: str, pair_id: str) -> list[list[str]]:
        """The addresses of the pictures on this participant's left, and on their right."""
        sides = self._sides(participant, pair_id)
        return [[f"item/{key}" for key in self._keys(pair_id, sides[side])] for side in ("left", "right")]

    def _voting_routes(self) -> APIRouter:
        router = APIRouter()
        router.get("/")(page("blind"))
        by_alias = {self._signed("pair", pair_id): pair for pair_id, pair in self._pairs.items()}

        @router.post("/api/turn")
        def turn(request: _Turn) -> dict[str, Any]:
            participant, ballot = request.participant, request.ballot
            request.introduce(self._votes)
            if ballot is not None:
                if (voted := by_alias.get(ballot.pair)) is None or voted.names is None:
                    raise HTTPException(404, "That pair is not in this study. Reload the page.")
                sides = self._sides(participant, voted.id)
                chosen = sides[ballot.preferred], sides[ballot.diverse]
                self._votes.add(voted.id, participant, voted.names, sides["left"], *chosen)
            left = self._pairs.keys() - self._votes.voted_on(participant)
            progress = {"done": len(self._pairs) - len(left), "total": len(self._pairs)}
            if not left:
                return progress
            now, *later = sorted(left, key=lambda pair_id: self._signed("order", participant, pair_id))
            return {
                **progress,
                "pair": self._signed("pair", now),
                "title": self._pairs[now].title,
                "legend": self._legend,
                "grids": self._grids(participant, now),
                "next": self._grids(participant, later[0]) if later else [],
            }

        @router.get("/item/{key}")
        async def item(key: str, view: Literal["thumbnail", "quick"] = "thumbnail") -> Response:
            return await drawing(self._renderer, self._items.get(key), view, urgent=view == "quick")

        return router

    def _result_routes(self) -> APIRouter:
        router = APIRouter()
        router.get("/")(page("results"))

        def describe(pair: Pair) -> dict[str, Any]:
            a, b = pair.names or ("", "")
            return {"title": pair.title, "a": a, "b": b, "a_source": pair.a.source, "b_source": pair.b.source}

        @router.get("/api/results")
        def results() -> Response:
            counts = {words: self._votes.counts(question) for question, words in QUESTIONS.items()}
            contests = [
                {
                    "names": names,
                    "tallies": [
                        {"question": words, **asdict(self._tally(by_pair, list(self._pairs), names))}
                        for words, by_pair in counts.items()
                    ],
                }
                for names in self.contests
            ]
            pairs = [
                describe(pair) | {"tallies": [by_pair[pair_id] for by_pair in counts.values()]}
                for pair_id, pair in self._pairs.items()
            ]
            people = {
                "participants": self._votes.voters(self._pairs),
                "participant_url": self.participant_url,
            }
            return data({"contests": contests, "pairs": pairs, **people})

        @router.get("/votes.csv")
        def votes() -> Response:
            rows = [row for row in self._votes.rows() if row["pair"] in self._pairs]
            return table([row | describe(self._pairs[row["pair"]]) for row in rows], "votes.csv")

        return router
