"""Remotes on loopback that behave as the real ones in `servers` cannot be made to."""

import email.utils
import gzip
import posixpath
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path, self.headers.get("Authorization")))
        status, data, headers = self.server.answer(self, body)
        self.send_response(status)
        for each in (headers | {"Transfer-Encoding": "chunked"}).items():
            self.send_header(*each)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write((b"%x\r\n%s\r\n" % (len(data), data) if data else b"") + b"0\r\n\r\n")

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = do_PROPFIND = do_MKCOL = serve

    def log_message(self, *_):
        pass


@contextmanager
def serving(answer, tls=None):
    """`answer(request, body)` gives a status, a body and headers. It is always sent chunked."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False) as server:
        server.request_queue_size = 64
        server.server_bind()
        server.server_activate()
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.answer, server.seen = answer, []
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Dav:
    """Strict about folders, as Apache is, and behind a proxy that compresses."""

    def __init__(self, token=None):
        self.objects, self.folders, self.token = {}, {"/"}, token
        self.is_read_only = False

    def __call__(self, request, body):
        method, path = request.command, urlsplit(request.path).path.rstrip("/")
        if self.token and request.headers.get("Authorization") != f"Bearer {self.token}":
            return 401, b"", {"WWW-Authenticate": 'Bearer realm="cachesvc"'}
        if self.is_read_only and method != "GET":
            return 405, b"", {}
        if method in ("PUT", "MKCOL"):
            if posixpath.dirname(path) not in self.folders:
                return 409, b"", {}
            if method == "PUT":
                self.objects[path] = body, time.time()
            else:
                self.folders.add(path)
            return 201, b"", {}
        if method == "PROPFIND" and path in self.folders:
            return 207, self._listing(path), {}
        if path not in self.objects:
            return 404, b"", {}
        data, _ = self.objects.pop(path) if method == "DELETE" else self.objects[path]
        return 200, gzip.compress(data), {"Content-Encoding": "gzip"}

    def _listing(self, folder):
        members = {f"{folder}/": "<resourcetype><collection/></resourcetype>"} | {
            path: f"<getcontentlength>{len(data)}</getcontentlength>"
            f"<getlastmodified>{email.utils.formatdate(moment, usegmt=True)}</getlastmodified>"
            for path, (data, moment) in self.objects.items()
            if posixpath.dirname(path) == folder
        }
        row = "<response><href>{}</href><propstat><prop>{}</prop></propstat></response>"
        rows = "".join(row.format(*each) for each in members.items())
        return f'<multistatus xmlns="DAV:">{rows}</multistatus>'.encode()


class S3:
    """Lists and deletes the objects, all long unused, of the bucket `cache`."""

    def __init__(self, keys=(), before_page=lambda number: None):
        self.keys, self.before_page = set(keys), before_page

    def __call__(self, request, body):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        if url.path.split("/")[1] != "cache":
            return 404, b"<Error><Code>NoSuchBucket</Code></Error>", {}
        if request.command == "POST":
            keys = re.findall("<Key>(.*?)</Key>", body.decode())
            self.keys.difference_update(keys)
            rows = "".join(f"<Deleted><Key>{key}</Key></Deleted>" for key in keys)
            return 200, f"<DeleteResult>{rows}</DeleteResult>".encode(), {}
        if "list-type" not in query:
            return 404, b"<Error><Code>NoSuchKey</Code></Error>", {}
        start = int(query.get("continuation-token", 0))
        keys = sorted(key for key in self.keys if key.startswith(query["prefix"]))[start:]
        if keys and (refusal := self.before_page(start // 1000)):
            return refusal, b"", {}
        rows = "".join(
            f"<Contents><Key>{key}</Key><Size>10</Size>"
            "<LastModified>2020-01-01T00:00:00Z</LastModified></Contents>"
            for key in keys[:1000]
        )
        if keys[1000:]:
            rows += f"<NextContinuationToken>{start + 1000}</NextContinuationToken>"
        return 200, f"<ListBucketResult>{rows}</ListBucketResult>".encode(), {}
