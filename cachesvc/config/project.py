"""Find a project's root, and read its cachesvc.toml. That file is untrusted."""

import os
from collections.abc import Callable
from typing import NamedTuple

from cachesvc.config import settings, tomlfile
from cachesvc.model import command
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Steps
from cachesvc.model.units import parse_duration, parse_size
from cachesvc.sandbox.view import within
from cachesvc.source import git

CONFIG_NAME = "cachesvc.toml"
_KEYS = ("include", "exclude", "targets")
_TARGET_KEYS = (
    "command",
    "env",
    "outputs",
    "toolchain",
    "image",
    "timeout",
    "smoke",
    "smoke_page",
    "test",
    "budget",
)
_MEASURES = ("size", "memory", "flash", "ram", "gzip")
_BUDGET_KEYS = (*_MEASURES, "total", "growth", "against", "runs_on")
_ARTIFACT_EXTENSIONS = ("exe", "dll", "so", "a", "dylib", "wasm", "js", "jar", "bin", "elf")
_MISPLACED = (
    dict.fromkeys(settings.KEYS, "Put it in the user's config, ~/.config/cachesvc/config.toml.")
    | dict.fromkeys(_KEYS, "Move it above the first [table] of the file.")
    | dict.fromkeys(_TARGET_KEYS, "Put it under [targets.default], or a target of another name.")
)


class Budget(NamedTuple):
    """Limits for the artifacts that a glob matches."""

    glob: str
    limits: tuple[tuple[str, int], ...] = ()  # in bytes, by measure
    growth: float | None = None  # in bytes, or as a share of the size at `against`
    is_share: bool = False
    against: str | None = None  # a git ref
    is_total: bool = False  # the limits are for the sum of the files, not for each
    runs_on: str | None = None  # the name of a system


class Target(NamedTuple):
    name: str | None = None
    steps: Steps = ()
    environment: tuple[tuple[str, str], ...] = ()
    outputs: tuple[str, ...] = ()
    toolchain: str | None = None
    timeout: float | None = None
    budgets: tuple[Budget, ...] = ()
    smoke: Steps = ()
    smoke_page: str = ""
    image: str | None = None
    test: Steps = ()


class Project(NamedTuple):
    root: str
    identity: str  # the root in the main worktree, so all worktrees share it
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    targets: dict[str, Target]
    checkout: str  # the user's own folder: `root`, unless that is a temporary copy of a git ref
    blobs: str = ""  # of a checkout on another machine: the folder with its files, by Digest
    fetch: Callable[[str], None] | None = None  # puts one there, if they are not there already

    def file(self, path: str, digest: str) -> str:
        """Where a source's bytes are."""
        if self.fetch:
            self.fetch(digest)
        return f"{self.blobs}/{digest}" if self.blobs else f"{self.root}/{path}"

    @property
    def default_target(self) -> Target | None:
        if len(self.targets) == 1:
            return next(iter(self.targets.values()))
        return self.targets.get("default")


def find_root(directory: str, home: str, limit: str | None = None) -> str:
    """The nearest folder with cachesvc.toml, else the git top level, else the folder itself.

    It is never above `limit`.
    """
    if not os.path.isdir(directory):
        raise CachesvcError("no_such_folder", f"{directory} is not a folder.", field="cwd")
    if directory in (home, os.path.dirname(directory)):
        raise CachesvcError(
            "not_a_project",
            f"{directory} is never a project's root, as all of it would be hashed.",
            field="cwd",
            hint="Run this in the project's own folder.",
        )
    folder = directory
    while folder not in (home, os.path.dirname(folder)):
        if any(os.path.lexists(f"{folder}/{name}") for name in (CONFIG_NAME, ".git")):
            return folder
        if folder == limit:
            top = git.find_top(folder)
            return folder if top and top not in (home, "/") else directory
        folder = os.path.dirname(folder)
    return directory


def load(root: str) -> Project:
    path = os.path.join(root, CONFIG_NAME)
    if os.path.islink(path) and not within(os.path.realpath(path), root):
        raise CachesvcError("bad_config", f"{path} is a link that leaves the project.")
    return from_table(root, identity_of(root), tomlfile.load(path))


def from_table(root: str, identity: str, table: tomlfile.Table) -> Project:
    targets = table.only(_KEYS, _MISPLACED).table("targets")
    return Project(
        root=root,
        identity=identity,
        include=_patterns(table, "include"),
        exclude=_patterns(table, "exclude"),
        targets={name: _target(name, targets.table(name)) for name in targets.values},
        checkout=root,
    )


