import mmap
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cachesvc.model.request import Request
from cachesvc.service import Service
from cachesvc.source import hashing, watch
from cachesvc.source.scanner import Scanner
from cachesvc.source.selection import Selection
from cachesvc.store.index import open_index
from cachesvc.store.stamps import Stamps


class Watched:
    def __init__(self, root):
        root.mkdir()
        self.root = root
        self.watcher = watch.Watcher(str(root))
        self.stamps = Stamps(open_index(str(root.parent)))
        self.listed = []
        self.restored = {}

    def selection(self):
        def is_still_output(path):
            return not os.access(self.root / path, os.X_OK)

        known = (
            self.stamps.tracked,
            self.stamps.ignores,
            self.restored,
            is_still_output,
            frozenset(),
        )
        return Selection(str(self.root), (), (), *known, lambda _: False)

    def scan(self):
        self.listed.clear()
        return self.watcher.scan(self.selection(), lambda folder: self.listed.append(folder))[0]

    def assert_current(self):
        assert self.scan().digest == Scanner(self.selection(), lambda _: None).scan()[0].digest


@pytest.fixture
def watched(tmp_path):
    watched = Watched(tmp_path / "root")
    for name in ("a/x", "a/b/x", "c/x", "x"):
        (watched.root / name).parent.mkdir(exist_ok=True)
        (watched.root / name).write_text(name)
    watched.scan()
    yield watched
    watched.watcher.close()


PATHS = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map("/".join)
VERBS = st.sampled_from(["write", "mkdir", "remove", "rename", "chmod", "link", "ignore", "scan"])


def apply(root, verb, path, other):
    path = root / path
    if verb == "write":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(other)
    elif verb == "mkdir":
        path.mkdir(parents=True)
    elif verb == "remove":
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    elif verb == "rename":
        path.rename(root / other)
    elif verb == "chmod" and path.is_file():
        path.chmod(path.stat().st_mode ^ 0o100)
    elif verb == "link":
        path.symlink_to(other)
    elif verb == "ignore":
        (path.parent / ".gitignore").write_text(other)


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(VERBS, PATHS, PATHS), min_size=10, max_size=40))
def test_the_watched_tree_equals_a_walk_after_any_changes(tmp_path_factory, steps):
    watched = Watched(tmp_path_factory.mktemp("watch") / "root")
    for number, step in enumerate(steps):
        try:
            apply(watched.root, *step)
        except (OSError, RuntimeError):
            continue
        if step[0] == "scan" or number % 3 == 0:
            watched.assert_current()
    watched.assert_current()
    assert watched.watcher.is_watching
    watched.watcher.close()


def test_only_the_folder_of_an_edit_is_read(watched):
    watched.scan()
    assert watched.listed == []
    (watched.root / "a/b/x").write_text("new")
    watched.assert_current()
    assert watched.listed == [str(watched.root / "a/b")]


@pytest.mark.parametrize("top", ["", "a"], ids=["root", "nested"])
def test_a_change_of_gits_own_ignore_files_is_noticed(watched, tmp_path, monkeypatch, top):
    config, patterns = tmp_path / "gitconfig", tmp_path / "patterns"
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    subprocess.run(["git", "init", "-q", watched.root / top], check=True)
    assert watched.scan().find("a/b/x")
    for file, text, is_source in [
        (config, f"[core]\nexcludesFile = {patterns}\n", True),
        (patterns, "x", False),
        (patterns, "X", True),
        (config, f"[core]\nexcludesFile = {patterns}\nignoreCase\n", False),
        (watched.root / top / ".git/info/exclude", "!x", True),
    ]:
        file.write_text(text)
        assert bool(watched.scan().find("a/b/x")) == is_source, text
        watched.scan()
        assert watched.listed == []


def test_a_restore_costs_a_look_only_where_it_changed_something(watched):
    for folder in "ac":
        (watched.root / folder / "out").touch()
    watched.restored = {"a": {"out": ["one"]}, "c": {"out": ["one"]}}
    watched.scan()
    for folder in "ac":
        os.utime(watched.root / folder / "out")
    watched.restored = watched.restored | {"c": {"out": ["two"]}}
    watched.scan()
    assert watched.listed == [str(watched.root / "c")]
    (watched.root / "a/out").chmod(0o755)
    assert watched.scan().find("a/out")


def test_folders_that_swap_names_are_read_again(watched):
    for old, new in (("a", "t"), ("c", "a"), ("t", "c")):
        (watched.root / old).rename(watched.root / new)
    watched.assert_current()
    (watched.root / "c/b/x").write_text("new")
    watched.assert_current()


