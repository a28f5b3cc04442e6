"""The cockpit's web server: on loopback, and only for whoever has the token."""

import asyncio
import os
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from typing import Any, TextIO
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request, WebSocket
from fastapi.requests import HTTPConnection
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, PlainTextResponse
from filelock import Timeout

from hitl.cockpit import messages
from hitl.cockpit.captions import action_captions
from hitl.cockpit.drawing import road_map
from hitl.cockpit.drive_loop import DriveLoop
from hitl.cockpit.loop import Cockpit
from hitl.cockpit.tabs import Tabs
from hitl.core.errors import HitlError
from hitl.core.page import render_page
from hitl.storage.journal import ANONYMOUS
from hitl.training.supervision_request import cockpit_lock

HOST = "127.0.0.1"
LOOPBACK = (HOST, "localhost", "::1")
PING, PING_TIMEOUT = 1.0, 2.0  # s; a dropped connection pauses the drive within their sum


@contextmanager
def serving(cockpit: DriveLoop, port: int = 0) -> Iterator[str]:
    """Serve in the background, and yield the page's URL. Port 0 is any that is free."""
    token, path = secrets.token_urlsafe(24), cockpit.source.path
    with ExitStack() as stack:
        try:
            stack.enter_context(cockpit_lock(path))
        except Timeout:
            raise HitlError(f"{path} has a cockpit open already. Use its URL, or stop it.") from None
        try:
            listener = stack.enter_context(socket.create_server((HOST, port)))
        except (OSError, OverflowError) as error:
            raise HitlError(f"Cannot listen on port {port}: {error}. Choose another with --port.") from None
        limits = {"ws_max_size": messages.MAX_BYTES, "ws_ping_interval": PING, "ws_ping_timeout": PING_TIMEOUT}
        options: dict[str, Any] = {"log_level": "critical", "timeout_graceful_shutdown": 1, **limits}
        server = uvicorn.Server(uvicorn.Config(TokenCheck(make_app(cockpit), token), **options))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://{HOST}:{listener.getsockname()[1]}/?token={token}"
        finally:
            server.should_exit = True
            thread.join()


def announce(url: str, browser: bool, stream: TextIO) -> None:
    port = urlsplit(url).port
    print(f"Cockpit: {url}", file=stream, flush=True)
    print(f"From another machine, first run there: ssh -L {port}:{HOST}:{port} THIS_MACHINE", file=sys.stderr)
    # Without a screen, `webbrowser` would start a text browser in this terminal.
    if browser and (sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


class TokenCheck:
    """ASGI middleware that answers 403 to a request without the token, or from a page that is not ours."""

    def __init__(self, app: FastAPI, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan" or self._admits(HTTPConnection(scope)):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocket(scope, receive, send).close()
        else:
            await PlainTextResponse("Open the whole URL that `hitl drive` printed.", 403)(scope, receive, send)

    def _admits(self, connection: HTTPConnection) -> bool:
        # Any port is ours, since a tunnel may change it. Browsers always name a WebSocket's origin; scripts need not.
        host, origin = connection.headers.get("host", ""), connection.headers.get("origin")
        local = host.rsplit(":", 1)[0].strip("[]") in LOOPBACK and origin in (None, f"http://{host}")
        return secrets.compare_digest(connection.query_params.get("token", "").encode(), self._token) and local


def make_app(cockpit: DriveLoop) -> FastAPI:
    tabs, nonce = Tabs(cockpit), secrets.token_urlsafe(16)
    page = _page(cockpit, nonce)
    policy = f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'"

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        cockpit.publish = lambda state: loop.call_soon_threadsafe(tabs.show, state)
        yield

    app = FastAPI(lifespan=lifespan, openapi_url=None)

    @app.exception_handler(HitlError)
    def refuse(_: Request, error: HitlError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 404)

    @app.get("/")
    def index() -> HTMLResponse:
        return HTMLResponse(page, headers=_headers(f"{policy}; img-src data:"))

    @app.websocket("/ws")
    async def connect(socket: WebSocket, tab: str = "") -> None:
        await tabs.serve(socket, tab)

    if isinstance(cockpit, Cockpit):  # a study's participants get nothing that others have done
        _add_records(app, cockpit)
    return app


def _add_records(app: FastAPI, cockpit: Cockpit) -> None:
    recordings = cockpit.recordings

    @app.get("/groups")
    def groups() -> JSONResponse:
        return JSONResponse(list(recordings.groups()))

    @app.get("/episodes")
    def episodes(group: str) -> JSONResponse:
        return JSONResponse(recordings.episodes(group))

    @app.get("/replay")
    def replay(file: str, row: int) -> JSONResponse:
        return JSONResponse(recordings.replay(file, row))

    @app.get("/marks")
    def marks(file: str) -> JSONResponse:
        return JSONResponse(cockpit.marks(file))

    @app.get("/report")
    def report() -> FileResponse:
        if not cockpit.report.page.is_file():
            raise HitlError("This run has no report yet. End session writes one.")
        # The file may have come with someone else's run, so its scripts do not get the cockpit's origin.
        return FileResponse(cockpit.report.page, headers=_headers("sandbox allow-scripts allow-downloads"))


def _headers(policy: str) -> dict[str, str]:
    private = {"Referrer-Policy": "no-referrer", "Cache-Control": "no-store"}
    return private | {"Content-Security-Policy": f"{policy}; frame-ancestors 'none'"}


def _page(cockpit: DriveLoop, nonce: str) -> str:
    """One document with its style and scripts inside, so that one token covers all of it."""
    run = cockpit.source
    setup = {
        "road": road_map(run.scenario),
        "threshold": run.config.gate.threshold,
        "names": action_captions(run.scenario.road),
        "anonymous": ANONYMOUS,
        "study": not isinstance(cockpit, Cockpit),
    }
    return render_page(
        "cockpit/page.html",
        setup=setup,
        title=f"{run.path.resolve().name} · {run.config.scenario.name}",
        nonce=nonce,
        categories=cockpit.recordings.categories if isinstance(cockpit, Cockpit) else (),
        limits=messages,
    )
