"""What a source holds, whatever its kind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ribs_qdhf.experiments.picked_items import SHOWN_PIXELS
from ribs_qdhf.experiments.picture_files import open_picture

SCORES = ("score", "objective", "quality")


@dataclass(frozen=True)
class Columns:
    """The user's choice among a source's columns or arrays. None leaves it to the reader.

    Attributes:
        usual_scores: Where the reader then looks for a score. Nowhere, if a prompt gives it.
    """

    text: str | None = None
    features: str | None = None
    score: str | None = None
    usual_scores: Sequence[str] = SCORES


@dataclass(frozen=True)
class Material:
    """Items to pick from, in their source's order.

    Attributes:
        about: What was read, in a sentence.
        features: None if a model is to make them from the texts or pictures.
        units: What the source's numbers were divided by, to give the features.
        names: What a study would call each item.
        pictures: Files, or arrays of pixels.
        details: An item's cells, for the table of picks.
    """

    count: int
    about: str
    features: np.ndarray | None = None
    units: np.ndarray | float = 1.0
    score: np.ndarray | None = None
    names: Sequence[str] | None = None
    texts: Sequence[str] | None = None
    pictures: Sequence[Path] | np.ndarray | None = None
    details: Callable[[int], dict[str, Any]] = field(default=lambda row: {})

    def text(self, row: int) -> str:
        """An item in words."""
        if self.texts is not None:
            return str(self.texts[row])
        cells = list(self.details(row).items()) or [("item", row)]
        return "\n".join(f"{name}: {cell}" for name, cell in cells[:30]) + "\n…" * (len(cells) > 30)

    def label(self, row: int) -> str:
        """Its text if it has any, or else its name."""
        named = self.names if self.texts is None else self.texts
        return f"item {row}" if named is None else str(named[row])

    def show(self, row: int) -> Any:
        """An item as a judge sees it."""
        return self.text(row) if self.pictures is None else open_picture(self.pictures[row], SHOWN_PIXELS)

    def precedence(self) -> list[np.ndarray]:
        """Says which of equally good copies is picked, whatever the rows' order."""
        given = [each for each in (self.texts, self.names) if each is not None]
        return [np.unique(np.array(each, object), return_inverse=True)[1] for each in given]
