"""A client that falls silent in mid-body, and a disk that is full."""

import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.server.cache.shared import FILES, Shared
from tests.server.cache.test_requests import files_in
from tests.workbench import CACHESVC

pytestmark = pytest.mark.heavy

MIB = 1 << 20
IMPATIENT = """
from cachesvc import __main__
from cachesvc.server import guard
guard.SILENT_SECONDS = 1
__main__.run()
"""
# The mount belongs to a namespace that ends with the server.
ON_A_SMALL_DISK = """
cd "$CACHESVC_DIR"; mount -t tmpfs -o size=24m none "$CACHESVC_DIR"
cp -a . "$CACHESVC_DIR"; cd /; exec "$@"
"""


def test_a_silent_body_ends_on_every_route_and_holds_nothing_up(tmp_path):
    site = Shared(tmp_path)
    site.program = (sys.executable, "-c", IMPATIENT)
    slow = {"Makefile": "out:\n\tsleep 1.5; touch out\n"}  # silence after a body is no stall
    user = site.user("builder", slow, "--cache-writer")
    posts = ("/v1/blobs", "/v1/trees", "/mcp", "/sign-in", "/v8/artifacts")
    headers = {
        "Authorization": f"Bearer {user.token}",
        "Content-Length": str(MIB),
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    with site.serving(), ExitStack() as stack:
        silent = {}
        for route in (*(("POST", path) for path in posts), ("PUT", "/cache/a/b")):
            silent[route] = stack.enter_context(site.connection())
            silent[route].request(*route, bytes(MIB // 2 if "PUT" in route else 1000), headers)
        user.build(expect="miss")
        for route, web in silent.items():
            answer = web.getresponse()
            assert answer.status == 408, route
            assert json.load(answer)["error"]["code"] == "upload_stalled"
        assert files_in(site.folder / "incoming") == []
        assert (site.status("GET", "/cache/a/b"), site.metric("used_bytes")) == (404, 0)


def test_the_cache_fits_a_small_disk_and_a_full_one_is_an_error_that_passes(tmp_path):
    site = Shared(tmp_path)
    site.program = ("unshare", "-m", "sh", "-ec", ON_A_SMALL_DISK, "sh", CACHESVC)
    known, newcomer = site.user(files=FILES), site.user(files=FILES)
    with site.serving():
        known.build(expect="miss")
        assert {site.status("PUT", f"/cache/a/{n}", bytes(MIB)) for n in range(30)} == {201}
        assert [site.status("HEAD", f"/cache/a/{n}") for n in (0, 29)] == [404, 200]

        filler = Path(f"/proc/{site.process.pid}/root{site.bench.store}/filler")
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(24 * MIB))
        known.laptop.write({"in": os.urandom(MIB)})
        assert {user.build()["error"]["code"] for user in (known, newcomer)} == {"disk_full"}
        assert site.ask("GET", "/cache/a/29").body == bytes(MIB)
        for path in ("/", "/metrics"):
            assert site.status("GET", path, token=site.reader) == 200
        assert site.status("PUT", "/cache/a/more", bytes(MIB)) == 201

        filler.unlink()
        for number in range(15):
            site.ask("DELETE", f"/cache/a/{29 - number}")
        for user in (known, newcomer):
            user.build(expect="miss")
