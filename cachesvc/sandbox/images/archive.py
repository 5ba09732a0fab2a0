"""Unpacks an image from the archive that `podman save` and `docker save` write."""

import gzip
import json
import sys
import tarfile
import zlib
from collections.abc import Callable
from typing import IO, cast

from cachesvc.sandbox.images import Refused
from cachesvc.sandbox.images.layers import Root
from cachesvc.sandbox.spec import HOME, WORKSPACE
from cachesvc.sandbox.view import made_up_files

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"  # by RFC 1952 and RFC 8878
_MOST_MANIFEST_BYTES = 1 << 20  # a choice: the engines allow 128 layers, and each takes a line


def unpack(archive: str, folder: str, most_bytes: int, check_cancelled: Callable[[], None]) -> None:
    """Makes `folder`, with the image's files and the places that every container mounts on.

    Raises Refused. `check_cancelled` is called throughout, and ends it by raising.
    """
    root = Root(folder, most_bytes, check_cancelled)
    try:
        with tarfile.open(archive, "r:") as saved:
            images = json.loads(_member(saved, "manifest.json").read(_MOST_MANIFEST_BYTES))
            for name in images[0]["Layers"] or ():
                root.apply(_uncompressed(_member(saved, name)))
    except (tarfile.TarError, zlib.error, zstd.ZstdError, LookupError, TypeError, ValueError) as e:
        raise Refused(f"its archive cannot be read ({e})") from e
    own = dict.fromkeys((WORKSPACE, HOME, "/tmp", "/proc", "/sys", "/dev"))
    try:
        for path, text in (own | made_up_files() | {"/etc/resolv.conf": ""}).items():
            root.provide(path, text)
    except FileExistsError as error:
        raise Refused("its /etc or /home is no folder") from error
    root.finish()


def _member(saved: tarfile.TarFile, name: str) -> IO[bytes]:
    file = saved.extractfile(name)
    if file is None:
        raise ValueError(f"{name} is no file")
    return file


def _uncompressed(layer: IO[bytes]) -> IO[bytes]:
    """Docker with containerd's store saves a layer as the registry sent it."""
    start = layer.read(len(_ZSTD))
    layer.seek(0)
    if start.startswith(_GZIP):
        return cast(IO[bytes], gzip.open(layer))
    return cast(IO[bytes], zstd.open(layer)) if start == _ZSTD else layer
