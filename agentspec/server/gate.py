"""What every request passes through: the access check, errors in the API's shape, and a line in the log."""

import time
import traceback
from collections.abc import Callable
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentspec.server.access import Access
from agentspec.server.completion import event_bytes
from agentspec.server.errors import ApiError
from agentspec.server.service import run_summary

HEALTH = "/health"
# The key under which an endpoint leaves its run in the request's scope.
RUN = "agentspec.run"

_CLIENT_LEFT = 499
_ROUTES = "this server has POST /v1/chat/completions, GET /v1/models and GET /health"


class Gate:
    def __init__(self, app: ASGIApp, access: Access, log: Callable[[str], None] | None) -> None:
        self._app, self._access, self._log = app, access, log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # With this set, the router raises its 404 and 405 and does not word them itself.
        scope["app"] = self
        began, status, note = time.monotonic(), 0, ""

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            if scope["path"] != HEALTH:
                self._access.check(Headers(scope=scope))
            await self._app(scope, receive, watched)
        except ClientDisconnect:
            status, note = _CLIENT_LEFT, "client_left"
        except Exception as raised:
            error, note = _explained(raised)
            if status:
                await send({"type": "http.response.body", "body": event_bytes(error.event())})
            else:
                await error.response()(scope, receive, watched)
        if self._log and scope["path"] != HEALTH:
            self._log(_log_line(scope, status, note, time.monotonic() - began))


def _explained(error: Exception) -> tuple[ApiError, str]:
    """The error for the client, and a note for the log."""
    if isinstance(error, HTTPException):
        error = ApiError(error.status_code, "unknown_route", _ROUTES, headers=dict(error.headers or {}))
    if isinstance(error, ApiError):
        return error, error.code
    # The exception's own text may quote a message or a key.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    note = f"internal_error ({type(error).__name__} at {frame.filename}:{frame.lineno})"
    return ApiError(500, "internal_error", "The server met a fault of its own; its log says where."), note


def _log_line(scope: Scope, status: int, note: str, seconds: float) -> str:
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    line = f"{stamp} {scope['method']} {quote(scope['path'][:100])} {status} {seconds * 1000:.0f}ms {note}"
    return f"{line.rstrip()} {run_summary(scope[RUN])}" if RUN in scope else line.rstrip()
