"""Damage to anything that was kept costs time, and never a wrong result."""

import os

import pytest

from tests.pipeline.reuse.steps.projects import (
    HEADER,
    LINK,
    SOURCES,
    TWO,
    comment,
    made_with,
    recipe,
    script,
)
from tests.rebuilds import built, compiled, last_build, programs, rebuild, step


def kept(bench, name):
    (path,) = bench.store.glob(f"*/workspaces/*/{name}")
    return path


def blobs(bench, wanted):
    found = [path for path in bench.store.glob("*/blobs/*") if wanted(path.read_bytes())]
    assert found
    return found


def spoil(path, old, new):
    """Keeps the size, inode and mtime."""
    before, data = path.stat(), path.read_bytes()
    assert old in data and len(old) == len(new)
    path.chmod(0o600)
    path.write_bytes(data.replace(old, new))
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_an_emptied_object_in_the_workspace_is_not_linked(bench):
    # The linker takes an empty file for an empty script, and nothing refers to this one.
    plugin = 'int puts(const char *);\n__attribute__((constructor)) void p(void) { puts("on"); }\n'
    project = built(bench, made_with(LINK + "app: plugin.o\n") | {"plugin.c": plugin})
    os.truncate(kept(bench, "work/plugin.o"), 0)
    assert compiled(rebuild(project, TWO)) == {"two.c"}
    assert project.run("./app").split() == ["on", "31"]


@pytest.mark.heavy
@pytest.mark.parametrize("replays", [False, True], ids=["patch", "replay"])
def test_a_kept_source_with_other_bytes_is_not_compiled(bench, replays):
    project = built(bench, made_with(LINK))
    spoil(kept(bench, "work/v.h"), b"V 1", b"V 7")
    edit = {"one.c": SOURCES["one.c"].replace("V;", "-V;")}
    rebuild(project, edit | (comment(project) if replays else {}))
    assert project.run("./app") == "19"


@pytest.mark.heavy
def test_a_kept_output_that_the_edit_does_not_reach_is_not_delivered_damaged(bench):
    files = {"in": "1\n"} | recipe("echo sound > kept", "cp in out")
    args = ("-o", "kept", "-o", "out")
    project = built(bench, files, *args)
    spoil(kept(bench, "work/kept"), b"sound", b"wrong")
    rebuild(project, {"in": "2\n"}, *args)
    assert (project / "kept").read_text() == "sound\n"


@pytest.mark.heavy
@pytest.mark.parametrize(("files", "name"), [("record", b"one.c"), ("shards/v*", b"/v.h")])
def test_a_damaged_record_leaves_replay(bench, files, name):
    project = built(bench, made_with(LINK))
    (holder,) = (p for p in bench.store.glob(f"*/workspaces/*/{files}") if name in p.read_bytes())
    spoil(holder, name, name.upper())
    result = rebuild(project, HEADER)
    assert ("make" in programs(result), compiled(result)) == (True, {"one.c"})


@pytest.mark.heavy
@pytest.mark.parametrize("part", ["step", "file", "missing file", "text"])
def test_a_damaged_step_runs_and_is_stored_anew(bench, part):
    files = {"work": script("echo made by work > part; echo said by work")}
    project = built(bench, files | recipe("@./work", "cat part part > out"), "-o", "out")
    if part == "step":
        for path in blobs(bench, lambda data: b'"effects"' in data):
            spoil(path, b"/workspace/part", b"/workspace/trap")
    else:
        content = b"said by work\n" if part == "text" else b"made by work\n"
        (path,) = blobs(bench, content.__eq__)
        if part == "missing file":
            path.unlink()
        else:
            spoil(path, b"work", b"luck")
    assert step(rebuild(project, comment(project), "-o", "out"), "work")["reason"] == "damaged"
    assert "said by work" in project.cachesvc("log").stdout
    project.write(comment(project))
    project.build("-o", "out", expect="miss")
    assert step(last_build(project), "work")["outcome"] == "reused"
