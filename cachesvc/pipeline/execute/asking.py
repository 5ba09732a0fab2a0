"""Read from a trace what a build asked for beyond its sources and its known tools."""

import os
import re
from collections.abc import Iterable

from cachesvc.pipeline.context import Context
from cachesvc.pipeline.execute import git_asking
from cachesvc.pipeline.execute.inputs import missing_beyond, relative
from cachesvc.pipeline.lookup.observations import Question
from cachesvc.pipeline.notes.scripts import Scripts
from cachesvc.pipeline.plan import FIRST_ON_PATH, Plan
from cachesvc.sandbox.spec import HOME, WORKSPACE
from cachesvc.sandbox.steps.journal import Journal
from cachesvc.sandbox.steps.states import CONTENT
from cachesvc.sandbox.tracing.flags import READ
from cachesvc.sandbox.tracing.trace import Trace
from cachesvc.sandbox.view import shows, within
from cachesvc.source import git
from cachesvc.source.tree import Folder
from cachesvc.store.asked import Asked

# Every program probes these, and no build is meant to see them.
_NEVER_MOUNTED = ("/etc", "/proc", "/sys", "/dev", "/run", "/var/run", "/var/lib", "/var/tmp", HOME)
_WITHHELD = ("/init.d", "/conf/settings.xml", "/conf/toolchains.xml")  # may hold passwords
_MOST_BEYOND = 50  # a choice: every hit looks for each
_MOST_PACKAGES = 10  # a choice: each costs a start of the build, and backends add two or three
_FOLDER_NAME = WORKSPACE[1:]
_SUMMERS = re.compile(r"(?:sum|/openssl|/gpg2?)$")
_NAMING_OPTION = rf'-D\w+="?{_FOLDER_NAME}"?'
_FOLDER_OPTION = re.compile(rb"\0%b\0" % _NAMING_OPTION.encode())


def programs_among(plan: Plan, questions: Iterable[Question]) -> tuple[str, ...]:
    """The names for which the container's usual PATH is not enough."""
    callers, folders = plan.callers_path, plan.given.tools.folders
    names = {path[len(FIRST_ON_PATH) :] for _, path in questions if path.startswith(FIRST_ON_PATH)}
    names.discard("")
    if callers is None:
        return ()
    needed = (n for n in names if callers.other_program(n) or callers.is_misled(n, folders))
    return tuple(sorted(name for name in needed if "/" not in name))


def packages_missed(plan: Plan, log: str) -> tuple[str, ...]:
    """For a build that has failed."""
    if len(plan.asked.packages) >= _MOST_PACKAGES:
        return ()
    readers = (each.fetch.additions.missed for each in plan.plain_wanted if each.fetch.additions)
    return tuple(name for missed in readers for name in missed(log)[:1])


def of_own_programs(plan: Plan) -> set[Question]:
    """A search that ends in a folder of the sources never comes to one of the host."""
    return {Question("s", FIRST_ON_PATH + name) for name in plan.programs_of_project}


def at_once(plan: Plan, path: str) -> Asked | None:
    """For a path that a running build has missed: what it lacks, if it had better start over."""
    if (inner := relative(path)) is None:
        names = programs_among(plan, [Question("s", path)])
        return Asked(programs=names) if {*names} - {*plan.asked.programs} else None
    wanted = git.dot_git_of(inner)
    if not (wanted and plan.is_local) or wanted in plan.asked.files or plan.tree.find(wanted):
        return None
    return Asked(files=(wanted,)) if os.path.lexists(f"{plan.project.root}/{wanted}") else None


def not_shown(context: Context, plan: Plan, trace: Trace, replayed: Iterable[str]) -> list[str]:
    """The hidden paths that a build looked for. `replayed` has those that its trace cannot show."""
    missing = missing_beyond(trace).union(replayed) if context.rights.sees_host else set()
    mounts = plan.mounts
    hidden = sorted(p for p in missing if not shows(p, mounts, plan.hidden))
    return [path for path in hidden if not git_asking.is_answered(plan, path)]


def of_trace(
    context: Context, plan: Plan, trace: Trace, hidden: list[str], made: Iterable[str], own: Scripts
) -> Asked:
    beyond = _beyond(context, plan, hidden, own)
    return Asked(place=_why_bound(plan, trace, hidden, made), beyond=beyond)


def leftovers_in(plan: Plan, journal: Journal) -> tuple[str, ...]:
    """Compiled sources that the build changed in place, as ar does with an archive.

    Also what was taken for the user's own file, if the build has overwritten it unread.
    """
    found = []
    for place, chain in journal.chains.items():
        if len(chain) > 1 and (path := relative(place)) and plan.tree.find(path):
            node, was_read = plan.scanned.find(path), CONTENT in chain[0].users.values()
            is_own = path in plan.asked.files and path in plan.asked.rules
            if (node and node.compiled) if was_read else is_own:
                found.append(path)
    return tuple(found)


