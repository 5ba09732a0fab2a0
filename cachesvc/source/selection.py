"""Which names in a folder of the checkout are sources."""

import os
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from cachesvc.source import git
from cachesvc.source.patterns import Pattern, Rules, parse, parse_file, rules, spelled
from cachesvc.source.tree import join, parents

RESTORE_PREFIX = ".cachesvc-restore-"
_BUILD_FOLDER_MARKS = (
    "CMakeCache.txt",
    "CACHEDIR.TAG",
    "meson-private",
    "maven-status",
    "pyvenv.cfg",
)
INSTALLED = ("node_modules", "__pycache__", ".gradle")  # count as git-ignored
# So does what these tools leave beside their build files, for they would pack it as it stands.
_PYTHON_OUTPUTS = (
    *("/build/lib/", "/build/lib.*/", "/build/temp.*/", "/build/bdist.*/", "/build/scripts-*/"),
    *("/*.egg-info/", "/*/*.egg-info/", "/dist/*.whl", "/dist/*.tar.gz"),
)
_OUTPUTS_BESIDE = {
    **dict.fromkeys(("pyproject.toml", "setup.py"), _PYTHON_OUTPUTS),
    **dict.fromkeys(("build.gradle", "build.gradle.kts"), ("/build/",)),
    "pom.xml": ("/target/",),
}
_SOURCE_FOLDER_MARKS = ("CMakeLists.txt", "meson.build")
_ANY_NAME = "\0.\0"  # fits only a pattern that fits every name

Entry = os.DirEntry[str]


class Scope(NamedTuple):
    """All that the folders above decide for a folder."""

    ignore: Rules
    include: Rules
    exclude: Rules
    repository: str | None
    ignores: git.Ignores  # of that repository
    ignored: bool = False  # only what is tracked or included counts here
    included: bool = False  # everything counts here, unless it is excluded


class Choice(NamedTuple):
    """The sources of one folder."""

    files: list[Entry]  # files and links, by name
    folders: dict[str, Scope]
    kept_when_empty: bool


