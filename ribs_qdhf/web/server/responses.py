"""What the routes take and send."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import HTTPException, Response
from fastapi.responses import FileResponse
from pydantic import AfterValidator, BaseModel, TypeAdapter

from ribs_qdhf.answers.answer import clean_name
from ribs_qdhf.answers.exhibits import Item
from ribs_qdhf.answers.notes import NAME, NotedDatabase
from ribs_qdhf.media import View
from ribs_qdhf.standalone import page_file
from ribs_qdhf.tables import spreadsheet
from ribs_qdhf.web.server.renderer import Renderer

Name = Annotated[str, AfterValidator(clean_name)]

_ANY: TypeAdapter[Any] = TypeAdapter(Any)
# A link outlasts its server, and the next one may draw the same solution in another way.
_FRESH = {"cache-control": "no-store"}


class Visit(BaseModel):
    """Who sends a request: the id of their browser or platform, and their chosen name, if any."""

    participant: Name
    name: Name | None = None

    def introduce(self, store: NotedDatabase) -> None:
        """Keeps the name."""
        if self.name:
            store.note(NAME, self.participant, self.name)


def page(name: str) -> Callable[[], Response]:
    """A handler that sends one of the shipped pages."""
    file = page_file(f"{name}.html")
    return lambda: FileResponse(file, headers=_FRESH)


def data(content: Any) -> Response:
    """Sends JSON, in which dataclasses become objects, and NaN and infinity become null."""
    return Response(_ANY.dump_json(content), media_type="application/json")


async def drawing(renderer: Renderer, item: Item | None, view: View, *, urgent: bool = False) -> Response:
    """Sends an item's picture or text, once it is drawn."""
    if item is None:
        raise HTTPException(404, "There is no such solution.")
    result = renderer.media(item, view, urgent=urgent)
    try:
        # Others may be waiting for the same drawing, so a closed connection must not cancel it.
        media = result.result() if result.done() else await asyncio.shield(asyncio.wrap_future(result))
    except Exception as error:
        raise HTTPException(500, f"This could not be drawn ({type(error).__name__}).") from error
    return Response(media.content, headers=_FRESH, media_type=media.type)


def download(content: bytes, name: str, media_type: str) -> Response:
    """Sends a file to save."""
    return Response(
        content, headers={"content-disposition": f'attachment; filename="{name}"'}, media_type=media_type
    )


def table(rows: list[dict[str, Any]], name: str) -> Response:
    """Sends a CSV to save."""
    return download(spreadsheet(rows), name, "text/csv")
