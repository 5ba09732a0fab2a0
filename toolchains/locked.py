"""The packages that a lockfile pins, in one form for every ecosystem."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

_HEX_DIGITS = {"sha1": 40, "sha256": 64, "sha384": 96, "sha512": 128}


class Package(NamedTuple):
    """Somebody else's. What the project's own packages need counts as direct."""

    type: str  # as in a package URL: npm, cargo, golang, pypi, maven
    name: str  # with its scope or group before a slash
    version: str
    needs: tuple[str, ...] = ()  # by key; one that the Lock lacks is not installed, or is local
    hashes: tuple[
        tuple[str, str], ...
    ] = ()  # of its download: sha256 and the like, with hex digits
    repository: str = ""  # if it comes from git
    is_direct: bool = True  # also where the lockfile does not tell
    is_for_development: bool = False


# By a key that means something only to the lockfile, and may hold a password.
Lock = dict[str, Package]


def rooted(lock: Lock, needed: Iterable[str], for_development: Iterable[str]) -> Lock:
    """Mark the packages, given the keys that the project names for each purpose."""
    pending = list(needed)
    direct, reached = {*pending, *for_development}, set[str]()
    while pending:
        if (key := pending.pop()) in lock and key not in reached:
            reached.add(key)
            pending += lock[key].needs
    return {
        key: package._replace(is_direct=key in direct, is_for_development=key not in reached)
        for key, package in lock.items()
    }


def hex_hash(text: str) -> tuple[tuple[str, str], ...]:
    """From `sha256:HEX`. Nothing for another form."""
    name, _, digits = text.lower().partition(":")
    is_sound = len(digits) == _HEX_DIGITS.get(name) and re.fullmatch("[0-9a-f]+", digits)
    return ((name, digits),) if is_sound else ()


def integrity_hashes(text: str) -> tuple[tuple[str, str], ...]:
    """From `sha512-BASE64`, of which there may be several."""
    found = re.findall(r"(sha\d+)-((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2,3}={1,2})?)", text)
    return sum((hex_hash(f"{name}:{base64.b64decode(text).hex()}") for name, text in found), ())


def git_repository(url: str, commit: str = "") -> str:
    """As `git+https://host/path@commit`, with neither user, password nor query."""
    try:
        parts = urlsplit(url.removeprefix("git+"))
    except ValueError:
        return ""
    # A password with an unescaped / or # ends the host early, and leaves its own rest behind.
    if not parts.hostname or "@" in parts.path + parts.query + parts.fragment:
        return ""
    commit = commit or parts.fragment.removeprefix("commit=")
    place = f"git+{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return f"{place}@{commit}" if re.fullmatch("[0-9a-f]{7,64}", commit) else place


def keys_by_name(lock: Mapping[str, Package]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for key, package in lock.items():
        found.setdefault(package.name, []).append(key)
    return found
