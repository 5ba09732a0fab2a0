"""The CI recipes: checked by actionlint, and their commands run against a real remote."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.remote import github
from tests.remote.mocks import serving
from tests.remote.servers import CONDA
from tests.remote.team import FILES, pulled
from tests.service import submodules
from tests.workbench import CACHESVC

pytestmark = pytest.mark.heavy

RECIPES = Path(__file__).parents[2] / "examples/ci"
ACTION = yaml.safe_load((RECIPES / "github/action.yml").read_text())
INPUTS = ACTION["inputs"]


def test_actionlint_accepts_the_workflow_and_the_actions_steps(bench):
    workflow = (RECIPES / "github/workflow.yml").read_text()
    # actionlint reads only the inputs of an action, so its steps are also given as a workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-24.04", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    local = workflow.replace("OWNER/cachesvc/examples/ci/github@COMMIT", "./action")
    project = bench.project(
        {".github/workflows/use.yml": local, ".github/workflows/steps.yml": yaml.dump(steps)}
    )
    shutil.copytree(RECIPES / "github", project / "action")
    project.commit()

    def lint():
        return subprocess.run([CONDA / "actionlint"], cwd=project.path, capture_output=True)

    assert (lint().returncode, lint().stdout) == (0, b"")
    project.write({".github/workflows/use.yml": local.replace("trusted-keys:", "trusted:")})
    assert lint().returncode == 1


@pytest.fixture
def clone(team):
    origin = team.member()
    origin.commit()
    origin.git("checkout", "-qb", "topic")
    origin.write({"in": "longer"})
    origin.commit()
    clone = team.member({})
    clone.git("clone", "-q", str(origin.path), ".")
    return clone


def run(clone, script, variables):
    env = clone.bench.env | variables
    argv = ["bash", "-eo", "pipefail", "-c", script]
    return subprocess.run(argv, cwd=clone.path, env=env, text=True, stdout=subprocess.PIPE)


class Job:
    """The action's steps after the first, which installs, as GitHub's runner would run them."""

    def __init__(self, team, clone, api_url="", fork=False):
        self.clone, self.folder = clone, team.path
        (team.path / "cachesvc").symlink_to(sys.prefix)
        head = {"sha": "c0ffee", "repo": {"full_name": "other/app" if fork else "team/app"}}
        (team.path / "event").write_text(json.dumps({"pull_request": {"number": 7, "head": head}}))
        self.context = {f"inputs.{name}": each.get("default") for name, each in INPUTS.items()}
        self.context |= {"inputs.remote": team.url, "inputs.trusted-keys": team.public}
        self.context |= {"inputs.base": "origin/main", "github.token": github.TOKEN}
        self.context |= {"github.event.repository.default_branch": "main"}
        self.variables = {
            "RUNNER_TEMP": str(team.path),
            "GITHUB_STEP_SUMMARY": str(team.path / "summary"),
            "GITHUB_ACTION_PATH": str(RECIPES / "github"),
            "GITHUB_EVENT_PATH": str(team.path / "event"),
            "GITHUB_API_URL": api_url,
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_REPOSITORY": "team/app",
            "GITHUB_RUN_ID": "12",
        }

    def step(self, name, **inputs):
        context = self.context | {f"inputs.{k.replace('_', '-')}": v for k, v in inputs.items()}

        def value(text):
            return re.sub(r"\$\{\{ (.*?) }}", lambda found: value(context[found[1]]), text)

        (step,) = (each for each in ACTION["runs"]["steps"] if each["name"] == name)
        variables = {key: value(text) for key, text in step["env"].items()}
        return run(self.clone, step["run"], self.variables | variables)

    def comment(self, summary=None, **inputs):
        if summary is not None:
            (self.folder / "cachesvc.md").write_text(summary)
        done = self.step("Comment", **inputs)
        assert done.returncode == 0
        return done.stdout


@pytest.mark.parametrize("has_key", [True, False])
def test_the_action_pushes_only_with_a_key(team, clone, has_key):
    done = Job(team, clone).step("Pre-warm", refs="origin/*", signing_key=team.secret * has_key)
    assert done.returncode == 0
    assert "+3 B" in (team.path / "summary").read_text()
    assert clone.git("symbolic-ref", "refs/remotes/origin/HEAD") == "refs/remotes/origin/main"
    team.member().build(expect="hit" if has_key else "miss")


def test_one_comment_follows_the_pull_request_and_no_other_is_touched(team, clone):
    with serving(api := github.Comments()) as server:
        job = Job(team, clone, server.url)
        api.add("someone", "<!-- cachesvc: size -->\nA copy of the mark.")
        for _ in range(100):
            api.add(github.BOT, "Another tool quotes <!-- cachesvc: size -->")
        api.add(None, "From a deleted account.")
        others = [*map(dict, api.comments)]
        assert (job.step("Pre-warm").returncode, job.comment()) == (0, "")
        (first,) = map(dict, api.comments[len(others) :])
        assert "+3 B" in first["body"] and "c0ffee" in first["body"]

        api.add(github.BOT, first["body"])  # as a rival run would
        clone.write({"Makefile": "out:\n\t@echo '`@team <img src=x>' >&2; false\n"})
        assert job.step("Pre-warm", targets="`@team|$(id)").returncode != 0
        assert job.comment() == ""
        *rest, second = api.comments
        assert (rest, second["id"]) == (others, first["id"])
        assert "+3 B" not in second["body"] and "@team" in second["body"]
        assert "@team" not in re.sub(r"(`+).*?\1", "", second["body"])
        assert (team.path / "cachesvc.md").read_text() in (team.path / "summary").read_text()

        job.comment("Of another job.\n", comment="--> arm")
        assert api.comments[:-1] == [*others, second]
        assert api.comments[-1]["body"].partition("\n")[0].count("-->") == 1


def test_a_long_summary_is_cut_between_its_parts(team):
    part = "<details><summary>\n\n`" + "\u00e9@x" * 900 + "`\n\n</summary>\n\n</details>\n\n"
    with serving(api := github.Comments()) as server:
        assert Job(team, team.member(), server.url).comment(part * 50) == ""
    body = api.comments[0]["body"]
    assert body.count(part) == body.count("<details>") > 10
    assert "too long" in body and body.endswith("/team/app/actions/runs/12).\n")


@pytest.mark.parametrize(
    ("fork", "status", "words"),
    [
        (True, 403, "::notice::No size comment was written: a pull request from a fork"),
        (False, 403, "Give it `pull-requests: write`"),
        (False, 502, "::warning::No size comment was written: GitHub answered 502"),
    ],
)
def test_a_refused_comment_is_explained_and_fails_no_job(team, fork, status, words):
    with serving(github.Comments(refusal=status)) as server:
        assert words in Job(team, team.member(), server.url, fork).comment()


def test_the_gitlab_jobs_run(team, clone):
    jobs = yaml.safe_load((RECIPES / "gitlab-ci.yml").read_text())
    branches = {"CI_DEFAULT_BRANCH": "main", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main"}
    for name, secret in (("merge-request", ""), ("prewarm", team.secret)):
        script = "\n".join(jobs[name]["script"]).replace("/opt/cachesvc/bin/cachesvc", CACHESVC)
        assert run(clone, script, branches | {"CACHESVC_SIGNING_KEY": secret}).returncode == 0
    assert clone.git("symbolic-ref", "refs/remotes/origin/HEAD") == "refs/remotes/origin/main"
    assert (clone / "cachesvc.md").read_text().count("+3 B") >= 2
    pulled(team.member(FILES | {"in": "longer"}))


@pytest.mark.parametrize("recipe", ["github", "gitlab"])
def test_the_recipes_build_every_ref_of_a_repository_with_submodules(team, recipe):
    """The checkout has one branch's submodules. The other branch has one more, with its own."""
    ci = team.member({})
    origin = submodules.upstream(ci.bench)
    if recipe == "github":
        jobs = yaml.safe_load((RECIPES / "github/workflow.yml").read_text())["jobs"].values()
        assert {job["steps"][0]["with"]["submodules"] for job in jobs} == {"recursive"}
    ci.git("clone", "-q", str(origin.path), ".")
    ci.git("submodule", "update", "-q", "--init", "--recursive")
    if recipe == "github":
        done = Job(team, ci).step("Pre-warm", refs="origin/*", signing_key=team.secret)
    else:
        jobs = yaml.safe_load((RECIPES / "gitlab-ci.yml").read_text())
        assert jobs[".cachesvc"]["variables"]["GIT_SUBMODULE_STRATEGY"] == "recursive"
        lines = [line for line in jobs[".cachesvc"]["before_script"] if line.startswith("git ")]
        script = "\n".join(lines + jobs["prewarm"]["script"])
        variables = {"CI_DEFAULT_BRANCH": "main", "CACHESVC_SIGNING_KEY": team.secret}
        done = run(ci, script.replace("/opt/cachesvc/bin/cachesvc", CACHESVC), variables)
    assert done.returncode == 0, done.stdout
    reader = team.member({})
    submodules.allow_files(reader.bench)
    reader.git("clone", "-q", "--recurse-submodules", "-b", "topic", str(origin.path), ".")
    pulled(reader)
    assert (reader / "out").read_text() == "leaf leaf "
