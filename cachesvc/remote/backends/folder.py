"""A shared folder. Whoever can write there could point a link at the user's own files."""

import contextlib
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from cachesvc.remote.backends.interface import CHUNK, Listed, Misconfigured, Unreachable
from cachesvc.store.blobs import Damaged


class Folder:
    removes_at_once = 100  # a choice: a thread for each file would cost more than its removal

    def __init__(self, top: str, writes: bool) -> None:
        if writes:
            os.makedirs(top, exist_ok=True)
        elif not os.path.isdir(top):
            raise Misconfigured("its folder does not exist")
        self._top = top

    def get(self, path: str) -> Iterable[bytes] | None:
        place = self._file(path)
        if os.path.islink(place):
            raise Damaged(f"{path[:40]} is a link")
        try:
            return _chunks(open(place, "rb"))
        except (FileNotFoundError, IsADirectoryError):
            return None

    def has(self, path: str) -> bool:
        return os.path.isfile(self._file(path))

    def put(self, path: str, data: bytes) -> None:
        place = self._file(path)
        os.makedirs(os.path.dirname(place), exist_ok=True)
        unfinished = f"{place}#{secrets.randbits(60)}"  # a form that obstore's listings leave out
        try:
            with open(unfinished, "xb") as file:
                file.write(data)
            os.replace(unfinished, place)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(unfinished)

    def remove(self, paths: Sequence[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._file(path))

    def objects(self, folder: str) -> Iterator[Listed]:
        for each in self._children(folder):
            with contextlib.suppress(FileNotFoundError):
                if not each.is_dir(follow_symlinks=False):
                    status = each.stat(follow_symlinks=False)
                    yield Listed(each.name, status.st_size, status.st_mtime)

    def folders(self, folder: str) -> list[str]:
        return [each.name for each in self._children(folder) if each.is_dir()]

    def _children(self, folder: str) -> Iterator[os.DirEntry[str]]:
        with contextlib.suppress(FileNotFoundError), os.scandir(self._folder(folder)) as found:
            yield from found

    def _file(self, path: str) -> str:
        folder, name = os.path.split(path)
        return f"{self._folder(folder)}/{name}"

    def _folder(self, folder: str) -> str:
        above = folder
        while above:
            if os.path.islink(f"{self._top}/{above}"):
                raise Unreachable(f"its folder {above} is a link")
            above = os.path.dirname(above)
        return f"{self._top}/{folder}"


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(CHUNK):
            yield chunk
