"""A small project in a temporary folder, built by the real tools with no container."""

import os
import subprocess

import toolchains

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
MAIN = "int main(void) { return 0; }\n"


def write(root, files):
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)


def listing(root):
    return {
        str(path.relative_to(root))
        for path in root.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def detected(root):
    return toolchains.detect(os.listdir(root), lambda tool: True).steps


def run(root, steps, environment=()):
    """Runs steps until one fails. Gives the exit code and the log."""
    log = ""
    for step in steps:
        done = subprocess.run(
            step,
            cwd=root,
            env={"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", **dict(environment)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        log += done.stdout
        if done.returncode:
            break
    return done.returncode, log
