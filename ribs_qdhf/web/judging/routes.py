"""The judging view's side of the server."""

import hmac
from collections.abc import Callable
from typing import Any, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from ribs_qdhf.answers.answer import Answer
from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.web.judging.dealer import Dealer
from ribs_qdhf.web.judging.group_commit import GroupCommit
from ribs_qdhf.web.judging.participant import Card
from ribs_qdhf.web.server.links import Links
from ribs_qdhf.web.server.renderer import Renderer
from ribs_qdhf.web.server.responses import Visit, data, drawing, page
from ribs_qdhf.web.server.site import POLL_SECONDS

_POLLS_PER_SECOND = 50
_MAX_WAIT_SECONDS = 10  # A page gives a request 15.


class Move(BaseModel):
    """An answer, or with no choice, the undoing of one."""

    ticket: str
    choice: Literal[0, 1, -1] | None


class Sync(Visit):
    """A participant's moves since the last reply. Sending them again changes nothing.

    Attributes:
        on_screen: The ticket of the card that they are looking at.
    """

    moves: list[Move] = Field([], max_length=100)
    on_screen: str = ""


class Tickets:
    """A ticket is a signed card. So it is good after a restart, and none can be made up."""

    def __init__(self, links: Links) -> None:
        self._links = links

    def issue(self, participant: str, card: Card) -> str:
        """The ticket with which this participant can answer the card."""
        body = "_".join(map(str, (*card.triplet, card.showing)))
        return f"{body}_{self._links.sign(f'{body} {participant}')}"

    def read(self, participant: str, ticket: str) -> Card | None:
        """None for a ticket that was not issued to this participant."""
        try:
            reference, first, second, showing = map(int, ticket.split("_")[:4])
            card = Card((reference, first, second), showing)
            return (
                card if hmac.compare_digest(self.issue(participant, card).encode(), ticket.encode()) else None
            )
        except ValueError:
            return None


def judging_routes(
    dealer: Dealer,
    store: AnswerStore,
    renderer: Renderer,
    tickets: Tickets,
    about: Callable[[], dict[str, Any]],
) -> APIRouter:
    """The routes that a participant needs. ``about()`` is added to each reply."""
    router = APIRouter()
    router.get("/")(page("judge"))
    commits = GroupCommit(dealer.take)

    def describe(participant: str, card: Card) -> dict[str, Any]:
        return {
            "id": "_".join(map(str, (*card.key[0], card.showing))),
            "ticket": tickets.issue(participant, card),
            "items": [
                {"url": f"item/{key}", "caption": item.caption}
                for key in card.triplet
                if (item := dealer.item(key))
            ],
        }

    @router.post("/api/sync")
    async def sync(request: Sync) -> Response:
        participant, rings = request.participant, dealer.announcer.rings
        request.introduce(store)
        moves = [
            Answer(card.triplet, move.choice, participant, card.showing)
            for move in request.moves
            if (card := tickets.read(participant, move.ticket))
        ]
        if moves:
            await commits.add(moves)
        hand, on_screen = dealer.hand(participant), tickets.read(participant, request.on_screen)
        for card in hand:
            for item in filter(None, map(dealer.item, card.triplet)):
                renderer.media(item, urgent=card is hand[0])
        reply = {
            "hand": [describe(participant, card) for card in hand],
            "past": [describe(participant, card) for card in dealer.past(participant)],
            "answered_elsewhere": on_screen is not None and dealer.has_answered(participant, on_screen),
            "rings": rings,
            "refused": len(request.moves) - len(moves),
            **dealer.progress(participant),
        }
        return data(reply | about())

    @router.get("/api/bell")
    async def bell(heard: int) -> Response:
        """A page waits here between syncs, and longer in a crowd, whose polls would hold up the answers."""
        shared = min(dealer.announcer.listeners / _POLLS_PER_SECOND, _MAX_WAIT_SECONDS)
        await dealer.announcer.wait(heard, max(POLL_SECONDS, shared))
        return data(None)

    @router.get("/item/{key}")
    async def item(key: int) -> Response:
        return await drawing(renderer, dealer.item(key), "quick")

    return router
