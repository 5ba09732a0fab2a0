"""A Build's lockfiles and their manifests, as Blobs that one further Blob lists.

list = a JSON object with the Digest of each file, by its path from the project's root
"""

import contextlib
import json
import os
from collections.abc import Callable, Mapping

from cachesvc.model.errors import CachesvcError
from cachesvc.source.digest import digest_of, encode
from cachesvc.store.blobs import Blobs


def put(blobs: Blobs, files: Mapping[str, str], place: Callable[[str, str], str]) -> str:
    """Gives the list's Digest. It is kept last, so a hit looks for it alone, however long it is."""
    listed = encode(dict(sorted(files.items())))
    name = digest_of(listed)
    if not os.path.exists(blobs.path(name)):
        with contextlib.suppress(OSError, CachesvcError):
            for path, digest in files.items():
                if not os.path.exists(blobs.path(digest)):
                    blobs.put_file(place(path, digest))
            blobs.put(listed)
    return name


def get(blobs: Blobs, name: str) -> dict[str, str]:
    """Raises Damaged."""
    return dict(json.loads(blobs.get(name)))
