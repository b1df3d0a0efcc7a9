"""The server: it listens on this computer alone, behind the guard, and serves the pages and the folder's files."""

import secrets
import socket
import webbrowser
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.responses import FileResponse, PlainTextResponse, Response
from nicegui import ui

from cytorule.app.folder import Folder
from cytorule.app.guard import Guard
from cytorule.app.pages import files, form, gates, history, run, sheet
from cytorule.app.workbench import Workbench
from cytorule.errors import CytoruleError

LOOPBACK = "127.0.0.1"
# A page from the folder is shown as a stranger's would be: its scripts run, but can reach neither the app nor the
# network. Anything in the folder could have been written by anyone.
SANDBOX = (
    "sandbox allow-scripts allow-downloads allow-modals; default-src 'none'; img-src data:; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'; frame-ancestors 'self'"
)
ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><circle cx="5" cy="5" r="4" fill="#0072b2"/>'
    '<circle cx="12" cy="12" r="3" fill="#d55e00"/></svg>'
)


def serve(bench: Workbench, *, port: int, browser: bool) -> None:
    """Print the app's address and serve it until interrupted. Port 0 takes any that is free."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError):
        message = f"Port {port} is in use or not allowed. Choose another, or leave it out."
        raise CytoruleError(message, code="port_in_use", parameter="port") from None
    port, key = listener.getsockname()[1], secrets.token_urlsafe(24)

    api = FastAPI(openapi_url=None)

    @api.get("/file/{name:path}")
    def file(name: str, show: bool = False) -> Response:
        return _file(bench.folder, name, show=show)

    for page in (files, gates, sheet, form, run, history):
        page.register(bench)
    ui.add_css(Path(__file__).with_name("pages") / "style.css", shared=True)
    ui.run_with(
        api,
        title="cytorule",
        favicon=ICON,
        language="en-US",
        gzip_middleware_factory=None,
        reconnect_timeout=30,
        show_welcome_message=False,
    )
    address = f"http://{LOOPBACK}:{port}/?key={key}"
    print(address, flush=True)
    if browser:
        webbrowser.open(address)  # the request waits in the socket's queue until the server takes it
    settings = uvicorn.Config(
        Guard(api, key=key, port=port), log_level="warning", timeout_graceful_shutdown=1
    )
    uvicorn.Server(settings).run([listener])


def _file(folder: Folder, name: str, *, show: bool) -> Response:
    """Return a file of the folder, to be shown in a frame or else downloaded."""
    try:
        path = folder.path(name)
        if path.is_file():
            headers = {"Content-Security-Policy": SANDBOX, "Cache-Control": "no-store"}
            return FileResponse(path, headers=headers, filename=None if show else path.name)
    except (CytoruleError, OSError):
        pass
    return PlainTextResponse("There is no such file in the opened folder.", 404)
