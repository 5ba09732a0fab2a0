"""The SDK's Python client on a real server process, callable from plain tests."""

import json
import os
import sys
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import jsonschema
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.workbench import CACHESVC

IMPATIENT = "import sys, cachesvc.mcp.server as s; s.serve_stdio(sys.argv[1], wait_seconds=0.3)"


class Agent:
    """Holds every reply to the size limit and to its schema, errors too."""

    def __init__(self, portal, client):
        self.portal = portal
        self.client = client
        self.tools = {tool.name: tool for tool in portal.call(client.list_tools).tools}
        self.text, self.images = "", []

    def start(self, tool, progress=None, **arguments):
        call = partial(self.client.call_tool, tool, arguments, progress_callback=progress)
        return self.portal.start_task_soon(call)

    def call(self, tool, progress=None, **arguments):
        reply = self.start(tool, progress, **arguments).result(120)
        data = reply.structured_content
        self.text, self.images = reply.content[0].text, reply.content[1:]
        jsonschema.Draft202012Validator(self.tools[tool].output_schema).validate(data)
        assert len(self.text) <= 8000
        assert len(json.dumps(data, ensure_ascii=False)) <= 8000
        assert reply.is_error == (bool(data["error"]) and data.get("status", "error") == "error")
        return data

    def build(self, expect, **arguments):
        result = self.call("compile", **arguments)
        if result["status"] == "running":
            result = self.call("get_build", build_id=result["build_id"], wait_seconds=45)
        assert (result["status"], result["cache"]["outcome"]) == ("success", expect), result
        return result

    def read(self, uri):
        return self.portal.call(self.client.read_resource, uri).contents[0]


@contextmanager
def connect(bench, root, mode="auto", impatient=False, flags=()):
    argv = [sys.executable, "-c", IMPATIENT] if impatient else [CACHESVC, "mcp", "--root"]
    server = StdioServerParameters(
        command=argv[0], args=[*argv[1:], str(root), *flags], env=bench.env
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, mode=mode)) as client,
    ):
        yield Agent(portal, client)


class Sleeper:
    """A project whose build sleeps for a time that no other process on the machine does."""

    def __init__(self):
        self.seconds = f"100.{int.from_bytes(os.urandom(4))}"
        self.files = {"Makefile": f"all:\n\t@echo begun in $$PWD/src\n\t@sleep {self.seconds}\n"}

    def is_running(self):
        return bool(self.ids())

    def ids(self):
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if path.read_bytes() == f"sleep\0{self.seconds}\0".encode():
                    found.append(int(path.parent.name))
        return found
