"""What git ignores by its config and info/exclude is no source, and a hit need not ask git."""

import os
import shutil
import time

import pytest

from cachesvc.model.errors import CachesvcError
from cachesvc.source import gitconfig
from cachesvc.source.digest import FINE_TICK_NS
from tests.source.checkouts import listed_by_git, sources_for_user
from tests.workbench import SYSTEM_PATH, Project

NAMES_ENV = "[core]\nexcludesFile = ~/patterns\n"
LISTS = {"Makefile": "list:\n\tls -A > list\n"}


@pytest.fixture
def project(bench):
    project = bench.project(LISTS)
    project.commit()
    project.write({".env": "secret", "../home/patterns": ".env\n", "../home/more": NAMES_ENV})
    return project


def settle():
    time.sleep(2 * FINE_TICK_NS / 1e9)


def has_env(project):
    """It leaves git's answer remembered, so the next call shows whether a change is noticed."""
    settle()
    found = sources_for_user(project)
    assert found == listed_by_git(project)
    return ".env" in found


def append(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".git/info/exclude", ".env"),
        ("../home/.config/git/ignore", ".env"),
        ("../home/.config/git/config", NAMES_ENV),
        ("../home/.gitconfig", NAMES_ENV),
        ("../home/.gitconfig", "[include]\npath = more"),
        ("../home/.gitconfig", '[includeIf "gitdir:project/"]\npath = ~/more'),
        (".git/config", NAMES_ENV),
        (".git/config", "[core]\nexcludesFile = ../home/patterns"),
        (".git/config", "[include]\npath = ../../home/more"),
    ],
)
def test_a_file_that_git_reads_counts_as_soon_as_it_is_written(project, file, text):
    assert has_env(project)
    append(project / file, text)
    assert not has_env(project)


@pytest.mark.parametrize(
    "variables",
    [
        {"GIT_CONFIG_GLOBAL": "{}/more"},
        {"GIT_CONFIG_SYSTEM": "{}/more"},
        {"XDG_CONFIG_HOME": "{}/xdg"},
        {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "include.path",
            "GIT_CONFIG_VALUE_0": "~/more",
        },
    ],
)
def test_gits_variables_count(bench, project, variables):
    project.write({"../home/xdg/git/ignore": ".env"})
    assert has_env(project)
    bench.env |= {name: text.format(bench.env["HOME"]) for name, text in variables.items()}
    assert not has_env(project)


def test_the_system_config_can_be_turned_off(bench, project):
    bench.env["GIT_CONFIG_SYSTEM"] = str(bench.path / "home/more")
    assert not has_env(project)
    bench.env["GIT_CONFIG_NOSYSTEM"] = "1"
    assert has_env(project)


@pytest.mark.parametrize("value", ["", "/dev/null", "absent", "."])
def test_the_last_setting_replaces_the_others_and_the_default(project, value):
    project.write({"../home/.gitconfig": NAMES_ENV, "../home/.config/git/ignore": ".env"})
    assert not has_env(project)
    project.git("config", "core.excludesFile", value)
    assert ".env" in sources_for_user(project)


def test_an_included_file_may_come_and_go(project):
    project.git("config", "--global", "include.path", "later")
    assert has_env(project)
    project.write({"../home/later": NAMES_ENV})
    assert not has_env(project)
    (project / "../home/later").unlink()
    assert has_env(project)


def test_an_include_follows_the_branch(project):
    project.git("config", "includeIf.onbranch:topic.path", "~/more")
    assert has_env(project)
    project.git("switch", "-qc", "topic")
    assert not has_env(project)


def test_a_tracked_file_is_a_source_all_the_same(project):
    project.commit()
    project.write({"../home/.gitconfig": NAMES_ENV, ".git/info/exclude": "*"})
    assert has_env(project)


def test_a_worktree_shares_info_exclude_and_may_have_its_own_config(bench, project):
    project.git("worktree", "add", "-q", "../second")
    project.git("config", "extensions.worktreeConfig", "true")
    second = Project(bench, bench.path / "second")
    second.write({".env": "", "notes": ""})
    project.write({".git/info/exclude": "notes"})
    assert has_env(second)
    second.git("config", "--worktree", "core.excludesFile", "~/patterns")
    assert (has_env(project), has_env(second)) == (True, False)


def test_a_submodule_has_its_own_rules_and_the_global_ones(bench, project):
    bench.project({"file": ""}, "library").commit()
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", "../library", "sub")
    project.write({".git/info/exclude": "outer", ".git/modules/sub/info/exclude": "/inner"})
    project.write(
        {"../home/.gitconfig": NAMES_ENV, "sub/.env": "", "sub/outer": "", "sub/inner": ""}
    )
    inside = {path for path in sources_for_user(project) if path.startswith("sub/")}
    assert inside == {"sub/file", "sub/outer"}
    assert listed_by_git(Project(bench, project / "sub")) == {"file", "outer"}


