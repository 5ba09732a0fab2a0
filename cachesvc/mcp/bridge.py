"""MCP on stdio for any client, with the builds on a team server."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import httpx2
import mcp
from mcp import MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server import Server

from cachesvc import __version__
from cachesvc.client.checkout import Client, UploadedTree
from cachesvc.mcp import guidance, resources
from cachesvc.mcp.reply import reply
from cachesvc.mcp.server import CHECKOUT, INSTRUCTIONS, TREE, Context, checked_root, run_stdio
from cachesvc.mcp.tools import TOOLS
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Observer
from cachesvc.model.result import refusal

T = TypeVar("T")

_BUILDING = ("compile", "run_tests")
_READING = tuple(tool.name for tool in TOOLS if tool.role == "viewer")
_MOST_AWAITED = 100  # a choice, above the 64 calls at once that a server allows by default
# Choices. A tool answers `running` within a minute, so only a stalled server reaches the second.
_CONNECT_SECONDS, _SILENCE_SECONDS = 10, 600


class _Bridge:
    """Each call uploads what has changed, and has a connection of its own, so none goes stale."""

    def __init__(self, client: Client, root: str) -> None:
        self._client, self._root = client, root
        self._awaited: dict[
            str, UploadedTree
        ] = {}  # what each running build was sent, oldest first
        self._tls = httpx2.create_ssl_context()

    async def list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        try:
            return await self._ask(lambda server: server.list_tools())
        except CachesvcError as error:
            raise resources.as_mcp_error(error.problem) from error

    async def call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        report = context.session.report_progress
        try:
            sent = await self._send(to_build=params.name not in _READING)
            answer = await self._ask(
                lambda server: server.call_tool(
                    params.name, params.arguments, None, report, meta=_meta(sent)
                )
            )
            return await self._restored(params.name, sent, answer)
        except CachesvcError as error:
            is_build = params.name in (*_BUILDING, "get_build", "cancel_build")
            return reply(refusal(error.problem) if is_build else {"error": error.problem})

    async def read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        try:
            sent = await self._send(to_build=False)
            return await self._ask(
                lambda server: server.read_resource(params.uri, meta=_meta(sent))
            )
        except CachesvcError as error:
            raise resources.as_mcp_error(error.problem) from error

    async def _send(self, *, to_build: bool) -> UploadedTree:
        return await asyncio.to_thread(self._client.send, self._root, Observer(), to_build=to_build)

    async def _restored(
        self, tool: str, sent: UploadedTree, answer: types.CallToolResult
    ) -> types.CallToolResult:
        """The outputs arrive with the first reply that says the build has ended."""
        data = answer.structured_content or {}
        build_id = data.get("build_id") or ""
        if tool in _BUILDING and build_id:
            self._awaited[build_id] = sent
            for oldest in list(self._awaited)[:-_MOST_AWAITED]:
                del self._awaited[oldest]
        is_ended = tool in (*_BUILDING, "get_build") and data.get("status") != "running"
        if is_ended and (built := self._awaited.get(build_id)):
            notes = await asyncio.to_thread(
                self._client.receive, built, build_id, with_restore=True, latest=sent
            )
            self._awaited.pop(build_id, None)  # another call may have waited for it too
            if notes:
                noted = reply(data | {"notes": [*notes, *data["notes"]]})
                noted.content += answer.content[1:]  # a screenshot
                return noted
        return answer

    async def _ask(self, question: Callable[[mcp.Client], Awaitable[T]]) -> T:
        try:
            async with self._connected() as server:
                return await question(server)
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            is_refusal = isinstance(error, MCPError) and error.code == types.INVALID_PARAMS
            if is_refusal or isinstance(error, CachesvcError):
                raise error from None
            if not isinstance(error, MCPError | httpx2.HTTPError):
                raise
            raise self._client.connection.lost(str(error) or "the connection broke") from None

    @contextlib.asynccontextmanager
    async def _connected(self) -> AsyncIterator[mcp.Client]:
        connection = self._client.connection

        async def check(response: httpx2.Response) -> None:
            if response.status_code == 401:
                message = "The server refused the token: it is wrong, expired or revoked."
                raise CachesvcError("unauthorized", message, fixable=False)

        async with (
            httpx2.AsyncClient(
                headers=connection.headers,
                verify=self._tls,
                timeout=httpx2.Timeout(_CONNECT_SECONDS, read=_SILENCE_SECONDS),
                trust_env=False,
                event_hooks={"response": [check]},
            ) as http,
            mcp.Client(
                streamable_http_client(f"{connection.url}/mcp", http_client=http),
                client_info=types.Implementation(name="cachesvc bridge", version=__version__),
            ) as server,
        ):
            yield server


def serve_bridge(root: str, url: str) -> None:
    root = checked_root(os.path.abspath(root))
    with contextlib.closing(Client(url, root)) as client:
        bridge = _Bridge(client, root)
        server = Server[Any](
            "cachesvc",
            version=__version__,
            instructions=INSTRUCTIONS,
            on_list_tools=bridge.list_tools,
            on_call_tool=bridge.call_tool,
            on_list_resources=resources.list_resources,
            on_list_resource_templates=resources.list_templates,
            on_read_resource=bridge.read_resource,
            on_list_prompts=guidance.list_prompts,
            on_get_prompt=guidance.get_prompt,
        )

        async def close() -> None:
            client.close()

        run_stdio(server, close)


def _meta(sent: UploadedTree) -> Any:
    return {CHECKOUT: sent.checkout, TREE: sent.tree.digest}
