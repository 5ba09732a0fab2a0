"""Local stand-ins for the registries of Rust and Go, and a PATH that has their tools."""

import contextlib
import functools
import hashlib
import http.server
import io
import json
import os
import socket
import ssl
import subprocess
import tarfile
import threading
import zipfile

from tests.workbench import SYSTEM_PATH


@functools.cache
def tool_path():
    """A PATH with the real cargo and go, which works with HOME moved."""
    asked = (("rustc", "--print", "sysroot"), ("go", "env", "GOROOT"))
    roots = (subprocess.check_output(argv, text=True).strip() for argv in asked)
    return os.pathsep.join((*(f"{root}/bin" for root in roots), SYSTEM_PATH))


def publish_crate(folder, name, files, version="1.0.0"):
    """Adds a crate to a folder that is both a `local-registry` and, served, a sparse one."""
    manifest = f'[package]\nname = "{name}"\nversion = "{version}"\nedition = "2021"\n'
    index = folder / "index" / name[:2] / name[2:4] / name
    index.parent.mkdir(parents=True, exist_ok=True)
    crate = folder / f"{name}-{version}.crate"
    if crate.exists():
        return
    with tarfile.open(crate, "w:gz") as archive:
        for path, text in {"Cargo.toml": manifest, **files}.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    checksum = hashlib.sha256(crate.read_bytes()).hexdigest()
    row = {"name": name, "vers": version, "deps": [], "cksum": checksum, "features": {}}
    with index.open("a") as file:
        file.write(json.dumps(row | {"yanked": False}) + "\n")


def cargo_mirror(setting):
    return f'[source.crates-io]\nreplace-with = "mirror"\n[source.mirror]\n{setting}\n'


def publish_module(folder, name, files, version="v1.0.0"):
    """Adds a module to a folder that GOPROXY can name."""
    place, manifest = folder / name / "@v", f"module {name}\n\ngo 1.19\n"
    place.mkdir(parents=True, exist_ok=True)
    (place / "list").write_text(f"{version}\n")
    (place / f"{version}.info").write_text(json.dumps({"Version": version}))
    (place / f"{version}.mod").write_text(manifest)
    with zipfile.ZipFile(place / f"{version}.zip", "w") as archive:
        for path, text in {"go.mod": manifest, **files}.items():
            archive.writestr(f"{name}@{version}/{path}", text)


@contextlib.contextmanager
def served(folder, admits, certificate=None):
    """Gives its address. `admits` judges a request by its path and headers.

    With the path `certificate`, it speaks HTTPS, and writes its certificate there.
    """

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if admits(self.path, self.headers):
                super().do_GET()
            else:
                self.send_error(401)

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if certificate:
            server.socket = _tls(certificate).wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _tls(certificate):
    key = certificate.with_suffix(".key")
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options = ("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
    subprocess.run([*certify.split(), *options], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


@contextlib.contextmanager
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def files_holding(folder, text):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if text.encode() in path.read_bytes()]
