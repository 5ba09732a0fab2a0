"""Put a page together as one file, under a policy that lets only its own script and style count.

Users' text travels as JSON, and the scripts show it as text: see `element` in elements.js.
"""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib import resources
from string import Template

OPENING = "<!doctype html>"


def assemble(
    folder: str, scripts: Sequence[str], data: object, allowed: Mapping[str, str] = {}
) -> str:
    """`folder` holds page.html, page.css and the scripts. `allowed` adds to the policy."""
    sources = ("elements.js", *(f"{folder}/{name}" for name in scripts))
    script = '"use strict";\n' + "\n".join(map(_asset, sources))
    style = _asset("look.css") + _asset(f"{folder}/page.css")
    policy = {
        **dict.fromkeys(("default-src", "base-uri", "form-action"), "'none'"),
        "img-src": "data:",  # an empty icon, so that a browser asks for none
        "script-src": _allowing(script),
        "style-src": _allowing(style),
        **allowed,
    }
    return Template(_asset(f"{folder}/page.html")).substitute(
        policy="; ".join(map(" ".join, policy.items())),
        style=style,
        # With a "<", a name could close the element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
    )


def _asset(name: str) -> str:
    return resources.files("cachesvc.pages").joinpath(name).read_text("utf-8")


def _allowing(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
