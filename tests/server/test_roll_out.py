"""The files in examples/server, under the programs that read them."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests import ordinary_user
from tests.sandbox.images import engines, making
from tests.workbench import CACHESVC, SYSTEM_PATH, wait_until

CHECKOUT = Path(__file__).parents[2]
FOLDER = CHECKOUT / "examples/server"
RECIPE = (FOLDER / "Containerfile").read_text()
COMMAND = json.loads(re.search(r"^CMD (.*)", RECIPE, re.MULTILINE)[1])
UNITS = sorted(FOLDER.glob("*.service"))


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.name)
def test_systemd_accepts_a_unit_and_cachesvc_its_command(unit, bench):
    text = unit.read_text().replace("/opt/cachesvc/bin/cachesvc", CACHESVC)
    project = bench.project({unit.name: text})
    checked = subprocess.run(
        ["systemd-analyze", "verify", project / unit.name], capture_output=True, text=True
    )
    assert (checked.returncode, unit.name in checked.stderr) == (0, False), checked.stderr
    words = shlex.split(re.search(r"^ExecStart=(.*)", text, re.MULTILINE)[1])[1:]
    words = [word.replace("0.0.0.0:8470", "127.0.0.1:0") for word in words]
    # It gets as far as the certificate or the settings that this machine lacks.
    assert re.search("certificate|CACHESVC_TEMPORAL", project.cachesvc(*words).stderr)


@pytest.mark.heavy
def test_under_the_compose_files_rights_a_server_builds_in_bubblewrap(bench):
    """This machine's tools stand in for the image, which takes minutes to build."""
    project = bench.project()
    subprocess.run(["chown", "-hR", str(ordinary_user.UID), bench.path], check=True)
    stand_in = {
        "image": "localhost/empty",
        "command": COMMAND,
        "user": str(ordinary_user.UID),
        "network_mode": "none",
        "working_dir": str(project.path),
        "environment": bench.env
        | {
            "PATH": f"{Path(CACHESVC).parent}:{SYSTEM_PATH}",
            "CACHESVC_CONFIG": "/etc/cachesvc/config.toml",
        },
        "volumes": [*(f"{p}:{p}:ro" for p in engines.OUR_TOOLS), f"{bench.path}:{bench.path}"],
        "healthcheck": {"interval": "1s"},
    }
    (bench.path / "more.json").write_text(json.dumps({"services": {"server": stand_in}}))
    archive = making.root_of(bench.path / "root.tar", (), [])
    with engines.started(engines.docker, archive) as docker:
        docker.make_image("localhost/empty", 0)

        def compose(*words):
            files = "-f", FOLDER / "compose.yaml", "-f", bench.path / "more.json"
            program = Path(sys.prefix, "conda/bin/docker-compose")
            return making.output(program, *files, *words, env=bench.env | docker.env)

        def inside(*words, env="A=1"):
            return json.loads(compose("exec", "-Te", env, "server", "cachesvc", *words, "--json"))

        try:
            compose("up", "--detach", "--no-build")
            wait_until(lambda: "(healthy)" in compose("ps"))
            token = inside("token", "create", "ada", "--role", "builder")["token"]
            server = "--server", "http://127.0.0.1:8470"
            result = inside("build", *server, env=f"CACHESVC_TOKEN={token}")
        finally:
            compose("down")
    assert (result["cache"]["sandbox"], project.run("./app")) == ("bubblewrap", "1")
