"""The judging view's side of the server."""

import hmac
from collections.abc import Callable
from typing import Any, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from ribs_qdhf.web.judging.dealer import Dealer
from ribs_qdhf.web.judging.participant import Card
from ribs_qdhf.web.server.links import Links
from ribs_qdhf.web.server.renderer import Renderer
from ribs_qdhf.web.server.responses import Name, data, drawing, page
from ribs_qdhf.web.server.site import POLL_SECONDS

_POLLS_PER_SECOND = 50
_MAX_WAIT_SECONDS = 10  # A page gives a request 15.


class Move(BaseModel):
    """An answer, or with no choice, the undoing of one."""

    name: Name
    ticket: str
    choice: Literal[0, 1, -1] | None


class Sync(BaseModel):
    """A participant's moves since the last reply. Sending them again changes nothing.

    Attributes:
        on_screen: The ticket of the card that they are looking at.
    """

    name: Name
    moves: list[Move] = Field([], max_length=100)
    on_screen: str = ""


class Tickets:
    """A ticket is a signed card. So it is good after a restart, and none can be made up."""

    def __init__(self, links: Links) -> None:
        self._links = links

    def issue(self, name: str, card: Card) -> str:
        """The ticket with which this participant can answer the card."""
        body = "_".join(map(str, (*card.triplet, card.showing)))
        return f"{body}_{self._links.sign(f'{body} {name}')}"

    def read(self, name: str, ticket: str) -> Card | None:
        """None for a ticket that was not issued to this participant."""
        try:
            reference, first, second, showing = map(int, ticket.split("_")[:4])
            card = Card((reference, first, second), showing)
            return card if hmac.compare_digest(self.issue(name, card).encode(), ticket.encode()) else None
        except ValueError:
            return None


def judging_routes(
    dealer: Dealer, renderer: Renderer, tickets: Tickets, about: Callable[[], dict[str, Any]]
) -> APIRouter:
    """The routes that a participant needs. ``about()`` is added to each reply."""
    router = APIRouter()
    router.get("/")(page("judge"))

    def describe(name: str, card: Card, first: bool) -> dict[str, Any]:
        items = [dealer.items[key] for key in card.triplet]
        for item in items:
            renderer.media(item, urgent=first)
        return {
            "id": "_".join(map(str, (*card.key[0], card.showing))),
            "ticket": tickets.issue(name, card),
            "items": [
                {"url": f"item/{key}", "caption": item.caption}
                for key, item in zip(card.triplet, items, strict=True)
            ],
        }

    @router.get("/api/about")
    async def introduce() -> Response:
        return data(about())

    @router.post("/api/sync")
    async def sync(request: Sync) -> Response:
        refused, rings = 0, dealer.announcer.rings
        for move in request.moves:
            if (card := tickets.read(move.name, move.ticket)) is None:
                refused += 1
            elif move.choice is None:
                dealer.undo(move.name, card)
            else:
                dealer.answer(move.name, card, move.choice)
        on_screen = tickets.read(request.name, request.on_screen)
        reply = {
            "hand": [
                describe(request.name, card, n == 0) for n, card in enumerate(dealer.hand(request.name))
            ],
            "answered_elsewhere": on_screen is not None and dealer.has_answered(request.name, on_screen),
            "rings": rings,
            "refused": refused,
            "yours": dealer.answered_by(request.name),
            "answered": dealer.answered,
            "budget": dealer.budget,
            "wanted": dealer.wanted,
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
        return await drawing(renderer, dealer.items.get(key), "quick")

    return router
