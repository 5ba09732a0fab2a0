"""The routes of the page at `/`. Unlike all others they also take a cookie, and they only read."""

from collections.abc import Callable
from urllib.parse import parse_qs

from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response

from cachesvc.model.errors import CachesvcError
from cachesvc.pages import sign_in
from cachesvc.server import api
from cachesvc.server.identity import Identities
from cachesvc.server.oauth import Forbidden
from cachesvc.server.page import content, sessions
from cachesvc.server.team import Team

_READERS = {
    "/": content.whole,
    "/page/build": content.build,
    "/page/log": content.log,
    "/page/report": content.report,
}
_SIGN_IN, _SIGN_OUT = "/sign-in", "/sign-out"
PATHS = frozenset({*_READERS, _SIGN_IN, _SIGN_OUT})
_COOKIE = "cachesvc-session"
_LONGEST_FORM = 64 << 10  # a choice: several times the longest token that is accepted
_NOT_FOUND = ("unknown_build", "unknown_user", "evicted", "no_artifacts")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the rest is in each page's own policy
    "Referrer-Policy": "same-origin",  # under a stricter one, a form's Origin would be null
    "X-Content-Type-Options": "nosniff",
}


class Page:
    def __init__(
        self, team: Team, identities: Identities, challenge: Callable[[Request], Response]
    ) -> None:
        """`challenge` refuses a request without a valid token, and records it."""
        self._team, self._identities, self._challenge = team, identities, challenge
        self._sessions = sessions.Sessions()

    async def answer(self, incoming: Request) -> Response:
        path = incoming.scope["path"]
        if path in _READERS and incoming.method in ("GET", "HEAD"):
            response = await self._read(incoming)
        elif path in _READERS:
            response = Response(None, 405, {"Allow": "GET, HEAD"})
        elif incoming.method != "POST":
            response = _to_top()
        elif incoming.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            response = PlainTextResponse("Use the form on this server's own page.", 403)
        else:
            response = await (self._sign_in if path == _SIGN_IN else self._sign_out)(incoming)
        response.headers.update(_HEADERS)
        return response

    async def _read(self, incoming: Request) -> Response:
        path, session = incoming.scope["path"], incoming.cookies.get(_COOKIE, "")
        token = self._sessions.token_of(session)
        sent = f"Bearer {token}" if token else incoming.headers.get("authorization", "")
        if not (user := await self._identities.user_of(sent)):
            return self._form(incoming, "Your session has ended." if session else "")
        query = {k: v for k, v in incoming.query_params.items() if k in ("user", "id", "days")}
        read, client = _READERS[path], incoming.headers.get("user-agent", "")
        with self._team.audited(user, client, path, query) as call:
            try:
                self._team.admit(call, "viewer")
                response = await read(self._team, user, query)
                call.outcome = "ok"
            except CachesvcError as error:
                call.outcome, response = error.problem.code, _refusal(incoming, error)
            call.response_bytes = len(response.body)
        return response

    async def _sign_in(self, incoming: Request) -> Response:
        token = await _token_in(incoming)
        try:
            user = await self._identities.user_of(f"Bearer {token}")
        except Forbidden as error:
            return self._form(incoming, error.problem.message)
        if user is None:
            return self._form(incoming, "That token is wrong, expired or revoked.")
        client = incoming.headers.get("user-agent", "")
        with self._team.audited(user, client, _SIGN_IN, {}) as call:
            call.outcome = "ok"
        self._sessions.end(incoming.cookies.get(_COOKIE, ""))
        return self._with_cookie(incoming, self._sessions.begin(user.name, token))

    async def _sign_out(self, incoming: Request) -> Response:
        self._sessions.end(incoming.cookies.get(_COOKIE, ""))
        return self._with_cookie(incoming, "")

    def _with_cookie(self, incoming: Request, session: str) -> Response:
        """The Origin tells of TLS that ends at a proxy."""
        addresses = str(incoming.url), self._team.config.url, incoming.headers.get("origin")
        response = _to_top()
        response.set_cookie(
            _COOKIE,
            session,
            max_age=sessions.SECONDS if session else 0,
            secure=any(each and each.startswith("https:") for each in addresses),
            httponly=True,
            samesite="lax",
        )
        return response

    def _form(self, incoming: Request, problem: str) -> Response:
        refusal = self._challenge(incoming)
        if not _is_browsing(incoming):
            return refusal
        top = "../" * (incoming.scope["path"].count("/") - 1)
        headers = {"WWW-Authenticate": refusal.headers["WWW-Authenticate"]}
        return HTMLResponse(sign_in.document(problem, top), refusal.status_code, headers)


def _to_top() -> Response:
    """By a relative address, since a proxy may serve all this below a path."""
    return RedirectResponse("./", 303)


def _is_browsing(incoming: Request) -> bool:
    return "text/html" in incoming.headers.get("accept", "")


def _refusal(incoming: Request, error: CachesvcError) -> Response:
    response = api.refusal(error, 404 if error.problem.code in _NOT_FOUND else None)
    if not _is_browsing(incoming):
        return response
    text = " ".join(filter(None, (error.problem.message, error.problem.hint)))
    return PlainTextResponse(text.encode(errors="replace"), response.status_code)


async def _token_in(incoming: Request) -> str:
    body = b""
    try:
        async for chunk in incoming.stream():
            body += chunk
            if len(body) > _LONGEST_FORM:
                return ""
    except ClientDisconnect:
        return ""
    return parse_qs(body.decode(errors="replace")).get("token", [""])[0].strip()
