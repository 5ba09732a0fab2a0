"""`cachesvc prewarm` fills the cache and touches neither the checkout nor its repository."""

import pytest

from tests.remote.mocks import serving
from tests.service import submodules
from tests.workbench import Project

pytestmark = pytest.mark.heavy

FILES = {"Makefile": "out:\n\tcat in $(MORE) > out\n", "in": "one"}


def stamps(project):
    statuses = {path: path.lstat() for path in (project.path, *project.path.rglob("*"))}
    return {path: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in statuses.items()}


def prewarm(project, *arguments, env=None):
    before = stamps(project)
    done = project.cachesvc("prewarm", *arguments, env=env)
    assert stamps(project) == before
    assert done.returncode == 0, done


@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
def test_prewarmed_refs_hit_once_they_are_checked_out(bench, hashing):
    project = bench.project(FILES)
    project.git("init", "-q", "-b", "main", f"--object-format={hashing}")
    project.commit()
    project.git("tag", "-am", "first", "v1")
    project.write({"in": "two"})
    project.commit()
    project.write({"in": "not committed"})
    prewarm(project, "--ref", "v1", "--ref", "main")
    for ref, text in (("v1", "one"), ("main", "two")):
        project.git("checkout", "-qf", ref)
        project.build(expect="hit")
        assert (project / "out").read_text() == text


def test_with_no_ref_the_checkout_is_built_as_it_is(bench):
    project = bench.project(FILES)
    prewarm(project)
    project.build(expect="hit")
    assert (project / "out").read_text() == "one"


def test_a_ref_has_the_tree_that_git_would_check_out(bench):
    files = {".gitattributes": "in eol=crlf\nkept export-ignore\n", "in": "one\n", "kept": "two"}
    project = bench.project(FILES | files)
    (project / "link").symlink_to("kept")
    project.commit()
    project.write({".gitignore": "kept\n"})
    project.commit()
    prewarm(project, "--ref", "HEAD", "-e", "MORE=link")
    project.git("clone", "-q", ".", "../clone")
    clone = Project(bench, bench.path / "clone")
    clone.build("-e", "MORE=link", expect="hit")
    assert (clone / "out").read_bytes() == b"one\r\ntwo"


def test_a_submodule_is_built_at_the_commit_that_the_ref_names(bench):
    library = bench.project({"part": " old"}, "library")
    library.commit()
    project = bench.project(FILES)
    project.commit()
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", "../library", "lib")
    project.commit()
    inner = Project(bench, project / "lib")
    inner.write({"part": " new"})
    inner.commit()
    project.commit()
    prewarm(project, "--ref", "HEAD~", "-e", "MORE=lib/part")
    project.git("checkout", "-q", "--recurse-submodules", "HEAD~")
    project.build("-e", "MORE=lib/part", expect="hit")
    assert (project / "out").read_text() == "one old"


def test_a_commit_that_a_submodule_lacks_is_fetched_and_its_own_submodules_are_kept(bench):
    origin, clone = submodules.upstream(bench), bench.project({}, "clone")
    clone.git("clone", "-q", str(origin.path), ".")
    clone.git("submodule", "update", "-q", "--init", "--recursive")
    library = Project(bench, bench.path / "library")
    library.write({"part": "newer "})
    library.commit()
    origin.git("submodule", "update", "-q", "--remote", "lib")
    origin.git("commit", "-qam", "Update")
    clone.git("fetch", "-q", "--no-recurse-submodules")
    library.path.rename(away := bench.path / "away")
    assert "The submodule lib lacks commit" in clone.cachesvc("prewarm", "--ref=origin/main").stdout
    away.rename(library.path)
    prewarm(clone, "--ref=origin/main")
    clone.git("merge", "-q", "origin/main")
    clone.git("submodule", "update", "-q", "--recursive")
    clone.build(expect="hit")
    assert (clone / "out").read_text() == "newer leaf "


def test_a_refs_new_submodule_is_fetched_with_the_checkouts_credentials_if_it_wants_all(bench):
    def files(request, _):
        path = library / ".git" / request.path.partition("?")[0].removeprefix("/library/")
        if request.headers.get("Authorization") != "Basic planted":
            return 403, b"", {}
        return (200, path.read_bytes(), {}) if path.is_file() else (404, b"", {})

    library, project = bench.project({"part": " two"}, "library"), bench.project(FILES)
    library.commit()
    library.git("update-server-info")
    project.commit()
    project.git("checkout", "-qb", "topic")
    project.write({".gitmodules": '[submodule "a.b"]\r\n\tpath = lib\r\n\turl = ../library\r\n'})
    project.git("add", ".gitmodules")
    pinned = f"160000,{library.git('rev-parse', 'HEAD')},lib"
    project.git("update-index", "--add", "--cacheinfo", pinned)
    project.git("commit", "-qm", "Add a library")
    project.git("checkout", "-q", "main")
    with serving(files) as server:
        project.git("remote", "add", "origin", f"{server.url}/project")
        project.git("config", f"http.{server.url}/.extraheader", "Authorization: Basic planted")
        done = project.cachesvc("prewarm", "--ref=topic")
        assert ("The submodule lib is empty" in done.stdout, server.seen) == (True, [])
        project.git("config", "submodule.active", ".")
        prewarm(project, "--ref=topic", "-e", "MORE=lib/part")


def test_an_empty_submodule_gets_a_note_whether_the_build_fails_or_not(bench):
    origin, clone = submodules.upstream(bench), bench.project({}, "clone")
    clone.git("clone", "-q", str(origin.path), ".")
    assert "The submodule lib is empty" in " ".join(clone.build()["notes"])
    clone.git("submodule", "update", "-q", "--init")
    notes = clone.build("--", "touch", "out", expect="miss")["notes"]
    assert "The submodule lib/inner is empty" in " ".join(notes)
    clone.git("submodule", "update", "-q", "--init", "--recursive")
    assert clone.build(expect="miss")["notes"] == []


def test_all_targets_are_built_unless_some_are_named(bench):
    config = "".join(f'[targets.{name}]\ncommand = "cp in {name}"\n' for name in "abc")
    project = bench.project({"part/in": "one", "part/cachesvc.toml": config})
    project.commit()
    prewarm(project, "-C", "part", "--ref", "main", "-t", "a")
    assert project.json("stats")["entries"] == 1
    prewarm(project, "-C", "part", "--ref", "main")
    for name in "abc":
        project.build("-C", "part", "-t", name, expect="hit")
        assert (project / "part" / name).read_text() == "one"


@pytest.mark.parametrize("inherited", [False, True], ids=["named", "inherited"])
def test_a_path_into_the_checkout_means_the_refs_own_file(bench, inherited):
    project = bench.project({"Makefile": "out:\n\tcat $(CFLAGS) > out\n", "in": "one"})
    project.commit()
    env = {"CFLAGS": str(project / "in")} if inherited else {}
    named = () if inherited else ("-e", f"CFLAGS={project / 'in'}")
    prewarm(project, "--ref", "main", *named, env=env)
    project.build(*named, env=env, expect="hit")
    assert (project / "out").read_text() == "one"


def test_an_unknown_ref_is_named_and_the_others_are_still_built(bench):
    project = bench.project(FILES)
    project.commit()
    done = project.cachesvc("prewarm", "--ref", "mian", "--ref", "main")
    assert done.returncode == 125
    assert "mian" in done.stdout + done.stderr
    project.build(expect="hit")


def test_a_ref_needs_a_repository(bench):
    done = bench.project(FILES).cachesvc("prewarm", "--ref", "main")
    assert done.returncode == 125
    assert "not in a git repository" in done.stdout + done.stderr
