"""Browsers that have signed in.

A cookie holds only a random name for a token, and only the page's routes accept it. The token
itself is checked at every request. Nothing is written down, so a restart signs everybody out.
"""

import secrets
import time
from typing import NamedTuple

SECONDS = 7 * 86400  # a choice: a working week
_MOST_EACH = 20  # a choice: more browsers than one user has, in bounded memory


class _Session(NamedTuple):
    user: str
    token: str
    ends: float


class Sessions:
    """Used only on the event loop."""

    def __init__(self) -> None:
        self._open: dict[str, _Session] = {}  # oldest first

    def begin(self, user: str, token: str) -> str:
        now, name = time.time(), secrets.token_urlsafe()
        surplus = [key for key, each in self._open.items() if each.user == user][: 1 - _MOST_EACH]
        for key in (*surplus, *(key for key, each in self._open.items() if each.ends < now)):
            self.end(key)
        self._open[name] = _Session(user, token, now + SECONDS)
        return name

    def token_of(self, name: str) -> str | None:
        session = self._open.get(name)
        return session.token if session and session.ends > time.time() else None

    def end(self, name: str) -> None:
        self._open.pop(name, None)
