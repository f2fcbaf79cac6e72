"""Run an ASGI application safely: on loopback, or else behind a token."""

import hmac
import ipaddress
import os
import socket
import sys
from collections.abc import Callable
from typing import Any

import uvicorn
from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from searchgym.core.errors import InputError
from searchgym.indexes.remote import TOKEN_VARIABLE

_SECONDS_TO_FINISH = 3  # after SIGTERM; a stalled client would otherwise keep the server alive


def refusal(status: int, reason: str) -> Response:
    return JSONResponse({"error": reason}, status)


def guarded(app: ASGIApp, token: str) -> ASGIApp:
    """The token comes as a bearer header, or as ?token=, for the field's clients, which send no headers."""

    def objection(caller: HTTPConnection) -> Response | None:
        if not token:  # a web page could otherwise reach a loopback server through its visitor's browser
            return refusal(403, "requests from web pages need a token") if "origin" in caller.headers else None
        bearer = caller.headers.get("authorization", "").removeprefix("Bearer ")
        offered = [bearer, *caller.query_params.getlist("token")]
        if any(hmac.compare_digest(given.encode(), token.encode()) for given in offered):
            return None
        return refusal(401, "a valid token is needed")

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        refused = None if scope["type"] == "lifespan" else objection(HTTPConnection(scope))
        responder: ASGIApp
        if refused is None:
            responder = app
        elif scope["type"] == "websocket":
            responder = WebSocketClose(WS_1008_POLICY_VIOLATION)
        elif scope["path"] == "/health" and scope["method"] == "GET" and "authorization" not in Headers(scope=scope):
            responder = JSONResponse({"status": "ok"})  # for load balancers; it says nothing of the index
        else:
            responder = refused
        await responder(scope, receive, send)

    return guard


def host_app(
    make_app: Callable[[], ASGIApp],
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    **uvicorn_options: Any,
) -> None:
    """The address is checked and taken before `make_app` loads anything."""
    token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
    if not token and not _is_loopback(host):
        raise InputError(f"serving on {host!r} needs a token; set {TOKEN_VARIABLE}, or give --token")
    if not (token.isascii() and token.isprintable()):
        raise InputError("the token must be printable ASCII")
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((host, port))
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot listen on {host}, port {port}: {error}") from None
        # Clients keep idle connections through a training step. Requests may hold the token, so none is logged.
        config = uvicorn.Config(
            guarded(make_app(), token),
            access_log=False,
            log_level="warning",
            timeout_keep_alive=3600,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
            proxy_headers=False,
            **uvicorn_options,
        )
        print(
            f"Serving on http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}",
            file=sys.stderr,
            flush=True,
        )
        uvicorn.Server(config).run([listener])


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
