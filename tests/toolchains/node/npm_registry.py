"""A registry on 127.0.0.1 that wants a token, with two small packages."""

import base64
import contextlib
import hashlib
import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "planted-7f3a9c1e5b"
# Records all that an install script can learn of the network and of the user's settings.
_SETUP = """
const fs = require("fs"), os = require("os"), rc = os.homedir() + "/.npmrc";
fs.writeFileSync("seen.json", JSON.stringify({
  networks: Object.keys(os.networkInterfaces()).filter((name) => name != "lo"),
  env: process.env,
  npmrc: fs.existsSync(rc),
  project: fs.readdirSync("/workspace"),
}));
"""
_PACKAGES = {
    ("leaf", "1.0.0"): ({}, {"index.js": "module.exports = 1;"}),
    ("leaf", "2.0.0"): ({}, {"index.js": "module.exports = 2;"}),
    ("hooked", "1.0.0"): ({"scripts": {"postinstall": "node setup.js"}}, {"setup.js": _SETUP}),
}


def _tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def pages_of(url, packages):
    pages, listings = {}, {}
    for (name, version), (fields, files) in packages.items():
        manifest = {"name": name, "version": version, **fields}
        path = f"/{name}/-/{name}-{version}.tgz"
        pages[path] = data = _tarball({"package.json": json.dumps(manifest), **files})
        dist = {
            "tarball": url + path,
            "shasum": hashlib.sha1(data).hexdigest(),
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(data).digest()).decode(),
        }
        listing = listings.setdefault(name, {"name": name, "versions": {}})
        listing["versions"][version] = manifest | {"dist": dist}
        listing["dist-tags"] = {"latest": version}
    return pages | {f"/{name}": json.dumps(each).encode() for name, each in listings.items()}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        is_known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        body = self.server.pages.get(self.path, b"") if is_known else b""
        self.send_response(200 if body else 404 if is_known else 401)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.address = f"127.0.0.1:{server.server_port}"
        server.pages, server.asked = pages_of(f"http://{server.address}", _PACKAGES), []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
