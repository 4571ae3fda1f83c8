"""The gallery of an archive that no longer changes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ribs_qdhf.answers.store import AnswerStore
from ribs_qdhf.extras import needs_extra
from ribs_qdhf.media import Show
from ribs_qdhf.web.gallery.background_advice import Adviser
from ribs_qdhf.web.gallery.snapshot import Snapshot
from ribs_qdhf.web.server.renderer import Renderer

with needs_extra("web"):
    from ribs_qdhf.web.gallery.routes import GalleryRoutes
    from ribs_qdhf.web.server.responses import page
    from ribs_qdhf.web.server.site import Site


class Gallery(Site):
    """Serves the gallery of any archive, and prints its link.

    Args:
        elites: ``archive.data()``: ``solution``, ``objective`` and ``measures``, and any other fields.
        show: Returns a solution as a picture, an animation or text.
        animate: Returns a solution's frames, to play in its detail.
        store: The answers, for the accuracy and the table of participants.
        fits: Each fit's ``judgments``, ``held_out`` and ``accuracy``.
        advice: An :class:`Advice`, or its fields. By default it is worked out from ``store``.
        title: The page's heading.
        axis: What to call an axis.
        host: The address to listen on. Anything but loopback serves other machines.
        port: The default is any free one.
    """

    def __init__(
        self,
        elites: Mapping[str, np.ndarray],
        show: Show,
        *,
        animate: Show | None = None,
        store: AnswerStore | None = None,
        fits: Sequence[Mapping[str, Any]] = (),
        advice: Any = None,
        title: str = "",
        axis: str = "Learned axis",
        host: str = "127.0.0.1",
        port: int = 0,
    ) -> None:
        if missing := {"solution", "objective"} - elites.keys():
            raise ValueError(f"The elites lack the fields {sorted(missing)}. Pass archive.data().")
        renderer = Renderer(show, animate)
        about = {"title": title, "fits": list(fits), "finished": True, "answered": len(store or ())}
        gallery = GalleryRoutes(renderer, store, lambda: about)
        gallery.show(Snapshot({name: np.asarray(values) for name, values in elites.items()}, axis))
        judgments = store.judgments() if store is not None and advice is None else None
        gallery.adviser = Adviser(advice, judgments, np.shape(elites.get("measures", [[]]))[1] or 2)
        routes = gallery.routes()
        routes.get("/")(page("gallery"))
        super().__init__(renderer, host, port, None)
        self._serve([routes], [], f"The gallery is at {self.url}")
