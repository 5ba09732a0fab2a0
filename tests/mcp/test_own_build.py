"""An agent's build gets git's answers, and nothing that the user keeps private."""

import itertools
import subprocess
from hashlib import sha1

import pytest

from tests.pipeline.admit.projects import MAIN, edit, said, text, value, writing
from tests.pipeline.admit.test_generated import BY_MAKE
from tests.pipeline.admit.test_git import EVERY_OBJECT
from tests.workbench import Project

pytestmark = pytest.mark.heavy


def test_an_ignored_file_is_named_and_not_shown(agent, new_project):
    project = new_project(writing("cat .env || echo none") | {".gitignore": "out\n.env\n"})
    project.write({".env": "secret"})
    project.build(expect="miss")
    assert text(project) == "secret"
    assert 'include = ["/.env"]' in said(agent.build("miss", cwd=project.name))
    assert text(project) == "none"


def test_an_edited_file_is_named_and_not_replaced(agent, new_project):
    project = new_project(BY_MAKE | {"main.c": MAIN, "v.def.h": value(1), ".gitignore": "v.h\n"})
    agent.build("miss", cwd=project.name)
    edit(project, {"v.h": value(7)})
    assert 'include = ["/v.h"]' in said(agent.build("hit", cwd=project.name))
    assert (project / "v.h").read_text() == value(7)


def test_git_answers_only_for_the_checkouts_own_repository(agent, new_project, shared):
    project = new_project(writing("git log --format=%s || echo none"))
    project.commit()
    agent.build("miss", cwd=project.name)
    assert text(project) == "change"
    private = shared.project({"file": ""}, f"private-{project.name}")
    private.commit()
    pointing = new_project(writing("git log --format=%s || echo  none"))
    pointing.write({".git": f"gitdir: {private / '.git'}\n"})
    assert "git data (.git), which is not visible" in said(agent.build("miss", cwd=pointing.name))
    assert text(pointing) == "none"


@pytest.mark.parametrize(("is_packed", "include"), [(False, []), (True, []), (False, [".git"])])
def test_what_was_stashed_or_once_staged_is_not_lent(agent, new_project, is_packed, include):
    project = new_project(writing(f"{EVERY_OBJECT} # {is_packed}") | {".gitignore": "out\n.env\n"})
    project.write({"cachesvc.toml": f"include = {include}\n"})
    project.commit()
    project.write({".env": "secret one"})
    project.git("add", "-f", ".env")
    project.git("reset", "-q")
    project.write({".env": "secret two"})
    project.git("stash", "--all")
    project.write({"new": "staged"})
    project.git("add", "new")
    if is_packed:
        project.git("gc", "-q")
    project.build(expect="miss")
    assert b"secret two" in (project / "out").read_bytes()
    agent.build("miss", cwd=project.name)
    assert b"staged" in (project / "out").read_bytes()
    assert b"secret" not in (project / "out").read_bytes()


def test_a_commit_that_was_taken_back_is_no_longer_lent(agent, new_project):
    project = new_project(writing(EVERY_OBJECT) | {".gitignore": "out\n.env\n", ".env": "secret"})
    project.commit()
    project.git("add", "-f", ".env")
    project.commit()
    agent.build("miss", cwd=project.name)
    assert b"secret" in (project / "out").read_bytes()
    project.git("reset", "-q", "HEAD~")
    agent.build("miss", cwd=project.name)
    assert b"secret" not in (project / "out").read_bytes()


def test_a_hash_is_as_long_as_the_users_and_the_entry_is_shared(agent, new_project):
    project = new_project(writing("git describe --always; git describe --always --abbrev=4"))
    project.commit()
    start = project.git("rev-parse", "HEAD")[:4]
    blobs = (b"%d" % number for number in itertools.count())
    alike = next(b for b in blobs if sha1(b"blob %d\0%b" % (len(b), b)).hexdigest()[:4] == start)
    unreachable = [alike, *(b"x%d" % number for number in range(1 << 14))]  # makes 8 the default
    stream = b"".join(b"blob\ndata %d\n%b\n" % (len(each), each) for each in unreachable)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=project.path, input=stream, check=True)
    agent.build("miss", cwd=project.name)
    assert text(project) == project.run("sh", "script")
    assert [len(each) > n for each, n in zip(text(project).split(), (7, 4), strict=True)] == [1, 1]
    project.build(expect="hit")


def test_a_commit_of_another_branch_can_be_named_by_its_hash(agent, new_project):
    project = new_project({"file": ""})
    project.commit()
    other = project.git("commit-tree", "-m", "Aside", "HEAD^{tree}")
    project.git("branch", "side", other)
    project.write(writing(f"git log --format=%s {other} || true"))
    agent.build("miss", cwd=project.name)
    assert text(project) == "Aside"


@pytest.mark.parametrize(
    "making",
    [
        "clone -q --depth 1 file://{0} {0}-2",
        "clone -q --filter=blob:none file://{0} {0}-2",
        "clone -q --filter=tree:0 file://{0} {0}-2",
        "worktree add -q {0}-2",
    ],
)
def test_each_kind_of_checkout_is_lent_its_history(agent, new_project, making):
    project = new_project(writing(f"git describe --always --dirty; git log --format=%s # {making}"))
    project.commit()
    project.git("tag", "-am", "One", "v1")
    project.write({"file": "two"})
    project.commit()
    project.git("config", "uploadpack.allowFilter", "true")
    project.git(*making.format(project.path).split())
    other = Project(project.bench, project.path.with_name(f"{project.name}-2"))
    assert agent.build("miss", cwd=other.path.name)["notes"] == []
    assert text(other) == other.run("sh", "script")


def test_a_stash_cannot_be_built_as_a_ref(agent, new_project):
    project = new_project(writing("echo") | {".gitignore": "out\n.env\n", ".env": "secret"})
    project.commit()
    project.git("stash", "--all")
    built = agent.build("miss", cwd=project.name)["build_id"]
    refusal = agent.call("size_report", build_id=built, against="stash^3")["error"]
    assert "may hold ignored files" in refusal["message"]
