"""The stores, server databases and remote that a release wrote, and what it read from them.

An Entry rests on its machine: the Key holds the compilers on PATH and the kind of CPU, and the
Observations hold each file of the host that the build read, /bin/sh and its libc among them. So
the data is written and read on a made-up machine. Every command runs in a mount namespace where
/usr/bin has no compiler, `sh` and `env` are the static program of tool.c, and the data is always
at the same path, which ledgers and histories name. The real machine's files do not change.
"""

import getpass
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.compatibility.programs import machine, request, serving
from tests.workbench import CACHESVC

ORIGIN = Path("/tmp/cachesvc-release")
CHECKOUT = Path(__file__).parents[2]
PRODUCER = "ci@example.org"
FIRST_NOTES, SECOND_NOTES = "first\n", "second, and longer\n"
PATCH = b"the user's own"
_TARGETS = """\
[targets.default]
command = "./copy copy app && ./copy notes.txt notes.out"
[targets.broken]
command = "./copy absent notes.out"
"""
_KEPT = ("developer/store", "developer/project", "operator/store", "remote", "sources")
_FOR_EVER = "52000w"  # a thousand years

# The CPU is in the Key too. A hit runs nothing, so any machine can pose as the one that built.
_POSE = """\
import os
posed = os.uname_result((*os.uname()[:4], {!r}))
os.uname = lambda: posed
"""


class World:
    """Machines around one remote, in a folder that their commands see as ORIGIN."""

    def __init__(self, path, executable):
        self.path, self._executable = path, executable

    def machine(self, name, **variables):
        """Its checkout and store are in the folder `name`. A new checkout gets the sources."""
        if not (self.path / name / "project").exists():
            shutil.copytree(self.path / "sources", self.path / name / "project")
        program = (*self._view(), "--chdir", ORIGIN / name / "project", *self._executable)
        checkout = machine(self.path / name, program)
        env = checkout.bench.env
        env |= {key: value.replace(str(self.path), str(ORIGIN)) for key, value in env.items()}
        env |= {"PATH": "/usr/bin", "PYTHONPATH": f"{ORIGIN}/pose", **variables}
        return checkout

    def _view(self):
        words = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--tmpfs", "/tmp"]
        # Any of these may lie in /tmp.
        for folder in (CHECKOUT, sys.prefix, sys.base_prefix, *_homes(self._executable[-1])):
            words += ["--bind", folder, folder]
        programs = dict.fromkeys(("sh", "env"), self.path / "sources/copy")
        programs |= {name: shutil.which(name) for name in ("bwrap", "setpriv", "prlimit", "git")}
        programs |= {path.name: path for path in Path("/usr/bin").glob("python3*")}
        for folder in {"/usr/bin", os.path.realpath("/bin")}:
            words += ["--tmpfs", folder]
            for name, path in programs.items():
                words += ["--ro-bind-try", path, f"{folder}/{name}"] if path else []
        return (*words, "--bind", self.path, ORIGIN)


class Copy(World):
    """A release's data, unpacked for today's program. `facts` is what `write` gave.

    The machines `developer` and `operator` have the release's stores. Any other starts empty.
    """

    def __init__(self, release, path):
        super().__init__(path, (sys.executable, CACHESVC))
        self.facts = json.loads((release / "stored.json").read_text())
        # With fresh times, or what expires by a file's age would depend on the day of the test.
        unpack = ["tar", "--touch", "--no-same-owner", "-xpzf", release / "stored.tar.gz"]
        subprocess.run(unpack, cwd=path, check=True)
        (path / "pose").mkdir()
        (path / "pose/sitecustomize.py").write_text(_POSE.format(self.facts["cpu"]))

    def reader(self, name="reader"):
        return self.machine(name, **_sharing(self.facts["public_key"]))


def write(program, archive):
    """Has the program write the data, and gives its answers and the throw-away credentials."""
    with tempfile.TemporaryDirectory() as scratch:
        world = World(Path(scratch), program)
        world.path.chmod(0o755)  # root's builds run as another user
        _write_sources(world.path / "sources")
        facts = {"cpu": os.uname().machine, **_write_remote(world)}
        facts |= _write_store(world, facts["public_key"]) | _write_server(world)
        for seal in list(world.path.rglob("index.mdb-seal")):
            seal.unlink()  # it names this boot of this machine, and holds for no copy
        pack = ["tar", "--sort=name", "--owner=0", "--group=0", "--numeric-owner", "-czf"]
        subprocess.run([*pack, archive, *_KEPT], cwd=scratch, check=True)
    _check_anonymous(archive, facts, (scratch, *_homes(program[0])))
    return facts


