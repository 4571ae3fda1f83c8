"""The gallery of an archive that no longer changes."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.extras import needs_extra
from ribs_qdhf.media import Show
from ribs_qdhf.web.gallery.content import GalleryContent
from ribs_qdhf.web.gallery.shown_elites import ShownElites
from ribs_qdhf.web.server.renderer import Renderer

with needs_extra("web"):
    from ribs_qdhf.web.gallery.export import export_gallery
    from ribs_qdhf.web.gallery.routes import gallery_routes
    from ribs_qdhf.web.server.responses import page
    from ribs_qdhf.web.server.site import Site


class Gallery(Site):
    """Serves the gallery of any archive, and prints its link.

    If it is not closed, it stays up at the script's end, until Ctrl-C.

    Args:
        elites: An archive, or its ``data()`` as a dict or a DataFrame.
        show: Returns a solution as a picture, an animation or text.
        animate: Returns a solution's frames, to play in its detail.
        store: The answers, for the accuracy and the table of participants. Stars and the names of axes are
            kept in it. Without one, they last until the gallery is closed.
        fits: Each fit's ``judgments``, ``held_out`` and ``accuracy``.
        advice: An :class:`Advice`, or its fields. By default it is worked out from ``store``.
        title: The page's heading.
        legend: A line that says what ``show`` draws.
        axes: The name of each hand-made measure.
        host: The address to listen on. Anything but loopback serves other machines.
        port: The default is any free one.
    """

    def __init__(
        self,
        elites: Any,
        show: Show,
        *,
        animate: Show | None = None,
        store: AnswerStore | None = None,
        fits: Sequence[Mapping[str, Any]] = (),
        advice: Any = None,
        title: str = "",
        legend: str = "",
        axes: Sequence[str] = (),
        host: str = "127.0.0.1",
        port: int = 0,
    ) -> None:
        self._content = gallery_content(
            elites, store, fits=fits, advice=advice, title=title, legend=legend, axes=axes
        )
        self._show, renderer = show, Renderer(show, animate)
        routes = gallery_routes(self._content, renderer)
        routes.get("/")(page("gallery"))
        super().__init__(renderer, host, port, None)
        self._serve([routes], [], f"The gallery is at {self.url}")

    def export(self, file: str | os.PathLike[str]) -> None:
        """Writes the gallery as one HTML file, which opens anywhere with no server."""
        export_gallery(self._content, lambda solution: self._renderer.call(self._show, solution), Path(file))


def gallery_content(
    elites: Any,
    store: AnswerStore | None,
    *,
    fits: Sequence[Mapping[str, Any]] = (),
    advice: Any = None,
    axes: Sequence[str] = (),
    **words: str,
) -> GalleryContent:
    """What a :class:`Gallery` with these arguments shows."""
    store = AnswerStore(":memory:") if store is None else store
    about = {**words, "fits": list(fits), "finished": True, "answered": len(store)}
    content = GalleryContent(store, lambda: about, advice)
    content.show(ShownElites.of(elites, axes))
    content.listing()  # A fault in the elites belongs to the caller, and not on the page.
    return content
