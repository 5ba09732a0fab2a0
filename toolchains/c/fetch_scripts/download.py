"""Saves as download/file the first of $URLS that answers and has the SHA-256 in $HASH."""

import base64
import contextlib
import hashlib
import netrc
import os
import sys
import urllib.parse
import urllib.request

_SILENCE_SECONDS = 600  # Meson's own limit
_CHUNK = 1 << 16


def _save(url: str) -> str:
    """Gives the file's hash."""
    request = urllib.request.Request(url, headers={"User-Agent": "mesonbuild (cachesvc)"})
    parts = urllib.parse.urlsplit(url)
    # As in Meson, a password goes only to a host that is named, and only over TLS.
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        entry = netrc.netrc(os.path.expanduser("~/.netrc")).hosts.get(parts.netloc)
        if entry and parts.scheme == "https":
            login = base64.b64encode(f"{entry[0]}:{entry[2]}".encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {login}")
    digest = hashlib.sha256()
    response = urllib.request.urlopen(request, timeout=_SILENCE_SECONDS)
    with response, open("download/file", "wb") as file:
        for chunk in iter(lambda: response.read(_CHUNK), b""):
            digest.update(chunk)
            file.write(chunk)
    return digest.hexdigest()


def _main() -> int:
    os.mkdir("download")
    expected = os.environ["HASH"].partition("=")[2].lower()
    for url in os.environ["URLS"].split("\n"):
        try:
            actual = _save(url)
        except Exception as error:  # urllib's errors have no common root
            print(f"{url} failed: {error}")
            continue
        if actual == expected:
            return 0
        print(f"{url} has the hash {actual}, and the project expects {expected}.")
    return 1


if __name__ == "__main__":
    sys.exit(_main())
