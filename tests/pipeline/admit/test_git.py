"""A build that asks git gets the checkout's answers, and rests on little else."""

import pytest

from tests.pipeline.admit.projects import committed, text, worktree, writing
from tests.workbench import Project

pytestmark = pytest.mark.heavy

DESCRIBE = "git describe --tags --dirty"
EVERY_OBJECT = "git cat-file --batch-all-objects --batch"
SLOWLY = "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done"  # so that its Step is stored


def tagged(bench, command=DESCRIBE, more=None):
    project = committed(bench, writing(command) | {"README": "one"} | (more or {}))
    project.git("tag", "v1")
    return project


def assert_as_native(project, *args, expect="miss"):
    assert project.build(*args, expect=expect)["notes"] == []
    assert text(project) == project.run("sh", "script")


def test_the_version_follows_edits_commits_and_tags(bench):
    project = tagged(bench)
    assert_as_native(project)
    project.write({"README": "two"})
    assert_as_native(project)
    assert text(project) == "v1-dirty"
    project.commit()
    assert_as_native(project)
    project.git("tag", "-am", "Two", "v2")
    assert_as_native(project)


def test_a_branch_a_repack_a_worktree_and_a_clone_are_hits(bench):
    project = tagged(bench, f"{DESCRIBE}; find . -name README | git check-attr --stdin text")
    project.build(expect="miss")
    project.git("branch", "other-branch")
    project.git("gc", "-q")
    assert_as_native(project, expect="hit")
    assert_as_native(worktree(project), expect="hit")
    project.git("clone", "-q", ".", "../clone")
    assert_as_native(Project(bench, bench.path / "clone"), expect="hit")


@pytest.mark.parametrize(
    "command",
    [
        "git rev-parse --abbrev-ref HEAD",
        "git branch --list",
        "git rev-list --count side..HEAD",
        "cat .git/HEAD",
        "git config --get remote.origin.url",
        "git diff-index --quiet HEAD -- && echo clean; git log -1 --format=%H%ct; git ls-files",
    ],
)
def test_other_questions_get_the_native_answers(bench, command):
    project = tagged(bench, command)
    project.git("branch", "side")
    project.git("remote", "add", "origin", "https://example.org/a.git")
    assert_as_native(project)


@pytest.mark.parametrize(
    "command",
    [
        "git tag",
        "git describe --contains HEAD",
        "git rev-list --count HEAD..later || true",
        "git log --tags --format=%s",
        "grep refs/tags .git/packed-refs",
    ],
)
def test_a_tag_beyond_the_history_is_shown_if_it_is_asked_for(bench, command):
    project = committed(bench, writing(command))
    project.git(
        "tag", "later", project.git("commit-tree", "-p", "HEAD", "-m", "Two", "HEAD^{tree}")
    )
    project.git("pack-refs")
    assert_as_native(project)
    project.git("branch", "side")
    project.build(expect="hit")


def test_what_is_asked_only_of_a_detached_head_is_not_keyed(bench):
    project = tagged(bench, "git symbolic-ref -q HEAD || git branch --contains")
    assert_as_native(project)
    project.git("branch", "side")
    project.build(expect="hit")


def test_the_branch_is_keyed_only_if_it_is_asked_for(bench):
    project = tagged(bench, "git symbolic-ref --short HEAD")
    assert_as_native(project)
    project.git("branch", "side")
    project.build(expect="hit")
    assert_as_native(worktree(project))


def test_no_credential_or_hook_is_shown(bench):
    project = tagged(bench, "git remote -v; git config --list; ls .git")
    project.git("remote", "add", "origin", "https://me:secret@example.org/a.git")
    project.git("config", "http.extraHeader", "Authorization: secret")
    project.build(expect="miss")
    assert "example.org" in text(project)
    assert "secret" not in text(project)
    assert "hooks" not in text(project)


