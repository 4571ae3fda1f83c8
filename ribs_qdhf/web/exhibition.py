"""What the gallery shows: a snapshot of the elites, and what the answers say."""

import io
import json
import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import JSONResponse

from ribs_qdhf.feedback.advice import advise
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.feedback.media import solution_id
from ribs_qdhf.feedback.store import AnswerStore
from ribs_qdhf.feedback.tables import csv_text
from ribs_qdhf.measures.pca import PCAMeasure
from ribs_qdhf.rows import Rows
from ribs_qdhf.web.renderer import Item, Renderer, View
from ribs_qdhf.web.site import download, drawing

MAX_LISTED = 20_000
_KEPT_AFTER_LEAVING = 1000
_CHOICE_NAMES = {0: "first", 1: "second", -1: "can't tell"}


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The elites at one moment.

    Attributes:
        elites: ``solution`` and ``objective``, and ``measures`` or ``features``.
        axis: What to call an axis.
        note: A line about what is shown.
    """

    elites: Rows = field(default_factory=lambda: {"solution": np.empty(0), "objective": np.empty(0)})
    axis: str = "Learned axis"
    note: str = ""

    @cached_property
    def rows(self) -> dict[str, int]:
        """The row of each elite that is listed, by its id: all, or an even sample of very many."""
        count = len(self.elites["solution"])
        listed = np.linspace(0, count - 1, min(count, MAX_LISTED)).round().astype(int).tolist()
        return {solution_id(self.elites["solution"][row]): row for row in listed}

    @cached_property
    def listing(self) -> dict[str, Any]:
        """All that a page needs to lay the elites out."""
        rows, axis = list(self.rows.values()), self.axis
        measures = self.elites.get("measures", np.empty((len(self.elites["solution"]), 0)))[rows]
        if not (measures.size and np.isfinite(measures).all()):
            measures = measures[:, :0]
            if len(rows) > 2 and "features" in self.elites:
                features, axis = self.elites["features"][rows], "Principal component"
                measures = PCAMeasure(2).fit(features).transform(features)
        return {
            "ids": list(self.rows),
            "objective": self.elites["objective"][rows].tolist(),
            "axes": [
                {"name": f"{axis} {n}", "values": values} for n, values in enumerate(measures.T.tolist(), 1)
            ],
            "total": len(self.elites["solution"]),
            "note": self.note,
        }


class Exhibition:
    """The gallery's content, and its routes. The search sets the content, and the server only reads it.

    Args:
        about: Its result is added to each status that a page asks for.

    Attributes:
        judgments: The answers to give advice on, with ``measure_dim`` axes.
    """

    def __init__(
        self, renderer: Renderer, store: AnswerStore | None, about: Callable[[], dict[str, Any]]
    ) -> None:
        self._about = about
        self.judgments: Judgments | None = None
        self.measure_dim = 2
        self._renderer = renderer
        self._store = store
        self._version = 0
        self._snapshot = self._listed = Snapshot()
        self._seen: OrderedDict[str, tuple[Item, dict[str, Any]]] = OrderedDict()
        self._advice: dict[str, Any] | None = None
        self._advised: Judgments | None = None
        self._advising = threading.Lock()
        self._people: tuple[int, list[dict[str, Any]]] = (-1, [])

    def show(self, snapshot: Snapshot) -> None:
        """Replaces the elites."""
        self._snapshot = snapshot
        self._version += 1

    def update_advice(self) -> None:
        """Works out the advice, unless it is up to date. That takes about 20 fits."""
        with self._advising:
            if (judgments := self.judgments) is not self._advised and judgments is not None:
                advice = advise(judgments, self.measure_dim)
                self._advice, self._advised = asdict(advice) if advice else None, judgments

    def routes(self) -> APIRouter:
        """The routes that the gallery's page needs."""
        router = APIRouter()

        @router.get("/api/status")
        def status() -> dict[str, Any]:
            stale = self.judgments is not self._advised
            if stale and not self._advising.locked():
                threading.Thread(target=self.update_advice, daemon=True).start()
            advice = {"advice": self._advice, "advising": stale, "people": self._participants()}
            # "finished" is read first, so that it never comes with the version of an older snapshot.
            return {**self._about(), "version": self._version, "animated": self._renderer.animated, **advice}

        @router.get("/api/elites")
        def elites() -> Response:
            self._listed = self._snapshot
            return JSONResponse(self._listed.listing)

        @router.get("/elite/{id}/solution.json")
        async def solution(id: str) -> Response:
            item, details = self._find(id)
            content = {"solution": item.solution, **details, **item.fields}
            text = json.dumps(content, default=lambda value: getattr(value, "tolist", value.__repr__)())
            return download(text.encode(), f"solution-{item.id}.json", "application/json")

        @router.get("/elite/{id}/fields")
        async def fields(id: str) -> dict[str, Any]:
            return {
                name: _finite(np.ravel(values).tolist()) for name, values in self._find(id)[0].fields.items()
            }

        @router.get("/elite/{id}/{view}")
        async def picture(id: str, view: View) -> Response:
            return await drawing(self._renderer, self._find(id)[0], view)

        @router.get("/elites.npz")
        def archive() -> Response:
            arrays = {k: v.astype(str) if v.dtype.hasobject else v for k, v in self._snapshot.elites.items()}
            np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
            return download(file.getvalue(), "elites.npz", "application/zip")

        @router.get("/answers.csv")
        def answers() -> Response:
            return download(csv_text(self._answer_rows()).encode("utf-8-sig"), "answers.csv", "text/csv")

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

    def _participants(self) -> list[dict[str, Any]]:
        if self._store is not None and self._people[0] != (changes := self._store.changes):
            people = sorted(self._store.panel().participants.values(), key=lambda person: -person.answers)
            self._people = changes, [asdict(person) for person in people]
        return self._people[1]

    def _answer_rows(self) -> list[dict[str, Any]]:
        if self._store is None:
            return []
        panel = self._store.panel()
        return [
            {
                "participant": answer.participant,
                # With a letter, or a spreadsheet would round the keys.
                **{
                    role: f"k{key}"
                    for role, key in zip(("reference", "first", "second"), answer.triplet, strict=True)
                },
                "choice": _CHOICE_NAMES[answer.choice_for(answer.triplet)],
                "repeat": answer.showing,
                "weight": round(panel.participants[answer.participant].weight, 3),
            }
            for answers in panel.by_question.values()
            for answer in answers
        ]


def _finite(numbers: Sequence[float]) -> list[float | None]:
    return [number if math.isfinite(number) else None for number in numbers]
