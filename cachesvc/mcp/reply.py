"""Fit any record into a tool's reply, as structured content and as text that says what matters."""

import base64
import json
import re
from collections import Counter
from typing import Any, NamedTuple

from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent

from cachesvc.mcp.schema import Json
from cachesvc.model import hints

MAX_CHARACTERS = 8_000  # of the text and of the JSON, each; Cline's documentation cuts there
# Choices: the first errors and the end of the log should fit beside the rest of a Result.
MAX_ERRORS = 10
MAX_LOG = 2_000
_MOST = {"warnings": MAX_ERRORS, "artifacts": 20}
# Their tools size these: rows must add up to the file, and a page must end at its next_offset.
_WHOLE = ("rows", "text")
_ROUTINE = ("duration_ms", "links", "limits")
_SENTENCES = ("notes", "console_errors", "failed_requests")  # lists with a line for each item
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class _Allowance(NamedTuple):
    items: int  # of a list of the reply's
    inner_items: int  # of a list further in
    errors: int
    characters: int  # of a string
    log: int


# Tried in order. Errors and the log give way last, since they are what an agent acts on.
# The steps are choices; the last is small enough for any record to fit.
_ALLOWANCES = (
    _Allowance(200, 50, MAX_ERRORS, 2_000, MAX_LOG),
    _Allowance(60, 30, MAX_ERRORS, 1_000, MAX_LOG),
    _Allowance(30, 20, MAX_ERRORS, 600, MAX_LOG),
    _Allowance(10, 20, MAX_ERRORS, 400, MAX_LOG),
    _Allowance(5, 20, MAX_ERRORS, 300, MAX_LOG),
    _Allowance(3, 20, MAX_ERRORS, 300, MAX_LOG),
    _Allowance(2, 10, MAX_ERRORS, 200, MAX_LOG),
    _Allowance(1, 10, MAX_ERRORS, 120, 1_000),
    _Allowance(1, 3, 3, 100, 500),
    _Allowance(1, 1, 1, 70, 200),
)


def reply(
    record: Any, offered: hints.Offered | None = None, png: bytes | None = None
) -> CallToolResult:
    """Every reply has `notes`, which say what was left out, and `error`."""
    for allowed in _ALLOWANCES:
        data = _fitted(record, allowed, offered or {})
        text = _as_text(_gist(data))
        if max(len(text), json_size(data)) <= MAX_CHARACTERS:
            break
    content: list[ContentBlock] = [TextContent(type="text", text=text)]
    if png:
        encoded = base64.b64encode(png).decode()
        content.append(ImageContent(type="image", data=encoded, mime_type="image/png"))
    return CallToolResult(
        content=content,
        structured_content=data,
        is_error=data["error"] is not None and data.get("status", "error") == "error",
    )


def encodable(text: str) -> str:
    """Undecodable bytes of a file name are lone surrogates, which JSON in UTF-8 cannot carry."""
    return text.encode(errors="backslashreplace").decode()


def json_size(value: Any) -> int:
    return len(encodable(json.dumps(value, ensure_ascii=False)))


def shortened(text: str, length: int) -> str:
    """Both ends stay: a path ends with its name, and a message often with its point."""
    if len(text) <= length:
        return text
    return f"{text[: length * 2 // 3]}…{text[-(length - length * 2 // 3 - 1) :]}"


def _fitted(record: Any, allowed: _Allowance, offered: hints.Offered) -> Json:
    left_out: Counter[str] = Counter()

    def fit(value: Any, name: str, depth: int) -> Any:
        if isinstance(value, str):
            text = hints.fitted(value, offered) if name in hints.FIELDS else value
            return _fitted_text(encodable(text), name, allowed)
        if hasattr(value, "_asdict"):
            value = value._asdict()
        if isinstance(value, dict):
            return {key: fit(item, key, depth + 1) for key, item in value.items()}
        if not isinstance(value, tuple | list):
            return value
        kept = value if name in _WHOLE else value[: _most_items(name, depth, allowed)]
        if len(kept) < len(value) and f"{name.removesuffix('s')}_count" not in counted:
            left_out[name] += len(value) - len(kept)
        return [fit(item, name, depth) for item in kept]

    counted = getattr(record, "_fields", ())
    data: Json = fit(record, "", 0)
    data.setdefault("notes", [])
    data.setdefault("error", None)
    if left_out:
        counts = ", ".join(f"{count} of `{name}`" for name, count in left_out.items())
        data["notes"].append(f"Left out of this reply: {counts}.")
    return data


def _most_items(name: str, depth: int, allowed: _Allowance) -> int:
    if name == "errors":
        return allowed.errors
    return min(allowed.items, _MOST.get(name, allowed.items)) if depth == 1 else allowed.inner_items


def _fitted_text(text: str, name: str, allowed: _Allowance) -> str:
    if name in _WHOLE:
        return text
    if name != "tail_log":
        # JSON spends six characters on a control character.
        escaped = len(_CONTROL.findall(text[: allowed.characters])) > allowed.characters // 3
        return shortened(text, allowed.characters // 3 if escaped else allowed.characters)
    if len(text) <= allowed.log:
        return text
    tail = text[-allowed.log :]
    start = tail.find("\n", 0, allowed.log // 4) + 1  # a whole line, unless that costs too much
    return tail[start:]


def _gist(data: Json) -> Json:
    """Of a build that passed, the text leaves out what an agent does not act on."""
    if data.get("status") != "success" or "artifact_count" not in data:
        return data
    cache = {name: data["cache"].get(name) for name in ("outcome", "steps")}
    if steps := cache.pop("steps"):
        cache |= {f"steps_{name}": count for name, count in steps.items()}
    gist = {name: value for name, value in data.items() if name not in _ROUTINE and value != 0}
    several = data["artifacts"] if data["artifact_count"] > 1 else []  # the summary names one
    artifacts = [{name: each[name] for name in ("path", "size", "size_delta")} for each in several]
    return gist | {"cache": cache, "artifacts": artifacts}


def _as_text(data: Json) -> str:
    """Made from the data, so that a new field of a record shows in both. Empty fields go."""
    lines, logs = [], []
    for name, value in data.items():
        if _is_empty(value):
            continue
        if name in ("tail_log", "text"):
            logs += [f"{name}:", value.removesuffix("\n")]
        elif isinstance(value, list) and (name in _SENTENCES or isinstance(value[0], dict)):
            lines += [f"{name}:", *(f"- {_line(item)}" for item in value)]
        elif line := _line(value):
            lines.append(f"{name}: {line}")
    return "\n".join(lines + logs)


def _line(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_word, value))
    if not isinstance(value, dict):
        plain = isinstance(value, str) and not _CONTROL.search(value)
        return value if plain else _word(value)
    fields = {name: item for name, item in value.items() if not _is_empty(item)}
    words = []
    if "message" in fields:  # the form that compilers use
        place = [_line(fields.pop(name)) for name in ("file", "line", "column") if name in fields]
        words.append((f"{':'.join(place)}: " if place else "") + _line(fields.pop("message")))
    below = []
    for name, item in fields.items():
        if isinstance(item, list) and (name in _SENTENCES or isinstance(item[0], dict)):
            below += [f"  {name}:", *(f"  - {_line(row)}" for row in item)]
        else:
            words.append(f"{name}={_word(item)}")
    return "\n".join([" ".join(words), *below])


def _word(value: Any) -> str:
    bare = isinstance(value, str) and re.fullmatch(r"[\w./:+@\[\]-]+", value)
    return value if bare else json.dumps(value, ensure_ascii=False)


def _is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})
