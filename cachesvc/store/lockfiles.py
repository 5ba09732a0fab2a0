"""A Build's lockfiles and their manifests, as Blobs that one further Blob lists.

list = a JSON object with the Digest of each file, by its path from the project's root
"""

import contextlib
import json
import os
from collections.abc import Callable, Mapping

from cachesvc.model.errors import CachesvcError
from cachesvc.source.digest import encode
from cachesvc.store.blobs import Blobs


def put(blobs: Blobs, files: Mapping[str, str], place: Callable[[str, str], str]) -> None:
    """The list is kept last, so a later Build looks for it alone, however long it is."""
    with contextlib.suppress(OSError, CachesvcError):
        for path, digest in files.items():
            if not os.path.exists(blobs.path(digest)):
                blobs.put_file(place(path, digest))
        blobs.put(encode(files))


def get(blobs: Blobs, name: str) -> dict[str, str]:
    """Raises Damaged."""
    return dict(json.loads(blobs.get(name)))
