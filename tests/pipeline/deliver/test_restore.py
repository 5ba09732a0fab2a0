"""What a build leaves in the checkout, and what it must leave alone."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.workbench import HELLO


def scripted(bench, script, files=None, name="project"):
    makefile = "all:\n\t@sh -e build.sh\n"
    return bench.project({"Makefile": makefile, "build.sh": script} | (files or {}), name)


def saved_folder(result):
    (found,) = filter(None, (re.search(r"saved .* in (/.*)\.$", n) for n in result["notes"]))
    return Path(found[1])


@pytest.mark.parametrize("damage", ["strip app", "echo more >> app", "chmod -x app"])
def test_a_restored_program_that_was_changed_gets_its_bytes_back(bench, damage):
    project = bench.project()
    project.build(expect="miss")
    built = project.snapshot()
    project.run("sh", "-c", damage)
    assert project.snapshot() != built
    project.build(expect="hit")
    assert project.snapshot() == built
    assert (project / "app").stat().st_nlink == 1


def test_a_text_output_that_the_user_edited_becomes_a_source_and_is_kept(bench):
    project = scripted(bench, "echo made > out.txt")
    project.build(expect="miss")
    project.write({"out.txt": "mine"})
    result = project.build()
    assert (project / "out.txt").read_text() == "mine"
    assert any("out.txt" in note for note in result["notes"])


def test_an_ignored_output_that_the_user_edited_is_saved_and_replaced(bench):
    project = scripted(bench, "echo made > out.txt", {".gitignore": "out.txt"})
    project.build(expect="miss")
    project.write({"out.txt": "mine"})
    result = project.build(expect="hit")
    assert (project / "out.txt").read_text() == "made\n"
    assert (saved_folder(result) / "out.txt").read_text() == "mine"


def test_a_chain_of_links_is_restored_as_links(bench):
    script = "echo x > libx.so.1.2\nln -s libx.so.1.2 libx.so.1\nln -s libx.so.1 libx.so\n"
    project, plain = scripted(bench, script), scripted(bench, script, name="plain")
    plain.run("make")
    project.build(expect="miss")
    project.build(expect="hit")
    assert project.snapshot() == plain.snapshot()
    (project / "libx.so.1").unlink()
    project.build(expect="hit")
    assert project.snapshot() == plain.snapshot()


def test_an_older_entry_comes_back_with_fresh_times_in_dependency_order(bench):
    makefile = "a: m\n\tsleep .02; cp m a\nm: z\n\tsleep .02; echo same > m\nz: in\n\tcp in z\n"
    project = bench.project({"Makefile": makefile})
    for text, outcome in (("A", "miss"), ("B", "miss"), ("A", "hit")):
        project.write({"in": text})
        project.build(expect=outcome)
    times = [(project / name).stat().st_mtime_ns for name in ("in", "z", "m", "a")]
    assert times == sorted(set(times))
    assert (project / "z").read_text() == "A"
    project.run("make", "--question")


def test_a_stale_output_goes_and_the_users_file_beside_it_stays(bench):
    script = "mkdir -p out\nfor name in $(cat list); do echo $name > out/$name; done"
    project = scripted(bench, script, {"list": "a b c", ".gitignore": "out/"})
    project.build(expect="miss")
    project.write({"list": "a", "out/notes.txt": "mine", "out/c": "edited"})
    project.build(expect="miss")
    assert sorted(os.listdir(project / "out")) == ["a", "c", "notes.txt"]
    assert (project / "out/notes.txt").read_text() == "mine"


def test_the_outputs_of_another_target_stay(bench):
    config = '[targets.a]\ncommand = "make a"\n[targets.b]\ncommand = "make b"\n'
    project = bench.project({"Makefile": "a b:\n\techo $@ > $@\n", "cachesvc.toml": config})
    for outcome in ("miss", "hit"):
        project.build("-t", "a", expect=outcome)
        project.build("-t", "b", expect=outcome)
    assert project.run("cat", "a", "b") == "a\nb"


def test_an_output_may_change_between_file_folder_and_link(bench):
    shapes = ["echo x > out", "mkdir -p out/deep; echo y > out/deep/z", "ln -s build.sh out"]
    project = scripted(bench, "")
    for at, shape in enumerate([*shapes, shapes[1], shapes[0]]):
        project.write({"build.sh": shape})
        notes = project.build(expect="miss" if at < 3 else "hit")["notes"]
        assert not any(note.startswith(("Replaced", "Not restored")) for note in notes)
        plain = scripted(bench, shape, name=f"plain{at}")
        plain.run("make")
        assert project.snapshot() == plain.snapshot()


def test_an_output_that_is_a_link_to_a_source_leaves_the_source_alone(bench):
    files = {"src/x": "source", ".gitignore": "out/"}
    project = scripted(bench, "mkdir -p out; echo built > out/x", files)
    for outcome in ("miss", "hit"):
        shutil.rmtree(project / "out", ignore_errors=True)
        (project / "out").mkdir()
        (project / "out/x").symlink_to("../src/x")
        project.build(expect=outcome)
        assert (project / "src/x").read_text() == "source"
        assert project.snapshot()["out/x"] == (b"built\n", False)


def test_a_link_that_the_build_makes_to_a_source_is_restored_without_touching_it(bench):
    project = scripted(bench, "mkdir out; ln -s ../src/x out/x", {"src/x": "source"})
    before = (project / "src/x").stat()
    for outcome in ("miss", "hit"):
        project.build(expect=outcome)
        assert os.readlink(project / "out/x") == "../src/x"
        shutil.rmtree(project / "out")
    assert (project / "src/x").stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize("ignore", ["", "/build"])
def test_nothing_is_written_through_a_build_folder_that_is_a_link(bench, ignore):
    scratch = bench.project({"app": "theirs"}, "scratch")
    snapshots = []
    for outcome in ("miss", "hit"):
        script = "mkdir -p build; echo built > build/app"
        project = scripted(bench, script, {".gitignore": ignore}, outcome)
        (project / "build").symlink_to(scratch.path)
        result = project.build(expect=outcome)
        assert (project / "build/app").read_text() == "built\n"
        assert os.readlink(saved_folder(result) / "build") == str(scratch.path)
        snapshots.append(project.snapshot())
    assert snapshots[0] == snapshots[1]
    assert scratch.snapshot() == {"app": (b"theirs", False)}


def test_a_native_cmake_folder_loses_no_byte(bench):
    lists = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(app main.c)\n"
    project = bench.project(HELLO | {"CMakeLists.txt": lists})
    project.run("sh", "-c", "cmake -B build && cmake --build build")
    project.write({"value.h": "#define VALUE 2\n", "build/notes.txt": "mine"})
    before = project.snapshot()
    result = project.build(expect="miss")
    assert project.run("build/app") == "2"
    assert (saved_folder(result) / "build/app").read_bytes() == before.pop("build/app")[0]
    assert before.items() <= project.snapshot().items()
    project.build(expect="hit")


def test_a_tracked_file_is_never_replaced(bench):
    project = scripted(bench, "cp /bin/true tool", {"tool": Path("/bin/false").read_bytes()})
    project.commit()
    for outcome in ("miss", "hit"):
        result = project.build(expect=outcome)
        assert any("tool" in note for note in result["notes"])
        assert project.git("status", "--porcelain") == ""


def test_two_configurations_at_once_leave_the_folder_wholly_as_one(bench):
    script = "mkdir out\nfor n in $(seq 100) $MODE; do echo $MODE > out/$n; done"
    project, modes = scripted(bench, script), ("debug", "release")

    def contents():
        return {path.name: path.read_text().strip() for path in (project / "out").iterdir()}

    def whole(mode):
        return {str(name): mode for name in (*range(1, 101), mode)}

    for outcome in ("miss", "hit"):
        for process in [project.start("build", "--json", "-e", f"MODE={mode}") for mode in modes]:
            result = json.loads(process.communicate(timeout=120)[0])
            assert (result["status"], result["cache"]["outcome"]) == ("success", outcome), result
        assert contents() in map(whole, modes)
    for mode in modes:
        project.build("-e", f"MODE={mode}", expect="hit")
        assert contents() == whole(mode)


def test_no_restore_leaves_the_checkout_as_it_is(bench):
    project = scripted(bench, "echo made > out")
    before = project.snapshot()
    project.build("--no-restore", expect="miss")
    assert project.snapshot() == before
    project.build(expect="hit")
    assert (project / "out").read_text() == "made\n"