def _homes(executable):
    """The virtual environment of a program, and the checkout that it may be installed from."""
    venv = Path(executable).parents[1]
    return (venv.parent,) if (venv.parent / "cachesvc").is_dir() else (venv,)


def _sharing(public_key):
    return {"CACHESVC_REMOTE": f"file://{ORIGIN}/remote", "CACHESVC_TRUSTED_KEYS": public_key}


def _write_sources(sources):
    sources.mkdir()
    for name, text in {"cachesvc.toml": _TARGETS, "notes.txt": FIRST_NOTES, "README": ""}.items():
        (sources / name).write_text(text)
    flags = "-Os -static -nostdlib -fno-ident -fno-stack-protector -Wl,-z,noseparate-code"
    compile_ = ["gcc", *flags.split(), "-o", sources / "copy", "tool.c"]
    subprocess.run(compile_, cwd=Path(__file__).parent, check=True)


def _write_remote(world):
    ci = world.machine("ci", CACHESVC_PRODUCER=PRODUCER)
    keys = ci.json("keygen")
    (world.path / "remote").mkdir()
    ci.bench.env |= _sharing(keys["public_key"])
    ci.bench.env["CACHESVC_SIGNING_KEY"] = keys["signing_key"]
    ci.commit()
    (pushed,) = ci.json("prewarm", "--push", "--ref", "main")["builds"]
    assert pushed["result"]["status"] == "success", pushed
    return {**keys, "pushed": pushed}


def _write_store(world, public_key):
    """A pulled Entry, an Entry built here, a hit, a failure, and a file that a restore saved."""
    developer = world.machine("developer", **_sharing(public_key))
    builds = {"pulled": developer.build(expect="hit")}
    developer.write({"notes.txt": SECOND_NOTES, "app": (developer / "app").read_bytes() + PATCH})
    builds["built"] = developer.build(expect="miss")
    builds["failed"] = developer.build("-t", "broken")
    builds["hit"] = developer.build(expect="hit")
    assert builds["failed"]["exit_code"] == 3, builds["failed"]
    ids = {name: result["build_id"] for name, result in builds.items()}
    return {
        "ids": ids,
        "history": developer.json("history"),
        "results": {name: developer.json("show", each) for name, each in ids.items()},
        "logs": {name: developer.json("log", each) for name, each in ids.items()},
        "report": developer.json("report", ids["built"], "--limit=0"),
        "stats": developer.json("stats"),
    }


def _write_server(world):
    operator = world.machine("operator")
    users = {
        "builder": ("--role=builder", f"--expires={_FOR_EVER}"),
        "admin": ("--role=admin", f"--expires={_FOR_EVER}"),
        "viewer": ("--role=viewer", f"--expires={_FOR_EVER}", f"--root={ORIGIN}/sources"),
        "revoked": ("--role=admin", f"--expires={_FOR_EVER}"),
        "expired": ("--role=admin", "--expires=1s"),
    }
    tokens = {u: operator.json("token", "create", u, *flags)["token"] for u, flags in users.items()}
    with serving(operator) as url:
        laptop = world.machine("laptop", CACHESVC_TOKEN=tokens["builder"])
        served = laptop.build("--server", url, expect="miss")
        assert request(url, "GET /metrics", tokens["revoked"])[0] == 200
        for user in ("revoked", "oauth:revoked"):
            assert operator.json("token", "revoke", user) == {"revoked": 1}
        assert request(url, "POST /v1/builds", tokens["revoked"])[0] == 401
        assert request(url, "POST /v1/builds", tokens["viewer"])[0] == 403
    return {
        "tokens": tokens,
        "served": served,
        "token_list": operator.json("token", "list"),
        "audit": operator.json("audit", "--limit=0"),
    }


def _check_anonymous(archive, facts, folders):
    """Reads the whole of every file, so the free pages of LMDB and SQLite too."""
    data = subprocess.run(["gzip", "-dc", archive], check=True, capture_output=True).stdout
    data += json.dumps(facts).encode()
    folders = (*folders, CHECKOUT, Path.home(), sys.prefix, "/usr/lib", "/usr/local/lib")
    names = (socket.gethostname(), f"{getpass.getuser()}@", *map(str, folders))
    found = [n for n in names if re.search(rb"(?<!\w)%s(?!\w)" % re.escape(n.encode()), data)]
    assert not found, f"The data names this machine: {found}"
