"""Scan a folder that cachesvc has never restored to."""

import os
import subprocess
from unittest import mock

from cachesvc.source import git
from cachesvc.source.scanner import Scanner
from cachesvc.source.selection import Selection
from cachesvc.source.tree import FOLDER, changes
from cachesvc.store.index import open_index
from cachesvc.store.stamps import Stamps


def scan(root, ignores=lambda top: git.Ignores()):
    selection = Selection(
        root=str(root),
        include=(),
        exclude=(),
        tracked=lambda top: git.Tracked(top, git.read_tracked(top)),
        ignores=ignores,
        restored={},
        is_still_output=lambda path: False,
        made_folders=frozenset(),
        reaches=lambda path: False,
    )
    return Scanner(selection, lambda folder: None).scan()[0]


def sources(root, **known):
    found = changes(None, scan(root, **known), str.encode)
    return {path for path, _, node in found if node.kind != FOLDER}


def sources_for_user(project):
    """With the git config of the project's Workbench, which is remembered from scan to scan."""
    stamps = Stamps(open_index(str(project.bench.path)))
    with mock.patch.dict(os.environ, project.bench.env, clear=True):
        found = sources(project.path, ignores=stamps.ignores)
    stamps.save()
    return found


def listed_by_git(project):
    argv = ["git", "ls-files", "-coz", "--exclude-standard"]
    listed = subprocess.check_output(argv, cwd=project.path, env=project.bench.env)
    return set(os.fsdecode(listed).split("\0")[:-1])
