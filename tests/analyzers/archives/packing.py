"""Pack files as people ship them."""

import bz2
import gzip
import io
import lzma
import stat
import tarfile
import zipfile

from analyzers.archives.streams import zstd
from tests.analyzers.binaries import FREESTANDING, build, run

_COMPRESSORS = {
    "tar": bytes,
    **dict.fromkeys(("gz", "tgz"), gzip.compress),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": zstd.compress,
}
_CONTROL = (
    "Package: a\nVersion: 1\nArchitecture: all\nMaintainer: a <a@example.org>\nDescription: a\n"
)


def pack(path, files):
    """By the path's suffix. A file is given by its bytes, and a link by its target, as text."""
    suffix = path.suffix[1:]
    if suffix == "deb":
        _deb(path, files)
    elif suffix in _COMPRESSORS:
        path.write_bytes(_COMPRESSORS[suffix](_tar(files)))
    else:
        _zip(path, files)
    return path


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (folder / name).symlink_to(content)
        else:
            (folder / name).write_bytes(content)
    return folder


def sample(folder, suffix):
    code = build(folder, "gcc", "-c", "-g", source=FREESTANDING).read_bytes()
    return pack(folder / f"a{suffix}", {"a/b.o": code, "a/c": "b.o", "d/" * 60 + "e": b"text " * 9})


def _tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def _zip(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFLNK if isinstance(content, str) else 0o644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def _deb(path, files):
    root = lay_out(path.with_suffix(".root"), {**files, "DEBIAN/control": _CONTROL.encode()})
    (root / "DEBIAN").chmod(0o755)
    run("dpkg-deb", "-Zxz", "-z0", "--build", root, path)
