"""The gallery's side of the server."""

import io
from typing import Any

import numpy as np
from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field

from ribs_qdhf.answers.weights import Panel
from ribs_qdhf.feedback.judges import CANT_TELL, FIRST, SECOND
from ribs_qdhf.media import View
from ribs_qdhf.rows import loose_json
from ribs_qdhf.web.gallery.content import Elite, GalleryContent, details, solution_json
from ribs_qdhf.web.server.renderer import Renderer
from ribs_qdhf.web.server.responses import data, download, drawing, table

MAX_AXIS_NAME_LENGTH = 60
_CHOICE_NAMES: dict[int | None, str] = {FIRST: "first", SECOND: "second", CANT_TELL: "can't tell"}


class _Star(BaseModel):
    id: str
    starred: bool


class _AxisName(BaseModel):
    axis: str
    name: str = Field(max_length=MAX_AXIS_NAME_LENGTH)


def gallery_routes(content: GalleryContent, renderer: Renderer) -> APIRouter:
    """The routes that the gallery's page needs."""
    router = APIRouter()

    def find(id: str) -> Elite:
        if (elite := content.find(id)) is None:
            raise HTTPException(404, "This solution has left the archive.")
        return elite

    @router.get("/api/status")
    def status() -> Response:
        return data(content.status() | {"animated": renderer.animated})

    @router.get("/api/elites")
    def elites() -> Response:
        return data(content.listing())

    @router.post("/api/star")
    def star(request: _Star) -> None:
        content.star(find(request.id), request.starred)

    @router.post("/api/axis")
    def name_axis(request: _AxisName) -> None:
        content.name_axis(request.axis, request.name)

    @router.get("/elite/{id}/solution.json")
    def solution(id: str) -> Response:
        return download(solution_json(find(id)), f"solution-{id}.json", "application/json")

    @router.get("/elite/{id}/details")
    async def facts(id: str) -> Response:
        return data(details(find(id)))

    @router.get("/elite/{id}/{view}")
    async def picture(id: str, view: View) -> Response:
        return await drawing(renderer, find(id)[0], view, urgent=view != "thumbnail")

    @router.get("/elites.npz")
    def archive() -> Response:
        arrays: dict[str, Any] = {
            name: _without_objects(values) for name, values in content.shown.elites.items()
        }
        np.savez(file := io.BytesIO(), **arrays)
        return download(file.getvalue(), "elites.npz", "application/zip")

    @router.get("/answers.csv")
    def answers() -> Response:
        return table(_answer_rows(content.store.panel()), "answers.csv")

    return router


def _without_objects(values: np.ndarray) -> np.ndarray:
    """Text stays as it is, and other objects become JSON, so that the file loads without unpickling."""
    if not values.dtype.hasobject:
        return values
    texts = [v if isinstance(v, str) else loose_json(v) for v in values.ravel()]
    return np.array(texts, str).reshape(values.shape)


def _answer_rows(panel: Panel) -> list[dict[str, Any]]:
    return [
        {
            "participant": panel.by_id[participant].name,
            "participant_id": participant,
            # With a letter, or a spreadsheet would round the keys.
            "reference": f"k{reference}",
            "first": f"k{first}",
            "second": f"k{second}",
            "choice": _CHOICE_NAMES[choice],
            "repeat": showing,
            "weight": round(panel.by_id[participant].weight, 3),
        }
        for (reference, first, second), choice, participant, showing in panel.standing.answers().values()
    ]
