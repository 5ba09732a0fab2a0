"""Put the routes together behind authentication, and serve them until a signal comes."""

import asyncio
import contextlib
import gc
import ipaddress
import os
import signal
import socket
import ssl
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import uvicorn
from mcp.server import Server
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.sse import SseServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from sse_starlette.sse import AppStatus
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from cachesvc.config import settings
from cachesvc.mcp.server import create_server
from cachesvc.model.errors import CachesvcError
from cachesvc.server import api, config, oauth, page
from cachesvc.server.access import ScopeGate, TeamAccess
from cachesvc.server.cache import own as own_cache
from cachesvc.server.cache.routes import SharedCache, as_bearer, top_of
from cachesvc.server.fairness import Busy, Rate
from cachesvc.server.guard import guarded
from cachesvc.server.identity import Identities
from cachesvc.server.team import Team
from cachesvc.server.tokens import Tokens, User
from cachesvc.store.locks import Lock

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_THREADS = 512  # a choice: 8 times one user's default `calls_at_once`, so none can take them all
_BACKLOG = 1024  # a choice: room for every client to connect at once after a restart
_IDLE_CHECK_SECONDS = 60  # a choice, small beside the time after which a user counts as idle
_KEEP_ALIVE_SECONDS = 75  # as nginx's `keepalive_timeout`; uvicorn's own 5 s is short for agents
# Choices. The builds have ended by then, and only their replies are still to be sent.
_LAST_REPLIES_SECONDS, _SHUTDOWN_SECONDS = 0.2, 5


class Options(NamedTuple):
    listen: str
    certificate: str | None
    key: str | None
    plain_http: bool


class _Sse:
    """The transport of protocol 2024-11-05: one long GET, and a POST for each message."""

    def __init__(self, server: Server[Any]) -> None:
        self._server, self._transport = server, SseServerTransport("/messages")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "POST":
            return await self._transport.handle_post_message(scope, receive, send)
        async with self._transport.connect_sse(scope, receive, send) as (reader, writer):
            await self._server.run(reader, writer, self._server.create_initialization_options())
        return None


