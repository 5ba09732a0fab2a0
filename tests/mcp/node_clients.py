"""MCP clients from npm. A server is described as in a client's JSON config."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.workbench import CACHESVC, HELLO


def install(folder, *packages):
    """The TypeScript SDK with its driver, and those packages."""
    shutil.copytree(Path(__file__).with_name("typescript"), folder, dirs_exist_ok=True)
    options = ["--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(["npm", "install", *options, *packages], cwd=folder, check=True, timeout=600)
    return folder


def on_stdio(project, *flags):
    arguments = ["mcp", "--root", str(project.path), *flags]
    return {"type": "stdio", "command": CACHESVC, "args": arguments, "env": project.bench.env}


def assert_the_sdk_accepts_every_tool_and_error(node, folder, server):
    """The server's root is HELLO, which has not been built."""
    argv = [node, folder / "drive.js", json.dumps(server)]
    seen = json.loads(subprocess.run(argv, check=True, stdout=subprocess.PIPE, timeout=120).stdout)
    assert list(seen["refused"].values()) == ["unheard_of"] * 11
    assert seen["described"]["file_count"] == 3
    assert (seen["smoke"]["status"], seen["matrix"]["status"]) == ("passed", "success")
    assert seen["failed"]["status"] == "failed"
    assert [seen[name]["cache"]["outcome"] for name in ("miss", "hit")] == ["miss", "hit"]
    assert seen["progress"]
    assert seen["latest"]["build_id"] == seen["cancelled"]["build_id"] == seen["hit"]["build_id"]
    assert "-o app main.o" in seen["log"]["text"]
    assert seen["report"]["artifacts"][0]["format"] == "elf"
    assert seen["stats"]["hits"] == 1
    assert seen["source"] == HELLO["value.h"]
    assert (seen["evicted"]["status"], seen["evicted"]["entries"] > 0) == ("evicted", True)
    assert "`compile`" in seen["prompt"]
    assert "need_input" in seen["instructions"]
