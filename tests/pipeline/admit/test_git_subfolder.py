"""git answers as it does for the user when the project's root lies below the repository's top."""

import pytest

from tests.pipeline.admit.projects import said, text, worktree, writing
from tests.pipeline.admit.test_git import DESCRIBE, SLOWLY, assert_as_native
from tests.workbench import Project

pytestmark = pytest.mark.heavy


def nested(bench, command):
    outer = bench.project({"README": "one", ".gitignore": "out\n"})
    files = writing(command) | {"cachesvc.toml": "", ".gitignore": "", "file": "one\n"}
    project = bench.project(files, "project/sub")
    outer.commit()
    outer.git("tag", "v1")
    outer.write({"README": "two"})
    outer.commit()
    return outer, project


def assert_bound(project, *args):
    (note,) = project.build(*args)["notes"]
    assert "in a subfolder of the repository" in note
    assert text(project) == project.run("sh", "script").strip()


def test_a_build_that_names_no_path_is_shared(bench):
    outer, project = nested(bench, f"{DESCRIBE}; git log -n 1 --format=%h; git rev-parse HEAD")
    assert_as_native(project)
    assert_as_native(Project(bench, worktree(outer).path / "sub"), expect="hit")
    outer.write({"README": "three"})
    assert_as_native(project)


def test_an_edited_file_is_not_taken_for_its_namesake_in_the_subfolder(bench):
    outer, project = nested(bench, DESCRIBE)
    project.write({"README": "two"})
    outer.commit()
    outer.write({"README": "three"})
    assert_as_native(project)


@pytest.mark.parametrize(
    "command",
    [
        "git ls-files; git ls-files --full-name ..; git rev-parse --show-prefix --show-toplevel",
        "git log --format=%H -- .; git log --format=%H file; git show HEAD:./file",
        "git status --porcelain; git diff; git diff --stat --relative",
        f"cd .. && {DESCRIBE}",
        "cd .. && git --git-dir $PWD/.git rev-parse --show-prefix HEAD",  # as setuptools-scm does
        "test -e ../.git && echo found",
        f"cp file /tmp/$$; cat /tmp/$$ > file; rm /tmp/$$; {DESCRIBE}",
    ],
)
def test_paths_are_those_of_the_repository(bench, command):
    _, project = nested(bench, command)
    assert_bound(project)
    project.write({"file": "two\n", "new": ""})
    assert_bound(project)


def test_a_step_that_took_the_wrong_top_is_not_reused(bench):
    _, project = nested(bench, f"{SLOWLY}; git rev-parse --show-prefix")
    assert_bound(project)
    assert_bound(project, "--", "make", "out")


def test_changes_beyond_the_root_are_named_with_a_cure(bench):
    outer, project = nested(bench, "git status --porcelain")
    assert_bound(project)
    outer.write({"stray": ""})
    assert "untracked stray" in said(project.build(expect="hit"))
    outer.commit()
    outer.write({"README": "three"})
    assert str(outer / "README") in said(project.build(expect="miss"))
    assert_bound(project, "--mount", str(outer / "README"))


def test_a_prewarmed_ref_has_the_same_paths(bench):
    _, project = nested(bench, "git rev-parse --show-prefix; git log --format=%H -- .")
    assert project.cachesvc("prewarm", "--ref", "HEAD").returncode == 0
    project.build(expect="hit")
    assert text(project) == project.run("sh", "script")
