"""Ask make which files it has a rule for. Patterns over a Makefile would miss `$(VAR)`."""

import os
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import toolchains
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.execute.inputs import relative
from cachesvc.pipeline.execute.jobs import carry_out, job_of
from cachesvc.pipeline.notes.logs import read_clean
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.resolve.scan import looks_compiled
from cachesvc.sandbox.layout import make_folder
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.sandbox.steps.journal import Journal
from cachesvc.sandbox.tracing.flags import CHANGES, MISSING, READ
from cachesvc.sandbox.tracing.trace import Access, Trace
from cachesvc.sandbox.view import within
from cachesvc.store import disk
from cachesvc.store.asked import Rule
from cachesvc.store.kept.workspaces import Workspace
from toolchains.c import makefiles
from toolchains.programs import JOB_VARIABLES

# Choices. Every hit looks at each target and each variable, and a make that only prints is quick.
_MOST_RULES, _MOST_VARIABLES, _MOST_SECONDS, _MOST_BYTES = 5000, 500, 120, 256 << 20
_KEEPING = frozenset({"-n", "--no-clobber", "--update=none"})  # options of cp


class Makefiles(NamedTuple):
    """What the Makefiles and scripts of a build say."""

    rules: dict[str, Rule]
    variables: tuple[str, ...]  # those that they would take from the caller


def makefiles_of(
    context: Context,
    call: Call,
    plan: Plan,
    workspace: Workspace,
    traced: tuple[Trace, Journal],
    made: Collection[str],
) -> Makefiles:
    trace, top = traced[0], workspace.contents
    by_path = defaultdict[str, list[Access]](list)
    for access in trace.accesses:
        if (path := relative(access.path)) is not None:
            by_path[path].append(access)
    makes = {n for n, each in enumerate(trace.processes) if toolchains.role_of(each.argv) == "make"}
    under_make = _descendants(trace, makes)
    texts = {
        path
        for path in toolchains.outputs_among(made, lambda each: bool(plan.tree.find(each)))
        if not (os.path.islink(f"{top}/{path}") or looks_compiled(f"{top}/{path}"))
    }
    guarded = {
        path
        for path in texts
        if plan.tree.folder(os.path.dirname(path)) and _is_guarded(trace, by_path[path])
    }
    rules = dict.fromkeys(guarded, Rule(is_guarded=True))

    def is_text_source(path: str) -> bool:
        node = plan.scanned.find(path) or plan.given.ignored.get(path)
        return bool(node and node.is_file and not node.compiled)

    looked = {path for path, all_ in by_path.items() if any(a.process in makes for a in all_)}
    printed = _printed(context, call, plan, workspace, traced[1]) if looked else ""
    for rule in makefiles.rules_in(printed):
        target, *needed = (_inner(plan, each) for each in (rule.target, *rule.prerequisites))
        if target in looked and (target in texts or is_text_source(target)):
            sources = tuple(path for path in needed if path and plan.tree.find(path))
            reads = (each for each in by_path[target] if each.flags & READ)
            is_early = target not in made and any(each.process not in under_make for each in reads)
            is_forced = any(path and path not in sources for path in needed)
            was = plan.asked.rules.get(target, Rule())
            is_guarded = target in guarded or (was.is_guarded and target in plan.asked.files)
            rules[target] = Rule(sources, is_forced, is_early or was.is_read_early, is_guarded)
    read = (
        read_clean(f"{top}/{path}")
        for path in looked
        if is_text_source(path)
        and path not in made
        and any(each.process in makes and each.flags & READ for each in by_path[path])
        and not os.path.islink(f"{top}/{path}")
    )
    variables = sorted(makefiles.open_variables(list(read)))[:_MOST_VARIABLES]
    return Makefiles(dict(sorted(rules.items())[:_MOST_RULES]), tuple(variables))


def _inner(plan: Plan, path: str) -> str:
    top = plan.steady.folder + (plan.action.place or WORKSPACE)
    return path[len(top) + 1 :] if within(path, top) else ""


def _descendants(trace: Trace, tops: set[int]) -> set[int]:
    found = set()
    for number, process in enumerate(trace.processes):
        if process.parent in tops or process.parent in found:
            found.add(number)
    return found - tops


def _is_guarded(trace: Trace, accesses: list[Access]) -> bool:
    """As in `[ -f config.h ] || cp config.def.h config.h`, `cp -n` or `touch`.

    A Step that was replayed looked and wrote at one moment, which says nothing.
    """
    askers = {a.process for a in accesses if a.flags & MISSING and a.first != a.written}
    for writer in (each.process for each in accesses if each.flags & CHANGES):
        if trace.processes[writer].program.endswith("/touch"):
            return True
        while writer >= 0:
            argv = trace.processes[writer].argv
            may_keep = toolchains.role_of(argv) in ("shell", None) or not _KEEPING.isdisjoint(argv)
            if may_keep and writer in askers and toolchains.role_of(argv) != "make":
                return True
            writer = trace.processes[writer].parent
    return False


def _printed(context: Context, call: Call, plan: Plan, place: Workspace, journal: Journal) -> str:
    """The workspace is read-only meanwhile, since even a make that only prints may write."""
    lines = list(dict.fromkeys(_commands(journal)))
    if not lines:
        return ""
    scratch = f"{place.folder}/rules"
    disk.remove(scratch)
    try:
        make_folder(f"{scratch}/tmp", None)
        with open(f"{scratch}/tmp/ask", "wb") as file:
            file.writelines(map(os.fsencode, lines))
            os.fchmod(file.fileno(), 0o644)
        job = job_of(context, plan, place, f"{scratch}/log")
        job = job._replace(
            steps=(("/bin/sh", "/tmp/ask"),),
            scratch=scratch,
            mounts=tuple(m for m in job.mounts if not (job.place and within(m.target, job.place))),
            limits=job.limits._replace(seconds=_MOST_SECONDS, log_bytes=_MOST_BYTES),
            read_only=True,
        )
        carry_out(job, call.cancel, lambda _: None)
        with open(job.log_path, "rb") as log:
            return os.fsdecode(log.read())
    finally:
        disk.remove(scratch)


def _commands(journal: Journal) -> Iterator[str]:
    for step in journal.steps.values():
        if step.name not in makefiles.MAKES or not any(map(relative, step.used)):
            continue
        # A make that was replayed hides those within it, so it must call them.
        if words := makefiles.asking(step.exec.words[1:], recurse=bool(step.replayed)):
            variables = [
                os.fsdecode(_without_jobs(each) if each.startswith(JOB_VARIABLES) else each)
                for each in step.exec.environment.split(b"\0")
                if each
            ]
            command = shlex.join(["env", "-i", *variables, "LC_ALL=C", step.exec.program, *words])
            yield f"cd {shlex.quote(step.exec.folder)} && {command} 2>/dev/null\n"


def _without_jobs(variable: bytes) -> bytes:
    name, _, flags = variable.partition(b"=")
    words = (word for word in flags.split(b" ") if not word.startswith((b"-j", b"--job")))
    return name + b"=" + b" ".join(words)
