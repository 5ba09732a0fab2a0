"""Root file systems made of this machine's own tools, and layers made of anything."""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from tests.workbench import SYSTEM_PATH

PROGRAMS = "sh env make as ld cat id sleep touch ls tail grep"
_LINKED = "Scrt1.o crti.o crtn.o crtbeginS.o crtendS.o libgcc.a libgcc_s.so libgcc_s.so.1"
_LINKED += " libc.so libc_nonshared.a liblto_plugin.so"


def output(*argv, env=None):
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def compiler(archive, programs=PROGRAMS, packages="", plugins=()):
    """Enough to link a C program, and the files of some more Debian packages."""
    files = {shutil.which(name, path=SYSTEM_PATH) for name in (*programs.split(), "gcc")}
    files |= {output("gcc", f"-print-prog-name={name}") for name in ("cc1", "collect2")}
    files = with_libraries({*files, *plugins})
    files |= {output("gcc", f"-print-file-name={name}") for name in _LINKED.split()}
    files.add("/usr/include/stdc-predef.h")
    if packages:
        files.add(output("gcc", "-print-file-name=include"))
        listed = output("dpkg", "--listfiles", *packages.split()).splitlines()
        files |= {path for path in listed if os.path.isfile(path) and "/share/" not in path}
    return root_of(archive, files)


def with_libraries(programs):
    return {
        *programs,
        *(path for each in programs for path in re.findall(r"(/\S+) \(0x", output("ldd", each))),
    }


def root_of(archive, files, entries=()):
    with tarfile.open(archive, "w", dereference=True) as tar:
        places = {os.path.join(os.path.realpath(os.path.dirname(f)), Path(f).name) for f in files}
        for path in sorted(places):
            tar.add(path)
        for each in (*(link(name, f"usr/{name}") for name in ("bin", "lib", "lib64")), *entries):
            tar.addfile(*each)
    return archive


def entry(name, kind, mode=0o755, **fields):
    made = tarfile.TarInfo(name)
    for field, value in {"type": kind, "mode": mode, **fields}.items():
        setattr(made, field, value)
    return made, None


def file(name, text="", mode=0o644, **fields):
    data = text if isinstance(text, bytes) else text.encode()
    return entry(name, tarfile.REGTYPE, mode, size=len(data), **fields)[0], io.BytesIO(data)


def folder(name, mode=0o755, **fields):
    return entry(name, tarfile.DIRTYPE, mode, **fields)


def link(name, target):
    return entry(name, tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, other):
    return entry(name, tarfile.LNKTYPE, linkname=str(other))


def layer(*entries):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        for each in entries:
            tar.addfile(*each)
    return data.getvalue()


def saved(path, layers, tag="localhost/layered:1"):
    """An archive such as `docker save` writes, and `docker load` reads."""
    digests = [hashlib.sha256(each).hexdigest() for each in layers]
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
        "os": "linux",
        "config": {"Env": ["PATH=/usr/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{each}" for each in digests]},
    }
    names = [f"{each}.tar" for each in digests]
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": names}]
    texts = file("config.json", json.dumps(config)), file("manifest.json", json.dumps(manifest))
    path.write_bytes(layer(*map(file, names, layers), *texts))
    return path
