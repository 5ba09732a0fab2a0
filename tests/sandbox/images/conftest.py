"""Podman and a Docker daemon, each with its own storage and an image of this machine's gcc."""

import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.workbench import SYSTEM_PATH, wait_until

PROGRAMS = ("sh", "env", "make", "as", "ld", "cat", "id", "sleep", "touch", "ls", "tail", "grep")
CONTAINERS_CONF = """[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
tmp_dir = "{0}/tmp"
"""
STORAGE_CONF = '[storage]\ndriver = "vfs"\ngraphroot = "{0}/graph"\nrunroot = "{0}/run"\n'


def output(*argv, env=None):
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="session")
def root_file_system(tmp_path_factory):
    """Enough to link a C program: tools, start files and libraries, and one header."""
    files = {shutil.which(name, path=SYSTEM_PATH) for name in (*PROGRAMS, "gcc")}
    files |= {output("gcc", f"-print-prog-name={name}") for name in ("cc1", "collect2")}
    linked = "Scrt1.o crti.o crtn.o crtbeginS.o crtendS.o libgcc.a libgcc_s.so libgcc_s.so.1"
    linked += " libc.so libc_nonshared.a liblto_plugin.so"
    loaded = {path for each in files for path in re.findall(r"(/\S+) \(0x", output("ldd", each))}
    files |= loaded | {output("gcc", f"-print-file-name={name}") for name in linked.split()}
    files.add("/usr/include/stdc-predef.h")
    archive = tmp_path_factory.mktemp("image") / "root.tar"
    with tarfile.open(archive, "w", dereference=True) as tar:
        places = {os.path.join(os.path.realpath(os.path.dirname(f)), Path(f).name) for f in files}
        for path in sorted(places):
            tar.add(path)
        for name in ("bin", "lib", "lib64"):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            tar.addfile(link)
    return archive


class Engine:
    def __init__(self, name, env, archive):
        self.name, self.env, self._archive = name, env, archive

    def __call__(self, *words):
        return output(self.name, *words, env={"PATH": SYSTEM_PATH, **self.env})

    def make_image(self, tag, value):
        changes = (f"--change=ENV VALUE={value}", "--change=ENV PATH=/usr/bin")
        self("import", *changes, str(self._archive), tag)


@contextmanager
def podman(folder):
    (folder / "containers.conf").write_text(CONTAINERS_CONF.format(folder))
    (folder / "storage.conf").write_text(STORAGE_CONF.format(folder))
    yield {
        "CONTAINERS_CONF": f"{folder}/containers.conf",
        "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf",
    }


@contextmanager
def docker(folder):
    """In namespaces of its own, so that it leaves the machine's network and mounts alone."""
    env = {"DOCKER_HOST": f"unix://{folder}/socket"}
    (folder / "daemon.json").write_text("{}")
    flags = ["--iptables=false", "--bridge=none", "--ip-forward=false", "--ip-masq=false"]
    flags += [f"--data-root={folder}/data", f"--exec-root={folder}/run", f"--pidfile={folder}/pid"]
    flags += [f"--config-file={folder}/daemon.json", f"--host={env['DOCKER_HOST']}"]
    argv = ["unshare", "--mount", "--net", "dockerd", *flags]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(argv, stdout=log, stderr=log) as daemon,
    ):

        def answers():
            assert daemon.poll() is None, (folder / "log").read_text()
            asked = subprocess.run(["docker", "version"], env=os.environ | env, capture_output=True)
            return asked.returncode == 0

        try:
            wait_until(answers)
            yield env
        finally:
            daemon.terminate()


@pytest.fixture(scope="module", params=[podman, docker], ids=["podman", "docker"])
def engine(request, root_file_system):
    assert os.geteuid() == 0, "these tests start a Docker daemon, which needs root"
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="engine") as top, request.param(Path(top)) as env:
        engine = Engine(request.param.__name__, env, root_file_system)
        engine.make_image("localhost/tools:1", 1)
        yield engine
