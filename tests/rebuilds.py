"""Edit a project, build it, and hold the result against a clean build in another store."""

import itertools
import json
import os
import shlex

_REFERENCES = itertools.count()


def outputs(result):
    assert len(result["artifacts"]) == result["artifact_count"]
    # compile_commands.json names the checkout that it was restored into.
    return {
        each["path"]: not each["path"].endswith("compile_commands.json") and each["digest"]
        for each in result["artifacts"]
    }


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
    """The build must miss, and give what a clean one gives. An edit of None removes a file.

    Gives the result with its Steps, as `show --steps` has it. `project.clean_log()` then gives the
    clean build's log.
    """
    for name in [name for name, content in edits.items() if content is None]:
        (project / name).unlink()
    project.write({name: content for name, content in edits.items() if content is not None})
    project.sources = {name for name in (*project.sources, *edits) if (project / name).exists()}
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
    project.clean_log = lambda: copy.cachesvc("log", env=store).stdout
    return last_build(project)


def last_build(project):
    return project.json("show", "--steps")


def programs(result, outcome="ran"):
    """The file names of the programs of the Steps with that outcome."""
    return {words[0] for words in _commands(result, outcome)}


def compiled(result):
    """The file names of the C sources for which a compiler ran."""
    compiles = (
        words
        for words in _commands(result, "ran")
        if words[0] in ("cc", "gcc", "clang") and "-c" in words
    )
    return {os.path.basename(word) for words in compiles for word in words if word.endswith(".c")}


def step(result, program):
    """The one Step of that program."""
    (found,) = (each for each in result["steps"] if _words(each)[0] == program)
    return found


def _commands(result, outcome):
    return [_words(each) for each in result["steps"] if each["outcome"] == outcome]


def _words(report):
    program, *arguments = shlex.split(report["command"])
    return os.path.basename(program), *arguments
