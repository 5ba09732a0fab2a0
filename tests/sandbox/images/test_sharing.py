"""An image makes two machines equal, whatever their own libraries, CPUs and engines."""

import shutil

import pytest

from tests.compatibility.programs import Checkout
from tests.pipeline.admit.projects import worktree, writing
from tests.remote import servers
from tests.remote.team import Team, pulled, push
from tests.sandbox.images import making
from tests.sandbox.images.test_unpacked import PROGRAM, returning
from tests.workbench import CACHESVC

pytestmark = pytest.mark.heavy

IMAGE = "localhost/layered:1"
WITH_GIT = "localhost/git:1"
IN_IMAGE = ("--image", IMAGE)


def on_another_machine(project):
    """In mounts of its own, cachesvc finds another CPU, C library and header."""
    top = project.bench.path
    libc = making.output("gcc", "-print-file-name=libc.so.6")
    more = {"/proc/cpuinfo": "flags\t: other\n", libc: "\0", "/usr/include/stdc-predef.h": "\n"}
    script = "set -e\n"
    for number, (path, text) in enumerate(more.items()):
        with open(path, "rb") as original:
            (top / f"other{number}").write_bytes(original.read() + text.encode())
        (top / f"other{number}").chmod(0o755)
        script += f"mount --bind {top}/other{number} {path}\n"
    entering = shutil.which("unshare"), "--mount", "--propagation=private", "/bin/sh", "-c"
    words = (*entering, f'(PATH=/usr/bin:/bin; {script})\nexec "$@"', "sh", CACHESVC)
    return Checkout(project.bench, project.path, words)


@pytest.fixture
def team(tmp_path):
    with servers.shared_folder(tmp_path) as server:
        yield Team(tmp_path, server)


@pytest.fixture
def archive(tmp_path, root_file_system, images):
    path = making.saved(tmp_path / "saved.tar", [root_file_system.read_bytes()])
    images("load", "--input", path)
    return path


def test_an_entry_serves_another_machine_unless_it_was_built_for_the_cpu(
    team, images, engine, archive
):
    engine("load", "--input", archive)
    files = PROGRAM | returning(3)
    files["cachesvc.toml"] = f'[targets.default]\nimage = "{IMAGE}"\n'
    files["cachesvc.toml"] += f'[targets.native]\nimage = "{IMAGE}"\nenv.FLAGS = "-march=native"\n'
    ci, reader = team.ci(files, **images.env), team.member(files, **engine.env)
    for each in (ci, reader):
        each.bench.config.write_text(f'remote_timeout = 60\nallowed_images = ["{IMAGE}"]\n')
    reader.bench.env["PATH"] = engine.alone_in(reader.bench.path / "bin")
    assert len(push(ci, "-t", "default", "-t", "native")) == 2

    other = on_another_machine(reader)
    other.write({"README": "Nothing reads it."})
    pulled(other)
    assert other.run("./app") == "3"
    assert not list(reader.bench.store.glob("v1/workspaces/image*"))
    assert other.build("-t", "native", "--dry-run")["cache"]["outcome"] == "miss"
    pulled(reader, "-t", "native")


def test_steps_serve_another_machine_unless_they_were_built_for_the_cpu(bench, images, archive):
    bench.env |= images.env
    files = PROGRAM | returning(3)
    files["Makefile"] += "part.o: FLAGS = -march=native\n"
    bench.project(files).build(*IN_IMAGE, expect="miss")
    other = on_another_machine(bench.project(files, "second"))
    assert other.build(*IN_IMAGE, expect="miss")["cache"]["changed"] == ["the CPU model"]
    steps = other.json("show", "--steps")["steps"]
    outcomes = {
        each["command"].split()[-1]: each["outcome"] for each in steps if " -c " in each["command"]
    }
    assert outcomes == {"main.c": "reused", "part.c": "ran"}


def test_git_answers_in_an_image_for_a_pushed_build_and_in_a_worktree(team, images, tmp_path):
    root = making.compiler(tmp_path / "git.tar", f"{making.PROGRAMS} git")
    images(
        "load", "--input", making.saved(tmp_path / "git-image.tar", [root.read_bytes()], WITH_GIT)
    )
    ci = team.ci(writing("git describe --tags; git tag") | {"cachesvc.toml": 'include = [".git"]'})
    ci.bench.env |= images.env
    ci.commit()
    ci.git("tag", "v1")
    ci.git("tag", "withheld", ci.git("commit-tree", "-m", "Aside", "HEAD^{tree}"))
    push(ci, "--image", WITH_GIT)
    assert b"v1\nv1\n" in [
        b.read_bytes() for b in ci.bench.store.glob("v1/blobs/**/*") if b.is_file()
    ]
    other = worktree(ci)
    assert other.build("--image", WITH_GIT, expect="miss")["notes"] == []
    assert (other / "out").read_text() == "v1\nv1\nwithheld\n"
