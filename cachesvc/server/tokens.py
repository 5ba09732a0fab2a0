"""Users and their API tokens. Only a hash of each token is kept."""

import os
import re
import secrets
import time
from typing import Any, Literal, NamedTuple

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
_GRANTS = "CREATE TABLE IF NOT EXISTS grants (hash TEXT, name TEXT, PRIMARY KEY (hash, name))"

# A right beside the role. `team` is to see every user's Builds. An admin's token gets it when it is
# made, so that one from 0.1.0, which may be Prometheus's, does not gain it by an upgrade.
Grant = Literal["cache-writer", "metrics", "team"]


class User(NamedTuple):
    name: str
    role: Role
    root: str | None  # None: only what they upload
    grants: tuple[Grant, ...] = ()


class Token(NamedTuple):
    id: str
    user: str
    role: Role
    root: str | None
    created: float
    expires: float
    cache_writer: bool
    metrics: bool


class Tokens:
    def __init__(self, folder: str) -> None:
        self._database = database.connect(folder, "tokens.db", _SCHEMA)
        self._run(_GRANTS)

    def user_of(self, token: str) -> User | None:
        query = "SELECT user, role, root, name FROM tokens LEFT JOIN grants USING (hash)"
        digest = digest_of(token.encode())
        if not (rows := self._run(f"{query} WHERE hash = ? AND expires > ?", digest, time.time())):
            return None
        name, role, root, _ = rows[0]
        return User(name, role, root, tuple(row[3] for row in rows if row[3]))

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
        for grant in {*user.grants, *["team"] * (user.role == "admin")}:
            self._run("INSERT INTO grants VALUES (?, ?)", row[0], grant)
        return token, self._listed(*row)

    def all(self) -> list[Token]:
        query = "SELECT hash, user, role, root, created, expires FROM tokens ORDER BY user, created"
        return [self._listed(*row) for row in self._run(query)]

    def revoke(self, who: str) -> int:
        """All tokens of a user, or the one with that id. Gives how many."""
        if who.startswith(OAUTH):
            self._run("REPLACE INTO revoked VALUES (?, ?)", who, time.time())
            return 1
        query = "DELETE FROM tokens WHERE ? IN (user, substr(hash, 1, 8)) RETURNING 1"
        if count := len(self._run(query, who.strip().lower())):
            self._run("DELETE FROM grants WHERE hash NOT IN (SELECT hash FROM tokens)")
            return count
        hint = "`cachesvc token list` shows the users and the ids."
        raise CachesvcError("unknown_user", "No token has that user or id.", hint=hint)

    def _listed(self, digest: str, *fields: Any) -> Token:
        grants = [name for (name,) in self._run("SELECT name FROM grants WHERE hash = ?", digest)]
        return Token._make((digest[:8], *fields, "cache-writer" in grants, "metrics" in grants))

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