def identity_of(root: str) -> str:
    top = git.find_top(root)
    return git.common_folder(top).removesuffix("/.git") + root[len(top) :] if top else root


def labelled(identity: str, label: str) -> str:
    """A name for builds that are to have workspaces apart from the project's own."""
    return f"{identity} ({label})" if label else identity


def _patterns(table: tomlfile.Table, key: str) -> tuple[str, ...]:
    patterns = table.texts(key)
    if any(".." in pattern.split("/") for pattern in patterns):
        hint = "Show a folder outside it with --mount, or with `mounts` in the user's config."
        raise table.error(key, "must stay inside the project", hint)
    return tuple(p[1:] if p.startswith("./") else p for p in patterns)


def _outputs(table: tomlfile.Table) -> tuple[str, ...]:
    globs = table.texts("outputs")
    if any(os.path.normpath(glob.removeprefix("!")).split("/")[0] in ("", "..") for glob in globs):
        hint = "Give paths from the project's root, such as build/app."
        raise table.error("outputs", "must stay inside the project", hint)
    return globs


def _variables(table: tomlfile.Table) -> tuple[tuple[str, str], ...]:
    for name in table.values:
        if not (name.isascii() and name.isidentifier()):
            raise table.error(name, "is not the name of a variable", "Use letters, digits and _.")
    return tuple((name, table.text(name) or "") for name in table.values)


def _budget(budgets: tomlfile.Table, glob: str) -> Budget:
    path = os.path.normpath(glob)
    if not isinstance(budgets.values[glob], dict):
        return Budget(path, (("size", int(budgets.amount(glob, parse_size) or 0)),))
    hint = 'Quote a path that holds a dot, as in "app.exe" = "2 MiB".'
    unquoted = {key: hint for key in budgets.values[glob] if key in _ARTIFACT_EXTENSIONS}
    table = budgets.table(glob).only(_BUDGET_KEYS, unquoted)
    amounts = ((name, table.amount(name, parse_size)) for name in _MEASURES)
    limits = tuple((name, int(amount)) for name, amount in amounts if amount is not None)
    growth, against = table.values.get("growth"), table.text("against")
    system = _system(table)
    if (growth is None) != (not against) or (growth is None and not (limits or system)):
        hint = 'Write { size = "2 MiB" }, or { growth = "5%", against = "main" }, or both.'
        raise budgets.error(glob, "needs a limit, or both `growth` and `against`", hint)
    budget = Budget(path, limits, is_total=table.flag("total", False), runs_on=system)
    if growth is None:
        return budget
    text = str(growth).strip()
    try:
        is_share = text.endswith("%")
        amount = float(text[:-1]) / 100 if is_share else parse_size(text)
        if not 0 <= amount < tomlfile.AMOUNT_LIMIT or (isinstance(growth, float) and growth % 1):
            raise ValueError
    except ValueError as error:
        raise table.error("growth", 'must be a size such as "10 KiB", or "5%"') from error
    return budget._replace(growth=amount, is_share=is_share, against=against)


def _system(table: tomlfile.Table) -> str | None:
    """Never a sysroot: this file may not point at the host's, and a hit would have to read it."""
    text = table.text("runs_on")
    if text is None:
        return None
    from analyzers import systems

    if (system := systems.named(text)) is None:
        raise table.error("runs_on", "is not a known system", f"Known: {systems.KNOWN}.")
    return system.name


def _steps(table: tomlfile.Table, key: str) -> Steps:
    text = table.text(key)
    try:
        return command.parse(text) if text is not None else ()
    except CachesvcError as error:
        complaint = f"cannot be run. {error.problem.message.removesuffix('.')}"
        raise table.error(key, complaint, error.problem.hint) from error


def _target(name: str, table: tomlfile.Table) -> Target:
    table.only(_TARGET_KEYS, _MISPLACED)
    return Target(
        name=name,
        steps=_steps(table, "command"),
        smoke=_steps(table, "smoke"),
        smoke_page=table.text("smoke_page") or "",
        test=_steps(table, "test"),
        environment=_variables(table.table("env")),
        outputs=_outputs(table),
        toolchain=table.text("toolchain"),
        image=table.text("image"),
        timeout=table.amount("timeout", parse_duration),
        budgets=tuple(
            _budget(table.table("budget"), glob) for glob in table.table("budget").values
        ),
    )
