"""/v8/artifacts: Turborepo's Remote Cache API. Each team that a client names is a namespace."""

import json
from typing import Any

from starlette.responses import JSONResponse, Response

from cachesvc.model.errors import CachesvcError
from cachesvc.server.cache.exchange import Exchange, name_of, off_loop

TOP = "/v8/artifacts"
_DURATION, _TAG = "x-artifact-duration", "x-artifact-tag"
_KEPT = (_DURATION, _TAG, "x-artifact-sha", "x-artifact-dirty-hash")
_LONGEST_HEADER = 600  # the API's own limit on a tag
_MOST_QUERY_BYTES = 256 << 10  # a choice: over 10,000 hashes


async def status(_: Exchange) -> Response:
    return JSONResponse({"status": "enabled"})


async def events(_: Exchange) -> Response:
    """A client's own account of its hits, which the server has counted already."""
    return Response()


async def artifact(exchange: Exchange) -> Response:
    incoming = exchange.incoming
    name = _name(exchange, incoming.path_params["hash"])
    if incoming.method != "PUT":
        return await exchange.get(name)
    kept = {key: incoming.headers[key] for key in _KEPT if key in incoming.headers}
    duration = kept.get(_DURATION, "0")
    # A client fails on a duration that it cannot read, so none is passed on to one.
    if not (duration.isascii() and duration.isdigit() and len(duration) < 19):
        raise CachesvcError("bad_argument", f"{_DURATION} must be a number of milliseconds.")
    if any(len(text) > _LONGEST_HEADER or not text.isprintable() for text in kept.values()):
        message = f"An x-artifact header may hold {_LONGEST_HEADER} printable characters."
        raise CachesvcError("bad_argument", message)
    await exchange.put(name, kept)
    return JSONResponse({"urls": [f"{TOP}/{incoming.path_params['hash']}"]}, 202)


async def query(exchange: Exchange) -> Response:
    body = bytearray()
    async for chunk in exchange.incoming.stream():
        body += chunk
        if len(body) > _MOST_QUERY_BYTES:
            raise CachesvcError("upload_too_large", "The list of hashes passes 256 KiB.")
    try:
        hashes = json.loads(body)["hashes"]
    except (ValueError, LookupError, TypeError, RecursionError):
        hashes = None
    if not (isinstance(hashes, list) and all(isinstance(each, str) for each in hashes)):
        raise CachesvcError("bad_argument", 'The body must be {"hashes": [...]}.')

    def described(each: str) -> dict[str, Any] | None:
        if not (stored := exchange.objects.find(_name(exchange, each))):
            return None
        found = {"size": stored.size, "taskDurationMs": int(stored.headers.get(_DURATION, 0))}
        return found | ({"tag": stored.headers[_TAG]} if _TAG in stored.headers else {})

    return JSONResponse(await off_loop(lambda: {each: described(each) for each in hashes}))


def _name(exchange: Exchange, key: str) -> str:
    given = exchange.incoming.query_params
    return name_of("turborepo", given.get("teamId") or given.get("slug") or "-", key)
