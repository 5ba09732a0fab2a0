"""Users and their API tokens. Only a hash of each token is kept."""

import os
import re
import secrets
import time
from typing import Any, NamedTuple

from cachesvc.config.settings import Settings
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import ROLES, Role
from cachesvc.sandbox.view import SYSTEM_PATHS, within
from cachesvc.server import database
from cachesvc.source.digest import digest_of

PREFIX = "cachesvc-token-"
OAUTH = "oauth:"  # starts the name of a user whom the issuer vouches for
_SCHEMA = """
CREATE TABLE IF NOT EXISTS tokens (
    hash TEXT PRIMARY KEY, user TEXT, role TEXT, root TEXT, created REAL, expires REAL);
CREATE TABLE IF NOT EXISTS revoked (user TEXT PRIMARY KEY, at REAL);
"""
# Beside version 1's tables, so that a release which does not know it still reads and writes those.
_WRITERS = "CREATE TABLE IF NOT EXISTS cache_writers (hash TEXT PRIMARY KEY)"
_WRITES = "hash IN cache_writers"


class User(NamedTuple):
    name: str
    role: Role
    root: str | None  # None: only what they upload
    cache_writer: bool = False


class Token(NamedTuple):
    id: str
    user: str
    role: Role
    root: str | None
    created: float
    expires: float
    cache_writer: bool


class Tokens:
    def __init__(self, folder: str) -> None:
        self._database = database.connect(folder, "tokens.db", _SCHEMA)
        self._run(_WRITERS)

    def user_of(self, token: str) -> User | None:
        query = f"SELECT user, role, root, {_WRITES} FROM tokens WHERE hash = ? AND expires > ?"
        rows = self._run(query, digest_of(token.encode()), time.time())
        return User(rows[0][0], rows[0][1], rows[0][2], bool(rows[0][3])) if rows else None

    def is_revoked(self, name: str, issued: float) -> bool:
        return bool(self._run("SELECT 1 FROM revoked WHERE user = ? AND at >= ?", name, issued))

    def create(self, settings: Settings, user: User, seconds: float) -> tuple[str, Token]:
        name = user.name.strip().lower()
        if not re.fullmatch(r"[a-z0-9][a-z0-9._@-]{0,63}", name) or user.role not in ROLES:
            hint = f"A name has up to 64 letters, digits and ._@-. The roles: {', '.join(ROLES)}."
            raise CachesvcError("bad_user", "That is not a user's name and role.", hint=hint)
        root = user.root and self._checked(settings, name, user.root)
        token, now = PREFIX + secrets.token_hex(24), time.time()
        row = digest_of(token.encode()), name, user.role, root, now, now + seconds
        self._run("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?)", *row)
        if user.cache_writer:
            self._run("INSERT INTO cache_writers VALUES (?)", row[0])
        return token, Token(row[0][:8], *row[1:], user.cache_writer)

    def all(self) -> list[Token]:
        query = f"SELECT substr(hash, 1, 8), user, role, root, created, expires, {_WRITES}"
        found = map(Token._make, self._run(f"{query} FROM tokens ORDER BY user, created"))
        return [each._replace(cache_writer=bool(each.cache_writer)) for each in found]

    def revoke(self, who: str) -> int:
        """All tokens of a user, or the one with that id. Gives how many."""
        if who.startswith(OAUTH):
            self._run("REPLACE INTO revoked VALUES (?, ?)", who, time.time())
            return 1
        query = "DELETE FROM tokens WHERE ? IN (user, substr(hash, 1, 8)) RETURNING 1"
        if count := len(self._run(query, who.strip().lower())):
            self._run("DELETE FROM cache_writers WHERE hash NOT IN (SELECT hash FROM tokens)")
            return count
        hint = "`cachesvc token list` shows the users and the ids."
        raise CachesvcError("unknown_user", "No token has that user or id.", hint=hint)

    def _checked(self, settings: Settings, name: str, given: str) -> str:
        root = os.path.realpath(given)
        if not os.path.isdir(root):
            raise CachesvcError("no_such_folder", f"{given} is not a folder.", field="root")
        others = {each.root: f"{each.user}'s root" for each in self.all() if each.user != name}
        others |= {settings.store: "the store", settings.config: "the config"}
        others |= dict.fromkeys((*SYSTEM_PATHS, *settings.mounts), "what every build can read")
        for path, what in others.items():
            if path and (within(root, real := os.path.realpath(path)) or within(real, root)):
                hint = "Give each user a folder of their own."
                raise CachesvcError("bad_root", f"{root} overlaps {what}.", field="root", hint=hint)
        return root

    def _run(self, query: str, *values: object) -> list[Any]:
        try:
            with database.reported("the tokens"):
                return self._database.execute(query, values).fetchall()
        except UnicodeEncodeError:
            raise CachesvcError("bad_user", "A name or root must be UTF-8 text.") from None
