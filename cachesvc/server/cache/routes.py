"""The shared cache's routes, and their counts and audit.

One parallel build makes thousands of requests, and most clients drop the cache at the first
refusal. So these pass no rate, uploads wait their turn, and the audit gets sums.
"""

import asyncio
import base64
import contextlib
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from cachesvc.model.errors import CachesvcError
from cachesvc.remote import jobs
from cachesvc.server.cache import turborepo, webdav
from cachesvc.server.cache.exchange import Exchange, off_loop
from cachesvc.server.cache.traffic import Traffic
from cachesvc.server.tokens import User

_TOPS = {"/remote/": "cachesvc", "/cache/": "other", f"{turborepo.TOP}/": "turborepo"}
_CLIENTS = re.compile("s?ccache|gradle|bazel", re.IGNORECASE)  # as User-Agent starts
_STATUSES = {"cache_full": 507, "cache_unusable": 503}
_UPLOADS_AT_ONCE = 32  # for each user; a choice, to bound memory
_UPKEEP_SECONDS = 60  # a choice: how late the audit may be

Handler = Callable[[Exchange], Awaitable[Response]]


def top_of(path: str) -> str | None:
    """None unless the path is the cache's."""
    return next((top for top in _TOPS if f"{path}/".startswith(top)), None)


def as_bearer(path: str, authorization: str) -> str:
    """Here a token may be a Basic password. Not elsewhere, as a browser repeats those unasked."""
    scheme, _, encoded = authorization.partition(" ")
    if scheme.lower() == "basic" and top_of(path):
        with contextlib.suppress(ValueError):
            name, _, password = base64.b64decode(encoded).decode().partition(":")
            return f"Bearer {password or name}"
    return authorization


class _Endpoint:
    def __init__(self, cache: "SharedCache", handler: Handler) -> None:
        self._cache, self._handler = cache, handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._cache.answer(self._handler, Request(scope, receive), send)


class SharedCache:
    def __init__(
        self,
        traffic: Traffic,
        url: str | None,
        audited: Callable[[User, str, str, Any], contextlib.AbstractContextManager[Any]],
        refusal: Callable[[CachesvcError, int | None], Response],
    ) -> None:
        """`url` is the server's, as clients know it."""
        self._objects, self._traffic, self._url = traffic.objects, traffic, url or ""
        self._audited, self._refusal = audited, refusal
        self._turns = defaultdict[str, asyncio.Semaphore](
            lambda: asyncio.Semaphore(_UPLOADS_AT_ONCE)
        )
        self._sums = defaultdict[tuple[User, str, str], Counter[str]](Counter)

    def routes(self) -> list[Route]:
        dav = partial(webdav.answer, top=urlsplit(self._url).path)
        handlers: dict[str, tuple[Handler, tuple[str, ...]]] = {
            "/remote": (dav, webdav.METHODS),
            "/remote/{name:path}": (dav, webdav.METHODS),
            "/cache/{name:path}": (dav, webdav.METHODS),
            turborepo.TOP: (turborepo.query, ("POST",)),
            f"{turborepo.TOP}/status": (turborepo.status, ("GET",)),
            f"{turborepo.TOP}/events": (turborepo.events, ("POST",)),
            f"{turborepo.TOP}/{{hash}}": (turborepo.artifact, ("GET", "PUT")),
        }
        return [
            Route(path, _Endpoint(self, handler), methods=methods)
            for path, (handler, methods) in handlers.items()
        ]

    async def answer(self, handler: Handler, incoming: Request, send: Send) -> None:
        scope = incoming.scope
        user, top = scope["cachesvc"], top_of(scope["path"]) or "/cache/"
        client = _CLIENTS.match(incoming.headers.get("user-agent", ""))
        protocol = client[0].lower() if client and top == "/cache/" else _TOPS[top]
        exchange = Exchange(self._objects, incoming, self._turns[user.name])
        try:
            try:
                response = await handler(exchange)
            except CachesvcError as error:
                response = self._refusal(error, _STATUSES.get(error.problem.code))
                exchange.outcome = "error" if response.status_code >= 500 else "refused"
                # The first of a minute is recorded at once, and the rest are in the sums.
                if not self._sums[user, top, protocol][exchange.outcome]:
                    self._report(incoming, top, protocol, error)
            await response(scope, incoming.receive, send)
        except ClientDisconnect:
            exchange.outcome = "error"
        self._traffic.requests[protocol, exchange.outcome] += 1
        moved = {"sent": exchange.sent, "received": exchange.received}
        self._traffic.bytes.update({(protocol, way): size for way, size in moved.items()})
        self._sums[user, top, protocol].update({exchange.outcome: 1, **moved})

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        upkeep = asyncio.create_task(self._keep_up())
        try:
            yield
        finally:
            upkeep.cancel()
            self._audit_sums()

    async def _keep_up(self) -> None:
        objects = self._objects
        strays = objects.strays()
        while True:
            try:
                await off_loop(objects.shrink, objects.cap)  # which may have been lowered
                await off_loop(objects.expire, webdav.JOBS, jobs.KEPT_SECONDS)
                while path := await off_loop(next, strays, None):
                    await off_loop(os.unlink, path)
            except (CachesvcError, OSError) as error:
                logging.getLogger(__name__).error("%s", error)
            await asyncio.sleep(_UPKEEP_SECONDS)
            self._audit_sums()

    def _report(self, incoming: Request, top: str, protocol: str, error: CachesvcError) -> None:
        if error.problem.code == "cache_unusable":
            logging.getLogger(__name__).error("%s", error)
        asked = {"method": incoming.method, "path": incoming.scope["path"]}
        with self._audited(incoming.scope["cachesvc"], protocol, top, asked) as call:
            call.outcome = error.problem.code

    def _audit_sums(self) -> None:
        while self._sums:
            (user, top, protocol), sums = self._sums.popitem()
            sent = sums.pop("sent", 0)
            with self._audited(user, protocol, top, dict(+sums)) as call:
                call.outcome, call.response_bytes = "ok", sent
