"""A web server: GET for readers, and WebDAV (RFC 4918) for writers.

obstore's client for these refuses an answer with no Content-Length, as proxies give, and holds a
whole listing in memory.
"""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from email.utils import parsedate_to_datetime
from http.client import responses
from urllib.parse import SplitResult, unquote, urlsplit
from xml.etree import ElementTree

from urllib3 import BaseHTTPResponse

from cachesvc.remote.backends.interface import CHUNK, Listed, Unreachable, refusal
from cachesvc.remote.backends.web import Web, faults, skip

_ABSENT = (404, 410)
_NO_PARENT = (404, 409)  # the RFC says 409, and some servers 404


class WebDav:
    removes_at_once = 1

    def __init__(self, url: SplitResult, token: str | None, retries: int) -> None:
        self._web = Web(url, token, retries)

    def get(self, path: str) -> Iterable[bytes] | None:
        response = self._web.request("GET", path)
        if response.status == 200:
            return _chunks(response)
        _succeeded(response, _ABSENT)
        return None

    def has(self, path: str) -> bool:
        return _succeeded(self._web.request("HEAD", path), _ABSENT)

    def put(self, path: str, data: bytes) -> None:
        if not _succeeded(self._web.request("PUT", path, data), _NO_PARENT):
            self._make(posixpath.dirname(self._web.path_of(path)))
            _succeeded(self._web.request("PUT", path, data))

    def remove(self, paths: Sequence[str]) -> None:
        for path in paths:
            _succeeded(self._web.request("DELETE", path), _ABSENT)

    def objects(self, folder: str) -> Iterator[Listed]:
        for path, member in self._members(folder):
            modified = member.findtext(".//{DAV:}getlastmodified")
            if modified and not _is_folder(member):
                size = int(member.findtext(".//{DAV:}getcontentlength") or 0)
                moment = parsedate_to_datetime(modified).timestamp()
                yield Listed(posixpath.basename(path), size, moment)

    def folders(self, folder: str) -> list[str]:
        return [
            posixpath.basename(path)
            for path, member in self._members(folder)
            if _is_folder(member) and not f"/{path}".endswith(f"/{folder}")
        ]

    def _make(self, folder: str) -> None:
        """`folder` is a path from the server's root. 405 means that a rival has just made it."""
        response = self._web.request("MKCOL", f"{folder}/")
        if response.status in _NO_PARENT and (above := posixpath.dirname(folder)) != "/":
            skip(response)
            self._make(above)
            response = self._web.request("MKCOL", f"{folder}/")
        _succeeded(response, (405,))

    def _members(self, folder: str) -> Iterator[tuple[str, ElementTree.Element]]:
        """The folder itself is among them. Each is let go before the next is read."""
        response = self._web.request("PROPFIND", f"{folder}/", Depth="1")
        if response.status != 207:
            if _succeeded(response, _ABSENT):
                raise Unreachable("it does not list folders as WebDAV does")
            return
        parser: ElementTree.XMLPullParser[ElementTree.Element]
        parser, root = ElementTree.XMLPullParser(("start", "end")), None
        try:
            for chunk in _chunks(response):
                parser.feed(chunk)
                for event in parser.read_events():
                    element = event[-1]
                    assert isinstance(element, ElementTree.Element)
                    root = element if root is None else root
                    if (event[0], element.tag) == ("end", "{DAV:}response"):
                        href = urlsplit((element.findtext("{DAV:}href") or "").strip())
                        yield unquote(href.path).rstrip("/"), element
                        root.clear()
            parser.close()
        except ElementTree.ParseError as error:
            raise Unreachable("its listing broke off, or is not XML") from error


def _is_folder(member: ElementTree.Element) -> bool:
    return member.find(".//{DAV:}resourcetype/{DAV:}collection") is not None


def _succeeded(response: BaseHTTPResponse, expected: Sequence[int] = ()) -> bool:
    """False for an expected refusal. The server's own words are left out of any other."""
    skip(response)
    status = response.status
    if status // 100 != 2 and status not in expected:
        raise refusal(status, f"{status} {responses.get(status, '')}".strip())
    return status not in expected


def _chunks(response: BaseHTTPResponse) -> Iterator[bytes]:
    with response, faults():
        yield from response.stream(CHUNK, decode_content=True)