def test_a_root_below_the_top_gets_the_rules_from_above(bench, project):
    project.write({".git/info/exclude": "/part/notes", "../home/.gitconfig": NAMES_ENV})
    project.write({"part/notes": "", "part/.env": "", "part/file": ""})
    part = Project(bench, project / "part")
    assert sources_for_user(part) == listed_by_git(part) == {"file"}
    project.write({".git/info/exclude": "*"})
    assert sources_for_user(part) == {"file", "notes"}
    project.write({"../home/patterns": "*"})
    assert sources_for_user(part) == {"file", "notes", ".env"}


def test_the_global_file_does_not_apply_outside_a_repository(project):
    project.write({"../home/.gitconfig": NAMES_ENV})
    shutil.rmtree(project / ".git")
    assert ".env" in sources_for_user(project)


def test_a_worktree_that_lost_its_repository_keeps_the_global_file(project):
    shutil.rmtree(project / ".git")
    project.write({"../home/.gitconfig": NAMES_ENV, ".git": "gitdir: ../gone\n"})
    assert sources_for_user(project) == {"Makefile"}


def test_the_variables_of_a_hook_do_not_lead_to_another_repository(bench, project):
    project.git("config", "core.excludesFile", "~/patterns")
    bench.env |= dict.fromkeys(
        ("GIT_DIR", "GIT_COMMON_DIR", "GIT_CONFIG"), str(bench.path / "other")
    )
    assert ".env" not in sources_for_user(project)


def test_without_git_its_defaults_hold(bench, project):
    project.write({"../home/.gitconfig": NAMES_ENV, "../home/.config/git/ignore": "Make*\nnotes"})
    project.write({"notes": ""})
    settle()
    bench.env["PATH"] = str(bench.path)
    assert sources_for_user(project) == {"Makefile", ".env"}
    bench.env["PATH"] = SYSTEM_PATH
    assert not has_env(project)


def test_nothing_that_the_repository_names_is_run(bench, project):
    project.write({"git": f"#!/bin/sh\ntouch {bench.path}/ran\n"})
    for key in ("core.fsmonitor", "core.pager", "pager.config", "pager.version", "core.editor"):
        project.git("config", key, str(project / "git"))
    bench.env["PATH"] = f".:{SYSTEM_PATH}"
    project.json("build", "--dry-run")
    assert not (bench.path / "ran").exists()


@pytest.mark.parametrize("file", [".git/info/exclude", "../home/patterns"])
def test_a_fifo_holds_no_patterns_and_a_huge_file_is_refused(project, file):
    project.git("config", "core.excludesFile", "~/patterns")
    (project / file).unlink()
    os.mkfifo(project / file)
    assert "Makefile" in sources_for_user(project)
    (project / file).unlink()
    (project / file).touch()
    os.truncate(project / file, 1 << 36)
    with pytest.raises(CachesvcError, match="more than 8 MiB"):
        sources_for_user(project)


def test_a_config_that_includes_a_fifo_is_given_up(project, monkeypatch):
    monkeypatch.setattr(gitconfig, "TIMEOUT_SECONDS", 0.3)
    project.git("config", "include.path", "fifo")
    os.mkfifo(project / ".git/fifo")
    with pytest.raises(CachesvcError, match="still reading"):
        sources_for_user(project)


def test_a_config_that_multiplies_itself_is_given_up(project):
    project.write({".git/large": f"[a]\nb = {'c' * 100_000}\n"})
    append(project / ".git/config", "[include]\n" + "path = large\n" * 100_000)
    with pytest.raises(CachesvcError, match="more than 16 MiB"):
        sources_for_user(project)


def test_a_broken_config_is_an_error_that_names_it(project):
    append(project / ".git/config", "[broken")
    error = project.build()["error"]
    assert error["code"] == "bad_git_config"
    assert ".git/config" in error["message"]


def test_a_build_loses_sight_of_a_file_once_it_is_ignored(project):
    project.build(expect="miss")
    assert ".env" in (project / "list").read_text()
    project.git("config", "--global", "core.excludesFile", "~/patterns")
    project.build(expect="miss")
    assert ".env" not in (project / "list").read_text()


def test_a_hit_does_not_start_git(bench, project):
    log = bench.path / "calls"
    tools = bench.project({"git": f'#!/bin/sh\necho >> {log}\nexec /usr/bin/git "$@"\n'}, "tools")
    project.git("config", "--global", "core.excludesFile", "~/patterns")
    env = {"PATH": f"{tools.path}:{SYSTEM_PATH}"}
    settle()
    project.build(env=env, expect="miss")
    log.unlink()
    project.git("commit", "--allow-empty", "-qm", "the .git folder changes")
    done = project.cachesvc("build", env=env | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "Cache hit" in done.stdout + done.stderr
    assert not log.exists()
    assert "gitconfig" not in done.stderr
