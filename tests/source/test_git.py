"""git's index is read as git reads it, in each of its formats."""

import os

import pytest

from cachesvc.model.errors import CachesvcError
from cachesvc.source import git
from tests.workbench import Project

NAMES = ["a", "a.c", "b/c", "b/cd", "b-side", "d/" + "long" * 50, "e", "é", "x y\nz"]


def tracked(project):
    return os.fsdecode(git.read_tracked(str(project.path))).split("\0")


def repository(bench, hashing="sha1"):
    project = bench.project(dict.fromkeys(NAMES, ""))
    project.git("init", "-q", f"--object-format={hashing}")
    project.commit()
    return project


@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
@pytest.mark.parametrize("version", [2, 3, 4])
@pytest.mark.parametrize("split", [False, True], ids=["whole", "split"])
def test_every_format_gives_the_tracked_paths(bench, hashing, version, split):
    project = repository(bench, hashing)
    project.git("update-index", f"--index-version={version}")
    if split:
        project.git("config", "splitIndex.maxPercentChange", "100")
        project.git("update-index", "--split-index")
    project.write({"a": "edited", "added": "", "untracked": ""})
    project.git("add", "a")
    project.git("add", *(["--intent-to-add"] if version > 2 else []), "added")
    assert (project / ".git/index").read_bytes()[7] == version
    assert any((project / ".git").glob("sharedindex.*")) == split
    assert tracked(project) == sorted([*NAMES, "added"])


@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
def test_what_a_split_index_deletes_is_not_tracked(bench, hashing):
    project = bench.project({f"{number:03}": "" for number in range(700)})
    project.git("init", "-q", f"--object-format={hashing}")
    project.git("config", "splitIndex.maxPercentChange", "100")
    project.commit()
    project.git("update-index", "--split-index")
    # Single bits, whole words of ones and of zeros, a replacement, and a path that comes back.
    project.git("rm", "-q", "--cached", "000", "063", "064", "1*", "2*", "3*", "650")
    project.write({"001": "edited"})
    project.git("add", "001", "250")
    assert tracked(project) == project.git("ls-files").split()
    assert len(tracked(project)) == 397


def test_a_file_that_left_a_split_index_is_built_again(bench):
    project = bench.project({"Makefile": "out: in\n\tcp in out\n", "in": "1", "out": "1"})
    project.commit()
    project.git("config", "splitIndex.maxPercentChange", "100")
    project.git("update-index", "--split-index")
    project.git("rm", "-q", "--cached", "out")
    project.write({".gitignore": "out", "in": "2"})
    project.build(expect="miss")
    assert (project / "out").read_text() == "2"


def test_a_worktree_has_its_own_index_and_the_common_folder(bench):
    project = repository(bench, "sha256")
    project.git("worktree", "add", "-q", "../second")
    second = Project(bench, bench.path / "second")
    second.git("rm", "-q", "e")
    assert set(tracked(project)) - set(tracked(second)) == {"e"}
    assert git.find_top(str(second / "b")) == str(second.path)
    assert git.common_folder(str(second.path)) == str(project / ".git")


def test_a_folder_is_told_from_names_that_start_like_it(bench):
    top = str(repository(bench).path)
    paths = git.Tracked(top, git.read_tracked(top))
    assert [paths.has(f"{top}/{name}") for name in ("b/c", "b", "a.")] == [True, False, False]
    assert [paths.has_within(f"{top}/{name}") for name in ("b", "b-", "z")] == [True, False, False]


def test_a_new_repository_tracks_nothing(bench):
    project = bench.project()
    project.git("init", "-q")
    assert git.read_tracked(str(project.path)) == b""


@pytest.mark.parametrize("length", [0, 11, 100])
def test_an_index_that_was_cut_short_is_named(bench, length):
    project = repository(bench)
    os.truncate(project / ".git/index", length)
    with pytest.raises(CachesvcError, match=r"\.git/index"):
        tracked(project)
