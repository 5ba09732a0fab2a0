"""MCP for a team: each call is checked against its user's rights, and recorded."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel

from cachesvc.mcp.builds import Builds
from cachesvc.mcp.server import CHECKOUT, TREE, Access, Context
from cachesvc.mcp.tools import TOOLS, Tool
from cachesvc.model.errors import CachesvcError, Problem
from cachesvc.model.request import Role
from cachesvc.server.team import Team, may, outcome_of
from cachesvc.server.tokens import User

R = TypeVar("R", bound=BaseModel)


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
                answer = await work(member.at(user, meta.get(CHECKOUT), meta.get(TREE)))
                call.outcome = outcome_of(getattr(answer, "structured_content", {}))
            except CachesvcError as error:
                call.outcome = error.problem.code
                answer = refuse(error.problem)
            call.response_bytes = len(answer.model_dump_json(exclude_none=True).encode())
            return answer


def _user(context: Context) -> User:
    assert context.request is not None
    user: User = context.request.scope["cachesvc"]
    return user


def _client(context: Context) -> str:
    if opening := context.session.client_params:
        return f"{opening.client_info.name} {opening.client_info.version}"
    return str(context.request.headers.get("user-agent", "")) if context.request else ""
