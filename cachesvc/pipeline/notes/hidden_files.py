"""Notes on what a build looked for and did not get, though the user's own would have."""

import json
import os
import re
from collections.abc import Iterable, Sequence

import toolchains
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.resolve.scan import lacks_git, looks_compiled
from cachesvc.sandbox.spec import HOME
from cachesvc.sandbox.view import shows, within
from cachesvc.source.git import dot_git_of
from cachesvc.source.selection import in_build_folder
from cachesvc.store import ledger

# Every shell has these, or make sets them itself. Passing one on would change nothing wanted.
_SESSION_VARIABLES = frozenset(
    {
        *("PWD", "OLDPWD", "SHELL", "SHLVL", "USER", "LOGNAME", "HOSTNAME", "TERM", "TMPDIR", "_"),
        *("EDITOR", "PAGER", "DISPLAY", "MAKE", "MAKEFLAGS", "MAKELEVEL", "MFLAGS", "LC_ALL"),
        *("TMP", "TEMP", "CDPATH", "PS1", "COLUMNS", "LINES", "COLORTERM", "LANGUAGE", "LC_CTYPE"),
    }
)
# What curl, wget, git, pip, Node and Python say when there is no route or no name service.
_OFFLINE = (
    r"(?i)could ?n[o']t resolve|unable to resolve host|failure in name resolution|EAI_AGAIN"
    r"|network is unreachable|failed to connect to|couldn't connect to|unable to access 'http"
)
_OFFLINE_SIGNS = ("resol", "Resol", "EAI_AGAIN", "unreachable", "connect", "unable to access")


def in_checkout(
    context: Context, plan: Plan, present: Sequence[str], edited: Sequence[str], errors: str
) -> list[str]:
    """Earlier build products are not named, unless the text of the `errors` asks for one.

    `edited` has the files that the user wrote, and that the build made its own versions of.
    """
    root, notes = plan.project.root, []
    if not context.rights.sees_host:
        present = [path for path in present if within(os.path.realpath(f"{root}/{path}"), root)]
    if any(each and not plan.tree.find(each) for each in map(dot_git_of, present)):
        admit = ', or admit it with include = [".git"] in cachesvc.toml'
        is_refused = lacks_git(context, plan.project._replace(include=(".git",)))
        may_admit = not (is_refused and plan.is_local)
        notes.append(
            "The build looked for git data (.git), which is not visible to it. Pass what it needs "
            f"as a variable{admit if may_admit else ''}."
        )
    hidden = [path for path in edited if not plan.tree.find(path)]
    if paths := [path for path in present if not dot_git_of(path)]:
        placed = ledger.load(context.store, root)
        products = {*placed.files, *placed.folders}
        paths = [path for path in paths if path not in products]
        likely = set(toolchains.outputs_among(set(paths), lambda p: plan.tree.find(p) is not None))
        programs = {*plan.programs_of_project.values()}
        hidden += (
            path
            for path in paths
            if _is_asked_for(path, errors)
            or path in programs
            or (path in likely and not _is_product(root, path))
        )
    if hidden:
        notes.append(
            f"The build looked for {some(hidden)}, which your checkout has but the build cannot "
            f'see: git-ignored or excluded. Admit it with include = ["/{hidden[0]}"] in '
            "cachesvc.toml, and keep it out of `exclude`."
        )
    return notes


def of_wildcards(missed: Sequence[str]) -> list[str]:
    if not missed:
        return []
    return [
        f"A wildcard of the build may have missed {some(missed)}, which git ignores. Admit it with "
        f'include = ["/{missed[0]}"] in cachesvc.toml, or name it in `exclude` to end this note.'
    ]


def on_host(context: Context, plan: Plan, missing: Iterable[str]) -> list[str]:
    """`missing` holds paths beyond the workspace that the build did not find."""
    home, hidden, lacks_home = context.settings.home, [], False
    for path in missing if context.rights.sees_host else ():
        is_home = within(path, HOME)
        if is_home and plan.action.environment["HOME"] != HOME:
            continue  # it is remembered of a build from before the cure
        meant = home + path[len(HOME) :] if is_home else path
        if (is_home or not shows(meant, plan.mounts, plan.hidden)) and os.path.exists(meant):
            hidden.append(meant)
            lacks_home |= is_home
    if not hidden:
        return []
    mounting = _mounting(_folders(hidden, home, plan))
    return [
        f"The build looked for {some(hidden)}, which this machine has but the container does not "
        f"show. Admit it {mounting}." + " Then run `cachesvc build -e HOME`." * lacks_home
    ]


