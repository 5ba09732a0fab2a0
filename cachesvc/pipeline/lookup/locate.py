"""Put the checkout's path into the text outputs that name the folder they were built in."""

import json
import os
import re
import shlex
from collections.abc import Iterable

from cachesvc.pipeline.context import Context
from cachesvc.pipeline.lookup.placement import FOLDER_IN_TEXT, is_database, is_plain
from cachesvc.source.tree import Node


def located(
    context: Context, root: str, outputs: dict[str, Node], paths: Iterable[str]
) -> dict[str, Node]:
    """The outputs, with new Blobs for those at `paths`. Raises Damaged."""
    blobs, stamps, result = context.store.blobs, context.stamps, dict(outputs)
    for path in (each for each in paths if each in outputs and outputs[each].is_file):
        node, subject = outputs[path], f"{outputs[path].content}\0{root}"
        digest, _, size = (stamps.recall("located", subject) or b"").decode().partition(" ")
        if not (digest and os.path.exists(blobs.path(digest))):
            data = blobs.get(node.content)
            quoted = not is_plain(root) and is_database(path) and _database_at(root, data)
            data = quoted or _text_at(root, data)
            digest, size = blobs.put(data), str(len(data))
            stamps.learn("located", subject, b"", f"{digest} {size}".encode())
        result[path] = node._replace(content=digest, size=int(size))
    return result


def _text_at(root: str, data: bytes) -> bytes:
    return re.sub(FOLDER_IN_TEXT, lambda match: match[1] + os.fsencode(root), data)


def _database_at(root: str, data: bytes) -> bytes | None:
    """Its strings are JSON's, and a command's words are quoted for a shell within that."""

    def moved(text: str) -> str:
        return os.fsdecode(_text_at(root, os.fsencode(text)))

    try:
        entries = json.loads(data)
        for entry in entries:
            for name, value in entry.items():
                if name == "command":
                    entry[name] = shlex.join(map(moved, shlex.split(value)))
                else:
                    entry[name] = list(map(moved, value)) if name == "arguments" else moved(value)
    except (ValueError, TypeError, AttributeError):
        return None
    return os.fsencode(json.dumps(entries, indent=2, ensure_ascii=False) + "\n")
