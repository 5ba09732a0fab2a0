"""The routes under /v1, by which a client uploads a checkout, builds it and gets the outputs."""

import asyncio
import json
import tempfile
import threading
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from cachesvc.client import messages
from cachesvc.client.messages import BuildRef, BuildRequest
from cachesvc.mcp.builds import Builds
from cachesvc.mcp.schema import Argument, checked
from cachesvc.model import command, request
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Role
from cachesvc.model.result import as_json
from cachesvc.pipeline.context import Cancelled
from cachesvc.server.fairness import Busy
from cachesvc.server.oauth import Forbidden
from cachesvc.server.team import AuditedCall, Member, Team, may, outcome_of
from cachesvc.source import delta
from cachesvc.source.digest import encode
from cachesvc.source.tree import Folder
from cachesvc.store import screenshots
from cachesvc.store.blobs import Damaged
from cachesvc.store.uploads import frames

_MOST_JSON_BYTES = 64 << 20  # a choice: a Tree of about 500,000 files, at 130 bytes each
_STATUSES = {"forbidden": 403, "upload_too_large": 413, "unknown_tree": 409, "disk_full": 507}
_TEXTS = ("checkout", "tree", "command", "cwd", "target", "toolchain", "image", "smoke")
_BUILD = (
    *(Argument(name, str) for name in _TEXTS),
    Argument("smoke_page", str),
    Argument("environment", dict, default={}),
    Argument("outputs", list, default=()),
    Argument("timeout", float, bounds=(0, 10**9)),
    Argument("clean", bool, default=False),
    Argument("dry_run", bool, default=False),
    Argument("tests", bool, default=False),
    Argument("test", str),
    Argument("filter", str),
)
_OF_BUILD = (*_BUILD[:2], Argument("build_id", str, required=True))

Handler = Callable[[Request, Member, AuditedCall, Send], Awaitable[Response | None]]


class _Endpoint:
    """An ASGI application, so that the AuditedCall lasts until the last byte is sent."""

    def __init__(self, team: Team, name: str, role: Role, handler: Handler) -> None:
        self._team, self._name, self._role, self._handler = team, name, role, handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        incoming = Request(scope, receive)
        client = incoming.headers.get("user-agent", "")
        with self._team.audited(scope["cachesvc"], client, self._name, {}) as call:

            async def counted(message: Any) -> None:
                call.response_bytes += len(message.get("body", b""))
                await send(message)

            try:
                member = self._team.admit(call, self._role)
                response = await self._handler(incoming, member, call, counted)
                call.outcome = "ok" if response else call.outcome
            except ClientDisconnect:
                return
            except CachesvcError as error:
                call.outcome, response = error.problem.code, refusal(error)
            if response:
                await response(scope, receive, counted)


def routes(team: Team) -> list[Route]:
    handlers: dict[str, tuple[Role, Handler]] = {
        "trees": ("viewer", _offer_tree),
        "blobs": ("viewer", _take_blobs),
        "builds": ("builder", _build),
        "outputs": ("viewer", _list_outputs),
        "download": ("viewer", _send_blobs),
    }
    return [
        Route(f"/v1/{name}", _Endpoint(team, f"/v1/{name}", *each), methods=["POST"])
        for name, each in handlers.items()
    ]


def refusal(error: CachesvcError, status: int | None = None) -> Response:
    body = encode({"error": as_json(error.problem)})
    if isinstance(error, Forbidden) and error.challenge:
        return Response(body, 403, {"WWW-Authenticate": error.challenge}, "application/json")
    if isinstance(error, Busy):
        return Response(body, 429, {"Retry-After": str(error.seconds)}, "application/json")
    return Response(
        body, status or _STATUSES.get(error.problem.code, 400), None, "application/json"
    )


async def _offer_tree(incoming: Request, member: Member, call: AuditedCall, _: Send) -> Response:
    body = await _body(incoming)

    def offer() -> Iterable[str]:
        try:
            fields = json.loads(body)
            call.project = str(fields["checkout"])
            checkout, digest, base, changes, to_build = messages.offer_from_json(fields)
            if to_build:
                member.team.require(call, "builder")
            if not _may_upload(call) and member.uploads.get(checkout, digest):
                return ()  # the user's other token has uploaded it
            known = _known_tree(member, call, checkout, base) if base else None
            if base and known is None:
                raise CachesvcError("unknown_tree", "The server lacks the earlier Tree.")
            tree = delta.applied(known or delta.EMPTY, changes)
            if tree.digest != digest:
                raise ValueError("it does not have its Digest")
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            raise CachesvcError("bad_upload", f"The Tree was refused: {error}.") from error
        call.arguments = {"changes": len(changes), "bytes": len(body)}
        new = (node for _, node in changes if node and node.is_file)
        if _may_upload(call):
            return member.uploads.offer(checkout, tree, new)
        member.uploads.root(checkout)  # which checks the name
        return member.shown.offer(checkout, tree, new)

    missing = list(await asyncio.to_thread(offer))
    if not _may_upload(call):
        member.forget_shown_soon()
    return _json({"missing": missing})


def _may_upload(call: AuditedCall) -> bool:
    """A viewer only shows their sources."""
    return call.user is not None and may(call.user, "builder")


def _known_tree(member: Member, call: AuditedCall, checkout: str, digest: str) -> Folder | None:
    if not _may_upload(call):
        return member.shown.tree(checkout, digest)
    upload = member.uploads.get(checkout, digest)
    return upload.tree if upload else None


