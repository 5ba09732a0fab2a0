"""Which kind of remote a URL names. Only that kind's library is imported."""

import contextlib
import os
import re
from urllib.parse import SplitResult, unquote, urlsplit

from cachesvc.remote.backends.interface import Backend, Misconfigured

_SCHEMES = ("s3", "gs", "az", "abfs", "abfss", "http", "https", "file")
# The https:// forms of a bucket that obstore reads. Any other host is a web server, even a load
# balancer or a machine under amazonaws.com.
_S3_HOST = r"([^.]+\.)?s3(\.[^.]+)?\.amazonaws\.com|[^.]+\.r2\.cloudflarestorage\.com"
_AZURE_HOST = r".+\.(blob|dfs)\.(core\.windows\.net|fabric\.microsoft\.com)"


def backend_for(
    text: str, token: str | None, *, writes: bool, retries: int, seconds: float
) -> Backend:
    if text.startswith("/"):
        return _folder(text, writes)
    url = _parsed(text)
    if url.scheme not in _SCHEMES:
        raise Misconfigured(f"its URL must start with one of {'://, '.join(_SCHEMES)}://")
    if url.scheme == "file":
        return _folder(unquote(url.netloc + url.path), writes)
    is_s3 = url.scheme == "s3" or _is_at(url, _S3_HOST)
    if url.scheme in ("http", "https") and not (is_s3 or _is_at(url, _AZURE_HOST)):
        from cachesvc.remote.backends.webdav import WebDav

        return WebDav(url, token, retries)
    from cachesvc.remote.backends import cloud

    return cloud.Cloud(url.geturl(), is_s3, retries, seconds)


def _is_at(url: SplitResult, host: str) -> bool:
    return url.scheme == "https" and not url.username and bool(re.fullmatch(host, url.netloc, re.I))


def _folder(path: str, writes: bool) -> Backend:
    from cachesvc.remote.backends.folder import Folder

    if not os.path.isabs(path):
        raise Misconfigured("a folder needs an absolute path, as in file:///srv/cache")
    return Folder(path, writes)


def _parsed(text: str) -> SplitResult:
    """The parser's own complaints quote the password."""
    with contextlib.suppress(ValueError):
        url = urlsplit(text)
        # A password with / ? or # in it would end the host early, and be sent to another.
        is_cut = "@" in url.path + url.query + url.fragment or not url.hostname
        if url.port != 0 and not (url.scheme in ("http", "https") and is_cut):
            return url
    raise Misconfigured("its URL is malformed (percent-encode any sign in a password, as in %2F)")