def test_a_submodule_has_a_version_of_its_own(bench):
    inner = committed(bench, {"file": "one"}, "inner")
    inner.git("tag", "inner-1")
    project = tagged(bench, f"{DESCRIBE}; cd sub && {DESCRIBE}")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", "../inner", "sub")
    project.commit()
    assert_as_native(project)
    project.write({"sub/file": "two"})
    assert_as_native(project)
    assert text(project).count("-dirty") == 2
    project.write({"script": "git submodule -q update --init; git submodule status\n"})
    assert_as_native(project)


def test_a_prewarmed_ref_has_its_own_version(bench):
    project = tagged(bench)
    project.write({"README": "two"})
    project.commit()
    assert project.cachesvc("prewarm", "--ref", "v1").returncode == 0
    project.git("checkout", "-q", "v1")
    assert_as_native(project, expect="hit")


def test_a_build_that_only_looks_for_git_gets_no_note_and_hits_after_a_commit(bench):
    project = tagged(bench, "test -e .git && echo git")
    assert_as_native(project)
    project.write({"README": "two"})
    project.commit()
    assert_as_native(project, expect="hit")


@pytest.mark.parametrize(("ref", "name"), [("main",) * 2, ("origin/a/b", "a/b"), ("v1",) * 2])
def test_a_prewarmed_branch_is_built_as_on_that_branch(bench, ref, name):
    project = tagged(bench, "git rev-parse --abbrev-ref HEAD")
    project.git("branch", "a/b")
    project.git("clone", "-q", ".", "../clone")
    clone = Project(bench, bench.path / "clone")
    assert clone.cachesvc("prewarm", "--ref", ref).returncode == 0
    clone.git("checkout", "-q", name)
    assert_as_native(clone, expect="hit")


def test_git_sees_what_the_build_changes(bench):
    ask = "git diff-index --quiet HEAD -- && echo clean || echo dirty"
    project = tagged(bench, f"{ask}; echo two > README; {ask}")
    project.build(expect="miss")
    assert text(project).split() == ["clean", "dirty"]


@pytest.mark.parametrize("is_there_at_first", [True, False])
@pytest.mark.parametrize(
    ("ask", "name"), [("git rev-parse -q --verify ", "side"), ("cat .git/refs/heads/", "fix/one")]
)
def test_a_step_that_missed_a_branch_does_not_hide_it(bench, ask, name, is_there_at_first):
    project = tagged(bench, f"{SLOWLY}; {ask}{name} 2>/dev/null || echo none")
    project.write({"Makefile": "all:\n\tsh script > out\nagain:\n\tsh script > out\n"})
    if is_there_at_first:
        project.git("branch", name)
    assert_as_native(project)
    project.git("branch", "-f", name)
    project.build("--", "make", "again")
    assert text(project) == project.run("git", "rev-parse", name)


def test_a_replayed_step_asks_for_no_more_than_it_did(bench):
    project = tagged(bench, f"{SLOWLY}; git describe --tags")
    assert_as_native(project)
    project.write({"Makefile": "again:\n\tsh script > out\n"})
    assert project.build(expect="miss")["cache"]["steps"]["reused"]
    other = worktree(project)
    other.write({"Makefile": "again:\n\tsh script > out\n"})
    assert_as_native(other, expect="hit")


def test_a_pipe_is_told_that_the_first_run_was_given_up(bench):
    project = committed(bench, writing("git rev-parse HEAD"))
    given_up, told, rest = project.cachesvc("build").stderr.partition("cachesvc: Starting again")
    assert "cachesvc: Running" in given_up
    assert (told + rest).startswith("cachesvc: Starting again, with git's data\n")
    assert "fatal" not in rest


def test_an_untraced_build_in_a_worktree_gets_git_by_including_it(bench):
    bench.config.write_text("trace = false\n")
    files = writing("git describe --tags") | {"cachesvc.toml": 'include = [".git"]\n'}
    other = worktree(committed(bench, files))
    for tag in ("v1", "v2"):
        other.git("commit", "--allow-empty", "-m", tag)
        other.git("tag", tag)
        other.build(expect="miss")
        assert text(other) == tag
