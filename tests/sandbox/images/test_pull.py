"""A pull that never ends. The engine is a stand-in, since no registry is at hand."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cachesvc.model.request import Request
from cachesvc.service import Service
from tests.workbench import SYSTEM_PATH, wait_until

STUCK = """#!/bin/sh
case $1 in image) exit 1;; pull) echo $$ > "$0.new"; mv "$0.new" "$0.pid"; exec sleep 90;; esac
"""


def test_cancelling_a_request_ends_its_pull(bench, monkeypatch):
    tools = bench.project({"podman": STUCK}, "tools")
    for name, value in (bench.env | {"PATH": f"{tools.path}:{SYSTEM_PATH}"}).items():
        monkeypatch.setenv(name, value)
    request = Request(str(bench.project().path), image="absent", sandbox="podman")
    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        result = pool.submit(Service.open().build, request, cancel=cancel)
        wait_until((tools / "podman.pid").exists)
        cancel.set()
        assert result.result(60).status == "cancelled"
    with pytest.raises(ProcessLookupError):
        os.kill(int((tools / "podman.pid").read_text()), 0)
