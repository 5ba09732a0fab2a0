"""The server's SQLite files. Unlike a store they are not a cache, so nothing ever resets them."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator

from cachesvc.model.errors import CachesvcError

FORMAT = 1


def connect(folder: str, name: str, schema: str) -> sqlite3.Connection:
    os.makedirs(folder, 0o700, exist_ok=True)
    path = os.path.join(folder, name)
    with reported(path):
        database = sqlite3.connect(path, isolation_level=None)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise sqlite3.DatabaseError("a newer cachesvc wrote it")
        if not version:
            database.executescript(
                f"PRAGMA journal_mode=WAL; {schema} PRAGMA user_version={FORMAT}"
            )
    return database


@contextlib.contextmanager
def reported(what: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        message = f"Cannot use {what}: {error}."
        raise CachesvcError("database_unusable", message, fixable=False) from error
