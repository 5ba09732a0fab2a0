"""Edit a project, build it, and hold the result against a clean build in another store."""

import itertools
import json
import re

_REFERENCES = itertools.count()


def outputs(result):
    assert len(result["artifacts"]) == result["artifact_count"]
    return {each["path"]: each["digest"] for each in result["artifacts"]}


def warnings(result):
    return sorted(
        (each["file"] or "", each["line"] or 0, each["column"] or 0, each["message"])
        for each in result["warnings"]
    )


def lay_out(bench, files, name="project"):
    project = bench.project(files, name)
    project.sources = set(files)
    return project


def built(bench, files, *args, env=None):
    project = lay_out(bench, files)
    assert project.build(*args, env=env, expect="miss")["cache"]["workspace"] == "empty"
    return project


def rebuild(project, edits, *args, status="success", workspace=None, env=None):
    """The build must miss, and give what a clean one gives."""
    project.write(edits)
    project.sources |= edits.keys()
    done = project.cachesvc("build", "--json", *args, env=env)
    result = json.loads(done.stdout)
    assert (result["status"], result["cache"]["outcome"]) == (status, "miss"), result
    if workspace:
        assert result["cache"]["workspace"] == workspace, done.stderr
    # A copy leaves out the outputs, which only this store knows to be no sources.
    sources = {name: (project / name).read_bytes() for name in project.sources}
    # All tests share this store, which spares identifying the tools and analyzing again.
    store = {"CACHESVC_DIR": str(project.bench.path.parent / "reference-store")}
    copy = project.bench.project(sources, f"reference{next(_REFERENCES)}")
    clean = copy.build("--clean", *args, env=(env or {}) | store)
    assert clean["status"] == status, clean
    assert outputs(result) == outputs(clean)
    if status == "success":
        assert warnings(result) == warnings(clean)
    return result


def compiled(project):
    """The sources that the latest build's log shows being compiled."""
    lines = project.cachesvc("log").stdout.splitlines()
    shown = " ".join(line for line in lines if re.search(r" -c |(Building|Compiling) C", line))
    return set(re.findall(r"([a-z0-9]+\.c)\b", shown))
