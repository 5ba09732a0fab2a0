"""Objects in S3, GCS, Azure, WebDAV or a folder, moved in parallel and never awaited for long."""

import base64
import contextlib
import os
import queue
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple, TypeVar
from urllib.parse import SplitResult, unquote, urlsplit

import obstore
from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from cachesvc.store.blobs import Damaged

A = TypeVar("A")
T = TypeVar("T")

# These are all choices.
_AT_ONCE = 8  # requests: enough to hide latency, while each holds its data in memory
_SLOWEST_BYTES_PER_SECOND = 1 << 20  # a slower remote is unlikely to beat building here
_POLL_SECONDS = 0.05  # how late a cancellation may be noticed
_CHUNK = 1 << 16  # small, so that an object that is too large is refused early
_CLIENT_TIMEOUT = "300s"  # long, since it only ends a request that nobody waits for any more
_WRITER_RETRIES, _READER_RETRIES = 3, 1  # a reader can build instead, and a writer cannot
_LONGEST_REASON = 200  # characters, to keep a note readable

_SCHEMES = ("s3", "gs", "az", "abfs", "abfss", "http", "https", "file")
_S3_TEXTS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION")


class Unreachable(Exception):
    """The remote is down, slow or refuses. The message holds no credentials."""


class Abandoned(Exception):
    """The caller gave up."""


class Listed(NamedTuple):
    name: str
    size: int
    modified: float


class Bucket:
    """`seconds` is for all requests together. Each earns more for its size, as if at 1 MiB/s.

    A writer retries, and has `seconds` for each request instead.
    """

    def __init__(self, url: str, seconds: float, cancel: threading.Event, *, writes: bool) -> None:
        self.received = self.sent = 0
        self._url, self._seconds, self._cancel, self._writes = url, seconds, cancel, writes
        self._seconds_left = seconds
        self._counting = threading.Lock()

    def get(self, path: str, most: int) -> bytes | None:
        if self._is_link(path):
            raise Damaged(f"{path[:40]} is a link")
        data = bytearray()
        try:
            for chunk in obstore.get(self._store, path).stream(_CHUNK):
                data += chunk
                if len(data) > most:
                    raise Damaged(f"{path[:40]} is larger than it can be")
        except FileNotFoundError:
            return None
        with self._counting:
            self.received += len(data)
        return bytes(data)

    def has(self, path: str) -> bool:
        self._refuse_links(os.path.dirname(path))
        try:
            obstore.head(self._store, path)
        except FileNotFoundError:
            return False
        return True

    def put(self, path: str, data: bytes) -> None:
        self._refuse_links(os.path.dirname(path))
        obstore.put(self._store, path, data, use_multipart=False)  # WebDAV has none
        with self._counting:
            self.sent += len(data)

    def delete(self, path: str) -> bool:
        if present := self.has(path):
            obstore.delete(self._store, path)
        return present

    def folders(self, folder: str) -> Iterable[str]:
        self._refuse_links(folder)
        found = obstore.list_with_delimiter(self._store, folder)["common_prefixes"]
        return [each.rpartition("/")[2] for each in found]

    def list(self, folder: str) -> Iterable[Listed]:
        self._refuse_links(folder)
        # With a delimiter, since WebDAV servers refuse to list at any depth.
        found = obstore.list_with_delimiter(self._store, folder)["objects"]
        return [
            Listed(each["path"].rpartition("/")[2], each["size"], each["last_modified"].timestamp())
            for each in found
        ]

    def once(self, request: Callable[[A], T], item: A) -> T:
        return next(self.each(request, [item]))

    def each(
        self, request: Callable[[A], T], items: Iterable[A], size: Callable[[A], int] = lambda _: 0
    ) -> Iterator[T]:
        """The answers in order. The methods above are called only through this.

        The threads are daemons, so a request that is given up does not hold the process.
        """
        pending: deque[tuple[queue.SimpleQueue[T | Exception], float]] = deque()

        def answer(item: A, reply: queue.SimpleQueue[T | Exception]) -> None:
            try:
                reply.put(request(item))
            except Exception as error:
                reply.put(error)
            except BaseException:  # obstore panics on some settings, and that is no Exception
                reply.put(Unreachable("its URL or credentials are malformed"))

        def oldest() -> T:
            transfer_seconds = sum(seconds for _, seconds in pending)
            return self._wait_for(pending.popleft()[0], transfer_seconds)

        for item in items:
            pending.append((queue.SimpleQueue(), size(item) / _SLOWEST_BYTES_PER_SECOND))
            self._seconds_left += pending[-1][1]
            threading.Thread(target=answer, args=(item, pending[-1][0]), daemon=True).start()
            if len(pending) == _AT_ONCE:
                yield oldest()
        while pending:
            yield oldest()

    def _wait_for(self, reply: queue.SimpleQueue[T | Exception], transfer_seconds: float) -> T:
        # Time that was saved earlier does not buy a longer silence.
        most = self._seconds + transfer_seconds
        allowed = most if self._writes else min(self._seconds_left, most)
        deadline = time.monotonic() + allowed
        while True:
            if self._cancel.is_set():
                raise Abandoned
            try:
                outcome = reply.get(timeout=_POLL_SECONDS)
                break
            except queue.Empty:
                if time.monotonic() > deadline:
                    raise Unreachable("it did not answer in time") from None
        self._seconds_left = deadline - time.monotonic()
        if isinstance(outcome, BaseError | OSError | ValueError):
            raise Unreachable(_reason(outcome)) from outcome
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _is_link(self, path: str) -> bool:
        self._refuse_links(os.path.dirname(path))
        return self._folder is not None and os.path.islink(f"{self._folder}/{path}")

    def _refuse_links(self, folder: str) -> None:
        """Whoever can write to a shared folder could point one at the user's own files."""
        while folder and self._folder is not None:
            if os.path.islink(f"{self._folder}/{folder}"):
                raise Unreachable(f"its folder {folder} is a link")
            folder = os.path.dirname(folder)

    @cached_property
    def _folder(self) -> str | None:
        if self._url.startswith("/"):
            return self._url
        url = _parsed(self._url)
        if url.scheme != "file":
            return None
        if not os.path.isabs(folder := unquote(url.netloc + url.path)):
            raise ValueError("a folder needs an absolute path, as in file:///srv/cache")
        return folder

    @cached_property
    def _store(self) -> ObjectStore:
        if self._folder is not None:
            return LocalStore(self._folder, mkdir=self._writes)
        url = _parsed(self._url)
        if url.scheme == "s3":
            _check_s3_variables()
        if url.scheme not in _SCHEMES:
            raise ValueError(f"its URL must start with one of {'://, '.join(_SCHEMES)}://")
        headers = {}
        if url.scheme in ("http", "https") and url.username is not None:
            secret = unquote(f"{url.username}:{url.password or ''}").encode()
            headers["Authorization"] = f"Basic {base64.b64encode(secret).decode()}"
            url = url._replace(netloc=url.netloc.rpartition("@")[2])
        return from_url(
            url.geturl(),
            # Signatures, not TLS, make an Entry trustworthy, so the user may choose plain HTTP.
            client_options={
                "allow_http": True,
                "timeout": _CLIENT_TIMEOUT,
                "default_headers": headers,
            },
            retry_config={
                "max_retries": _WRITER_RETRIES if self._writes else _READER_RETRIES,
                "retry_timeout": timedelta(seconds=self._seconds),
            },
        )