def above_root(plan: Plan, paths: Sequence[str]) -> list[str]:
    """For files beside the checkout. Once one is mounted, the build runs at the checkout's path."""
    root = plan.project.checkout
    hidden = [path for path in paths if not shows(path, plan.mounts, plan.hidden)]
    if not hidden:
        return []
    shared = os.path.commonpath([root, hidden[0]])
    sibling = os.path.join(shared, hidden[0][len(shared) :].lstrip("/").partition("/")[0])
    return [
        f"The build looked for {some([os.path.relpath(path, root) for path in hidden])}, which "
        f"lies above the project's root. Admit it {_mounting([sibling])}. Or move cachesvc.toml to "
        "a folder that holds both."
    ]


def of_variables(context: Context, plan: Plan, names: Iterable[str]) -> list[str]:
    known = plan.action.environment.keys() | _SESSION_VARIABLES
    lacking = [name for name in names if name not in known and os.environ.get(name)]
    if not (lacking and context.rights.sees_host):
        return []
    import shlex

    flags, home = [f"-e {name}" for name in lacking[:5]], context.settings.home
    for path in (os.path.normpath(os.environ[name]) for name in lacking[:5]):
        is_apart = not (within(path, plan.project.checkout) or within(plan.project.checkout, path))
        is_folder = os.path.isabs(path) and os.path.isdir(path) and not within(home, path)
        if is_apart and is_folder and not shows(path, plan.mounts, plan.hidden):
            flags.append(f"--mount {shlex.quote(path)}")
    return [
        f"A build script reads {some(lacking)}, which you have set but the build does not get. "
        f"Pass it on with {' '.join(flags)}, or with `env` in the target."
    ]


def of_network(log: str, *, has_failed: bool) -> list[str]:
    if not (any(sign in log for sign in _OFFLINE_SIGNS) and re.search(_OFFLINE, log)):
        return []
    outcome = "" if has_failed else ", and went on without it"
    return [
        f"The build seems to have tried the network{outcome}. Builds have no network: download "
        "that beforehand, into the project or into a folder that you show with --mount, or with "
        "`mounts` in the user's config."
    ]


def _mounting(folders: Sequence[str]) -> str:
    import shlex

    flags, listed = (
        " --mount ".join(map(shlex.quote, folders)),
        json.dumps(folders, ensure_ascii=False),
    )
    return f"with --mount {flags}, or with mounts = {listed} in the user's config"


def _folders(paths: Sequence[str], home: str, plan: Plan) -> list[str]:
    """A file's neighbours are mostly needed next, unless its folder holds too much.

    So are the libraries beside a folder of headers, which a failed compile never comes to.
    """
    wanted: list[str] = []
    for path in paths:
        folder = path if os.path.isdir(path) else os.path.dirname(path)
        if folder.count("/") < 2 or within(home, folder) or within(plan.project.checkout, folder):
            folder = path
        if not any(within(folder, other) for other in wanted):
            wanted.append(folder)
    prefixes = (os.path.dirname(each) for each in wanted[:3] if each.endswith("/include"))
    libraries = [f"{prefix}/{name}" for prefix in prefixes for name in ("lib", "lib64")]
    return [*dict.fromkeys((*wanted[:3], *filter(os.path.isdir, libraries)))]


def _is_product(root: str, path: str) -> bool:
    return in_build_folder(root, path) or looks_compiled(f"{root}/{path}")


def _is_asked_for(path: str, errors: str) -> bool:
    name = os.path.basename(path)
    library = re.fullmatch(r"lib(.+)\.(?:a|so)", name)
    names = [name, f"-l{library[1]}"] if library else [name]
    return not {*names}.isdisjoint(re.split(r"[\s'\"`/:,‘’]+", errors))  # noqa: RUF001
