"""The CI recipes: checked by actionlint, and their commands run against a real remote."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.remote.servers import CONDA
from tests.remote.team import FILES, pulled
from tests.workbench import CACHESVC

pytestmark = pytest.mark.heavy

RECIPES = Path(__file__).parents[2] / "examples/ci"
ACTION = yaml.safe_load((RECIPES / "github/action.yml").read_text())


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
    subprocess.run(["bash", "-ec", script], cwd=clone.path, env=env, check=True)


@pytest.mark.parametrize("has_key", [True, False])
def test_the_action_pushes_only_with_a_key(team, clone, has_key):
    (team.path / "cachesvc").symlink_to(sys.prefix)
    variables = {
        "CACHESVC_SIGNING_KEY": team.secret * has_key,
        "REFS": "origin/*",
        "BASE": "origin/main",
        "RUNNER_TEMP": str(team.path),
        "GITHUB_STEP_SUMMARY": str(team.path / "summary"),
    }
    run(clone, ACTION["runs"]["steps"][-1]["run"], variables)
    assert "+3 B" in (team.path / "summary").read_text()
    team.member().build(expect="hit" if has_key else "miss")


def test_the_gitlab_jobs_run(team, clone):
    jobs = yaml.safe_load((RECIPES / "gitlab-ci.yml").read_text())
    branches = {"CI_DEFAULT_BRANCH": "main", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main"}
    for name, secret in (("merge-request", ""), ("prewarm", team.secret)):
        script = "\n".join(jobs[name]["script"]).replace("/opt/cachesvc/bin/cachesvc", CACHESVC)
        run(clone, script, branches | {"CACHESVC_SIGNING_KEY": secret})
    assert (clone / "cachesvc.md").read_text().count("+3 B") >= 2
    pulled(team.member(FILES | {"in": "longer"}))
