"""Projects in temporary folders, and the installed `cachesvc` command to drive them."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

CACHESVC = str(Path(sys.executable).parent / "cachesvc")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"

HELLO = {
    "Makefile": "app: main.o\n\t$(CC) $(LDFLAGS) -o app main.o\nmain.o: main.c value.h\n",
    "main.c": '#include <stdio.h>\n#include "value.h"\n'
    'int main(void) { printf("%d\\n", VALUE); return 0; }\n',
    "value.h": "#define VALUE 1\n",
}


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


class Workbench:
    """One user's machine: a home, a store and a config of its own."""

    def __init__(self, path):
        self.path = path
        self.store = path / "store"
        self.config = path / "config.toml"
        self.config.write_text("")
        (path / "home").mkdir()
        self.env = {
            "PATH": SYSTEM_PATH,
            "HOME": str(path / "home"),
            "LANG": "C.UTF-8",
            "CACHESVC_DIR": str(self.store),
            "CACHESVC_CONFIG": str(self.config),
        }

    def project(self, files=HELLO, name="project"):
        project = Project(self, self.path / name)
        project.path.mkdir(parents=True)
        project.write(files)
        return project


class Project:
    def __init__(self, bench, path):
        self.bench = bench
        self.path = path

    def __truediv__(self, name):
        return self.path / name

    def write(self, files):
        """Files that start with #! are made executable."""
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            data = content if isinstance(content, bytes) else content.encode()
            path.write_bytes(data)
            if data.startswith(b"#!"):
                path.chmod(0o755)

    def start(self, *args, env=None, **options):
        return subprocess.Popen(
            [CACHESVC, *map(str, args)],
            cwd=self.path,
            env=self.bench.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def cachesvc(self, *args, env=None):
        process = self.start(*args, env=env)
        out, err = process.communicate(timeout=300)
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def json(self, command, *args, env=None):
        return json.loads(self.cachesvc(command, "--json", *args, env=env).stdout)

    def build(self, *args, env=None, expect=None):
        """With `expect` (hit, miss or bypass), the build must succeed with that outcome."""
        result = self.json("build", *args, env=env)
        if expect:
            assert result["status"] == "success", result
            assert result["cache"]["outcome"] == expect, result
        return result

    def run(self, *argv):
        """Run a native command in the checkout and give its output."""
        return subprocess.run(
            argv, cwd=self.path, env=self.bench.env, check=True, capture_output=True, text=True
        ).stdout.strip()

    def git(self, *args):
        return self.run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", *args)

    def commit(self):
        if not (self.path / ".git").exists():
            self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-qm", "change")

    def snapshot(self):
        """Every file and link outside .git, with its content and execute bit."""
        return {
            str(path.relative_to(self.path)): os.readlink(path)
            if path.is_symlink()
            else (path.read_bytes(), bool(path.stat().st_mode & 0o100))
            for path in self.path.rglob("*")
            if ".git" not in path.parts and (path.is_symlink() or path.is_file())
        }
