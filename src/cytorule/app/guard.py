"""Who may talk to the app. These are patients' data, and any web page can send requests to this computer."""

import secrets
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Pages may load and send nothing beyond the app. NiceGUI's own scripts are inline and compile templates.
POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-inline' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; font-src 'self' data:; form-action 'self'; frame-ancestors 'self'"
)
REFUSAL = "Open cytorule by the full address that it printed when it started."


class Guard:
    """Pass on only the requests and sockets that carry the key, and that come from the app's own pages."""

    def __init__(self, app: ASGIApp, *, key: str, port: int) -> None:
        self.app = app
        self._key = key
        self._hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
        self._cookie = f"cytorule_{port}"  # browsers share cookies between ports, and two apps may be open

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        request = HTTPConnection(scope)
        from_here = self._from_here(request)
        if from_here and scope["type"] == "http" and self._is_key(request.query_params.get("key")):
            await self._trade_key_for_cookie(request)(scope, receive, send)
        elif from_here and self._is_key(request.cookies.get(self._cookie)):
            await self.app(scope, receive, _with_headers(send))
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await PlainTextResponse(REFUSAL, 403)(scope, receive, send)

    def _from_here(self, request: HTTPConnection) -> bool:
        """Another Host means that a site has pointed its own name at this computer (DNS rebinding).

        Another Origin is another site's page. Browsers always give an origin with a socket.
        """
        host, origin = request.headers.get("host"), request.headers.get("origin")
        if host not in self._hosts:
            return False
        return origin == f"http://{host}" or (origin is None and request.scope["type"] == "http")

    def _is_key(self, given: str | None) -> bool:
        return given is not None and secrets.compare_digest(given.encode(), self._key.encode())

    def _trade_key_for_cookie(self, request: HTTPConnection) -> RedirectResponse:
        """Send the browser to the same page without the key, so that the key is not left in the address bar."""
        others = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "key"])
        response = RedirectResponse(request.url.replace(query=others))
        response.set_cookie(self._cookie, self._key, httponly=True, samesite="strict")
        return response


def _with_headers(send: Send) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            headers.setdefault("Content-Security-Policy", POLICY)
            headers["X-Content-Type-Options"] = "nosniff"
            headers["Referrer-Policy"] = "same-origin"
        await send(message)

    return send_with_headers
