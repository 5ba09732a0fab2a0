"""Small projects that ask for more than their sources."""

import os
import shlex

from tests.workbench import SYSTEM_PATH, Project

MAIN = '#include <stdio.h>\n#include "v.h"\nint main(void) { printf("%d\\n", V); }\n'


def value(number):
    return f"#define V {number}\n"


def writing(command, name="out"):
    """Its one output is what a shell command prints."""
    return {
        "Makefile": f"{name}:\n\tsh script > $@\n",
        "script": command + "\n",
        ".gitignore": f"/{name}\n",
    }


def committed(bench, files, name="project"):
    project = bench.project(files, name)
    project.commit()
    return project


def worktree(project, name="other"):
    project.git("worktree", "add", "-q", str(project.bench.path / name))
    return Project(project.bench, project.bench.path / name)


def text(project, name="out"):
    return (project / name).read_text().strip()


def said(result):
    return " ".join(result["notes"])


def edit(project, files):
    """The files end up newer than all others, however quickly a test runs."""
    project.write(files)
    latest = max(path.lstat().st_mtime_ns for path in project.path.rglob("*"))
    for name in files:
        os.utime(project / name, ns=(latest + 1000,) * 2)


def tool(folder, name, says):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\necho {shlex.quote(says)}\n")
    (folder / name).chmod(0o755)


def first_on_path(*folders):
    return {"PATH": ":".join([*map(str, folders), SYSTEM_PATH])}
