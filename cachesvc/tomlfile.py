"""Read a TOML file that a person wrote, with errors that name the file and the key."""

import os
from collections.abc import Callable, Collection
from typing import Any

from cachesvc.errors import CachesvcError

MAX_BYTES = 1 << 20


class Table:
    """One table of a file. It refuses unknown keys at once, and wrong values when they are read."""

    def __init__(
        self, path: str, values: dict[str, Any], known: Collection[str] | None, prefix: str = ""
    ) -> None:
        self._path = path
        self._prefix = prefix
        self.values = values
        for key in values:
            if known is not None and key not in known:
                from difflib import get_close_matches

                close = get_close_matches(key.lower(), known, 1)
                hint = f"Did you mean `{close[0]}`?" if close else f"Known: {', '.join(known)}."
                raise self.error(key, "is not a known key", hint)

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
        if value is not None and (type(value) not in (int, float) or not 0 < value < 2**62):
            raise self.error(key, "must be a number above zero")
        return value

    def table(self, key: str, known: Collection[str] | None = None) -> "Table":
        value = self.values.get(key, {})
        if not isinstance(value, dict):
            raise self.error(key, "must be a table", f"Write [{self._prefix}{key}] above its keys.")
        return Table(self._path, value, known, f"{self._prefix}{key}.")


def load(path: str, known: Collection[str]) -> Table:
    """A missing file is an empty table."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return Table(path, {}, known)
    import tomllib

    try:
        if os.path.getsize(path) > MAX_BYTES:
            raise ValueError("it is larger than 1 MiB")
        with open(path, encoding="utf-8-sig") as file:
            return Table(path, tomllib.loads(file.read()), known)
    except UnicodeDecodeError as error:
        raise CachesvcError(
            "bad_config", f"{path} is not UTF-8 text.", hint="Save it as UTF-8."
        ) from error
    except (OSError, ValueError, RecursionError) as error:
        raise CachesvcError("bad_config", f"Cannot read {path}: {error}.") from error


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value
