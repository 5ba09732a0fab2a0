"""One user's job prefix in the remote, through which callers and workers pass files.

Nothing in it is signed or ever read as a shared Entry. Every object is found by a Digest that came
through Temporal, so whoever can write here can spoil a job but not alter it.
"""

import json
import re
import threading
import time
from collections.abc import Callable
from typing import Any

from cachesvc.config.settings import Remote
from cachesvc.remote import blobs
from cachesvc.remote.bucket import Bucket
from cachesvc.source.digest import encode
from cachesvc.store.blobs import Blobs, Damaged

FOLDER = "jobs"
KEPT_SECONDS = 86400  # a choice: longer than a job, and a day's builds share their uploads
_SECONDS = 60  # for each request; a choice, and patient, since a job fails without its files
_MOST_BYTES = 256 << 20  # a choice, to bound the memory that one document takes


class Prefix:
    def __init__(self, remote: Remote, user: str, cancel: threading.Event) -> None:
        if not re.fullmatch("[0-9a-f]{32}", user):
            raise Damaged("that is not a user's prefix")
        url = f"{(remote.url or '').rstrip('/')}/{FOLDER}/{user}"
        self._bucket = Bucket(url, _SECONDS, cancel, writes=True, token=remote.token)

    def put(self, document: object) -> str:
        """Gives the name, DIGEST-SIZE, by which it is read."""
        data = encode(document)
        return f"{blobs.write(self._bucket, data)}-{len(data)}"

    def get(self, name: str) -> Any:
        found = re.fullmatch(r"([0-9a-f]{64})-(\d{1,9})", name)
        if found is None or int(found[2]) > _MOST_BYTES:
            raise Damaged("that is not a document's name")
        return json.loads(blobs.read(self._bucket, found[1], int(found[2])))

    def send(
        self, place: Callable[[str], str], sizes: blobs.Sizes, overwrite: bool = False
    ) -> None:
        blobs.upload(self._bucket, place, sizes, overwrite=overwrite)

    def receive(self, local: Blobs, sizes: blobs.Sizes) -> None:
        blobs.download(self._bucket, local, sizes)


def collect(bucket: Bucket) -> int:
    """Removes what is older than a day, which a caller sends again if need be. Gives the bytes."""
    freed, oldest = 0, time.time() - KEPT_SECONDS
    for user in bucket.once(bucket.folders, FOLDER):
        folder = f"{FOLDER}/{user}/{blobs.FOLDER}"
        old = [
            each
            for each in bucket.listing(folder)
            if each.modified < oldest and re.fullmatch(blobs.NAME, each.name)
        ]
        bucket.remove(f"{folder}/{each.name}" for each in old)
        freed += sum(each.size for each in old)
    return freed
