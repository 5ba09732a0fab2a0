"""One request to the shared cache, and the moving of an object in either direction."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from typing import BinaryIO, TypeVar

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from cachesvc.model.errors import CachesvcError
from cachesvc.server.cache import needs
from cachesvc.server.cache.objects import Objects, Stored, Upload
from cachesvc.server.tokens import User

T = TypeVar("T")

_CHUNK = 256 << 10  # a choice: what a transfer holds in memory, and enough to be worth a thread
_LONGEST_NAME = 512  # a choice: five times the longest that these clients send
_PART = re.compile(r"(?!\.\.?$)[\w.+=@~-]+", re.ASCII)
# An object is a stranger's bytes on the origin of the team's page, so no browser may run it.
_HEADERS = {
    "Content-Type": "application/octet-stream",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox",
    "Cache-Control": "private",
    "Accept-Ranges": "bytes",
}
# Apart from the threads of builds, which may all be waiting for this cache.
_threads = ThreadPoolExecutor(8, "cache")


async def off_loop(work: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, work, *arguments)


def name_of(*parts: str) -> str:
    name = "/".join(parts)
    if len(name) > _LONGEST_NAME or not all(map(_PART.fullmatch, parts)):
        hint = f"A name has up to {_LONGEST_NAME} letters, digits and ._+=@~-, parted by slashes."
        raise CachesvcError("bad_name", "That is not an object's name.", hint=hint)
    return name


class Exchange:
    def __init__(self, objects: Objects, incoming: Request, turn: asyncio.Semaphore) -> None:
        """`turn` is shared by the user's uploads."""
        self.objects, self.incoming, self._turn = objects, incoming, turn
        self.user: User = incoming.scope["cachesvc"]
        self.outcome, self.sent, self.received = "look", 0, 0

    def require_writer(self, what: str = "Writing to the cache") -> None:
        if "cache-writer" not in self.user.grants:
            message = f"{what} needs a token from `cachesvc token create --cache-writer`."
            raise CachesvcError("forbidden", message, hint="Ask the operator.", fixable=False)

    async def get(self, name: str) -> Response:
        """HEAD too. That is a use, since a client that hears of an object does not send it."""
        is_head = self.incoming.method == "HEAD"
        found = await off_loop(self._begin, name, is_head)
        if not is_head:
            self.outcome = "hit" if found else "miss"
        if not found:
            return Response(status_code=404)
        stored, file, span, first = found
        if span is not None and not span:
            return Response(None, 416, {"Content-Range": f"bytes */{stored.size}"})
        length = stored.size if span is None else len(span)
        headers = {**_HEADERS, **stored.headers, "Content-Length": str(length)}
        headers["Last-Modified"] = formatdate(stored.written, usegmt=True)
        if span:
            headers["Content-Range"] = f"bytes {span[0]}-{span[-1]}/{stored.size}"
        status, self.sent = 206 if span else 200, len(first)
        if file.closed:
            return Response(first, status, headers)
        return StreamingResponse(self._rest(file, first, length), status, headers)

    async def put(self, name: str, headers: Mapping[str, str]) -> None:
        self.require_writer()
        self.objects.check_size(int(self.incoming.headers.get("content-length", 0)))
        async with self._turn:
            upload, pending = self.objects.upload(name, self.user.name, headers), bytearray()
            try:
                async for chunk in self.incoming.stream():
                    pending += chunk
                    if len(pending) >= _CHUNK:
                        await off_loop(upload.write, pending)
                        pending = bytearray()
                await off_loop(self._finish, upload, pending)
            finally:
                if upload.reserved:
                    await off_loop(upload.close)
        self.outcome, self.received = "write", upload.size

    async def mark(self, name: str, marked: str) -> None:
        """An empty object beside one that is there. Any token may leave it."""

        def leave() -> None:
            if self.objects.find(marked):
                with contextlib.closing(self.objects.upload(name, self.user.name, {})) as upload:
                    upload.write(b"")
                    upload.publish([marked])

        await off_loop(leave)

    async def delete(self, name: str) -> Response:
        self.require_writer()
        self.outcome = "delete"
        return Response(status_code=204 if await off_loop(self.objects.delete, name) else 404)

    def _begin(
        self, name: str, is_head: bool
    ) -> tuple[Stored, BinaryIO, range | None, bytes] | None:
        """With the first chunk, as most objects are no more. The file is closed if that is all."""
        if not (opened := self.objects.open(name, with_needs=needs.are_used_with(name))):
            return None
        stored, file = opened
        span = None if is_head else _span(self.incoming.headers.get("range", ""), stored.size)
        wanted = range(0 if is_head else stored.size) if span is None else span
        file.seek(wanted.start if wanted else 0)
        first = file.read(min(_CHUNK, len(wanted)))
        if len(wanted) <= _CHUNK:
            file.close()
        return stored, file, span, first

    async def _rest(self, file: BinaryIO, chunk: bytes, length: int) -> AsyncIterator[bytes]:
        with file:
            while chunk:
                yield chunk
                chunk = await off_loop(file.read, min(_CHUNK, length - self.sent))
                self.sent += len(chunk)

    def _finish(self, upload: Upload, last: bytearray) -> None:
        try:
            upload.write(last)
            upload.publish(needs.of(self.objects, upload))
        finally:
            upload.close()


def _span(header: str, size: int) -> range | None:
    """None for the whole, which RFC 9110 allows as the answer to any range that is not simple."""
    found = re.fullmatch(r"bytes=(\d{0,18})-(\d{0,18})", header, re.ASCII)
    if not found or not any(found.groups()):
        return None
    if not found[1]:
        return range(max(0, size - int(found[2])), size)
    return range(int(found[1]), min(size, int(found[2] or size) + 1))