def _parsed(text: str) -> SplitResult:
    """The parser's own complaints quote the password."""
    with contextlib.suppress(ValueError):
        url = urlsplit(text)
        # A password with / ? or # in it would end the host early, and be sent to another.
        is_cut = url.scheme in ("http", "https") and "@" in url.path + url.query + url.fragment
        if url.port != 0 and not is_cut:
            return url
    raise ValueError("its URL is malformed (percent-encode any sign in a password, as in %2F)")


def _check_s3_variables() -> None:
    """obstore would panic on these, with a page of its own on standard error."""
    for name in _S3_TEXTS:
        if not re.fullmatch("[ -~]*", os.environ.get(name, "")):
            raise ValueError(f"{name} holds a line end or another odd character")
    if not re.fullmatch(r"https?://\S+", os.environ.get("AWS_ENDPOINT_URL", "https://unset"), re.I):
        raise ValueError("AWS_ENDPOINT_URL must be a URL that starts with http:// or https://")


def _reason(error: Exception) -> str:
    """obstore's messages go on for pages, and quote URLs and the server's own words."""
    text = str(error)
    found = re.search(r"status code: (\d{3} [\w ]*)|(Connection (?:refused|reset))", text)
    if found:
        return f"it answered {found[1].strip()}" if found[1] else found[2].lower()
    line = re.sub(r"\w+://\S+[@?]\S*", "[hidden]", text.partition("\n")[0])
    return line[:_LONGEST_REASON].rstrip(". ")
