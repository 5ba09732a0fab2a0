"""The team server on loopback: a crowd, a lone client beside a build, its memory, and uploads."""

import contextlib
import http.client
import itertools
import json
import os
import select
import socket
import socketserver
import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bench import table
from bench.tools import expect
from tests.server.site import Site, User
from tests.workbench import wait_until

# CACHESVC_BENCH_SECONDS=5 gives a trial, with the number of calls cut in proportion.
SECONDS = float(os.environ.get("CACHESVC_BENCH_SECONDS", 60))
_USERS, _CLIENTS_EACH = 10, 5
_CALLS = round(10_000 * SECONDS / 60)
_FLAT = 1.05
_FILES = 10_000
_CONFIG = "[server]\ncalls_per_minute = 1000000\ngrace = 0.1\n"
_PROTOCOL = "2025-11-25"
_BUSY = "all:\n\ttouch begun; while :; do $(CC) -O2 -c *.c; done\n"


def server(work: Path) -> None:
    example = Path(__file__).parents[2] / "examples/wordfreq"
    files = {p.name: p.read_bytes() for name in ("Makefile", "*.[ch]") for p in example.glob(name)}
    with Site(work, _CONFIG).serving() as site:
        users = [site.user(files=files) for _ in range(_USERS)]
        for user in users:
            with session(user) as client:
                expect(client.call("compile"), "miss", "any")
        _crowd(site, users)
        _beside_a_build(users[0], site.user(files=files | {"Makefile": _BUSY}))
        _memory(site, users)
        _upload(site)


