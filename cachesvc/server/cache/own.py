"""Let the server's own builds use its shared cache, when the operator names no other remote.

They reach it as any client does, so their use is counted and capped. A port of their own on
loopback spares them the public one's certificate. Its password lives only in this process.
"""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import AsyncIterator, Callable

import uvicorn
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from cachesvc.config.settings import Settings
from cachesvc.server.cache.routes import SharedCache, as_bearer
from cachesvc.server.tokens import User

_USER = User("(server)", "viewer", None, ("cache-writer",))  # no token can have that name
_SECONDS = 30  # a choice: a busy server must not take itself for a dead remote


@contextlib.asynccontextmanager
async def serving(
    settings: Settings, cache: SharedCache, server_for: Callable[[ASGIApp], uvicorn.Server]
) -> AsyncIterator[Settings]:
    """Gives the settings for builds. Without a trusted key or workers a remote is of no use."""
    remote = settings.remote
    if remote.url or not (remote.trusted_keys or settings.temporal):
        yield settings
        return
    password, router = secrets.token_hex(24), Router(cache.routes())

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        given = as_bearer(scope["path"], Request(scope).headers.get("authorization", ""))
        is_own = secrets.compare_digest(given.encode(), f"Bearer {password}".encode())
        answer = router if is_own else Response(status_code=403)
        await answer({**scope, "cachesvc": _USER}, receive, send)

    # With the protocol named, asyncio turns Nagle's delay off.
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        url = f"http://server:{password}@127.0.0.1:{listener.getsockname()[1]}/remote"
        remote = remote._replace(url=url, timeout=max(remote.timeout, _SECONDS))
        server = server_for(app)
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield settings._replace(remote=remote)
        finally:
            server.should_exit = True
            await running
