"""A build's log as text for people and agents."""

import re

_ESCAPES = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])?"


def read_clean(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return without_escapes(file.read())
    except FileNotFoundError:
        return ""


def without_escapes(text: str) -> str:
    return re.sub(_ESCAPES, "", text)


def from_root(text: str, workspace: str) -> str:
    """Make paths relative to the project's root."""
    if workspace not in text:
        return text
    start = rf"((?<![\w./-])(?:-[A-Za-z]+)?){re.escape(workspace)}"
    return re.sub(
        rf"{start}(?:(/+)(?=[\w.])|(?![\w.-]))", lambda m: m[1] + ("" if m[2] else "."), text
    )


def tail(text: str, most: int = 4000) -> str:
    if len(text) <= most:
        return text
    end = text[-most:]
    return end.partition("\n")[2] or end
