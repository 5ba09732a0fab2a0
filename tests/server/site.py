"""A real team server on loopback, its operator and its users."""

import itertools
import re
import subprocess
from contextlib import asynccontextmanager, contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from tests.mcp.client import Agent
from tests.workbench import CACHESVC, HELLO, Workbench, wait_until

TRANSPORTS = ("modern", "legacy", "sse")


class Site:
    def __init__(self, path, config=""):
        (path / "operator").mkdir()
        self.path = path
        self.bench = Workbench(path / "operator")
        self.bench.config.write_text(config)
        self.operator = self.bench.project({})
        self._numbers = itertools.count()
        self.url, self.program = None, (CACHESVC,)

    @contextmanager
    def serving(self, *flags):
        """A restart keeps the port."""
        log, port = self.path / "log", self.url.rpartition(":")[2] if self.url else 0
        argv = [*self.program, "serve", "--listen", f"127.0.0.1:{port}", *map(str, flags)]
        with log.open("w") as file:
            self.process = subprocess.Popen(argv, env=self.bench.env, stdout=file, stderr=file)

        def announced():
            assert self.process.poll() is None, log.read_text()
            return re.search(r"Serving (\S+)\n", log.read_text())

        try:
            self.url = wait_until(announced)[1]
            yield self
        finally:
            self.process.terminate()
            self.process.wait(90)
        assert "Traceback" not in log.read_text(), log.read_text()

    def user(self, role="builder", files=HELLO, *flags):
        """With the files both in a root on the server and on a laptop."""
        return User(self, f"user{next(self._numbers)}", role, files, flags)

    def audit(self, *flags):
        return self.operator.json("audit", "--limit=0", *flags)


class User:
    def __init__(self, site, name, role, files, flags):
        self.site, self.name = site, name
        self.root = site.bench.project(files, f"roots/{name}")
        arguments = ("create", name, "--role", role, "--root", self.root.path, *flags)
        self.token = site.operator.json("token", *arguments)["token"]
        (site.path / name).mkdir()
        self.bench = Workbench(site.path / name)
        self.bench.env["CACHESVC_TOKEN"] = self.token
        self.laptop = self.bench.project(files)

    def build(self, *arguments, **options):
        return self.laptop.build("--server", self.site.url, *arguments, **options)

    def post(self, route, **options):
        return http(self.site, self.token, "POST", f"/v1/{route}", **options)

    def agent(self, transport="modern"):
        return connected(self.site.url, self.token, transport)


def http(site, token, method, path, headers=None, **options):
    headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
    return httpx2.request(
        method, site.url + path, headers=headers, trust_env=False, timeout=120, **options
    )


@contextmanager
def connected(url, token, transport):
    headers = {"Authorization": f"Bearer {token}"}

    @asynccontextmanager
    async def client():
        async with httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False) as web:
            streams = (
                sse_client(f"{url}/sse", headers=headers)
                if transport == "sse"
                else streamable_http_client(f"{url}/mcp", http_client=web)
            )
            async with Client(streams, mode="auto" if transport == "modern" else "legacy") as made:
                yield made

    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client()) as made:
        yield Agent(portal, made)
