"""CSV for spreadsheets."""

import csv
import io
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_text(rows: list[dict[str, Any]]) -> str:
    """A table in which text stays text: a spreadsheet would run a cell that starts like a formula."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell

    columns = list(dict.fromkeys(name for row in rows for name in row))
    text = io.StringIO()
    table: list[list[Any]] = [columns, *([row.get(name) for name in columns] for row in rows)]
    csv.writer(text).writerows([map(inert, row) for row in table])
    return text.getvalue()
