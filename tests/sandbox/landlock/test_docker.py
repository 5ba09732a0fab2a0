"""cachesvc in a container of a real Docker daemon, with its default profile and our own tools."""

import json
import os
import subprocess
import sys

import pytest

from tests import ordinary_user
from tests.remote import servers
from tests.remote.team import Team, pulled
from tests.sandbox.images import engines, making
from tests.workbench import CACHESVC, HELLO

pytestmark = pytest.mark.heavy

FILES = HELLO | {".gitignore": "app\n*.o\n"}
USERS = {"root": [], "ordinary": [f"--user={ordinary_user.UID}", "--cap-drop=ALL"]}

# Each line of the recipe must fail. The listeners and the process run beside cachesvc.
GUARDS = """out:
\t! cat $(TOP)/secret
\t! echo new > $(TOP)/shown/marker
\t! chmod 600 $(TOP)/shown/marker
\t! touch $(TOP)/shown/marker
\t! touch $(TOP)/new
\t! bash -c ': < /dev/tcp/127.0.0.1/$(PORT)'
\t! socat -u /dev/null UNIX-CONNECT:$(TOP)/shown/socket
\t! kill $(OTHER)
\tsetsid sleep 987 &
\tcat $(TOP)/shown/marker > out
"""
BESIDE = """import json, os, select, socket, subprocess, sys
top, cachesvc = sys.argv[1:]
tcp, named = socket.create_server(("127.0.0.1", 0)), socket.socket(socket.AF_UNIX)
named.bind(f"{top}/shown/socket"); named.listen()
other = subprocess.Popen(["sleep", "60"])
given = {"TOP": top, "PORT": tcp.getsockname()[1], "OTHER": other.pid}
words = ["--mount", f"{top}/shown", "--", "make", *(f"{n}={v}" for n, v in given.items())]
done = subprocess.run([cachesvc, "build", *words], stdout=sys.stderr)
lines = [open(f"/proc/{p}/cmdline").read() for p in os.listdir("/proc") if p.isdigit()]
reached = select.select([tcp, named], [], [], 0)[0]
print(json.dumps([done.returncode, len(reached), other.poll(), "sleep\\x00987\\0" in lines]))
"""


@pytest.fixture(scope="module")
def docker(tmp_path_factory):
    archive = making.root_of(
        tmp_path_factory.mktemp("image") / "root.tar", (), [making.link("sbin", "usr/sbin")]
    )
    with engines.started(engines.docker, archive) as engine:
        engine.make_image("localhost/empty", 0)
        yield engine


@pytest.fixture(params=USERS)
def inside(request, docker, tmp_path):
    def run(project, *argv):
        if request.param == "ordinary":
            subprocess.run(
                ["chown", "-hR", "--from=0", str(ordinary_user.UID), tmp_path], check=True
            )
        words = ["run", "--rm", "--network=none", "--ulimit=nofile=1024", *USERS[request.param]]
        words += [f"-v{path}:{path}:ro" for path in engines.OUR_TOOLS]
        words += [f"-v{tmp_path}:{tmp_path}", f"-w{project.path}"]
        words += [f"-e{name}={text}" for name, text in project.bench.env.items()]
        return docker(*words, "localhost/empty", *map(str, argv))

    return run


def test_a_miss_a_hit_an_edit_and_a_push_work_with_no_flag(inside, tmp_path):
    with servers.shared_folder(tmp_path) as server:
        team = Team(tmp_path, server)
        ci = team.ci(FILES)
        ci.commit()

        def build():
            return json.loads(inside(ci, CACHESVC, "build", "--json"))["cache"]

        first = build()
        assert (first["outcome"], first["sandbox"]) == ("miss", "landlock")
        assert build()["outcome"] == "hit"
        ci.write({"Makefile": HELLO["Makefile"] + "# a comment\n"})
        assert build()["steps"]["reused"]
        ci.write({"value.h": "#define VALUE 2\n"})
        assert (build()["workspace"], ci.run("./app")) == ("warm", "2")
        inside(ci, CACHESVC, "prewarm", "--push", "--ref", "main")
        reader = team.member(FILES)
        pulled(reader)
        assert reader.run("./app") == "1"


def test_each_guard_holds(inside, bench):
    project, marker = bench.project({"Makefile": GUARDS}), bench.project({"marker": "old"}, "shown")
    (bench.path / "secret").write_text("key")
    os.utime(marker / "marker", (1, 1))
    said = inside(project, sys.executable, "-c", BESIDE, bench.path, CACHESVC)
    assert json.loads(said) == [0, 0, None, False]
    status = (marker / "marker").stat()
    assert ((project / "out").read_text(), status.st_mtime, status.st_mode) == ("old", 1, 0o100644)
    assert not (bench.path / "new").exists()
