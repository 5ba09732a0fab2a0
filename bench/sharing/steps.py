"""Shared Steps: one edit in a fresh checkout with an empty store, 50 ms away from the remote."""

import asyncio
import contextlib
import itertools
import json
import threading
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from bench import table
from bench.steps.subjects import LUA, SMALL, Subject
from bench.tools import CACHESVC, CommandLine, expect, race, run
from cachesvc.remote.keys import generate
from tests.remote.servers import nginx

_LATENCY = 0.05  # seconds, for each round trip
_TARGET = 0.3


def lua(work: Path) -> None:
    _measure(work, LUA, rounds=3)


def files(work: Path) -> None:
    _measure(work, SMALL, rounds=1)


def _measure(work: Path, subject: Subject, rounds: int) -> None:
    secret, public = generate()
    (served := work / "server").mkdir()
    places, seen = (work / f"machine{number}" for number in itertools.count()), {}
    with nginx(served) as server, _far_away(server.url) as url:
        ci = CommandLine(work / "ci-store").env
        ci |= {"CACHESVC_REMOTE": server.url, "CACHESVC_SIGNING_KEY": secret}
        run([CACHESVC, "prewarm", "--push"], subject.copy(work / "ci"), ci)

        def shared() -> float:
            place = subject.copy((home := next(places)) / "checkout")
            env = CommandLine(home / "store").env
            env |= {"CACHESVC_REMOTE": url, "CACHESVC_TRUSTED_KEYS": public}

            def build() -> float:
                (served / "access").write_text("")
                seconds, out = run([CACHESVC, "build", "--json"], place, env)
                expect(result := json.loads(out), "miss", "warm")
                seen.update(result["cache"]["steps"])
                seen["requests"] = len((served / "access").read_text().splitlines())
                return seconds

            seconds = subject.edit_and(build, place)
            subject.check(place)
            seen["bytes"] = json.loads(run([CACHESVC, "stats", "--json"], place, env)[1])[
                "pulled_bytes"
            ]
            return seconds

        def native() -> float:
            return subject.build_cold(subject.copy(next(places)))

        times = race(rounds, {"shared": shared, "native": native})
    what = f"{subject.name}, one edit, with shared Steps"
    table.ratio(what, times["shared"], "a native cold build", times["native"], _TARGET)
    moved = f"{seen['requests']} requests, {seen['bytes'] / 1e6:.1f} MB"
    table.figure(f"{what}: {seen['reused']:,} reused, {seen['ran']} ran", moved)


@contextlib.contextmanager
def _far_away(url: str) -> Iterator[str]:
    """The URL of a proxy that delays each direction by half a round trip, and a connect by one."""
    loop, port = asyncio.new_event_loop(), urlsplit(url).port

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                loop.call_later(
                    _LATENCY / 2, lambda d: writer.is_closing() or writer.write(d), data
                )
        await asyncio.sleep(_LATENCY)
        writer.close()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await asyncio.sleep(_LATENCY)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(relay(reader, far_writer), relay(far_reader, writer))

    proxy = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield url.replace(f":{port}", f":{proxy.sockets[0].getsockname()[1]}")
    finally:
        loop.call_soon_threadsafe(proxy.close)
