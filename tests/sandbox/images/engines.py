"""Podman and a Docker daemon, each with storage of its own."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.sandbox.images.making import output
from tests.workbench import SYSTEM_PATH, wait_until

CONTAINERS_CONF = """[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
tmp_dir = "{0}/tmp"
"""
STORAGE_CONF = '[storage]\ndriver = "vfs"\ngraphroot = "{0}/graph"\nrunroot = "{0}/run"\n'
# With these mounted, an empty image has this machine's compilers and this checkout's cachesvc.
OUR_TOOLS = ("/usr", "/etc/alternatives", "/etc/ld.so.cache", sys.prefix, sys.base_prefix)
OUR_TOOLS += (Path(__file__).parents[3],)


class Engine:
    def __init__(self, name, env, archive):
        self.name, self.env, self._archive = name, env, archive

    def __call__(self, *words):
        return output(self.name, *words, env={"PATH": SYSTEM_PATH, **self.env})

    def alone_in(self, folder):
        """Gives a PATH that has this engine, with the programs that Podman starts."""
        folder.mkdir()
        for name in (self.name, *(("conmon", "runc") if self.name == "podman" else ())):
            (folder / name).symlink_to(shutil.which(name, path=f"{SYSTEM_PATH}:/usr/sbin"))
        return str(folder)

    def make_image(self, tag, value, archive=None, *more):
        changes = (f"--change=ENV VALUE={value}", "--change=ENV PATH=/usr/bin", *more)
        self("import", *changes, str(archive or self._archive), tag)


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


@contextmanager
def started(kind, archive):
    """An Engine whose images are made of that root file system."""
    assert os.geteuid() == 0, "these engines need root"
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="engine") as top, kind(Path(top)) as env:
        yield Engine(kind.__name__, env, archive)
