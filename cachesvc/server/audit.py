"""The record of every call. No token or secret reaches it."""

import json
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from cachesvc.model.credentials import without_credentials
from cachesvc.server import database
from cachesvc.store.locks import Lock

_SCHEMA = """
CREATE TABLE IF NOT EXISTS calls (
    time REAL, user TEXT, client TEXT, project TEXT, tool TEXT, arguments TEXT, outcome TEXT,
    refused INTEGER, duration_ms REAL, response_bytes INTEGER);
CREATE INDEX IF NOT EXISTS by_user ON calls (user, refused);
"""
# Beside version 1's table, so that a release which does not know it still reads and writes that.
_UNDER_WAY = "CREATE TABLE IF NOT EXISTS under_way AS SELECT * FROM calls WHERE 0"
_VALUES = "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
# Choices: enough to recognize a call, while a row stays under about 2,000 characters.
_LONGEST_TEXT, _LONGEST_ARGUMENTS, _MOST_ITEMS = 200, 1000, 20


class Call(NamedTuple):
    time: float
    user: str  # empty if it had no valid token
    client: str
    project: str
    tool: str
    arguments: Any
    outcome: str  # a status, or the code of an error
    refused: bool
    duration_ms: float
    response_bytes: int


class ToolTotal(NamedTuple):
    tool: str
    calls: int
    refused: int
    duration_ms: float
    response_bytes: int


class Filter(NamedTuple):
    since: float | None = None  # seconds ago
    user: str | None = None
    tool: str | None = None
    project: str | None = None
    outcome: str | None = None  # or `refused`, for every kind of refusal


class Audit:
    """Each user's calls and each user's refusals are bounded apart, so a flood erases no other."""

    def __init__(self, folder: str, most_rows: int) -> None:
        self._database = database.connect(folder, "audit.db", _SCHEMA)
        self._database.execute("PRAGMA synchronous=NORMAL")
        self._most_rows = most_rows
        self._added = Counter[tuple[str, bool]]()
        self._serving = Lock(f"{folder}/audit.lock")  # held while rows of `under_way` are alive
        with database.reported("the audit"):
            self._database.execute(_UNDER_WAY)
            self._recover()

    def begin(self, call: Call) -> int:
        """Unless `end` gets this number, the call is `interrupted` once the process is gone."""
        self._serving.acquire(shared=True)
        with database.reported("the audit"):
            row = _row(call._replace(outcome="interrupted"))
            return self._database.execute(f"INSERT INTO under_way {_VALUES}", row).lastrowid or 0

    def end(self, number: int) -> None:
        with database.reported("the audit"):
            self._database.execute("DELETE FROM under_way WHERE rowid = ?", (number,))

    def _recover(self) -> None:
        is_any = self._database.execute("SELECT 1 FROM under_way LIMIT 1").fetchall()
        if is_any and self._serving.acquire(wait=False):
            try:
                self._database.executescript(
                    "BEGIN IMMEDIATE; INSERT INTO calls SELECT * FROM under_way ORDER BY time; "
                    "DELETE FROM under_way; COMMIT"
                )
            finally:
                self._serving.release()

    def add(self, call: Call) -> None:
        kind = call.user, call.refused
        with database.reported("the audit"):
            self._database.execute(f"INSERT INTO calls {_VALUES}", _row(call))
            # Trimming on every call would be slow, so the bound may be passed by a fiftieth.
            if self._added[kind] % (self._most_rows // 50 + 1) == 0:
                self._database.execute(
                    "DELETE FROM calls WHERE user = ?1 AND refused = ?2 AND rowid <= (SELECT rowid "
                    "FROM calls WHERE user = ?1 AND refused = ?2 ORDER BY rowid DESC LIMIT ?3, 1)",
                    (*kind, self._most_rows),
                )
        self._added[kind] += 1

    def newest(self, wanted: Filter, limit: int) -> list[Call]:
        rows = self._select("*", wanted, f"ORDER BY rowid DESC LIMIT {limit or -1}")
        calls = map(Call._make, rows)
        return [
            c._replace(arguments=json.loads(c.arguments), refused=bool(c.refused)) for c in calls
        ]

    def users_from(self, prefix: str) -> list[str]:
        query = "SELECT DISTINCT user FROM calls WHERE user GLOB ?"
        with database.reported("the audit"):
            return [user for (user,) in self._database.execute(query, (f"{prefix}*",))]

    def tool_totals(self, wanted: Filter) -> list[ToolTotal]:
        columns = "tool, count(*), sum(refused), sum(duration_ms), sum(response_bytes)"
        return [
            ToolTotal(*row) for row in self._select(columns, wanted, "GROUP BY 1 ORDER BY 2 DESC")
        ]

    def _select(self, columns: str, wanted: Filter, ending: str) -> list[Any]:
        query = f"""SELECT {columns} FROM calls WHERE time >= ?1
            AND (?2 IS NULL OR user = ?2 COLLATE NOCASE) AND (?3 IS NULL OR tool = ?3)
            AND (?4 IS NULL OR instr(project, ?4))
            AND (?5 IS NULL OR outcome = ?5 OR (refused AND ?5 = 'refused')) {ending}"""
        first = time.time() - wanted.since if wanted.since else 0
        with database.reported("the audit"):
            texts = (text and _text(text) for text in wanted[1:])
            return self._database.execute(query, (first, *texts)).fetchall()


def _row(call: Call) -> tuple[object, ...]:
    arguments = json.dumps(_plain(call.arguments, 2))
    if len(arguments) > _LONGEST_ARGUMENTS:
        arguments = json.dumps(arguments[: _LONGEST_ARGUMENTS // 2] + "...")
    texts = (_text(text) for text in (call.client, call.project, call.tool))
    return call.time, call.user, *texts, arguments, *call[-4:]


def _plain(value: Any, depth: int, name: str = "") -> Any:
    """Of variables only the names are kept, since no rule could know every secret."""
    if isinstance(value, str):
        return "[hidden]" if name and _text(f"{name}=x") != f"{name}=x" else _text(value)
    if not isinstance(value, Mapping | list):
        return value
    items = list(value)[:_MOST_ITEMS]
    if not depth:
        return "..."
    if isinstance(value, list):
        return [_plain(item, depth - 1) for item in items]
    if depth < 2:
        return [_text(key) for key in items]
    return {_text(key): _plain(value[key], depth - 1, key) for key in items}


def _text(text: str) -> str:
    hidden = without_credentials(text[: _LONGEST_TEXT * 10])[:_LONGEST_TEXT]
    return hidden.encode(errors="backslashreplace").decode()
