"""The gallery as one HTML file."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ribs_qdhf.media import Show, encode_each, is_numeric
from ribs_qdhf.standalone import data_url, standalone_page
from ribs_qdhf.web.gallery.content import GalleryContent, details, solution_json
from ribs_qdhf.web.server.responses import data

MAX_EXPORTED = 5000
_MAX_NUMBERS = 1000  # A larger solution is left out, unless it is starred.
_MARK = b'<script type="application/json" id="embedded">'
_START_BYTES = 2**20


def export_gallery(content: GalleryContent, show: Show, file: Path) -> None:
    """Embeds what the server would reply at each address, but for the participants, who stay private."""
    if file.exists():
        with open(file, "rb") as existing:
            if _MARK + b'{"api/status"' not in existing.read(_START_BYTES):
                raise FileExistsError(f"{file} exists and is no exported gallery, so it is not overwritten.")
    file.parent.mkdir(parents=True, exist_ok=True)
    content.adviser.wait()
    status: dict[str, Any] = content.status() | {"people": [], "animated": False}
    listing = content.shown.listing_of(MAX_EXPORTED, including=status["stars"])
    elites = {id: elite for id in (*listing["ids"], *status["stars"]) if (elite := content.find(id))}
    replies: dict[str, Any] = {"api/status": status, "api/elites": listing}
    pictures = encode_each([item.solution for item, _ in elites.values()], show, "compact")
    for (id, (item, numbers)), (picture,) in zip(elites.items(), pictures, strict=True):
        replies[f"elite/{id}/details"] = details((item, numbers))
        replies[f"elite/{id}/full"] = data_url(*picture)
        if id in status["stars"] or not is_numeric(item.solution) or np.size(item.solution) <= _MAX_NUMBERS:
            kept = {name: values for name, values in numbers.items() if name != "features"}
            replies[f"elite/{id}/solution.json"] = data_url(solution_json((item, kept)), "application/json")
    file.write_bytes(standalone_page("gallery", json.loads(bytes(data(replies).body))))
