"""Drives any cachesvc program, a released one or today's, by its command, HTTP and MCP."""

import http.client
import json
import os
import re
import signal
from contextlib import closing, contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen

from tests.workbench import CACHESVC, Project, Workbench

TODAY = (CACHESVC,)
RELEASES = sorted(Path(__file__).with_name("releases").glob("*/"))
INITIALIZE = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "compatibility", "version": "1"},
}


class Checkout(Project):
    """A project whose commands are run by `program`, a tuple of words."""

    def __init__(self, bench, path, program=TODAY):
        super().__init__(bench, path)
        self.program = program

    def using(self, program):
        return Checkout(self.bench, self.path, program)

    def start(self, *args, env=None, **options):
        streams = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE}
        return Popen(
            [*map(str, (*self.program, *args))],
            cwd=self.path,
            env=self.bench.env | (env or {}),
            text=True,
            **streams | options,
        )


def machine(path, program=TODAY, files=None, **variables):
    """A checkout in `path/project`, with a home, a config and a store of its own beside it."""
    path.mkdir(parents=True, exist_ok=True)
    bench = Workbench(path)
    bench.config.write_text("remote_timeout = 60\n")  # a busy machine is not a dead remote
    bench.env |= {"TZ": "UTC", **variables}
    checkout = Checkout(bench, path / "project", program)
    checkout.path.mkdir(exist_ok=True)
    checkout.write(files or {})
    return checkout


@contextmanager
def serving(operator):
    """Runs a team server on loopback, and gives its URL."""
    options = {"stderr": STDOUT, "start_new_session": True}
    process = operator.start("serve", "--listen", "127.0.0.1:0", **options)
    try:
        said = ""
        while not (url := re.search(r"http://127\.0\.0\.1:\d+", said)):
            line = process.stdout.readline()
            assert line, said
            said += line
        yield url[0]
    finally:
        os.killpg(process.pid, signal.SIGTERM)  # the group, as a wrapper passes no signal on
        said, _ = process.communicate(timeout=90)
    assert "Traceback" not in said, said


def request(url, route, token=None):
    """Gives the status and text of a route such as `GET /health`. An event stream is not read."""
    method, path = route.split()
    headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    opening = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": INITIALIZE}
    body = json.dumps(opening if path == "/mcp" else {}) if method == "POST" else None
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=120)) as web:
        web.request(method, path, body, headers)
        with web.getresponse() as response:
            is_stream = "event-stream" in response.getheader("Content-Type", "")
            return response.status, "" if is_stream else response.read().decode()


@contextmanager
def mcp_session(checkout, *flags):
    """Gives `ask(method, **params)`. It uses no SDK, so it stays the client that it is now."""
    process = checkout.start("mcp", *flags, stdin=PIPE, stderr=None)

    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)

    def ask(method, **params):
        ask.number += 1
        send(id=ask.number, method=method, params=params)
        reply = next(m for m in map(json.loads, process.stdout) if m.get("id") == ask.number)
        assert "result" in reply, (method, params, reply)
        return reply["result"]

    ask.number = 0
    with process:
        ask("initialize", **INITIALIZE)
        send(method="notifications/initialized")
        yield ask
