"""/remote/ and /cache/: GET, HEAD, PUT and DELETE, and as much of WebDAV (RFC 4918) as is used.

cachesvc lists folders with PROPFIND. sccache asks for a folder before it writes there. Folders are
not stored: every one exists, and holds the objects whose names start with it.
"""

import re
import time
from collections.abc import AsyncIterator
from email.utils import formatdate
from xml.sax.saxutils import escape

from starlette.responses import Response, StreamingResponse

from cachesvc.model.errors import CachesvcError
from cachesvc.remote import entries, jobs
from cachesvc.server.cache.exchange import Exchange, name_of, off_loop
from cachesvc.server.cache.needs import REMOTE
from cachesvc.server.cache.objects import Objects, Stored

JOBS = f"{REMOTE}{jobs.FOLDER}/"
METHODS = ("GET", "HEAD", "PUT", "DELETE", "PROPFIND", "MKCOL")
# By which a reader tells `gc --remote` that an Entry is in use.
_MARK = re.compile(f"{REMOTE}{entries.LISTS}/{entries.USED}({entries.NAME})")
_OPENING = '<?xml version="1.0" encoding="utf-8"?>\n<D:multistatus xmlns:D="DAV:">\n'
_CLOSING = "</D:multistatus>\n"
_XML = "application/xml; charset=utf-8"


async def answer(exchange: Exchange, top: str) -> Response:
    """`top` is the path under which clients know the server."""
    method, path = exchange.incoming.method, exchange.incoming.scope["path"]
    parts = [part for part in path.split("/") if part]
    name = name_of(*parts)
    if f"{name}/".startswith(JOBS):
        exchange.require_writer("Reaching the files of workers' jobs")
    is_folder = path.endswith("/") or len(parts) < (2 if parts[0] == "remote" else 3)
    if method == "PROPFIND":
        return await _properties(exchange, name, is_folder, top)
    if method == "MKCOL":
        exchange.require_writer()
        return Response(status_code=201)
    if is_folder:
        hint = "Use /cache/NAMESPACE/KEY, or set CACHESVC_REMOTE to the server's /remote."
        raise CachesvcError("bad_name", "That is a folder, and not an object.", hint=hint)
    if method == "PUT":
        if mark := _MARK.fullmatch(name):
            await exchange.mark(name, f"{REMOTE}{entries.ENTRIES}/{mark[1]}")
        else:
            await exchange.put(name, {})
        return Response(status_code=201)
    return await (exchange.delete(name) if method == "DELETE" else exchange.get(name))


async def _properties(exchange: Exchange, name: str, is_folder: bool, top: str) -> Response:
    """Whichever were asked for, it gives all."""
    objects, folder = exchange.objects, Stored(f"{name}/", 0, time.time(), {})
    depth = exchange.incoming.headers.get("depth", "infinity")
    if not is_folder and (stored := await off_loop(objects.find, name)):
        return Response(_OPENING + _described(stored, top) + _CLOSING, 207, None, _XML)
    if depth == "0":
        inside = [folder] if is_folder else await off_loop(_page, objects, folder.name, "")
        if inside:
            return Response(_OPENING + _described(folder, top) + _CLOSING, 207, None, _XML)
        return Response(status_code=404)
    if depth != "1" or not folder.name.startswith(REMOTE):
        message = "Only a folder of /remote/ is listed, and only with `Depth: 1`."
        raise CachesvcError("forbidden", message, fixable=False)

    async def listing() -> AsyncIterator[str]:
        yield _OPENING + _described(folder, top)
        after = ""
        while page := await off_loop(_page, objects, folder.name, after):
            yield "".join(_described(each, top) for each in page if each.name != JOBS)
            after = page[-1].name
        yield _CLOSING

    return StreamingResponse(listing(), 207, None, _XML)


def _page(objects: Objects, folder: str, after: str) -> list[Stored]:
    """Jobs hold users' sources. Unlisted, a file is found only by one who has its Digest."""
    return [] if folder.startswith(JOBS) else objects.page(folder, after)


def _described(stored: Stored, top: str) -> str:
    kind = (
        "<D:resourcetype><D:collection/></D:resourcetype>"
        if stored.name.endswith("/")
        else f"<D:resourcetype/><D:getcontentlength>{stored.size}</D:getcontentlength>"
    )
    return (
        f"<D:response><D:href>{escape(top)}/{stored.name}</D:href><D:propstat><D:prop>{kind}"
        f"<D:getlastmodified>{formatdate(stored.written, usegmt=True)}</D:getlastmodified>"
        "</D:prop><D:status>HTTP/1.1 200 OK</D:status></D:propstat></D:response>\n"
    )