class Selection(NamedTuple):
    """A project's rules, and what is known of its checkout. Paths are relative to `root`."""

    root: str
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    tracked: Callable[[str], git.Tracked]  # by repository
    ignores: Callable[[str], git.Ignores]  # by repository
    restored: dict[str, dict[str, list[str]]]  # by folder and name, what cachesvc placed
    is_still_output: Callable[[str], bool]
    made_folders: frozenset[str]  # those that cachesvc made for its outputs
    reaches: Callable[[str], bool]  # whether a build can see this path of the host

    def top_scope(self) -> Scope:
        top = git.find_top(self.root)
        ignores = self.ignores(top) if top else git.Ignores()
        include, exclude = rules(parse(self.include)), rules(parse(self.exclude))
        return Scope(self._inherited(top, ignores), include, exclude, top, ignores)

    def _inherited(self, top: str | None, ignores: git.Ignores) -> Rules:
        """The rules of the folders above the root, unless they would leave nothing of it.

        A project may just happen to lie in a repository: one of dotfiles, say, that ignores `*`.
        Then the user's global file still holds, unless that is what ignores everything.
        """
        if top is None or top == self.root:
            return _rules_at_top(ignores)
        ignore, ignores_all = self._descend(top, ignores, reads_gitignore=True)
        if not ignores_all or self._holds_tracked(self.root, top):
            return ignore
        only_global = ignores._replace(texts=ignores.texts[:1])
        ignore, ignores_all = self._descend(top, only_global, reads_gitignore=False)
        return rules(()) if ignores_all else ignore

    def _descend(
        self, top: str, ignores: git.Ignores, *, reads_gitignore: bool
    ) -> tuple[Rules, bool]:
        """The rules that reach the root from `top`, and whether they ignore all of it."""
        ignore, folder, ignored = _rules_at_top(ignores), top, False
        for name in filter(None, self.root[len(top) :].split(os.sep)):
            if reads_gitignore:
                ignore = rules(ignore.patterns + _gitignore(folder, ignores))
            spelling = spelled(name, ignores.ignores_case)
            ignored = ignored or ignore.matches(spelling, True)
            ignore, folder = ignore.enter(spelling), os.path.join(folder, name)
        return ignore, ignored or ignore.matches(_ANY_NAME, False)

    def choose(self, path: str, scope: Scope, listed: Iterable[Entry]) -> Choice:
        entries = {entry.name: entry for entry in listed}
        scope = self._own_scope(path, scope, entries)
        if ".git" in entries and not names_git(scope.include.patterns):
            del entries[".git"]
        restored = self.restored.get(path, ())
        ignores = scope.ignore.matches if scope.ignore.patterns else None
        excludes = scope.exclude.matches if scope.exclude.patterns else None
        ignores_case = scope.ignores.ignores_case
        files, folders = [], {}
        for name in sorted(entries):
            entry = entries[name]
            is_file = entry.is_file(follow_symlinks=False)
            is_folder = not is_file and entry.is_dir(follow_symlinks=False)
            if (excludes and excludes(name, is_folder)) or name.startswith(RESTORE_PREFIX):
                continue
            ignored = scope.ignored or bool(
                ignores and ignores(spelled(name, ignores_case), is_folder)
            )
            if is_folder:
                if inner := self._inner_scope(entry, scope, ignored or name in INSTALLED):
                    folders[name] = inner
            elif is_file or entry.is_symlink():
                only_if_tracked = ignored or (not is_file and self._leads_out_of_reach(entry))
                if only_if_tracked and (scope.included or scope.include.matches(name, False)):
                    only_if_tracked = False
                only_if_tracked = only_if_tracked or (
                    name in restored and self.is_still_output(join(path, name))
                )
                if not only_if_tracked or self.is_tracked(entry.path, scope.repository):
                    files.append(entry)
        kept = (scope.included or not scope.ignored) and path not in self.made_folders
        return Choice(files, folders, kept)

    def is_tracked(self, path: str, repository: str | None) -> bool:
        return repository is not None and self.tracked(repository).has(path)

    def _holds_tracked(self, folder: str, repository: str | None) -> bool:
        return repository is not None and self.tracked(repository).has_within(folder)

    def _own_scope(self, path: str, scope: Scope, entries: dict[str, Entry]) -> Scope:
        folder = os.path.join(self.root, path) if path else self.root
        if path and ".git" in entries:
            is_submodule = self._holds_tracked(folder, scope.repository)
            if is_submodule or not scope.ignored:
                ignores = self.ignores(folder)
                scope = scope._replace(
                    ignore=_rules_at_top(ignores), repository=folder, ignores=ignores, ignored=False
                )
        elif path and is_build_folder(entries):
            # `config.h` in `include` means the project's own, not the one that CMake made here.
            anchored = tuple(p for p in scope.include.patterns if p not in parse(self.include))
            scope = scope._replace(ignored=True, include=rules(anchored))
        for name, outputs in _OUTPUTS_BESIDE.items():
            if name in entries:
                scope = scope._replace(ignore=rules(scope.ignore.patterns + parse(outputs)))
        if ".gitignore" in entries and not scope.ignored:
            own = _gitignore(folder, scope.ignores)
            scope = scope._replace(ignore=rules(scope.ignore.patterns + own))
        return scope

    def _inner_scope(self, entry: Entry, scope: Scope, ignored: bool) -> Scope | None:
        included = scope.included or scope.include.matches(entry.name, True)
        include = scope.include.enter(entry.name)
        if ignored and not (
            included or include.patterns or self._holds_tracked(entry.path, scope.repository)
        ):
            return None
        ignore = scope.ignore.enter(spelled(entry.name, scope.ignores.ignores_case))
        exclude = scope.exclude.enter(entry.name)
        return Scope(ignore, include, exclude, scope.repository, scope.ignores, ignored, included)

    def _leads_out_of_reach(self, link: Entry) -> bool:
        """A link such as `build -> /scratch/build` would only stand in a build's way."""
        if not os.path.isdir(link.path):
            return False
        target = os.path.realpath(link.path)
        return not (target + os.sep).startswith(self.root + os.sep) and not self.reaches(target)


def in_build_folder(root: str, path: str) -> bool:
    places = (f"{root}/{folder}" for folder in (*parents(path), path))
    readable = (place for place in places if os.path.isdir(place) and os.access(place, os.R_OK))
    return any(is_build_folder(os.listdir(place)) for place in readable)


def is_build_folder(names: Collection[str]) -> bool:
    return any(mark in names for mark in _BUILD_FOLDER_MARKS) and not any(
        mark in names for mark in _SOURCE_FOLDER_MARKS
    )


def names_git(patterns: Iterable[Pattern]) -> bool:
    """Only a pattern that spells out `.git` does, not a wildcard."""
    return any(p.segments[-1] == ".git" and not p.negated for p in patterns)


def _rules_at_top(ignores: git.Ignores) -> Rules:
    """The last pattern decides, so info/exclude beats the global file, and .gitignore both."""
    return rules(tuple(pattern for text in ignores.texts for pattern in _parsed(text, ignores)))


def _gitignore(folder: str, ignores: git.Ignores) -> tuple[Pattern, ...]:
    path = os.path.join(folder, ".gitignore")
    return () if os.path.islink(path) else _parsed(git.read_patterns(path), ignores)


def _parsed(text: bytes, ignores: git.Ignores) -> tuple[Pattern, ...]:
    return parse_file(text, ignores.ignores_case, ignores.loose_stars)