async def _take_blobs(incoming: Request, member: Member, call: AuditedCall, _: Send) -> Response:
    member.team.begin(call)
    async with member.uploading:  # one at a time, so that the spool is bounded too
        try:
            await (_keep_blobs if _may_upload(call) else _see_blobs)(incoming, member, call)
        except Damaged as error:
            raise CachesvcError("bad_upload", f"A file was refused: {error}.") from error
    return _json({})


async def _keep_blobs(incoming: Request, member: Member, call: AuditedCall) -> None:
    stopped = threading.Event()
    with (
        member.team.disk.used_by(member.name, stopped),
        tempfile.NamedTemporaryFile(dir=member.uploads.blobs.incoming) as spool,
    ):
        async for chunk in incoming.stream():
            if stopped.is_set():
                raise Cancelled
            member.uploads.check_room(spool.tell() * 9 // 10)  # the rest may be framing
            spool.write(chunk)
        call.arguments = {"bytes": spool.tell()}
        spool.seek(0)
        await asyncio.to_thread(frames.unpack, spool.file, member.uploads.blobs)


async def _see_blobs(incoming: Request, member: Member, call: AuditedCall) -> None:
    # A body too short to hold a file is a bad one for any role, as it always was.
    most = max(member.shown.most_bytes(), frames.length([("0" * 64, 0, "")]) - 1)
    body = bytearray()
    async for chunk in incoming.stream():
        body += chunk
        if len(body) > most:
            member.team.require(call, "builder")
        member.forget_shown_soon()
    call.arguments = {"bytes": len(body)}
    await asyncio.to_thread(member.shown.take, bytes(body))


async def _build(incoming: Request, member: Member, call: AuditedCall, send: Send) -> None:
    """Answers with lines of JSON, the last of them the Result. Hanging up cancels the build."""
    given = BuildRequest(**checked(_BUILD, await _fields(incoming, call)))
    builds = _builds(member, call, given)
    member.team.begin(call)
    wanted = request.Request(
        given.cwd or ".",
        steps=command.parse(given.command) if given.command else (),
        smoke=command.parse(given.smoke) if given.smoke else (),
        smoke_page=given.smoke_page or "",
        target=given.target,
        toolchain=given.toolchain,
        image=given.image,
        environment=given.environment,
        outputs=given.outputs,
        timeout=given.timeout,
        clean=given.clean,
        dry_run=given.dry_run,
    )
    if given.tests:
        steps = command.parse(given.test) if given.test else ()
        wanted = wanted._replace(test=request.TestRequest(steps, given.filter or ""))

    async def say(line: messages.Line) -> None:
        body = encode(messages.line_as_json(line)) + b"\n"
        await send({"type": "http.response.body", "body": body, "more_body": True})

    async def until_gone(scope: anyio.CancelScope) -> None:
        while (await incoming.receive())["type"] != "http.disconnect":
            pass
        scope.cancel()

    headers = [(b"content-type", b"application/x-ndjson"), (b"x-accel-buffering", b"no")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    async with anyio.create_task_group() as group:
        group.start_soon(until_gone, group.cancel_scope)
        result = await builds.stream(wanted, say)
        call.outcome = outcome_of(as_json(result))
        await say(messages.Finished(result))
        group.cancel_scope.cancel()
    await send({"type": "http.response.body"})


async def _list_outputs(incoming: Request, member: Member, call: AuditedCall, _: Send) -> Response:
    given = BuildRef(**checked(_OF_BUILD, await _fields(incoming, call)))
    service = _builds(member, call, given).service
    found = await asyncio.to_thread(service.delivery, given.build_id)
    screenshot = screenshots.digest_in(found.build.result)
    delivery = messages.Delivery(
        found.build,
        found.outputs,
        found.step_reports,
        found.observations,
        found.located,
        found.modes,
        screenshot if screenshot in found.blobs else None,
    )
    return _json(messages.delivery_as_json(delivery))


async def _send_blobs(incoming: Request, member: Member, call: AuditedCall, _: Send) -> Response:
    fields = await _fields(incoming, call)
    wanted = fields.pop("digests", None)
    given = BuildRef(**checked(_OF_BUILD, fields))
    service = _builds(member, call, given).service
    places = (await asyncio.to_thread(service.delivery, given.build_id)).blobs
    if not isinstance(wanted, list) or not all(str(digest) in places for digest in wanted):
        raise CachesvcError("evicted", "The build has no such Blob.", hint="Build it again.")
    files = [(digest, *places[digest]) for digest in dict.fromkeys(wanted)]
    headers = {"Content-Length": str(frames.length(files))}
    return StreamingResponse(frames.packed(files), 200, headers, "application/octet-stream")


def _builds(member: Member, call: AuditedCall, given: BuildRequest | BuildRef) -> Builds:
    call.project = given.checkout or "."
    return member.at(call, given.checkout, given.tree)


async def _fields(incoming: Request, call: AuditedCall) -> dict[str, Any]:
    try:
        fields = await asyncio.to_thread(json.loads, await _body(incoming))
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise CachesvcError("bad_argument", "The body is not a JSON object.")
    call.arguments = {name: value for name, value in fields.items() if value}
    return fields


async def _body(incoming: Request) -> bytes:
    body = bytearray()
    async for chunk in incoming.stream():
        body += chunk
        if len(body) > _MOST_JSON_BYTES:
            raise CachesvcError("upload_too_large", "The list of files passes 64 MiB.")
    return bytes(body)


def _json(value: object) -> Response:
    return Response(encode(value), media_type="application/json")