def test_a_replaced_root_is_walked(watched):
    watched.root.rename(watched.root.with_name("old"))
    watched.root.mkdir()
    (watched.root / "y").write_text("y")
    assert list(watched.scan().nodes) == ["y"]


def test_an_overflow_of_events_leads_to_a_walk(watched):
    with open("/proc/sys/fs/inotify/max_queued_events") as file:
        most = int(file.read())
    for number in range(most + 1):  # equal events in a row are merged, so two files take turns
        os.utime(watched.root / ("x", "a/x")[number % 2])
    (watched.root / "c/x").write_text("its event is lost")
    watched.assert_current()


def test_git_add_of_an_ignored_file_is_noticed(watched):
    subprocess.run(["git", "init", "-q"], cwd=watched.root, check=True)
    (watched.root / ".gitignore").write_text("b/\n")
    assert watched.scan().find("a/b/x") is None
    subprocess.run(["git", "add", "-f", "a/b/x"], cwd=watched.root, check=True)
    assert watched.scan().find("a/b/x")


def test_a_file_with_a_hard_link_elsewhere_is_looked_at_every_time(watched):
    outside = watched.root.with_name("outside")
    outside.write_text("old")
    os.link(outside, watched.root / "c/linked")
    watched.scan()
    outside.write_text("written by its other name")
    watched.assert_current()


NAMESPACED = """
import pathlib, subprocess, sys
from tests.source.test_watch import Watched
watched = Watched(pathlib.Path(sys.argv[1]))
for name in "abc":
    (watched.root / name).mkdir()
watched.scan()
subprocess.run(sys.argv[2], shell=True, check=True, cwd=watched.root)
(watched.root / "c/d").mkdir()
for text in ("one", "three"):
    (watched.root / "c/d/x").write_text(text)
    watched.assert_current()
print(watched.watcher.is_watching)
"""


@pytest.mark.parametrize(
    ("event", "still_watching"),
    [
        ("echo 1 > /proc/sys/user/max_inotify_watches", "False"),
        ("mount -t ramfs none c", "False"),
        ("mount -t tmpfs none c", "True"),
    ],
)
def test_scans_stay_right_when_watches_run_out_or_a_mount_appears(tmp_path, event, still_watching):
    # The limit and the mounts belong to a namespace that ends with the test.
    argv = ["unshare", "-Urm", sys.executable, "-c", NAMESPACED, tmp_path / "root", event]
    top = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    done = subprocess.run(argv, cwd=top, capture_output=True, text=True)
    assert done.stdout.strip() == still_watching, done.stderr


@pytest.mark.parametrize("way", ["memory map", "later hard link"])
def test_a_write_that_gives_no_event_is_still_a_miss(bench, monkeypatch, way):
    project = bench.project({"Makefile": "out:\n\tcat src/in > out\n", "src/in": "old"})
    for name, value in bench.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(watch, "MIN_FILES", 0)
    confirm, confirmed = watch.Watcher.confirm, []

    def spy(watcher, paths):
        confirmed.append(confirm(watcher, paths))
        return confirmed[-1]

    monkeypatch.setattr(watch.Watcher, "confirm", spy)
    service, request = Service.open(resident=True), Request(str(project.path))
    with open(project / "src/in", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        outcomes = [service.build(request).cache.outcome for _ in range(3)]
        if way == "memory map":
            mapped[:] = b"new"
        else:
            os.link(project / "src/in", bench.path / "other")
            (bench.path / "other").write_text("new")
        outcomes.append(service.build(request).cache.outcome)
    service.close()
    assert outcomes == ["miss", "hit", "hit", "miss"]
    assert (project / "out").read_text() == "new"
    assert False in confirmed  # or a plain walk found the change, and no watch was tested


def test_workers_hash_as_this_process_does(tmp_path, monkeypatch):
    files = [(str(tmp_path / f"f{n}\udcff"), n) for n in range(9)]
    for path, size in files[:-2]:
        with open(path, "wb") as file:
            file.write(b"x" * size)
    os.symlink("anywhere", files[-2][0])
    alone = hashing.nodes_of(files)
    monkeypatch.setattr(hashing, "_BYTES_PER_WORKER", 1)
    monkeypatch.setattr(hashing, "_cpus", lambda: 3)
    monkeypatch.setattr(hashing, "_read_all", None)  # so only a worker can answer
    assert hashing.nodes_of(files) == alone
    assert len(alone) == 8
