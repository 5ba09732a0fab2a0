"""Decide whether an output needs the folder that it was built in."""

from analyzers.formats import opened
from analyzers.report import FolderUse

_CHUNK = 1 << 20


def settle(path: str, folder: str, contents: str, copy: str) -> FolderUse:
    name = folder.encode()
    with opened(path) as binary:
        for at in range(0, binary.size, _CHUNK):
            if name in binary.read(at, min(_CHUNK + len(name), binary.size - at), "the file"):
                return FolderUse(f"the path {folder}", False)
    return FolderUse("", False)