class _App:
    def __init__(self, team: Team, hosts: tuple[str, ...]) -> None:
        self._team = team
        self._identities = Identities(Tokens(team.config.folder), team.config)
        # A page in a browser has no token, so this is a second line against DNS rebinding.
        allowed = [f"{host}{port}" for host in hosts for port in ("", ":*")]
        self._hosts = TransportSecurityMiddleware(
            TransportSecuritySettings(
                enable_dns_rebinding_protection=bool(hosts),
                allowed_hosts=allowed,
                allowed_origins=[f"{s}://{each}" for s in ("http", "https") for each in allowed],
            )
        )
        server = create_server(TeamAccess(team))
        # The SDK's limit is on all users' sessions together, so one user could take them all.
        self.sessions, sse = StreamableHTTPSessionManager(server, max_sessions=None), _Sse(server)
        most = max(1, team.config.calls_per_minute // 4)
        self._session_rates = defaultdict[str, Rate](lambda: Rate(most, "new sessions"))
        self.cache = SharedCache(team.cache_traffic, team.config.url, team.audited, api.refusal)
        self._page = page.Page(team, self._identities, self._challenge)
        self._router = Router(
            [
                Route("/mcp", ScopeGate(team, StreamableHTTPASGIApp(self.sessions))),
                Route("/sse", sse, methods=["GET"]),
                Route("/messages", ScopeGate(team, sse), methods=["POST"]),
                Route("/metrics", self._metrics),
                *api.routes(team),
                *self.cache.routes(),
            ]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._answer(scope, receive, send)
        except oauth.Forbidden as error:
            client = Request(scope).headers.get("user-agent", "")
            user, asked = User(error.name, "viewer", None), {"path": scope["path"]}
            with self._team.audited(user, client, "http", asked) as call:
                call.outcome = error.problem.code
            await api.refusal(error)(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        incoming = Request(scope)
        response = await self._public_answer(scope["path"])
        response = response or await self._hosts.validate_request(incoming)
        if response is None and scope["path"] in page.PATHS:
            response = await self._page.answer(Request(scope, receive))
        if response is None:
            authorization = as_bearer(scope["path"], incoming.headers.get("authorization", ""))
            user = await self._identities.user_of(authorization)
            response = self._refuse_session(incoming, user) if user else self._challenge(incoming)
            if user and response is None:
                # The SDK ties each session to the user who opened it.
                owner = AuthenticatedUser(AccessToken(token="", client_id=user.name, scopes=[]))
                return await self._router({**scope, "cachesvc": user, "user": owner}, receive, send)
        assert response is not None
        return await response(scope, receive, send)

    def _refuse_session(self, incoming: Request, user: User) -> Response | None:
        path, version = incoming.scope["path"], incoming.headers.get("mcp-protocol-version")
        has_sessions = path == "/mcp" and version in (None, *HANDSHAKE_PROTOCOL_VERSIONS)
        try:
            if path == "/sse" or (has_sessions and "mcp-session-id" not in incoming.headers):
                self._session_rates[user.name].spend()
        except Busy as error:
            response, client = api.refusal(error), incoming.headers.get("user-agent", "")
            with self._team.audited(user, client, "http", {"path": path}) as call:
                call.outcome, call.response_bytes = error.problem.code, len(response.body)
            return response
        return None

    async def _public_answer(self, path: str) -> Response | None:
        if path == "/health":
            status = "stopping" if self._team.is_stopping else await self._team.workers.fault()
            return JSONResponse({"status": status or "ok"}, 503 if status else 200)
        document = oauth.metadata(self._team.config, path)
        return JSONResponse(document) if document else None

    def _challenge(self, incoming: Request) -> Response:
        error = CachesvcError(
            "unauthorized",
            "The token is missing, wrong, expired or revoked.",
            hint="Set CACHESVC_TOKEN, or send `Authorization: Bearer TOKEN`.",
            fixable=False,
        )
        config, response = self._team.config, api.refusal(error, 401)
        fault = "invalid_token" if "authorization" in incoming.headers else ""
        response.headers["WWW-Authenticate"] = oauth.challenge(config, "builder", fault)
        if top_of(incoming.scope["path"]):
            # cachesvc's client sends its token only to this realm, and only once it is asked.
            response.headers["WWW-Authenticate"] = 'Bearer realm="cachesvc"'
            response.headers.append("WWW-Authenticate", 'Basic realm="cachesvc"')
            if "authorization" not in incoming.headers:
                return response
        sender = {
            "path": incoming.scope["path"],
            "from": incoming.client.host if incoming.client else "",
        }
        with self._team.audited(
            None, incoming.headers.get("user-agent", ""), "http", sender
        ) as call:
            call.outcome, call.response_bytes = "unauthorized", len(response.body)
        return response

    async def _metrics(self, incoming: Request) -> Response:
        user, client = incoming.scope["cachesvc"], incoming.headers.get("user-agent", "")
        try:
            with self._team.audited(user, client, "/metrics", {}) as call:
                self._team.admit(call, "viewer" if "metrics" in user.grants else "admin")
                usage = await asyncio.to_thread(self._team.disk.usage)
                text = self._team.metrics.text(usage, self._team.workers.alive)
                call.outcome, call.response_bytes = "ok", len(text)
        except CachesvcError as error:
            return api.refusal(error)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # it must go on answering while builds finish


def serve(options: Options) -> None:
    own = settings.load()
    if own.sandbox != "bubblewrap":
        message = "A server runs other people's commands, so it needs the sandbox bubblewrap."
        raise CachesvcError("bad_config", message, hint=f"Take `sandbox` out of {own.config}.")
    chosen = config.load(own)
    os.makedirs(chosen.folder, 0o700, exist_ok=True)
    if not Lock(f"{chosen.folder}/lock").acquire(wait=False):
        raise CachesvcError("already_serving", f"Another server uses {chosen.folder}.")
    team = Team(own, chosen)
    with _listener(options) as listener:
        host, port = listener.getsockname()[:2]
        named = (urlsplit(team.config.url).hostname or "",) if team.config.url else ()
        is_local = ipaddress.ip_address(host).is_loopback
        host = f"[{host}]" if ":" in host else host
        app = _App(team, (*_LOOPBACK, host, *named) if is_local or named else ())
        server = _Uvicorn(_uvicorn_config(app, options))
        listener.listen(_BACKLOG)
        scheme = "https" if options.certificate else "http"
        print(f"cachesvc: Serving {scheme}://{host}:{port}", file=sys.stderr, flush=True)
        gc.freeze()
        asyncio.run(_run(server, listener, app, team))


async def _run(server: _Uvicorn, listener: socket.socket, app: _App, team: Team) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    team.disk.watch()
    census = asyncio.create_task(team.workers.watch())
    own_remote = own_cache.serving(team.settings, app.cache, _plain)
    async with app.sessions.run(), app.cache.running(), own_remote as team.settings:
        serving = asyncio.create_task(server.serve([listener]))
        serving.add_done_callback(lambda _: stop.set())
        while not stop.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _IDLE_CHECK_SECONDS)
            team.close_idle()
        await team.stop()
        census.cancel()
        await asyncio.sleep(_LAST_REPLIES_SECONDS)
        server.should_exit = AppStatus.should_exit = True
        await serving


def _listener(options: Options) -> socket.socket:
    host, _, port = options.listen.rpartition(":")
    try:
        address = socket.getaddrinfo(
            host.strip("[]") or "127.0.0.1", int(port), 0, socket.SOCK_STREAM
        )
        family, kind, protocol, _name, place = address[0]
        is_local = ipaddress.ip_address(place[0]).is_loopback
        if not (is_local or options.certificate or options.plain_http):
            hint = "Give --tls-cert and --tls-key, or --plain-http behind a proxy that has TLS."
            raise CachesvcError("needs_tls", "Tokens would cross the network in clear.", hint=hint)
        # With the protocol named, asyncio turns Nagle's delay off.
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((place[0], int(port), *place[2:]))
    except (OSError, ValueError, OverflowError) as error:
        message, hint = f"Cannot listen on {options.listen}: {error}.", "Give HOST:PORT."
        raise CachesvcError("bad_listen", message, field="listen", hint=hint) from error
    return listener


def _plain(app: ASGIApp) -> _Uvicorn:
    return _Uvicorn(_uvicorn_config(app, Options("", None, None, plain_http=True)))


def _uvicorn_config(app: ASGIApp, options: Options) -> uvicorn.Config:
    if options.key and not options.certificate:
        raise CachesvcError("bad_tls", "--tls-key needs --tls-cert.")
    made = uvicorn.Config(
        guarded(app),
        ssl_certfile=options.certificate,
        ssl_keyfile=options.key,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_level="warning",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    try:
        made.load()
    except (ssl.SSLError, OSError) as error:
        message = f"Cannot load the certificate and its key: {error}."
        raise CachesvcError("bad_tls", message, hint="Both must be PEM files.") from error
    return made
