"""The team server under mixed load: hits, misses and the shared cache, which is kept full."""

import http.client
import itertools
import os
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from blake3 import blake3

from bench import table
from bench.sharing.server import SECONDS, resident, session
from bench.tools import expect
from tests.server.cache.shared import Shared
from tests.server.site import Site, User

_USERS = 5
_HITTERS, _MISSERS, _TOOLS = 20, 5, 25
_FLAT = 1.05
_CONFIG = "[server]\ncalls_per_minute = 1000000\ncache_size = '64 MiB'\ngrace = 0.1\n"
_PLACES = ("/cache/ccache/{}", "/cache/bazel/cas/{}", "/remote/v1/blobs/{}-0", "/v8/artifacts/{}")
# Mostly object files, and now and then a program. Together they are about twice the cache.
_KEYS, _SIZES = 1000, (2 << 10,) * 20 + (50 << 10,) * 25 + (500 << 10,) * 4 + (4 << 20,)
_NOISE = os.urandom(max(_SIZES))

Turn = Callable[[Callable[[], str]], None]  # repeats a piece of work, which names its outcome


def mixed(work: Path) -> None:
    site = Shared(work)
    site.bench.config.write_text(_CONFIG)
    with site.serving():
        users = [site.user() for _ in range(_USERS)]
        for user in users:
            with session(user) as client:
                expect(client.call("compile"), "miss", "any")
        clients = [partial(_hits, users[n % _USERS]) for n in range(_HITTERS)]
        clients += [partial(_misses, site.user()) for _ in range(_MISSERS)]
        clients += [partial(_tool, site, random.Random(n)) for n in range(_TOOLS)]
        done, errors, memory = _run(site, clients)
        evicted, used = site.metric("evictions_total"), site.metric("used_bytes")
        cap = site.metric("size_bytes")
    what = f"{len(clients)} mixed clients for {SECONDS:g} s"
    commonest = errors.most_common(1)[0][0] if errors else ""
    table.figure(f"{what}: errors", f"{errors.total()}", "0", not errors, commonest)
    for outcome in ("build hits", "build misses", "cache hits", "cache writes"):
        table.figure(f"{what}: {outcome}", f"{done[outcome]:,}", "some", done[outcome] > 0)
    beside = f"{evicted:,.0f} objects evicted"
    table.figure(f"{what}: the cache", f"{used / 2**20:.1f} MiB", "64 MiB", used <= cap, beside)
    # The first third is for threads and caches to be made.
    sixths = [
        statistics.median(memory[n * len(memory) // 6 : (n + 1) * len(memory) // 6])
        for n in range(6)
    ]
    growth, course = sixths[-1] / sixths[2], ", ".join(f"{each / 1e6:.1f}" for each in sixths)
    verdict = f"{_FLAT}x", growth <= _FLAT, f"by sixths: {course}", f"{growth:.2f}x"
    what += ": the server's own memory in the last sixth, against the third"
    table.figure(what, f"{sixths[-1] / 1e6:.1f} MB", *verdict)


def _run(
    site: Site, clients: list[Callable[[Turn], None]]
) -> tuple[Counter[str], Counter[str], list[int]]:
    done, errors, memory, end = [], [], [], time.monotonic() + SECONDS

    def repeat(work: Callable[[], str]) -> None:
        while time.monotonic() < end:
            try:
                done.append(work())
            except (OSError, ValueError, LookupError, http.client.HTTPException) as error:
                errors.append(repr(error))

    with ThreadPoolExecutor(len(clients)) as pool:
        running = [pool.submit(client, repeat) for client in clients]
        while time.monotonic() < end:
            memory.append(resident(site))
            time.sleep(SECONDS / 120)
        for each in running:
            each.result()
    return Counter(done), Counter(errors), memory


def _hits(user: User, repeat: Turn) -> None:
    def hit() -> str:
        client.hit()
        return "build hits"

    with session(user) as client:
        repeat(hit)


def _misses(user: User, repeat: Turn) -> None:
    values = itertools.count(2)

    def miss() -> str:
        user.root.write({"value.h": f"#define VALUE {next(values)}\n"})
        result = client.call("compile")
        while result["status"] == "running":
            result = client.call("get_build", build_id=result["build_id"])
        if (result["status"], result["cache"]["outcome"]) != ("success", "miss"):
            raise ValueError(result["summary"])
        return "build misses"

    with session(user) as client:
        repeat(miss)


def _tool(site: Shared, dice: random.Random, repeat: Turn) -> None:
    """Asks for an object, checks every byte of it, and sends it if it is missing."""

    def ask(method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        web.request(method, path, body, {"Authorization": f"Bearer {site.writer}"})
        response = web.getresponse()
        return response.status, response.read()

    def use() -> str:
        number = dice.randrange(_KEYS)
        key = blake3(str(number).encode()).hexdigest()
        path = _PLACES[number % len(_PLACES)].format(key)
        content = key.encode() + _NOISE[: _SIZES[number % len(_SIZES)]]
        status, body = ask("GET", path)
        if (status, body) == (200, content):
            return "cache hits"
        if status == 404 and (status := ask("PUT", path, content)[0]) in (201, 202):
            return "cache writes"
        raise ValueError(f"{path.rpartition('/')[0]} answered {status}, or with other bytes")

    with site.connection() as web:
        repeat(use)
