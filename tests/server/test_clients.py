"""Clients that share no code with the server: the TypeScript SDK, Inspector and conformance."""

import http.client
import json
import subprocess
import sys
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.mcp.node_clients import assert_the_sdk_accepts_every_tool_and_error, install, on_stdio
from tests.workbench import HELLO

pytestmark = pytest.mark.heavy

NODE = Path(sys.prefix, "conda/bin/node")  # 22, from scripts/test-heavy
PACKAGES = ("@modelcontextprotocol/inspector@2.12.0", "@modelcontextprotocol/conformance@0.1.16")
# The others need the suite's own fixtures, or a capability that the server does not declare.
SCENARIOS = (
    "server-initialize",
    "ping",
    "tools-list",
    "resources-list",
    "prompts-list",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
)


@pytest.fixture(scope="session")
def clients(tmp_path_factory):
    return install(tmp_path_factory.mktemp("clients"), *PACKAGES)


def reach(user, transport):
    """The server's description, and the project where outputs should arrive."""
    if transport in ("stdio", "bridge"):
        flags = ("--server", user.site.url) if transport == "bridge" else ()
        return on_stdio(user.laptop, *flags), user.laptop
    route = "sse" if transport == "sse" else "mcp"
    headers = {"Authorization": f"Bearer {user.token}"}
    return {"type": transport, "url": f"{user.site.url}/{route}", "headers": headers}, user.root


def run(clients, user, program, *arguments):
    argv = [NODE, clients / "node_modules/.bin" / program, *arguments]
    env = user.bench.env | {"PATH": f"{NODE.parent}:{user.bench.env['PATH']}"}
    done = subprocess.run(
        argv, cwd=user.bench.path, env=env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("transport", ["bridge", "streamable-http", "sse"])
def test_the_typescript_sdk_accepts_every_tool_and_error(site, clients, transport):
    """tests/mcp/test_typescript.py does the same on stdio."""
    server, project = reach(site.user("admin"), transport)
    assert_the_sdk_accepts_every_tool_and_error(NODE, clients, server)
    assert project.run("./app") == "1"


@pytest.mark.parametrize("transport", ["stdio", "bridge", "streamable-http", "sse"])
def test_the_inspector_finds_the_schemas_portable_and_builds(site, clients, transport):
    user = site.user("admin")
    server, project = reach(user, transport)
    config = user.bench.path / "mcp.json"
    config.write_text(json.dumps({"mcpServers": {"cachesvc": server}}))

    def ask(method, *flags):
        flags = ("--config", config, "--server", "cachesvc", "--method", method, *flags)
        return json.loads(run(clients, user, "mcp-inspector", "--cli", *flags))

    assert len(ask("tools/list", "--strict")["tools"]) == 11
    for era, outcome in (("legacy", "miss"), ("legacy" if transport == "sse" else "modern", "hit")):
        flags = ("--protocol-era", era, "--tool-name", "compile", "--tool-arg", "command=make app")
        assert ask("tools/call", *flags)["structuredContent"]["cache"]["outcome"] == outcome
    assert project.run("./app") == "1"
    (source,) = ask("resources/read", "--uri", "workspace://file/value.h")["contents"]
    assert source["text"] == HELLO["value.h"]


class AddsToken(BaseHTTPRequestHandler):
    """Passes everything else on as it is, Host and Origin too, and streams the answer."""

    def relay(self):
        user = self.server.user
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = dict(self.headers) | {"Authorization": f"Bearer {user.token}"}
        with closing(http.client.HTTPConnection(user.site.url.removeprefix("http://"))) as far:
            far.request(self.command, self.path, body, headers)
            response = far.getresponse()
            with suppress(ConnectionError, http.client.IncompleteRead):
                self.send_response_only(response.status)
                for name, value in response.getheaders():
                    if name.lower() not in ("transfer-encoding", "connection"):
                        self.send_header(name, value)
                self.end_headers()
                while data := response.read1():
                    self.wfile.write(data)

    do_GET = do_POST = do_DELETE = relay


@pytest.fixture(scope="module")
def proxy(site):
    """The conformance suite cannot send a token."""
    with ThreadingHTTPServer(("127.0.0.1", 0), AddsToken) as server:
        server.user = site.user("admin")
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_conformance_suite_passes(clients, proxy, scenario, tmp_path):
    flags = ("--url", f"http://127.0.0.1:{proxy.server_port}/mcp", "--scenario", scenario)
    run(clients, proxy.user, "conformance", "server", *flags, "--output-dir", tmp_path)
    (report,) = tmp_path.rglob("checks.json")
    checks = json.loads(report.read_text())
    assert {check["status"] for check in checks} == {"SUCCESS"}, checks
