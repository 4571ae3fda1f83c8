"""Decides which requests get through, and to which of the two applications."""

import hmac
import time
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 64 * 2**10
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors http://localhost:* http://127.0.0.1:*"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


class Guard:
    """Passes ``/SECRET/...`` to that secret's application, and refuses everything else.

    Args:
        host_names: The names under which the server may be addressed. None allows any.

    Attributes:
        last_request: When a request last got through, by ``time.monotonic``.
        last_load: The same for a page or a picture, leaving out polls.
    """

    def __init__(self, applications: dict[str, ASGIApp], host_names: tuple[str, ...] | None) -> None:
        self._applications = applications
        self._host_names = host_names
        self.last_request = self.last_load = -float("inf")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        await self._route(scope)(scope, receive, send_with_headers)

    def _route(self, scope: Scope) -> ASGIApp:
        headers = Headers(scope=scope)
        if self._from_elsewhere(scope["method"], headers):
            return _refusal(403, "Requests from other sites, or under another host name, are refused.")
        offered, slash, rest = scope["path"][1:].partition("/")
        matches = (s for s in self._applications if hmac.compare_digest(s.encode(), offered.encode()))
        if (secret := next(matches, None)) is None:
            return _refusal(
                403, "This link is cut short, or out of date. Open the whole link that you were given."
            )
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _refusal(413, f"A body must state its length, of at most {MAX_BODY_BYTES} bytes.")
        if not slash:
            return RedirectResponse(f"{secret}/?{scope['query_string'].decode('latin-1')}".rstrip("?"))
        self.last_request = time.monotonic()
        if not rest.startswith("api/"):
            self.last_load = self.last_request
        scope["root_path"] = f"/{secret}"
        return self._applications[secret]

    def _from_elsewhere(self, method: str, headers: Headers) -> bool:
        host = headers.get("host", "")
        try:
            # Another name for this address is another site's, rebound by its DNS.
            if self._host_names is not None and urlsplit(f"//{host}").hostname not in self._host_names:
                return True
        except ValueError:
            return True
        # A browser's own word, which also holds behind a proxy that puts another name in the Host header.
        if headers.get("sec-fetch-site") == "same-origin":
            return False
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return True
        following_a_link = method == "GET" and headers.get("sec-fetch-mode") == "navigate"
        return headers.get("sec-fetch-site", "none") != "none" and not following_a_link


def _refusal(status: int, reason: str) -> PlainTextResponse:
    return PlainTextResponse(reason, status, {"connection": "close"})