class _Client:
    """A session of Streamable HTTP. The SDK's client would cost as much CPU as the server."""

    def __init__(self, user: User) -> None:
        self._connection = http.client.HTTPConnection(urlsplit(user.site.url).netloc, timeout=60)
        self._numbers = itertools.count()
        self._headers = {
            "Authorization": f"Bearer {user.token}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "MCP-Protocol-Version": _PROTOCOL,
        }
        about = {"capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        self._ask("initialize", about | {"protocolVersion": _PROTOCOL})
        self._post({"method": "notifications/initialized"})

    def call(self, tool: str, **arguments: object) -> Any:
        return self._ask("tools/call", {"name": tool, "arguments": arguments})["structuredContent"]

    def hit(self) -> float:
        start = time.perf_counter()
        result = self.call("compile")
        if (result["status"], result["cache"]["outcome"]) != ("success", "hit"):
            raise ValueError(result["summary"])
        return time.perf_counter() - start

    def hang_up(self) -> None:
        """The next call connects again."""
        self._connection.close()

    def close(self) -> None:
        self._connection.request("DELETE", "/mcp", headers=self._headers)
        self._connection.getresponse().read()
        self.hang_up()

    def _ask(self, method: str, params: object) -> Any:
        body = self._post({"id": next(self._numbers), "method": method, "params": params})
        return json.loads(body.rpartition(b"\ndata: ")[2])["result"]

    def _post(self, message: dict[str, object]) -> bytes:
        body = json.dumps({"jsonrpc": "2.0"} | message).encode()
        self._connection.request("POST", "/mcp", body, self._headers)
        response = self._connection.getresponse()
        if session := response.getheader("Mcp-Session-Id"):
            self._headers["Mcp-Session-Id"] = session
        return response.read()


def session(user: User) -> "contextlib.closing[_Client]":
    return contextlib.closing(_Client(user))


def _load(users: list[User], goes_on: Callable[[], bool]) -> tuple[list[float], Counter[str]]:
    """Every client asks again as soon as it is answered. Gives the hits' times, and the errors."""
    times, errors = [], []

    def ask(user: User) -> None:
        with session(user) as client:
            while goes_on():
                try:
                    times.append(client.hit())
                except (OSError, ValueError, LookupError, http.client.HTTPException) as error:
                    errors.append(repr(error))
                    client.hang_up()

    with ThreadPoolExecutor(len(users) * _CLIENTS_EACH) as pool:
        list(pool.map(ask, users * _CLIENTS_EACH))
    return times, Counter(errors)


def _crowd(site: Site, users: list[User]) -> None:
    start, used = time.monotonic(), _cpu_seconds(site)
    times, errors = _load(users, lambda: time.monotonic() - start < SECONDS)
    rate = len(times) / (time.monotonic() - start)
    what = f"{_USERS * _CLIENTS_EACH} clients of {_USERS} users for {SECONDS:g} s"
    commonest = errors.most_common(1)[0][0] if errors else ""
    table.figure(f"{what}: errors", f"{errors.total()}", "0", not errors, commonest)
    table.figure(f"{what}: hits a second", f"{rate:.0f}", "100", rate >= 100)
    table.figure(f"{what}: median hit", table.seconds(statistics.median(times)))
    each = (_cpu_seconds(site) - used) / len(times)
    table.figure(f"{what}: the server's CPU time for a hit", table.seconds(each))


def _beside_a_build(user: User, builder: User) -> None:
    with builder.agent() as agent, session(user) as client:
        building = agent.start("compile")
        wait_until(lambda: any(user.site.bench.store.rglob("begun")))
        median = statistics.median(client.hit() for _ in range(200))
        if agent.call("get_build", wait_seconds=0)["status"] != "running":
            raise SystemExit("The build ended before the hits did.")
        building.cancel()
        wait_until(lambda: agent.call("get_build", wait_seconds=1)["status"] != "running")
    table.within("A lone client's median hit while a build runs", median, 0.05)


def _memory(site: Site, users: list[User]) -> None:
    """After the crowd, so that threads and caches are already there."""
    before, numbers = resident(site), itertools.count()
    if errors := _load(users, lambda: next(numbers) < _CALLS)[1]:
        raise SystemExit(f"Calls failed: {errors}")
    after = resident(site)
    verdict = f"{_FLAT}x", after <= before * _FLAT, f"before: {before / 1e6:.1f} MB"
    what = f"The server's own memory after {_CALLS:,} more calls"
    table.figure(what, f"{after / 1e6:.1f} MB", *verdict, f"{after / before:.2f}x")


def _upload(site: Site) -> None:
    files = {f"part{n // 1000}/folder{n // 100}/{n}.txt": f"{n}\n" * 64 for n in range(_FILES - 1)}
    edited = "part3/folder33/3333.txt"
    user = site.user(files={})
    user.laptop.write(files | {"Makefile": f"out: {edited}\n\tcp {edited} out\n"})
    with _metered(site) as (url, sent):
        user.laptop.build("--server", url, expect="miss")
        text = os.urandom(4096).hex()
        user.laptop.write({edited: text})
        sent.clear()
        user.laptop.build("--server", url, expect="miss")
    if (user.laptop / "out").read_text() != text:
        raise SystemExit("The server did not build the edit.")
    what, total = f"Uploaded after editing one of {_FILES:,} files", sum(sent)
    verdict = "the file + 50 KB", total <= len(text) + 50_000
    table.figure(what, f"{total:,} bytes", *verdict, f"the file: {len(text):,} bytes")


@contextlib.contextmanager
def _metered(site: Site) -> Iterator[tuple[str, list[int]]]:
    """A relay that counts every byte on its way to the server, headers too."""
    sent: list[int] = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with (
                socket.create_connection(("127.0.0.1", urlsplit(site.url).port)) as far,
                contextlib.suppress(ConnectionError),  # a side may close with data unread
            ):
                other = {self.request: far, far: self.request}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    if ready is self.request:
                        sent.append(len(data))
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{relay.server_address[1]}", sent
        finally:
            relay.shutdown()


def _cpu_seconds(site: Site) -> float:
    fields = Path(f"/proc/{site.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident(site: Site) -> int:
    """Without mapped files: an index's pages are the kernel's to drop."""
    status = Path(f"/proc/{site.process.pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) * 1024
