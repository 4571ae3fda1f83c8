"""The judging view's side of the server."""

import hmac
from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Response
from pydantic import AfterValidator, BaseModel, Field

from ribs_qdhf.feedback.answers import clean_name
from ribs_qdhf.web.desk import Card, Desk
from ribs_qdhf.web.renderer import Renderer
from ribs_qdhf.web.site import drawing, page

Name = Annotated[str, AfterValidator(clean_name)]


class Move(BaseModel):
    """An answer, or with no choice, the undoing of one."""

    name: Name
    ticket: str
    choice: Literal[0, 1, -1] | None


class Sync(BaseModel):
    """A participant's moves since the last reply. Sending them again changes nothing."""

    name: Name
    moves: list[Move] = Field([], max_length=100)


class Tickets:
    """A ticket is a signed card. So it is good after a restart, and none can be made up."""

    def __init__(self, key: str) -> None:
        self._key = key.encode()

    def issue(self, name: str, card: Card) -> str:
        """The ticket with which this participant can answer the card."""
        body = "_".join(map(str, (*card.triplet, card.showing)))
        return f"{body}_{hmac.digest(self._key, f'{body} {name}'.encode(), 'sha256')[:10].hex()}"

    def read(self, name: str, ticket: str) -> Card | None:
        """None for a ticket that was not issued to this participant."""
        try:
            reference, first, second, showing = map(int, ticket.split("_")[:4])
            card = Card((reference, first, second), showing)
            return card if hmac.compare_digest(self.issue(name, card).encode(), ticket.encode()) else None
        except ValueError:
            return None


def judging_routes(
    desk: Desk, renderer: Renderer, tickets: Tickets, about: Callable[[], dict[str, Any]]
) -> APIRouter:
    """The routes that a participant needs. ``about()`` is added to each reply."""
    router = APIRouter()
    router.get("/")(page("judge"))

    def describe(name: str, card: Card) -> dict[str, Any]:
        items = [desk.items[key] for key in card.triplet]
        for item in items:
            renderer.media(item)
        return {
            "id": "_".join(map(str, (*card.key[0], card.showing))),
            "ticket": tickets.issue(name, card),
            "items": [
                {"url": f"item/{key}", "caption": item.caption}
                for key, item in zip(card.triplet, items, strict=True)
            ],
        }

    @router.get("/api/about")
    async def introduce() -> dict[str, Any]:
        return about()

    @router.post("/api/sync")
    async def sync(request: Sync) -> dict[str, Any]:
        refused = 0
        for move in request.moves:
            if (card := tickets.read(move.name, move.ticket)) is None:
                refused += 1
            elif move.choice is None:
                desk.undo(move.name, card)
            else:
                desk.answer(move.name, card, move.choice)
        return {
            "hand": [describe(request.name, card) for card in desk.hand(request.name)],
            "refused": refused,
            "yours": desk.answered_by(request.name),
            "answered": desk.answered,
            "budget": desk.budget,
            "wanted": desk.wanted,
            **about(),
        }

    @router.get("/item/{key}")
    async def item(key: int) -> Response:
        return await drawing(renderer, desk.items.get(key), "quick")

    return router
