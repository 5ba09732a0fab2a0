"""Read a TOML file that a person wrote, with errors that name the file and the key."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from cachesvc.model.errors import CachesvcError

MAX_BYTES = 1 << 20  # a choice: far more than a person writes, and the file may be untrusted
AMOUNT_LIMIT = 2**62  # a choice, which keeps an amount within the kernel's 64-bit integers
_SECRETS = r"(?i)(?<=secret-)\w+|(?<=://).{,2000}(?=@)"  # a signing key, or a URL's password


class Table:
    """One table of a file. It refuses wrong values when they are read."""

    def __init__(self, path: str, values: dict[str, Any], prefix: str = "") -> None:
        self._path = path
        self._prefix = prefix
        self.values = values

    def only(self, known: Collection[str], misplaced: Mapping[str, str] = {}) -> "Table":
        """Refuse other keys. `misplaced` has the hints for those that belong somewhere else."""
        for key in self.values:
            if key in known:
                continue
            if key in misplaced:
                raise self.error(key, "does not belong here", misplaced[key])
            from difflib import get_close_matches

            close = get_close_matches(key.lower(), known, 1)
            hint = f"Did you mean `{close[0]}`?" if close else f"Known: {', '.join(known)}."
            raise self.error(key, "is not a known key", hint)
        return self

    def error(self, key: str, complaint: str, hint: str | None = None) -> CachesvcError:
        field = self._prefix + key
        message = f"{self._path}: `{field}` {complaint}."
        return CachesvcError("bad_config", message, field=field, hint=hint)

    def text(self, key: str) -> str | None:
        value = self.values.get(key)
        if value is not None and not _is_text(value):
            raise self.error(key, "must be a string", "Write it in quotes.")
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        value = self.values.get(key, [])
        if not isinstance(value, list) or not all(map(_is_text, value)):
            raise self.error(key, "must be a list of strings", f'Write {key} = ["one", "two"].')
        return tuple(value)

    def flag(self, key: str, default: bool) -> bool:
        value = self.values.get(key, default)
        if not isinstance(value, bool):
            raise self.error(key, "must be true or false")
        return value

    def amount(self, key: str, parse: Callable[[str], float]) -> float | None:
        """A positive number, or a string with a unit that `parse` knows."""
        value = self.values.get(key)
        if isinstance(value, str):
            try:
                value = parse(value)
            except ValueError as error:
                raise self.error(key, f"is wrong: {error}") from error
        if value is not None and (type(value) not in (int, float) or not 0 < value < AMOUNT_LIMIT):
            raise self.error(key, "must be a number above zero")
        return value

    def table(self, key: str) -> "Table":
        value = self.values.get(key, {})
        if not isinstance(value, dict):
            raise self.error(key, "must be a table", f"Write [{self._prefix}{key}] above its keys.")
        return Table(self._path, value, f"{self._prefix}{key}.")


def load(path: str, name: str = "") -> Table:
    """A missing file is an empty table. `name` stands for the path in messages."""
    name = name or path
    if not os.path.isfile(path) or not os.path.getsize(path):
        return Table(name, {})
    import tomllib

    text = ""
    try:
        if os.path.getsize(path) > MAX_BYTES:
            raise ValueError("it is larger than 1 MiB")
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        return Table(name, tomllib.loads(text))
    except UnicodeDecodeError as error:
        raise CachesvcError(
            "bad_config", f"{name} is not UTF-8 text.", hint="Save it as UTF-8."
        ) from error
    except (OSError, ValueError, RecursionError) as error:
        message = f"Cannot read {name}: {error}."
        raise CachesvcError("bad_config", message, hint=_faulty_line(text, error)) from error


def _faulty_line(text: str, error: Exception) -> str | None:
    """In ASCII, which gives away a pasted curly quote or no-break space."""
    found = re.search(r"\(at line (\d+), column \d+\)$", str(error))
    if found is None:
        return None
    line = re.sub(_SECRETS, "[hidden]", text.split("\n")[int(found[1]) - 1])
    return f"That line is {line[:200]!a}."


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value
