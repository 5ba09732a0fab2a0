"""Runs each sandbox test as the user of the tests (root, in CI) and as an ordinary user."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from cachesvc.sandbox.job import Job
from cachesvc.sandbox.spec import HOME, SYSTEM_PATH, Limits, Mount
from cachesvc.sandbox.view import build_owner
from tests import ordinary_user

C_HEADERS = "errno fcntl pthread sched signal spawn stdio stdlib unistd linux/openat2 sys/inotify"
C_HEADERS += " sys/socket sys/stat sys/syscall sys/un sys/wait sys/xattr string"
C_HEAD = "#define _GNU_SOURCE\n" + "".join(f"#include <{h}.h>\n" for h in C_HEADERS.split())


class Sandbox:
    limits = Limits(seconds=60, memory_bytes=1 << 30, cpus=64, processes=256, log_bytes=1 << 20)

    def __init__(self, top, ordinary):
        self.top, self.ordinary = top, ordinary
        self.workspace = top / "workspace"
        self.workspace.mkdir()
        self.caller_env = dict(os.environ)
        self.started = []
        self.wrapper = []  # words to put before the caller
        self.mounts = ()  # of every job

    def job(self, *steps, env=None, **changes):
        """A step given as text is a shell script."""
        limits = {name: changes.pop(name) for name in Limits._fields if name in changes}
        job = Job(
            kind="bubblewrap",
            steps=tuple(("sh", "-c", s) if isinstance(s, str) else s for s in steps),
            directory="",
            environment={"PATH": ":".join(SYSTEM_PATH), "HOME": HOME, **(env or {})},
            workspace=str(self.workspace),
            scratch=str(self.top / "scratch"),
            mounts=self.mounts,
            hidden=(),
            limits=self.limits._replace(**limits),
            log_path=str(self.top / "log"),
        )._replace(**changes)
        if owner := build_owner(job.kind):
            os.chown(self.workspace, *owner)
        return job

    def start(self, request):
        (self.top / "request").write_bytes(pickle.dumps(request))
        argv = [sys.executable, Path(__file__).with_name("caller.py"), "request", "result"]
        if self.ordinary:
            argv = ordinary_user.command(argv, cwd=self.top, own=[self.top])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.started.append(
            subprocess.Popen([*self.wrapper, *argv], cwd=self.top, env=self.caller_env, **pipes)
        )
        return self.started[-1]

    def finish(self, caller):
        self.echoed, _ = caller.communicate(b"the caller's input", timeout=90)
        assert caller.returncode == 0
        return pickle.loads((self.top / "result").read_bytes())

    def run(self, *steps, **changes):
        return self.finish(self.start(self.job(*steps, **changes)))

    def trace(self, *steps, **changes):
        """Runs steps that must succeed and be traced."""
        outcome = self.run(*steps, trace=True, **changes)
        assert (outcome.ending, outcome.exit_code, outcome.untraced) == ("exited", 0, None), (
            self.log
        )
        return outcome.trace

    def compile(self, name, body, *options):
        """Builds a static program in the workspace. `body` is that of main, or holds it."""
        self._compile(self.workspace / name, body, "gcc", "-static", *options)

    def install(self, name, body, *options, compiler="gcc"):
        """Builds a dynamic program in a read-only mount, where it gets the tracing library."""
        tools = self.top / "tools"
        tools.mkdir(exist_ok=True)
        self._compile(tools / name, body, compiler, *options)
        self.mounts = (Mount(str(tools), "/opt/tools"),)
        return f"/opt/tools/{name}"

    def _compile(self, path, body, *compiler):
        text = body if "main(" in body else f"int main(int argc, char **argv) {{ {body}; }}"
        head = "" if "#include" in body else C_HEAD
        command = [*compiler, "-w", "-pthread", "-xc", "-", "-o", path]
        subprocess.run(command, input=head + text, text=True, cwd=self.workspace, check=True)
        path.chmod(0o755)

    def write(self, name, text, mode=0o644):
        path = self.top / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    @property
    def log(self):
        return (self.top / "log").read_text()


@pytest.fixture(params=["root", "ordinary"] if ordinary_user.IS_ROOT else ["ordinary"])
def sandbox(request, tmp_path):
    sandbox = Sandbox(tmp_path, request.param == "ordinary")
    yield sandbox
    for caller in sandbox.started:
        with caller:
            caller.kill()


@pytest.fixture(params=["bubblewrap", "none"])
def kind(request):
    return request.param
