"""An agent's build gets git's answers, and nothing that the user keeps private."""

from tests.pipeline.admit.projects import MAIN, edit, said, text, value, writing
from tests.pipeline.admit.test_generated import BY_MAKE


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
