"""A bucket in S3, GCS or Azure, through obstore."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any

import obstore
from obstore.exceptions import BaseError
from obstore.store import from_url

from cachesvc.remote.backends import aws
from cachesvc.remote.backends.interface import (
    CHUNK,
    CLIENT_SECONDS,
    Listed,
    Misconfigured,
    Unreachable,
    refusal,
)

_PAGE = 1000  # the most objects that S3 lists, or deletes, in one request
_LONGEST_REASON = 200  # characters; a choice, to keep a note readable


class Cloud:
    def __init__(self, url: str, is_s3: bool, retries: int, seconds: float) -> None:
        self.removes_at_once = _PAGE if is_s3 else 1
        options: dict[str, Any] = aws.options(url) if is_s3 else {}
        # Signatures, not TLS, make an Entry trustworthy, so the user may choose plain HTTP.
        options["client_options"] = {"allow_http": True, "timeout": f"{CLIENT_SECONDS}s"}
        options["retry_config"] = {
            "max_retries": retries,
            "retry_timeout": timedelta(seconds=seconds),
        }
        try:
            self._store = from_url(url, **options)
        except (BaseError, ValueError) as error:
            raise Misconfigured(str(_fault(error))) from error

    def get(self, path: str) -> Iterable[bytes] | None:
        with _absence_allowed():
            return _chunks(obstore.get(self._store, path).stream(CHUNK))
        return None

    def has(self, path: str) -> bool:
        with _absence_allowed():
            obstore.head(self._store, path)
            return True
        return False

    def put(self, path: str, data: bytes) -> None:
        with _faults():
            obstore.put(self._store, path, data, use_multipart=False)

    def remove(self, paths: Sequence[str]) -> None:
        with _absence_allowed():  # S3, which alone is given several, does not mind an absent one
            obstore.delete(self._store, paths)

    def objects(self, folder: str) -> Iterator[Listed]:
        with _faults():
            for page in obstore.list(self._store, folder, chunk_size=_PAGE):
                for each in page:
                    above, _, name = each["path"].rpartition("/")
                    if above == folder:
                        yield Listed(name, each["size"], each["last_modified"].timestamp())

    def folders(self, folder: str) -> list[str]:
        with _faults():
            found = obstore.list_with_delimiter(self._store, folder)["common_prefixes"]
        return [each.rpartition("/")[2] for each in found]


def _chunks(stream: Iterable[bytes]) -> Iterator[bytes]:
    with _faults():
        yield from stream


@contextlib.contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError, ValueError) as error:
        raise _fault(error) from error


@contextlib.contextmanager
def _absence_allowed() -> Iterator[None]:
    with _faults():
        try:
            yield
        except FileNotFoundError as error:
            if _lacks_bucket(error):
                raise


def _lacks_bucket(error: Exception) -> bool:
    """It is a 404 like any other, but for the code in its body: S3's and GCS's, or Azure's."""
    return bool(re.search("NoSuchBucket|ContainerNotFound", str(error)))


def _fault(error: Exception) -> Unreachable:
    """obstore's messages go on for pages, and quote URLs and the server's own words."""
    text = str(error)
    if _lacks_bucket(error):
        return Misconfigured("its bucket does not exist")
    if found := re.search(r"status code: ((\d{3}) [\w ]*)", text):
        return refusal(int(found[2]), found[1].strip())
    if found := re.search("Connection (refused|reset)", text):
        return Unreachable(found[0].lower())
    line = re.sub(r"\w+://\S+[@?]\S*", "[hidden]", text.partition("\n")[0])
    return Unreachable(line[:_LONGEST_REASON].rstrip(". "))
