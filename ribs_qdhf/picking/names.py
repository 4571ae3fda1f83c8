"""Finding items by the names that people type."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import PurePosixPath


class Names:
    """Finds items by name: as it is, or else in any case, or else without its folder and file ending."""

    def __init__(self, names: Sequence[str]) -> None:
        self._rows: dict[tuple[int, str], list[int]] = {}
        for row, name in enumerate(names):
            for form in self._forms(str(name)):
                self._rows.setdefault(form, []).append(row)

    def __call__(self, cell: str) -> list[int]:
        return next((self._rows[form] for form in self._forms(cell) if form in self._rows), [])

    @staticmethod
    def _forms(name: str) -> list[tuple[int, str]]:
        loose = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).replace("\\", "/")
        bare = re.sub(r"\.[a-z]{3,4}$", "", PurePosixPath(loose).name)
        return list(enumerate([name, loose, bare.lstrip("0") if bare.isdecimal() else bare]))
