"""Compact JSON schemas for arguments and records, and the check of a call's arguments."""

import difflib
import types
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from cachesvc.model.errors import CachesvcError

Json = dict[str, Any]

# Choices, far above any real call. They bound the work that one argument can cause.
MAX_TEXT = 100_000
MAX_VARIABLES = 1_000
_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    dict: "object",
    list: "array",
}


class Argument(NamedTuple):
    """One argument of a tool. A list or dict holds strings; a number needs `bounds`."""

    name: str
    kind: type
    description: str | None = None
    default: Any = None
    bounds: tuple[int, int] | None = None
    choices: tuple[str, ...] = ()
    required: bool = False


def input_schema(arguments: Sequence[Argument]) -> Json:
    properties = {argument.name: _property(argument) for argument in arguments}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    required = [argument.name for argument in arguments if argument.required]
    return schema | {"required": required} if required else schema


def output_schema(record: Any, depth: int) -> Json:
    """The fields of a record, and of those inside it down to `depth` levels.

    No field is required and others may appear, so a bare error is valid too.
    """
    if get_origin(record) in (types.UnionType, Union):
        schema = output_schema(get_args(record)[0], depth)  # records write these as `X | None`
        return schema | {"type": [schema["type"], "null"]}
    if get_origin(record) is Literal:
        return {"type": "string"}  # no `enum`: a later version may add a value
    if get_origin(record) is tuple:
        items = {"items": output_schema(get_args(record)[0], depth)} if depth else {}
        return {"type": "array"} | items
    if not hasattr(record, "_fields"):
        return {"type": _TYPES[get_origin(record) or record]}
    if not depth:
        return {"type": "object"}
    fields = {name: output_schema(kind, depth - 1) for name, kind in get_type_hints(record).items()}
    return {"type": "object", "properties": fields}


def checked(arguments: Sequence[Argument], given: Mapping[str, Any]) -> Json:
    """Every argument's value or default. Null and "" mean absent, as models often send them."""
    names = [argument.name for argument in arguments]
    for name in given:
        if name not in names:
            close = difflib.get_close_matches(name[:100], names, 1)
            guess = f"Did you mean `{close[0]}`? " if close else ""
            hint = f"{guess}This tool takes: {', '.join(names)}."
            raise CachesvcError(
                "unknown_argument", f"There is no argument `{name}`.", field=name, hint=hint
            )
    return {argument.name: _value(argument, given.get(argument.name)) for argument in arguments}


def _property(argument: Argument) -> Json:
    minimum, maximum = argument.bounds or (None, None)
    keywords = {
        "type": _TYPES[argument.kind],
        "description": argument.description,
        "default": None if argument.default == "" else argument.default,
        "minimum": minimum,
        "maximum": maximum,
        "enum": list(argument.choices) or None,
        "additionalProperties": {"type": "string"} if argument.kind is dict else None,
        "items": {"type": "string"} if argument.kind is list else None,
    }
    return {keyword: value for keyword, value in keywords.items() if value is not None}


def _value(argument: Argument, value: Any) -> Any:
    if value in (None, ""):
        if argument.required:
            raise _refuse(argument, "is missing")
        return argument.default
    if argument.kind is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) not in ((int, float) if argument.kind is float else (argument.kind,)):
        raise _refuse(argument, "has the wrong type")
    if argument.bounds:
        low, high = argument.bounds
        if not low <= value <= high:
            raise _refuse(argument, "is out of range")
    if argument.choices and value not in argument.choices:
        raise _refuse(argument, f"cannot be {value!r}")
    if isinstance(value, str):
        _check_text(argument, value)
    if isinstance(value, dict | list):
        if len(value) > MAX_VARIABLES:
            raise _refuse(argument, f"has more than {MAX_VARIABLES:,} names")
        for text in (*value, *(value.values() if isinstance(value, dict) else ())):
            _check_text(argument, text)
    return tuple(value) if isinstance(value, list) else value


def _check_text(argument: Argument, text: Any) -> None:
    if not isinstance(text, str):
        raise _refuse(argument, "holds a value that is not a string")
    if len(text) > MAX_TEXT:
        raise _refuse(argument, f"is longer than {MAX_TEXT:,} characters")
    if "\0" in text:
        raise _refuse(argument, "holds a NUL character")


def _refuse(argument: Argument, complaint: str) -> CachesvcError:
    message = f"The argument `{argument.name}` {complaint}."
    hint = f"Give {_expected(argument)}."
    return CachesvcError("bad_argument", message, field=argument.name, hint=hint)


def _expected(argument: Argument) -> str:
    if argument.bounds:
        noun = "a whole number" if argument.kind is int else "a number"
        return f"{noun} from {argument.bounds[0]} to {argument.bounds[1]}"
    if argument.choices:
        return f"one of: {', '.join(argument.choices)}"
    if argument.kind is dict:
        return 'an object of strings, such as {"CFLAGS": "-O2"}'
    if argument.kind is list:
        return "a list of strings"
    return "true or false" if argument.kind is bool else "a string"
