"""A page's smoke test, in the real Chromium. Each visit costs seconds, so each checks much."""

import json
import socket
import struct
from pathlib import Path

import playwright
import pytest

from tests.pages import CLICKER, copied

pytestmark = pytest.mark.heavy

BROKEN = """<title>Red \x1b[31m</title><img src="gone.png"><script src="/app.js"></script>
<link rel="stylesheet" href="http://127.0.0.1:PORT/font.css"><script>
fetch("http://127.0.0.1:PORT/data").catch(() => {});
fetch("/..%2f..%2f..%2f..%2f..%2f..%2f..%2f..%2f..%2f..%2f..%2fetc/passwd");
new WebSocket("ws://127.0.0.1:PORT/");
Promise.reject(new RangeError("nobody waits"));
setTimeout(() => { for (let n = 0; n < 500; n++) console.error(n + "\\ud800".repeat(9000)) }, 150);
</script>"""


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock", "none"])
def test_a_broken_page_says_all_that_went_wrong_and_reaches_nothing(bench, sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
        project = bench.project(
            copied({"index.html": BROKEN.replace("PORT", port), "app.js": "\nmissing();"})
        )
        result = project.build("--sandbox", sandbox, "--smoke-page", "dist/index.html")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    smoke, thrown = result["smoke"], "Uncaught ReferenceError: missing is not defined (/app.js:2:1)"
    assert (result["status"], result["exit_code"], smoke["status"]) == ("failed", 1, "failed")
    assert thrown in result["summary"] and (project / "dist/index.html").exists()
    errors, requests = smoke["console_errors"], smoke["failed_requests"]
    assert errors[0] == thrown and any("RangeError: nobody waits" in each for each in errors)
    assert (len(errors), errors[-1], max(map(len, errors))) == (21, "… and more", 500)
    assert "GET /gone.png: 404, no such file" in requests
    assert any(each.endswith("etc/passwd: 404, no such file") for each in requests)
    assert f"GET http://127.0.0.1:{port}/data: blocked, as the page has no network" in requests
    shown = project.cachesvc("show").stdout
    assert thrown in shown and smoke["screenshot"] in shown and "\x1b" not in shown


def test_the_screenshot_is_a_png_in_the_store_and_goes_with_it(bench):
    noise = """<link rel="stylesheet" href="https://fonts.invalid/a.css">
    <canvas width=1280 height=720></canvas><script>
    const pen = document.querySelector("canvas").getContext("2d"), all = new ImageData(1280, 720);
    all.data.forEach((_, n) => all.data[n] = Math.random() * 256); pen.putImageData(all, 0, 0);
    </script>"""
    toml = '[targets.default]\nsmoke = "ls dist"\nsmoke_page = "dist"\n'
    project = bench.project(copied({"index.html": noise}) | {"cachesvc.toml": toml})
    smoke = project.build(expect="miss")["smoke"]
    assert (smoke["status"], smoke["tail_log"]) == ("passed", "index.html\n")
    assert len(smoke["failed_requests"]) == 1  # a font of another host's fails no page
    path = Path(smoke["screenshot"])
    png = path.read_bytes()
    assert path.suffix == ".png" and path.is_relative_to(bench.store) and len(png) <= 700_000
    assert struct.unpack(">II", png[16:24]) in ((640, 360), (384, 216))
    assert project.build("--smoke", "true", expect="hit")["smoke"]["url"] is None
    project.cachesvc("gc")
    assert path.read_bytes() == png
    bench.config.write_text('max_size = "300 kB"')
    project.cachesvc("gc")
    assert not path.is_symlink()


def test_a_page_that_hangs_times_out_with_what_was_seen(bench):
    page = (
        "<title>Stuck</title><h1>So far</h1><script>console.error('last words'); for (;;);</script>"
    )
    project = bench.project(copied({"index.html": page}))
    result = project.build("--smoke-page", "dist/index.html")
    smoke = result["smoke"]
    assert (result["status"], result["exit_code"]) == ("timeout", 124)
    assert smoke["reason"] == "The time ran out while the page was loading."
    assert (smoke["title"], smoke["console_errors"]) == ("Stuck", ["last words"])
    assert Path(smoke["screenshot"]).read_bytes().startswith(b"\x89PNG")


def test_playwrights_own_browser_is_found_and_one_that_fails_is_passed_over(bench):

    listed = Path(playwright.__file__).parent / "driver/package/browsers.json"
    revision = next(b for b in json.loads(listed.read_text())["browsers"] if "shell" in b["name"])
    folder = f"home/.cache/ms-playwright/chromium_headless_shell-{revision['revision']}/linux"
    bench.project({"chrome-headless-shell": "#!/bin/sh\necho no libnss3 >&2; exit 1\n"}, folder)
    project = bench.project(copied(CLICKER))
    arguments = "--smoke-page", "dist", "--", "/usr/bin/make"
    smoke = project.build(*arguments, env={"PATH": "/nowhere"})["smoke"]
    assert smoke["status"] == "not_run" and "no libnss3" in smoke["reason"]
    assert project.build(*arguments)["smoke"]["status"] == "passed"
