"""What holds on every route: no body stalls, and a fault of the server's disk gets an answer."""

import asyncio
import errno
import logging

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cachesvc.model.errors import CachesvcError
from cachesvc.server.api import refusal

SILENT_SECONDS = 60.0  # as nginx's `client_body_timeout`


def guarded(app: ASGIApp) -> ASGIApp:
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        line, response = _Line(receive, send), None
        try:
            await app(scope, line.receive, line.send)
        except (CachesvcError, OSError) as error:
            logging.getLogger(__name__).error("A request failed. %s", error)
            response = _failed(error)
        if line.is_stalled:
            message = f"Nothing came for {SILENT_SECONDS:g} s."
            response = refusal(CachesvcError("upload_stalled", message, hint="Send it again."), 408)
        if response and not line.is_answered:
            response.headers["Connection"] = "close"
            await response(scope, receive, send)

    return answer


class _Line:
    """To the route, a client that falls silent in mid-body has hung up.

    A laptop that goes to sleep closes nothing, and its upload would hold its user's turn for ever.
    """

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._is_whole = self.is_stalled = self.is_answered = False

    async def receive(self) -> Message:
        if self._is_whole:
            return await self._receive()
        try:
            async with asyncio.timeout(SILENT_SECONDS):
                message = await self._receive()
        except TimeoutError:
            self.is_stalled = True
            return {"type": "http.disconnect"}
        self._is_whole = not message.get("more_body")
        return message

    async def send(self, message: Message) -> None:
        if not self.is_stalled:
            self.is_answered = True
            await self._send(message)


def _failed(error: CachesvcError | OSError) -> Response:
    """The cause names the operator's files, so only the log has it."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        code, message, status = "disk_full", "The server's disk is full.", 507
    else:
        code, message, status = "server_unusable", "The server cannot use its own files.", 503
    return refusal(CachesvcError(code, message, hint="Tell the operator.", fixable=False), status)
