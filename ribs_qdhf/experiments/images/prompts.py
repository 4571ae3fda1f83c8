"""A text file of prompts."""

from pathlib import Path

MAX_BYTES = 2**20


def read_prompts(path: str | Path) -> list[str]:
    """Returns each line once, without empty lines, ``#`` comments, or a heading that says "prompt"."""
    path = Path(path)
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of 1 MiB for a file of prompts.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text: it has zero bytes, as UTF-16 does. Save it as UTF-8.")
    # A spreadsheet saves an empty row as its separators.
    lines = [_unquoted(" ".join(line.split()).rstrip(",; ")) for line in text.splitlines()]
    prompts = [line for line in lines if line and not line.startswith("#")]
    if prompts and prompts[0].lower().rstrip(":") in ("prompt", "prompts"):
        del prompts[0]
    if not prompts:
        raise ValueError(f"{path} has no prompts. Write one on each line.")
    return list(dict.fromkeys(prompts))


def _unquoted(line: str) -> str:
    """Undoes the quotes that a spreadsheet puts around a whole cell."""
    inside = line[1:-1]
    if len(line) > 1 and line[0] == line[-1] == '"' and '"' not in inside.replace('""', ""):
        return inside.replace('""', '"').strip()
    return line
