"""A server on its own thread, with a secret link for its owner and another for participants."""

import asyncio
import atexit
import errno
import html
import ipaddress
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from ribs_qdhf.answers.database import StoreError
from ribs_qdhf.signals import on_stop_signals
from ribs_qdhf.standalone import STATIC
from ribs_qdhf.validation import check_count
from ribs_qdhf.web.server.guard import LOOPBACK_NAMES, Guard
from ribs_qdhf.web.server.links import Links
from ribs_qdhf.web.server.renderer import Renderer

POLL_SECONDS = 1.0  # How long an open page goes without asking, unless there is a crowd.
_MAX_LINGER_SECONDS = 20.0
_WAKING_SECONDS = 0.1
_OPEN_FILES = 10_000


class Site:
    """Base of the things that serve pages. It takes its port at once, and serves from :meth:`_serve` on.

    Args:
        renderer: It is closed with the site.
        beside: The file of answers, beside which the links are kept. None makes new links each time.
        study: Tells apart the links of several sites that share that file.

    Attributes:
        url: The owner's link.
        participant_url: The link that can answer, and nothing else.
    """

    def __init__(
        self, renderer: Renderer, host: str, port: int, beside: Path | None, study: str = ""
    ) -> None:
        self._renderer = renderer
        file = beside.with_name(f".{beside.name}{study}.links") if beside and beside.is_file() else None
        before = Links.load(file)
        wanted = check_count("port", port, 0, 65535) or before.port
        self._socket = _listen(host, wanted)
        address, port = self._socket.getsockname()[:2]
        self._links = links = replace(before, port=port)
        if file and links != before:
            links.save(file)
        bound = ipaddress.ip_address(address)
        own = "localhost" if bound.is_unspecified and bound.version == 6 else address
        own = "127.0.0.1" if own == "0.0.0.0" else own
        self._host_names = (*LOOPBACK_NAMES, address, host) if bound.is_loopback else None
        self.url = _url(own, port, links.owner)
        public = socket.gethostname() if bound.is_unspecified else address
        self.participant_url = _url(public, port, links.participant)
        self._notes = [] if wanted in (0, port) else [f"Port {wanted} is busy, so this is on port {port}."]
        if not bound.is_loopback:
            self._notes.append("Other machines can reach this, over plain HTTP, if they have a link.")
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _repr_html_(self) -> str:
        url = html.escape(self.url)
        return (
            f'<p><a href="{url}" target="_blank">Open in a new tab</a></p>'
            f'<iframe src="{url}" title="ribs-qdhf" width="100%" height="640" style="border:0"></iframe>'
        )

    def wait(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        """Serves until Ctrl-C or SIGTERM. Calls ``meanwhile`` often, and once more when serving has ended."""
        stops: list[int] = []

        def stop(number: int, _: object) -> None:
            if stops:  # A second one does not wait for `meanwhile`.
                raise KeyboardInterrupt
            stops.append(number)

        with on_stop_signals(stop):
            print(f"{self.url} stays up. Press Ctrl-C to stop.", flush=True)
            while self._thread is not None and not stops:
                meanwhile()
                time.sleep(_WAKING_SECONDS)
            self._stop_serving()
            meanwhile()

    def close(self) -> None:
        """Stops serving."""
        self._stop_serving()
        self._renderer.close()

    def _stop_serving(self) -> None:
        atexit.unregister(self._outlast_the_script)
        if (thread := self._thread) is not None:
            self._server.should_exit = True
            thread.join()
            self._thread = None
        self._socket.close()

    def _outlast_the_script(self) -> None:
        """Or its link would be dead as soon as it is printed. Not so after an error, or at a prompt."""
        if not (hasattr(sys, "last_value") or hasattr(sys, "ps1")):
            self.wait()
        self.close()

    def _serve(self, owner: Sequence[APIRouter], participant: Sequence[APIRouter], *greeting: str) -> None:
        routers = {self._links.owner: owner, self._links.participant: participant}
        applications: dict[str, Any] = {
            key: _application(routes) for key, routes in routers.items() if routes
        }
        self._guard = Guard(applications, self._host_names)
        config = uvicorn.Config(
            self._guard,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # It would hold the secrets.
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=30,
            timeout_graceful_shutdown=2,
        )
        _allow_many_connections()
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._server.serve([self._socket])), name="qdhf-web", daemon=True
        )
        self._thread.start()
        atexit.register(self._outlast_the_script)
        print(*greeting, *self._notes, sep="\n", flush=True)

    def _linger(self) -> None:
        """Gives open pages the time to poll once more, and to load what that makes them show."""
        started = time.monotonic()
        if self._thread is None or started - self._guard.last_request > 3 * POLL_SECONDS:
            return
        while time.monotonic() < min(
            max(started, self._guard.last_load) + 1.5 * POLL_SECONDS, started + _MAX_LINGER_SECONDS
        ):
            time.sleep(0.05)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        if port and error.errno == errno.EADDRINUSE:
            return _listen(host, 0)
        raise OSError(f"Could not listen on {host}, port {port}: {error.strerror}") from error
    # Otherwise a reply's body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _allow_many_connections() -> None:
    """A browser holds up to six. Past the usual limit on open files, a run could not write its checkpoint."""
    with suppress(ImportError):  # Windows has no such limit.
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (hard if 0 <= hard < _OPEN_FILES else _OPEN_FILES, hard)
            )


def _url(host: str, port: int, secret: str) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/{secret}/"


def _application(routers: Sequence[APIRouter]) -> FastAPI:
    application = FastAPI(openapi_url=None, redirect_slashes=False)
    for router in routers:
        application.include_router(router)
    application.mount(
        "/static", StaticFiles(packages=[(f"ribs_qdhf.web.{each.parent.name}", "static") for each in STATIC])
    )

    # A page shows these texts, and so does a browser that follows a wrong link.
    @application.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        reason = "There is no such page. Open the link that you were given."
        return PlainTextResponse(reason if error.detail == "Not Found" else error.detail, error.status_code)

    @application.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        return PlainTextResponse(error.errors()[0]["msg"].removeprefix("Value error, "), 422)

    @application.exception_handler(StoreError)
    async def not_stored(request: Request, error: StoreError) -> Response:
        return PlainTextResponse(f"The server could not save: {error.__cause__}.", 507)

    @application.exception_handler(Exception)
    async def failed(request: Request, error: Exception) -> Response:
        return PlainTextResponse(
            f"The server failed with {type(error).__name__}. Its terminal says more.", 500
        )

    return application
