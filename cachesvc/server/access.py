"""MCP for a team: each call is checked against its user's rights, and recorded."""

import contextlib
import json
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cachesvc.mcp.builds import Builds
from cachesvc.mcp.server import CHECKOUT, TREE, Access, Context
from cachesvc.mcp.tools import TOOLS, Tool
from cachesvc.model.errors import CachesvcError, Problem
from cachesvc.model.request import ROLES, Role
from cachesvc.server.api import refusal
from cachesvc.server.team import Team, may, outcome_of
from cachesvc.server.tokens import OAUTH, User

R = TypeVar("R", bound=BaseModel)

_MOST_READ = 1 << 20  # a choice; a longer call is still refused, by the answer of its tool


class TeamAccess(Access):
    def __init__(self, team: Team) -> None:
        self._team = team

    def tools(self, context: Context) -> Sequence[Tool]:
        return [tool for tool in TOOLS if may(_user(context), tool.role)]

    async def call(
        self,
        context: Context,
        name: str,
        role: Role,
        arguments: Mapping[str, Any],
        work: Callable[[Builds], Awaitable[R]],
        refuse: Callable[[Problem], R],
    ) -> R:
        user, meta = _user(context), dict(context.meta or {})
        with self._team.audited(user, _client(context), name, arguments) as call:
            call.project = str(meta.get(CHECKOUT) or arguments.get("cwd") or ".")
            try:
                member = self._team.admit(call, role)
                self._team.begin(call)
                answer = await work(member.at(call, meta.get(CHECKOUT), meta.get(TREE)))
                data = getattr(answer, "structured_content", {})
                call.outcome, call.build_id = outcome_of(data), data.get("build_id")
            except CachesvcError as error:
                call.outcome = error.problem.code
                answer = refuse(error.problem)
            call.response_bytes = len(answer.model_dump_json(exclude_none=True).encode())
            return answer


class ScopeGate:
    """An OAuth client asks for a wider scope only on a 403, which no tool's answer can give."""

    def __init__(self, team: Team, app: ASGIApp) -> None:
        self._team, self._app = team, app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        user: User = scope["cachesvc"]
        if scope["method"] != "POST" or not user.name.startswith(OAUTH) or may(user, ROLES[-1]):
            return await self._app(scope, receive, send)
        read, size = deque([await receive()]), 0
        while read[-1].get("more_body") and size < _MOST_READ:
            size += len(read[-1].get("body", b""))
            read.append(await receive())
        tool = _tool_called(b"".join(each.get("body", b"") for each in read))
        if tool and not may(user, tool.role):
            try:
                client = Request(scope).headers.get("user-agent", "")
                with self._team.audited(user, client, tool.name, {}) as call:
                    self._team.admit(call, tool.role)
            except CachesvcError as error:
                return await refusal(error)(scope, receive, send)

        async def again() -> Message:
            return read.popleft() if read else await receive()

        return await self._app(scope, again, send)


def _tool_called(body: bytes) -> Tool | None:
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        message = json.loads(body)
        if message["method"] == "tools/call":
            return next((tool for tool in TOOLS if tool.name == message["params"]["name"]), None)
    return None


def _user(context: Context) -> User:
    assert context.request is not None
    user: User = context.request.scope["cachesvc"]
    return user


def _client(context: Context) -> str:
    if opening := context.session.client_params:
        return f"{opening.client_info.name} {opening.client_info.version}"
    return str(context.request.headers.get("user-agent", "")) if context.request else ""
