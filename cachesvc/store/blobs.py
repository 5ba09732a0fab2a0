"""Blobs: files named by their Digest, written by rename and verified when read."""

import contextlib
import os
from collections.abc import Callable, Iterable
from typing import BinaryIO, TypeVar

from blake3 import blake3

from cachesvc.source.digest import Content, Digest, digest_of, read_file
from cachesvc.store.disk import blocks

T = TypeVar("T")


class Damaged(Exception):
    """Something that the store should hold is missing or altered."""


class Blobs:
    """`count_bytes` is called before a Blob appears, so a crash can only overstate the total."""

    def __init__(self, folder: str, incoming: str, count_bytes: Callable[[int], None]) -> None:
        self.folder = folder
        self.incoming = incoming
        self._count_bytes = count_bytes

    def path(self, digest: str) -> str:
        if not digest.isalnum():
            raise Damaged(f"{digest!r} is not a Digest")
        return f"{self.folder}/{digest}"

    def put(self, data: bytes) -> Digest:
        content = Content(digest_of(data), len(data), False)

        def write(file: BinaryIO) -> Content:
            file.write(data)
            return content

        if not self.is_sound(content.digest):
            self._add(write)
        return content.digest

    def put_file(self, path: str) -> Content:
        """It replaces an earlier copy, which heals that one if it was damaged."""
        return self._add(lambda file: read_file(path, file.write))

    def put_chunks(self, digest: str, chunks: Iterable[bytes]) -> None:
        """Keeps nothing unless they have that Digest."""

        def write(file: BinaryIO) -> Content:
            hasher = blake3()
            for chunk in chunks:
                hasher.update(chunk)
                file.write(chunk)
            if hasher.hexdigest() != digest:
                raise Damaged(f"Blob {digest[:12]} was altered")
            return Content(Digest(digest), file.tell(), False)

        self._add(write)

    def link(self, path: str, digest: str) -> None:
        """Takes in another store's Blob without copying it. None is ever changed in place."""
        temporary = f"{self.incoming}/{os.urandom(8).hex()}"
        try:
            os.link(path, temporary)
        except OSError:  # another file system, or too many links
            self.put_file(path)
            return
        if not os.path.exists(self.path(digest)):
            self._count_bytes(os.path.getsize(temporary))
        os.replace(temporary, self.path(digest))
        with contextlib.suppress(FileNotFoundError):  # it stays if both names were of one file
            os.unlink(temporary)

    def adopt(self, folder: str, digests: Iterable[str]) -> None:
        """Moves in files that are named by their Digests. One that is not there is passed over."""
        present = {*os.listdir(folder)}.intersection(digests)
        new = (each for each in present if not os.path.exists(self.path(each)))
        self._count_bytes(sum(blocks(os.path.getsize(f"{folder}/{each}")) for each in new))
        for digest in present:
            os.replace(f"{folder}/{digest}", self.path(digest))

    def get(self, digest: str) -> bytes:
        chunks: list[bytes] = []
        self.stream(digest, chunks.append)
        return b"".join(chunks)

    def stream(self, digest: str, sink: Callable[[bytes], object] | None) -> None:
        """Pass the bytes to `sink`. They count only if this returns."""
        try:
            found = read_file(self.path(digest), sink).digest
        except FileNotFoundError:
            raise Damaged(f"Blob {digest[:12]} is missing") from None
        if found != digest:
            with contextlib.suppress(OSError):
                os.unlink(self.path(digest))
            raise Damaged(f"Blob {digest[:12]} was altered")

    def require(self, digests: Iterable[str]) -> None:
        for digest in digests:
            if not os.access(self.path(digest), os.F_OK):
                raise Damaged(f"Blob {digest[:12]} is missing")

    def is_sound(self, digest: str) -> bool:
        try:
            self.stream(digest, None)
        except Damaged:
            return False
        return True

    def _add(self, write: Callable[[BinaryIO], Content]) -> Content:
        temporary = f"{self.incoming}/{os.urandom(8).hex()}"
        try:
            with open(temporary, "xb") as file:
                content = write(file)
            if not os.path.exists(self.path(content.digest)):
                self._count_bytes(content.size)
            os.replace(temporary, self.path(content.digest))
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
            raise
        return content
