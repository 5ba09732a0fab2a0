"""Requests to a team server, with its refusals and the network's faults as errors."""

import contextlib
import http.client
import json
import ssl
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from cachesvc import __version__
from cachesvc.model.errors import CachesvcError, Problem
from cachesvc.model.result import from_fields

# Choices. During a build the server speaks every 15 s, so a silence of 120 means that it is gone.
_CONNECT_SECONDS, _SILENCE_SECONDS = 10, 120
_MOST_ERROR_BYTES = 1 << 20  # a choice; a proxy may answer with a page of any size


class Connection:
    def __init__(self, url: str, token: str | None) -> None:
        try:
            parts = urlsplit(url.strip())
            self._place = parts.hostname or "", parts.port
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            hint = "Write it as https://HOST:PORT, and put the token in CACHESVC_TOKEN."
            raise CachesvcError("bad_server", "That is not a server's URL.", hint=hint)
        if not (token and token.isascii() and token.isprintable()):
            hint = "Set CACHESVC_TOKEN to what the operator's `cachesvc token create` printed."
            raise CachesvcError("unauthorized", "There is no token.", hint=hint, fixable=False)
        self._is_tls = parts.scheme == "https"
        self._path = parts.path.rstrip("/").removesuffix("/mcp").removesuffix("/sse")
        self.url = f"{parts.scheme}://{parts.netloc}{self._path}"
        self.headers = {"Authorization": f"Bearer {token}", "User-Agent": f"cachesvc {__version__}"}

    @contextlib.contextmanager
    def post(
        self, route: str, body: bytes | Iterable[bytes], length: int | None = None
    ) -> Iterator[http.client.HTTPResponse]:
        kind = http.client.HTTPSConnection if self._is_tls else http.client.HTTPConnection
        headers = self.headers | ({} if length is None else {"Content-Length": str(length)})
        with contextlib.closing(kind(*self._place, timeout=_CONNECT_SECONDS)) as connection:
            try:
                connection.connect()
                connection.sock.settimeout(_SILENCE_SECONDS)
                # A server that refuses early may hang up before it has read it all.
                with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
                    connection.request("POST", f"{self._path}/v1/{route}", body, headers)
                with connection.getresponse() as response:
                    if response.status != 200:
                        raise self._refusal(response)
                    yield response
            except (http.client.HTTPException, OSError, UnicodeError) as error:
                if isinstance(error, OSError) and error.filename:
                    raise
                raise self.lost(str(error)) from error
            except (ValueError, LookupError, TypeError) as error:
                raise self.lost("its answer is not one of cachesvc's") from error

    def lost(self, why: str) -> CachesvcError:
        hint = "Check the URL, and that the server is up. SSL_CERT_FILE names a private CA."
        return CachesvcError("server_unreachable", f"Cannot use {self.url}: {why}.", hint=hint)

    def _refusal(self, response: http.client.HTTPResponse) -> CachesvcError:
        try:
            problem = from_fields(Problem, json.loads(response.read(_MOST_ERROR_BYTES))["error"])
        except (ValueError, LookupError, TypeError):
            return self.lost(f"it answered {response.status} {response.reason}")
        return CachesvcError.of(problem)
