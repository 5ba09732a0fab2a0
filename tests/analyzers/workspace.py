"""Build at /workspace, settle the outputs, and debug them in a checkout that lies elsewhere."""

import os
import shutil
import subprocess

from analyzers.folder.settle import settle

FOLDER = "/workspace"
MAIN = """#include <assert.h>
#include "twice.h"
int main(int argc, char **argv) {
    assert(argc < 9);
    return twice(argc) - 2; /* in main */
}
"""
TWICE = """#include "twice.h"
int twice(int number) {
    return number * 2; /* in twice */
}
"""


class Workspace:
    def __init__(self, folder):
        self.root = folder / "checkout"
        self.copy = folder / "copy"
        self.home = folder
        self.write({"src/main.c": MAIN, "src/twice.c": TWICE, "src/twice.h": "int twice(int);"})
        (self.root / "build").mkdir()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def run(self, script):
        """Run a shell script with the checkout at /workspace, and the host's other folders."""
        command = ["bwrap", "--die-with-parent", "--dev", "/dev", "--proc", "/proc"]
        for name in sorted(set(os.listdir("/")) - {"dev", "proc", "tmp", "workspace"}):
            path = f"/{name}"
            if os.path.islink(path):
                command += ["--symlink", os.readlink(path), path]
            elif os.path.isdir(path):
                command += ["--ro-bind", path, path]
        command += ["--tmpfs", "/tmp", "--bind", self.root, FOLDER, "--chdir", FOLDER]
        done = subprocess.run([*command, "sh", "-ec", script], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def settle(self, name):
        """Settle an output, and put its copy in its place if there is one."""
        path = self.root / name
        before = path.read_bytes()
        use = settle(str(path), FOLDER, str(self.root), str(self.copy))
        assert path.read_bytes() == before
        assert self.copy.exists() == use.is_rewritten
        if use.is_rewritten:
            shutil.move(self.copy, path)
        return use

    def output(self, *command):
        environment = os.environ | {"HOME": str(self.home), "DEBUGINFOD_URLS": ""}
        done = subprocess.run(
            command, cwd=self.root, env=environment, capture_output=True, text=True, timeout=60
        )
        return done.stdout + done.stderr

    def gdb(self, name, *commands):
        return self.output("gdb", "-nx", "-batch", *(f"-ex={each}" for each in commands), name)

    def lldb(self, name, *commands):
        options = (word for each in commands for word in ("-o", each))
        return self.output("lldb", "-x", "-b", *options, name)

    def dwarf(self, name):
        return self.output("llvm-dwarfdump", "--debug-info", "--debug-line", name)
