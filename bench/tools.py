"""The contenders, each behind the same small interface, and a stopwatch."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from bench.projects import DOWNLOADS

CACHESVC = str(Path(sys.executable).parent / "cachesvc")
TURBO_VERSION = "2.11.14"
BASE = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "HOME": str(Path.home())}

Timed = Callable[[], float]


def run(argv: Sequence[object], cwd: Path, env: Mapping[str, str] = {}) -> tuple[float, str]:
    """The wall time in seconds, and the output."""
    start = time.perf_counter()
    done = subprocess.run([*map(str, argv)], cwd=cwd, env=BASE | dict(env), capture_output=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        raise SystemExit(f"{argv} failed in {cwd}:\n{(done.stdout + done.stderr).decode()[-2000:]}")
    return seconds, done.stdout.decode()


def race(rounds: int, contenders: Mapping[str, Timed]) -> dict[str, float]:
    """Medians. The contenders take turns, so a slow spell of the machine falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            times[name].append(contender())
            time.sleep(0.05)  # lets what a contender left running in the background finish
    return {name: statistics.median(each) for name, each in times.items()}


def expect(
    result: dict[str, Any], outcome: str, workspace: str | None, status: str = "success"
) -> None:
    """A time counts only if it is the time of what it claims to be."""
    found = result["status"], result["cache"]["outcome"], result["cache"]["workspace"]
    if found != (status, outcome, found[2] if workspace == "any" else workspace):
        raise SystemExit(f"Expected a {outcome} ({workspace}), got: {json.dumps(result)[:2000]}")


class CommandLine:
    """cachesvc with a store of its own."""

    def __init__(self, store: Path, config: str = "", program: str = CACHESVC) -> None:
        self.program = program
        store.mkdir(parents=True, exist_ok=True)
        (store / "config.toml").write_text(config)
        self.env = {"CACHESVC_DIR": str(store), "CACHESVC_CONFIG": str(store / "config.toml")}

    def build(self, cwd: Path, outcome: str, workspace: str | None = None, *args: str) -> float:
        seconds, out = run([self.program, "build", "--json", *args], cwd, self.env)
        expect(json.loads(out), outcome, workspace)
        return seconds


class Agent:
    """cachesvc over MCP, timed as the Python client sees it."""

    def __init__(self, portal: Any, client: Client, root: Path) -> None:
        self._portal, self._client, self._root = portal, client, root
        self.result: dict[str, Any] = {}  # of the last build

    def build(
        self,
        outcome: str,
        workspace: str | None = None,
        status: str = "success",
        tool: str = "compile",
    ) -> float:
        async def call() -> float:
            start = time.perf_counter()
            reply = await self._client.call_tool(tool, {})
            while (result := reply.structured_content)["status"] == "running":
                arguments = {"build_id": result["build_id"], "wait_seconds": 30}
                reply = await self._client.call_tool("get_build", arguments)
            seconds = time.perf_counter() - start
            expect(result, outcome, workspace, status)
            self.result = result
            return seconds

        return self._portal.call(call)

    def peak_memory(self) -> tuple[int, int]:
        """In bytes: the server's, and that of the helper processes that it keeps."""
        (server,) = (
            pid
            for pid in children(os.getpid())
            if os.fsencode(self._root) in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
        )
        return peak(server), sum(map(peak, children(server)))


@contextlib.contextmanager
def agent(cli: CommandLine, root: Path) -> Iterator[Agent]:
    arguments = ["mcp", "--root", str(root)]
    server = StdioServerParameters(command=cli.program, args=arguments, env=BASE | cli.env)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):
        yield Agent(portal, client, root)


class Turbo:
    """Turborepo's native binary, without its npm launcher, telemetry or remote cache."""

    def __init__(self, cwd: Path, cache: Path) -> None:
        place = DOWNLOADS / f"turbo-{TURBO_VERSION}"
        if not (place / "node_modules").exists():
            place.mkdir(parents=True, exist_ok=True)
            install = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--prefix", place]
            subprocess.run([*install, f"turbo@{TURBO_VERSION}"], check=True)
        (binary,) = place.glob("node_modules/@turbo/*/bin/turbo")
        self._argv = [binary, "run", "build", "--cache=local:rw", f"--cache-dir={cache}"]
        self._cwd = cwd
        quiet = ("TURBO_TELEMETRY_DISABLED", "DO_NOT_TRACK", "TURBO_NO_UPDATE_NOTIFIER")
        self._env = dict.fromkeys(quiet, "1") | {"npm_config_update_notifier": "false"}
        self._env["PATH"] = f"{BASE['PATH']}:{os.environ['PATH']}"

    @staticmethod
    def files(command: str, outputs: list[str]) -> dict[str, str]:
        package = {"name": "bench", "packageManager": "npm@10.0.0", "scripts": {"build": command}}
        return {
            "package.json": json.dumps(package),
            "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": {"": {}}}),
            "turbo.json": json.dumps({"tasks": {"build": {"outputs": outputs}}}),
        }

    def build(self, outcome: str) -> float:
        seconds, out = run(self._argv, self._cwd, self._env)
        if f"cache {outcome}" not in out:
            raise SystemExit(f"Expected a {outcome} from Turborepo, got: {out[-2000:]}")
        return seconds


def children(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for each in lists for child in each.read_text().split()]


def peak(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 if "VmHWM" in status else 0
