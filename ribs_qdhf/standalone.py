"""The pages' files, and a page as one HTML file that needs no server."""

import json
import re
from base64 import b64encode
from pathlib import Path
from typing import Any

# Each page keeps its own files, and all are served under one address.
STATIC = sorted(Path(__file__).with_name("web").glob("*/static"))
_IMPORT = re.compile(r'"\./(\w+\.js)"')


def page_file(name: str) -> Path:
    """One of the pages' files."""
    (file,) = (folder / name for folder in STATIC if (folder / name).is_file())
    return file


def data_url(content: bytes, media_type: str) -> str:
    """An address that holds its own content."""
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def standalone_page(name: str, embedded: Any) -> bytes:
    """A page with its styles, scripts and icon inside it. ``embedded`` holds the reply at each address."""
    modules: dict[str, str] = {}

    def address(file: str) -> str:
        text = page_file(file).read_text("utf-8")
        if file.endswith(".js"):
            modules.update({each: address(each) for each in _IMPORT.findall(text) if each not in modules})
            text = _IMPORT.sub(r'"\1"', text)  # Nothing is relative to a data URL.
        kind = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}[Path(file).suffix]
        return data_url(text.encode(), f"{kind};charset=utf-8")

    page = page_file(f"{name}.html").read_text("utf-8")
    page = re.sub(r'(?<=")static/([\w.]+)', lambda link: address(link[1]), page)
    head, script, rest = page.partition('<script type="module"')
    data = json.dumps(embedded, allow_nan=False).replace("<", r"\u003c")  # No text can end the element.
    return (
        f'{head}<script type="importmap">{json.dumps({"imports": modules})}</script>\n'
        f'<script type="application/json" id="embedded">{data}</script>\n{script}{rest}'
    ).encode()
