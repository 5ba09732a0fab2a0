"""An HTTP proxy on a Unix socket, which is all the network that a fetch gets on a shared server."""

import contextlib
import os
import re
import selectors
import socket
import socketserver
import threading
from collections.abc import Collection, Iterator

SOCKET = "/cachesvc/proxy"  # in the container
_PORT = 3128  # customary for a proxy; any would do, since the container has a network of its own
URL = f"http://127.0.0.1:{_PORT}"
_BACKLOG = 128  # a choice, since a package manager opens many connections at once
# A choice: the step starts soon after socat listens, and gives up after ten seconds.
_WAIT_FOR_BRIDGE = "retry=500,interval=0.02"
# Run before each step, since package managers know only TCP.
BRIDGE = (
    *("sh", "-c"),
    f"socat TCP-LISTEN:{_PORT},bind=127.0.0.1,fork,backlog={_BACKLOG} "
    f"UNIX-CONNECT:{SOCKET} 2>/dev/null &\n"
    f'socat -u /dev/null TCP:127.0.0.1:{_PORT},{_WAIT_FOR_BRIDGE} && exec "$@"',
    "sh",
)
_REQUEST = (
    rb"(?:CONNECT ([\w.-]+):(\d{1,5})|(GET|HEAD) http://([\w.-]+)(?::(\d{1,5}))?(/\S*))"
    rb" HTTP/1\.[01]\r\n"
)
_SILENCE_SECONDS = 300  # a choice: a slow registry has time to answer, and a dead one is let go
_STOP_POLL_SECONDS = 0.02  # a choice, short since every fetch waits this long at its end
_CHUNK = 1 << 16  # also the longest line of a request, as in http.server


@contextlib.contextmanager
def serving(folder: str, registries: Collection[str]) -> Iterator[tuple[str, set[str]]]:
    """Yields the socket's path, and a set that gains each host that was refused.

    A registry is HOST, for ports 80 and 443, or HOST:PORT.
    """
    refused: set[str] = set()

    class Handler(socketserver.StreamRequestHandler):
        rbufsize = 0  # what follows the head must stay in the socket
        timeout = _SILENCE_SECONDS

        def handle(self) -> None:
            with contextlib.suppress(OSError, OverflowError, UnicodeError):
                self._relay()

        def _relay(self) -> None:
            found = re.fullmatch(_REQUEST, self.rfile.readline(_CHUNK))
            lines = iter(lambda: self.rfile.readline(_CHUNK).rstrip(), b"")
            headers = [h for h in lines if not h.lower().startswith((b"proxy-", b"connection:"))]
            if found is None:
                self.request.sendall(b"HTTP/1.1 405 Method Not Allowed\r\n\r\n")
                return
            host, port = (found[1] or found[4]).decode().lower(), int(found[2] or found[5] or 80)
            if not (f"{host}:{port}" in registries or (host in registries and port in (80, 443))):
                refused.add(f"{host}:{port}")
                self.request.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
                return
            with socket.create_connection((host, port), _SILENCE_SECONDS) as registry:
                if found[3]:
                    line = b"%s %s HTTP/1.1" % (found[3], found[6])
                    registry.sendall(b"\r\n".join([line, *headers, b"Connection: close\r\n\r\n"]))
                else:
                    self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                _relay_both_ways(self.request, registry)

    class Server(socketserver.ThreadingUnixStreamServer):
        daemon_threads, request_queue_size = True, _BACKLOG

    # A socket's path has room for about 100 bytes.
    descriptor = os.open(folder, os.O_PATH)
    try:
        server = Server(f"/proc/self/fd/{descriptor}/proxy", Handler)
    finally:
        os.close(descriptor)
    with server:
        os.chmod(f"{folder}/proxy", 0o666)
        threading.Thread(
            target=server.serve_forever, args=(_STOP_POLL_SECONDS,), daemon=True
        ).start()
        try:
            yield f"{folder}/proxy", refused
        finally:
            server.shutdown()


def _relay_both_ways(one: socket.socket, other: socket.socket) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(one, selectors.EVENT_READ, (one, other))
        selector.register(other, selectors.EVENT_READ, (other, one))
        while ready := selector.select(_SILENCE_SECONDS):
            for source, sink in (key.data for key, _ in ready):
                if not (data := source.recv(_CHUNK)):
                    return
                sink.sendall(data)
