"""What stands for the task in a pick's folder, so that the pages can show it as they do a run."""

from collections.abc import Callable
from pathlib import Path
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from ribs_qdhf.experiments.picture_files import open_picture

NAME = "pick"
PICTURES = "picked"
SHOWN_PIXELS = 1024


class PickedItems:
    """Its solutions are texts, or the names of pictures in the folder. It needs neither source nor models.

    Args:
        source: The name of what was picked from.
        pictures: Whether the items are pictures.
        recipe: Whatever else decided the picks.

    Attributes:
        show_row: Shows an item of the source by its row number, while questions are asked.
    """

    solution_dim, solution_dtype, feature_dim = (), object, 0
    measure_ranges: Any = MappingProxyType({})
    show_row: Callable[[int], Any] = str

    def __init__(self, source: str = "", pictures: bool = False, **recipe: Any) -> None:
        self.title = str(source)
        self._pictures = pictures
        self._folder = Path()

    def use_folder(self, folder: Path) -> None:
        self._folder = folder

    def show(self, solution: Any) -> Any:
        if isinstance(solution, np.integer):
            return self.show_row(int(solution))
        if not self._pictures:
            return solution
        # Someone else's folder must not bring this user's other pictures onto a page.
        if (
            file := (self._folder / PICTURES / solution).resolve()
        ).parent != self._folder.resolve() / PICTURES:
            raise ValueError(f"{solution!r} leads out of {self._folder / PICTURES}.")
        return open_picture(file, SHOWN_PIXELS)

    def initial_solutions(self, *_: Any) -> NoReturn:
        raise ValueError("A pick is no search. Make or continue one with `qdhf pick SOURCE -k N --out DIR`.")

    evaluate = initial_solutions
