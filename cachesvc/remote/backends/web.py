"""Requests to a web server, and the credentials that may go with them.

A password in the URL goes to that scheme, host and port. The team server's token is a secret of
another service, which the user may have set only for `--server`. So it is sent only if the URL has
no password and a `remote` in its path, and that very server has asked for it as a team server does.
It never follows a redirect, and so crosses plain HTTP only if the user wrote http:// for it.
"""

import base64
import contextlib
import functools
import ipaddress
import re
import ssl
import urllib.request
from collections.abc import Iterator, Mapping
from urllib.parse import SplitResult, unquote, urljoin, urlsplit

import urllib3
from urllib3 import BaseHTTPResponse

from cachesvc import __version__
from cachesvc.remote.backends.interface import CLIENT_SECONDS, Misconfigured, Unreachable

_TEAM_SERVER = re.compile(r'\bBearer\b.*\brealm="cachesvc"', re.I)
_REDIRECTS = (301, 302, 307, 308)
_PASSING = (429, 500, 502, 503, 504)
# These are choices.
_MOST_REDIRECTS = 5
_CONNECTIONS = 32  # kept open; more than are used at once
_BACKOFF_SECONDS = 0.1
_MOST_SKIPPED_BYTES = 1 << 16  # a longer error page costs its connection instead

_asked_for_token: set[str] = set()  # by URL, so that a process is turned away only once


class Web:
    def __init__(self, url: SplitResult, token: str | None, retries: int) -> None:
        self._origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        self._top, self._query = self._origin + url.path.rstrip("/"), url.query
        self._password = _basic(url)
        may_be_server = not self._password and "remote" in url.path.split("/")
        self._token = token if may_be_server else None
        self._has_answered = False
        self._retries = urllib3.Retry(
            retries,
            allowed_methods=None,  # all that are used here can be repeated
            status_forcelist=_PASSING,
            backoff_factor=_BACKOFF_SECONDS,
            raise_on_status=False,
            respect_retry_after_header=False,
        )

    def path_of(self, path: str) -> str:
        """From the server's root, unless it is so already."""
        return path if path.startswith("/") else f"{self._top.removeprefix(self._origin)}/{path}"

    def request(
        self, method: str, path: str, body: bytes | None = None, **headers: str
    ) -> BaseHTTPResponse:
        """The caller reads the answer's body, or gives it to `skip`."""
        if body and self._token and not (self._has_answered or self._top in _asked_for_token):
            skip(self.request("HEAD", path))  # a server may hang up on a body that it refuses
        url = self._origin + self.path_of(path) + (f"?{self._query}" if self._query else "")
        response = self._first(method, url, body, headers)
        for _ in range(_MOST_REDIRECTS):
            is_moved = response.status in _REDIRECTS or (response.status, method) == (303, "GET")
            if not (is_moved and "Location" in response.headers):
                break
            skip(response)
            url = urljoin(url, response.headers["Location"])
            password = self._password if url.startswith(f"{self._origin}/") else None
            response = self._send(method, url, body, headers, password)
        return response

    def _first(
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]
    ) -> BaseHTTPResponse:
        if not (self._token and self._top in _asked_for_token):
            response = self._send(method, url, body, headers, self._password)
            asks = response.headers.get("WWW-Authenticate", "")
            if self._password or response.status != 401 or not _TEAM_SERVER.search(asks):
                self._has_answered = True
                return response
            skip(response)
            _asked_for_token.add(self._top)
        if not (self._token and re.fullmatch("[!-~]+", self._token)):
            raise Misconfigured("a team server needs CACHESVC_TOKEN, and /remote in its URL")
        return self._send(method, url, body, headers, f"Bearer {self._token}")

    def _send(
        self,
        method: str,
        url: str,
        body: bytes | None,
        headers: Mapping[str, str],
        credentials: str | None,
    ) -> BaseHTTPResponse:
        headers = {**headers, "User-Agent": f"cachesvc {__version__}"}
        with faults():
            return _pools(*urlsplit(url)[:2]).urlopen(
                method,
                url,
                body=body,
                headers=headers | ({"Authorization": credentials} if credentials else {}),
                retries=self._retries,
                redirect=False,
                preload_content=False,
                timeout=CLIENT_SECONDS,
            )


def skip(response: BaseHTTPResponse) -> None:
    with contextlib.suppress(urllib3.exceptions.HTTPError):
        response.read(_MOST_SKIPPED_BYTES)  # at its end, the connection returns to its pool
    response.close()


@contextlib.contextmanager
def faults() -> Iterator[None]:
    """urllib3's own messages quote the URL, whose query may be a secret."""
    try:
        yield
    except urllib3.exceptions.HTTPError as error:
        cause: BaseException = error
        while not isinstance(cause, OSError) and (deeper := cause.__cause__ or cause.__context__):
            cause = deeper
        if isinstance(cause, ssl.SSLCertVerificationError):
            why = f"its certificate is refused ({cause.verify_message.rstrip('.')})"
            raise Misconfigured(f"{why}; SSL_CERT_FILE names a private CA") from error
        reason = cause.strerror if isinstance(cause, OSError) else None
        raise Unreachable((reason or "its answer broke off, or is not HTTP").lower()) from error


@functools.lru_cache(_MOST_REDIRECTS + 1)
def _pools(scheme: str, place: str) -> urllib3.PoolManager:
    tls = _tls() if scheme == "https" else None
    if proxy := _proxy_for(scheme, place):
        password = _basic(urlsplit(proxy))
        headers = {"Proxy-Authorization": password} if password else {}
        return urllib3.ProxyManager(
            proxy, proxy_headers=headers, maxsize=_CONNECTIONS, ssl_context=tls
        )
    return urllib3.PoolManager(maxsize=_CONNECTIONS, ssl_context=tls)


@functools.cache
def _tls() -> ssl.SSLContext:
    """Made once, since it reads every certificate of the system, or SSL_CERT_FILE."""
    return ssl.create_default_context()


def _proxy_for(scheme: str, place: str) -> str | None:
    """Never for this machine. NO_PROXY may hold networks too, which urllib does not know."""
    proxies, host = urllib.request.getproxies(), urlsplit(f"//{place}").hostname or ""
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or host == "localhost" or urllib.request.proxy_bypass(place):
        return None
    for network in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _basic(url: SplitResult) -> str | None:
    if url.username is None:
        return None
    secret = unquote(f"{url.username}:{url.password or ''}").encode()
    return f"Basic {base64.b64encode(secret).decode()}"
