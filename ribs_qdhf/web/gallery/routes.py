"""What the gallery shows: a snapshot of the elites, and what the answers say."""

import io
import json
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
from fastapi import APIRouter, HTTPException, Response

from ribs_qdhf.answers.columns import Ledger
from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.answers.weights import Panel
from ribs_qdhf.feedback.judges import CANT_TELL, FIRST, SECOND
from ribs_qdhf.media import View
from ribs_qdhf.web.gallery.background_advice import Adviser
from ribs_qdhf.web.gallery.snapshot import Snapshot
from ribs_qdhf.web.server.renderer import Item, Renderer
from ribs_qdhf.web.server.responses import data, download, drawing, table

_KEPT_AFTER_LEAVING = 1000
_CHOICE_NAMES: dict[int | None, str] = {FIRST: "first", SECOND: "second", CANT_TELL: "can't tell"}


class GalleryRoutes:
    """The gallery's content, and its routes. The search sets the content, and the server only reads it.

    Args:
        about: Its result is added to each status that a page asks for.

    Attributes:
        adviser: Says how good the measure is.
    """

    def __init__(
        self, renderer: Renderer, store: AnswerStore | None, about: Callable[[], dict[str, Any]]
    ) -> None:
        self.adviser = Adviser()
        self._about = about
        self._renderer = renderer
        self._store = store
        self._version = 0
        self._snapshot = self._listed = Snapshot()
        self._seen: OrderedDict[str, tuple[Item, dict[str, Any]]] = OrderedDict()

    def show(self, snapshot: Snapshot) -> None:
        """Replaces the elites."""
        self._snapshot = snapshot
        self._version += 1

    def routes(self) -> APIRouter:
        """The routes that the gallery's page needs."""
        router = APIRouter()

        @router.get("/api/status")
        def status() -> Response:
            people = sorted(self._panel().participants.values(), key=lambda person: -person.answers)
            # "finished" is read first, so that it never comes with the version of an older snapshot.
            run = {**self._about(), "version": self._version, "animated": self._renderer.animated}
            return data({**run, **self.adviser.status(), "people": people})

        @router.get("/api/elites")
        def elites() -> Response:
            snapshot = self._snapshot
            reply, self._listed = data(snapshot.listing), snapshot
            return reply

        @router.get("/elite/{id}/solution.json")
        async def solution(id: str) -> Response:
            item, details = self._find(id)
            content = {"solution": item.solution, **details, **item.fields}
            text = json.dumps(content, default=lambda value: getattr(value, "tolist", value.__repr__)())
            return download(text.encode(), f"solution-{item.id}.json", "application/json")

        @router.get("/elite/{id}/fields")
        async def fields(id: str) -> Response:
            return data(
                {name: np.ravel(values).tolist() for name, values in self._find(id)[0].fields.items()}
            )

        @router.get("/elite/{id}/{view}")
        async def picture(id: str, view: View) -> Response:
            return await drawing(self._renderer, self._find(id)[0], view, urgent=view != "thumbnail")

        @router.get("/elites.npz")
        def archive() -> Response:
            arrays = {k: v.astype(str) if v.dtype.hasobject else v for k, v in self._snapshot.elites.items()}
            np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
            return download(file.getvalue(), "elites.npz", "application/zip")

        @router.get("/answers.csv")
        def answers() -> Response:
            return table(_answer_rows(self._panel()), "answers.csv")

        return router

    def _find(self, id: str) -> tuple[Item, dict[str, Any]]:
        """An elite that a page shows can still be opened after the search has displaced it."""
        snapshot = self._listed
        if (row := snapshot.rows.get(id)) is not None:
            names = [name for name in ("objective", "measures", "features") if name in snapshot.elites]
            self._seen[id] = (
                Item.from_row(snapshot.elites, row),
                {n: snapshot.elites[n][row].copy() for n in names},
            )
        if id not in self._seen:
            raise HTTPException(404, "This solution has left the archive.")
        self._seen.move_to_end(id)
        if len(self._seen) > _KEPT_AFTER_LEAVING:
            self._seen.popitem(last=False)
        return self._seen[id]

    def _panel(self) -> Panel:
        return Panel(Ledger()) if self._store is None else self._store.panel()


def _answer_rows(panel: Panel) -> list[dict[str, Any]]:
    return [
        {
            "participant": name,
            # With a letter, or a spreadsheet would round the keys.
            "reference": f"k{reference}",
            "first": f"k{first}",
            "second": f"k{second}",
            "choice": _CHOICE_NAMES[choice],
            "repeat": showing,
            "weight": round(panel.participants[name].weight, 3),
        }
        for (reference, first, second), choice, name, showing in panel.standing.answers().values()
    ]
