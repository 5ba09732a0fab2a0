"""The resources: folders and files of the Tree, and a build's log and report."""

import asyncio
import base64
import json
import mimetypes
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, unquote

from mcp import MCPError, types

from cachesvc.mcp.builds import Builds
from cachesvc.mcp.reply import encodable, shortened
from cachesvc.model import hints
from cachesvc.model.answers import Listed
from cachesvc.model.errors import CachesvcError, Problem
from cachesvc.model.findings import ReportRequest, published
from cachesvc.service import Service

Contents = types.TextResourceContents | types.BlobResourceContents

MAX_CHARACTERS = 1 << 20  # a choice, to match the largest source file that is served
_JSON = "application/json"
_TEXT = "text/plain"

TEMPLATES = [
    types.ResourceTemplate(uri_template=uri, name=name, description=description, mime_type=kind)
    for uri, name, description, kind in (
        ("workspace://tree/{+path}", "tree", "A folder of the sources that builds see", _JSON),
        ("workspace://file/{+path}", "file", "A source file, up to 1 MiB", None),
        ("cachesvc://builds/{id}/log", "log", "A build's log", _TEXT),
        ("cachesvc://builds/{id}/report", "report", "A build's artifacts, by section", _JSON),
    )
]
TOP = types.Resource(
    uri="workspace://tree/", name="sources", description="The top folder", mime_type=_JSON
)


async def list_resources(context: object, params: object) -> types.ListResourcesResult:
    return types.ListResourcesResult(resources=[TOP])


async def list_templates(context: object, params: object) -> types.ListResourceTemplatesResult:
    return types.ListResourceTemplatesResult(resource_templates=TEMPLATES)


def as_mcp_error(problem: Problem) -> MCPError:
    problem = problem._replace(hint=problem.hint and hints.fitted(problem.hint, {}))
    data = {
        name: shortened(encodable(value), 1_000) if isinstance(value, str) else value
        for name, value in problem._asdict().items()
    }
    message = f"{data['message']} {data['hint'] or ''}".rstrip()
    return MCPError(code=types.INVALID_PARAMS, message=message, data=data)


async def read(builds: Builds, uri: str) -> Contents:
    service = builds.service
    if found := re.fullmatch(r"workspace://(tree|file)(?:/(.*))?", uri, re.DOTALL):
        path = unquote(found[2] or "", errors="surrogateescape")
        if "\0" not in path:
            reader = _folder if found[1] == "tree" else _file
            return await asyncio.to_thread(reader, service, uri, path)
    elif found := re.fullmatch(r"cachesvc://builds/(\w+)/(log|report)", uri):
        build = await builds.find(found[1])
        if found[2] == "log":
            return _text(uri, _TEXT, _ends(await asyncio.to_thread(service.log, build)))
        reports = await asyncio.to_thread(
            service.report,
            ReportRequest(
                builds.folder_for(build), build_id=build.build_id, limit=0, most_artifacts=100
            ),
        )
        count = max(len(reports), build.result.artifact_count)
        return _document(uri, {"artifact_count": count}, "artifacts", map(published, reports))
    hint = f"Use one of: {', '.join(template.uri_template for template in TEMPLATES)}."
    raise CachesvcError("no_such_resource", f"There is no resource {uri}.", field="uri", hint=hint)


def _folder(service: Service, uri: str, path: str) -> Contents:
    path = path.rstrip("/") or path[:1]  # "/" is not the top of the Tree
    listing = service.list_sources(path)
    entries = (_entry(path, listed) for listed in listing)
    return _document(
        uri, {"path": encodable(path), "entry_count": len(listing)}, "entries", entries
    )


def _entry(folder: str, listed: Listed) -> dict[str, Any]:
    """The URI spells any name exactly, also one that is not UTF-8."""
    path = quote(f"{folder}/{listed.name}" if folder else listed.name, errors="surrogateescape")
    uri = f"workspace://{'tree' if listed.kind == 'folder' else 'file'}/{path}"
    return listed._asdict() | {"name": encodable(listed.name), "uri": uri}


def _file(service: Service, uri: str, path: str) -> Contents:
    data = service.read_source(path)
    try:
        if b"\0" not in data:
            return _text(uri, _TEXT, data.decode())
    except UnicodeDecodeError:
        pass
    kind = mimetypes.guess_type(f"/{path}")[0] or "application/octet-stream"
    return types.BlobResourceContents(uri=uri, mime_type=kind, blob=base64.b64encode(data).decode())


def _ends(log: str) -> str:
    if len(log) <= MAX_CHARACTERS:
        return log
    half = MAX_CHARACTERS // 2 - 100
    gap = f"[{len(log) - 2 * half} characters left out; read_log pages through all of the log]"
    return f"{log[:half]}\n{gap}\n{log[-half:]}"


def _document(uri: str, head: dict[str, Any], name: str, items: Iterable[Any]) -> Contents:
    """JSON with as many items as fit. `head` has their whole count."""
    kept = []
    size = len(json.dumps(head | {name: []}))
    for item in items:
        size += len(json.dumps(item)) + len(", ")
        if size > MAX_CHARACTERS:
            break
        kept.append(item)
    return _text(uri, _JSON, json.dumps(head | {name: kept}))


def _text(uri: str, kind: str, text: str) -> Contents:
    return types.TextResourceContents(uri=uri, mime_type=kind, text=encodable(text))
