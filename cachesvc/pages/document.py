"""Put a page together as one file, under a policy that lets only its own script and style count.

Users' text travels as JSON, and the scripts show it as text: see `element` in elements.js.
"""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib import resources
from string import Template
from typing import Any

from cachesvc.model.escaping import log_lines, one_line

OPENING = "<!doctype html>"
_WITH_LINES = ("log", "message")


def assemble(
    folder: str,
    scripts: Sequence[str],
    data: object,
    allowed: Mapping[str, str] = {},
    has_charts: bool = False,
) -> str:
    """`folder` holds page.css, the scripts, and page.html: a line with the title, then the body.

    `allowed` adds to the policy.
    """
    sources = (
        "elements.js",
        *["charts.js"] * has_charts,
        *(f"{folder}/{name}" for name in scripts),
    )
    script = '"use strict";\n' + "\n".join(map(_asset, sources))
    style = "".join(map(_asset, ("look.css", *["charts.css"] * has_charts, f"{folder}/page.css")))
    policy = {
        **dict.fromkeys(("default-src", "base-uri", "form-action"), "'none'"),
        "img-src": "data:",  # an empty icon, so that a browser asks for none
        "script-src": _allowing(script),
        "style-src": _allowing(style),
        **allowed,
    }
    title, _, body = _asset(f"{folder}/page.html").partition("\n")
    return Template(_asset("head.html") + body).substitute(
        title=title,
        policy="; ".join(map(" ".join, policy.items())),
        style=style,
        # With a "<", a name could close the element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
    )


def shown(value: Any, field: str = "") -> Any:
    """As JSON, with what could reorder or hide the text around it spelled out."""
    if isinstance(value, str):
        return log_lines(value).rstrip("\n") if field in _WITH_LINES else one_line(value)
    if isinstance(value, dict):
        return {name: shown(item, name) for name, item in value.items()}
    if isinstance(value, tuple | list):
        if fields := getattr(value, "_fields", None):
            return {name: shown(item, name) for name, item in zip(fields, value, strict=True)}
        return [shown(item) for item in value]
    return value


def _asset(name: str) -> str:
    return resources.files("cachesvc.pages").joinpath(name).read_text("utf-8")


def _allowing(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