def is_telling(program: str, argv: bytes) -> bool:
    """Whether a process shows that the build depends on its folder. No replay may hide one."""
    return bool(_SUMMERS.search(program) or _FOLDER_OPTION.search(argv))


def checksummed(trace: Trace, paths: Iterable[str]) -> str:
    """One of these outputs of which the build took a checksum, so that its text must stay."""
    summers = {n for n, each in enumerate(trace.processes) if _SUMMERS.search(each.program)}
    read = {relative(a.path) for a in trace.accesses if a.process in summers and a.flags & READ}
    return next((f"the checksum of {path}" for path in paths if path in read), "")


def _why_bound(plan: Plan, trace: Trace, hidden: list[str], made: Iterable[str]) -> str:
    if plan.action.place:
        return ""
    root = plan.project.checkout
    for path in hidden:
        if within(path, root) and os.path.lexists(path):
            return f"it looks at {path}"
    for path in missing_beyond(trace) if plan.action.mounts else ():
        if any(shows(each, plan.mounts, plan.hidden) for each in _above_root(plan, path)):
            return "it looks above its own"
    for path in made:
        if _FOLDER_NAME in path and _names_folder(plan, path):
            return f"the name of {path}"
    defined = (w for each in trace.processes for w in each.argv if _FOLDER_NAME in w)
    for word in defined:
        if re.fullmatch(_NAMING_OPTION, word):
            return f"the option {word}"
    return ""


def _names_folder(plan: Plan, path: str) -> bool:
    """A made file may as well be named after a source, or after a fetched package."""
    pattern = rf"(?<![A-Za-z0-9])(?:lib)?{_FOLDER_NAME}(?![A-Za-z0-9])"
    names = (name for name in path.split("/") if re.search(pattern, name))
    is_fetched = "node_modules/" in path or "/deps/" in path or "/.fingerprint/" in path
    stems = {name.removeprefix("lib").partition(".")[0] for name in names}
    return not is_fetched and any(not _has_stem(plan.scanned, stem) for stem in stems)


def _has_stem(folder: Folder, stem: str) -> bool:
    may_have = _FOLDER_NAME.encode() in folder.listing
    if may_have and any(
        name.removeprefix("lib").partition(".")[0] == stem for name in folder.nodes
    ):
        return True
    return any(_has_stem(inner, stem) for inner in folder.folders.values())


def _above_root(plan: Plan, path: str) -> list[str]:
    """What `../x` from the workspace would have been from the checkout, where that exists."""
    above, found = os.path.dirname(plan.project.checkout), list[str]()
    for spelling in {path, path.removeprefix("/usr")}:  # /lib is a link to /usr/lib
        found += (up + spelling for up in (above, os.path.dirname(above)) if up != "/")
    is_host = os.path.exists(path)
    return [
        p
        for p in found
        if not is_host and os.path.exists(p) and not within(p, plan.project.checkout)
    ]


def _beyond(context: Context, plan: Plan, hidden: list[str], own: Scripts) -> tuple[str, ...]:
    if plan.action.image:  # whose tools look for their own kind, not for this machine's
        return ()
    private = (*_NEVER_MOUNTED, plan.project.checkout, *context.hidden[:2])
    home, given = context.settings.home, plan.action.environment["HOME"]
    found = []
    for path in hidden:
        meant = home + path[len(HOME) :] if within(path, HOME) else path
        # Every tool looks there for its own settings.
        is_home = within(path, HOME) or path.startswith(f"{given}/.")
        if is_home and not own.would_use(home, meant[len(home) :]):
            continue
        if meant.endswith(_WITHHELD) or any(within(meant, each) for each in private):
            continue
        # A compiler drops a missing -I folder at once, and never asks for the header in it.
        if os.path.isfile(meant) or _is_mountable_folder(context, plan, meant):
            found.append(path)
    return tuple(found[:_MOST_BEYOND])


def above_root(plan: Plan, trace: Trace) -> tuple[str, ...]:
    """For a failure: the files beside the checkout that it may have meant by a relative path."""
    found = (each for path in missing_beyond(trace) for each in _above_root(plan, path))
    return tuple(sorted(filter(os.path.isfile, found))[:_MOST_BEYOND])


def _is_mountable_folder(context: Context, plan: Plan, path: str) -> bool:
    holds_too_much = within(plan.project.root, path) or within(context.settings.home, path)
    return path.count("/") > 1 and not holds_too_much and os.path.isdir(path)
