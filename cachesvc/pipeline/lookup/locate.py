"""Put the checkout's path into the text outputs that name the folder they were built in."""

import os
import re
from collections.abc import Iterable

from cachesvc.pipeline.context import Context
from cachesvc.pipeline.lookup.placement import FOLDER_IN_TEXT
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
            data = re.sub(
                FOLDER_IN_TEXT, lambda m: m[1] + os.fsencode(root), blobs.get(node.content)
            )
            digest, size = blobs.put(data), str(len(data))
            stamps.learn("located", subject, b"", f"{digest} {size}".encode())
        result[path] = node._replace(content=digest, size=int(size))
    return result
