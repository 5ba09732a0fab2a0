"""The shared cache, on an S3 server at loopback: a first hit, a dead remote, a large output."""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

from bench import table
from bench.projects import checkout, debian_source
from bench.tools import BASE, CACHESVC, CommandLine, expect, race, run
from cachesvc.remote.keys import generate
from tests import ordinary_user
from tests.remote.servers import seaweedfs


def remote(work: Path) -> None:
    secret, public = generate()
    _dead(work / "dead", public)  # before the large output keeps the disk busy
    (work / "server").mkdir()
    with seaweedfs(work / "server") as server:
        reading = server.env | {"CACHESVC_REMOTE": server.url, "CACHESVC_TRUSTED_KEYS": public}
        pushing = reading | {"CACHESVC_SIGNING_KEY": secret}
        _first_hit(work / "lua", reading, pushing)
        _large_output(work / "large", reading, pushing)


def _first_hit(work: Path, reading: dict[str, str], pushing: dict[str, str]) -> None:
    source = debian_source("lua5.4")
    ci = CommandLine(work / "ci-store").env | pushing
    cold = run([CACHESVC, "prewarm", "--push"], checkout(source, work / "ci", {}), ci)[0]
    homes = (work / f"user{number}" for number in range(5))

    def as_another_user() -> float:
        home = next(homes)
        place = checkout(source, home / "lua", {})
        env = BASE | CommandLine(home / "store").env | reading | {"HOME": str(home)}
        argv = ordinary_user.command([CACHESVC, "build", "--json"], cwd=place, own=[home])
        seconds, out = run(argv, place, env)
        expect(json.loads(out), "hit", None)
        if run(["src/lua", "-e", "print(6 * 7)"], place)[1] != "42\n":
            raise SystemExit("The Lua that was pulled does not work.")
        return seconds

    hit = race(5, {"hit": as_another_user})["hit"]
    table.ratio("Lua: remote hit, empty store", hit, "its push", cold, 1 / cold, "1 s")


def _large_output(work: Path, reading: dict[str, str], pushing: dict[str, str]) -> None:
    steps = (("pushed", ["prewarm", "--push"], pushing), ("pulled", ["build"], reading))
    for what, words, variables in steps:
        (place := work / what).mkdir(parents=True)
        (place / "Makefile").write_text("data:\n\thead -c 1G /dev/urandom > data\n")
        env = BASE | CommandLine(work / f"{what}-store").env | variables
        started = time.monotonic()
        argv = [CACHESVC, *words, "--json"]
        process = subprocess.Popen(argv, cwd=place, env=env, stdout=subprocess.PIPE, text=True)
        out = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status or (what == "pulled" and json.loads(out)["cache"]["tier"] != "remote"):
            raise SystemExit(f"The large output was not {what}: {out}")
        took = table.seconds(time.monotonic() - started)
        table.memory(f"1 GiB output {what} ({took}): largest process", usage.ru_maxrss * 1024, 200)


def _dead(work: Path, public: str) -> None:
    """It accepts connections and never answers, which costs more than a refusal."""
    (place := work / "project").mkdir(parents=True)
    (place / "Makefile").write_text("out: in\n\tcp in out\n")
    alone, behind = CommandLine(work / "alone"), CommandLine(work / "behind")

    def miss(cli: CommandLine) -> float:
        (place / "in").write_text(str(time.time_ns()))
        (place / "out").unlink(missing_ok=True)
        return cli.build(place, "miss", "any")

    miss(alone), miss(behind)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        behind.env |= {"CACHESVC_REMOTE": url, "CACHESVC_TRUSTED_KEYS": public}
        first = miss(behind)
        later = race(9, {"alone": lambda: miss(alone), "behind": lambda: miss(behind)})
    table.within("Dead remote: time added to the first miss", first - later["alone"], 2)
    table.ratio("Dead remote: a later miss", later["behind"], "no remote", later["alone"])
