"""Smoke tests: run a command against a build's outputs, in the build's kind of container."""

import os
import shutil
import time
from collections.abc import Mapping

import toolchains
from cachesvc.model import command
from cachesvc.model.request import Steps
from cachesvc.model.result import TIMEOUT_EXIT, Smoke
from cachesvc.pipeline.context import Call, Cancelled, Context
from cachesvc.pipeline.deliver.analyze import report_of
from cachesvc.pipeline.deliver.emulation import CannotRun, Emulator, emulator_for
from cachesvc.pipeline.execute import image
from cachesvc.pipeline.execute.fetch import dependencies
from cachesvc.pipeline.execute.git_objects import lending
from cachesvc.pipeline.execute.jobs import carry_out, job_of, log_of, with_blanks
from cachesvc.pipeline.execute.stage import stage
from cachesvc.pipeline.execute.steady.choose import settled
from cachesvc.pipeline.lookup.placement import behind_links
from cachesvc.pipeline.notes import logs
from cachesvc.pipeline.plan import Plan, Wanted
from cachesvc.pipeline.resolve import gate
from cachesvc.pipeline.resolve.ecosystems import fetch_key
from cachesvc.sandbox.layout import make_folder
from cachesvc.sandbox.spec import WORKSPACE
from cachesvc.sandbox.view import build_owner
from cachesvc.source.tree import EXECUTABLE, LINK, Change, Node, changes, parents
from cachesvc.store import disk
from cachesvc.store.kept import workspaces
from cachesvc.store.kept.workspaces import Workspace
from toolchains.tool_identity import library_folders

Outputs = Mapping[str, Node]


def run(context: Context, call: Call, plan: Plan, outputs: Outputs, steps: Steps) -> Smoke:
    """The workspace is new: the sources with the outputs over them. Nothing of it is kept."""
    text, directory = command.show(steps), plan.action.directory
    steps = tuple((_program(step[0], directory, outputs), *step[1:]) for step in steps)
    gate.check_commands(context, steps, directory)
    try:
        emulators = [_emulator(context, plan, outputs, step[0]) for step in steps]
    except CannotRun as reason:
        return Smoke("not_run", text, reason=str(reason))
    plan = image.placed(context, plan)
    prepared = {
        fetch_key(fetch, plan.tree, {}, plan.action.sandbox): fetch
        for each in emulators
        if (fetch := each.preparation)
    }
    wanted = (*plan.wanted, *(Wanted(key, fetch, None) for key, fetch in prepared.items()))
    with (
        context.rights.turn(call.observer, call.cancel),
        settled(context, plan) as plan,
        dependencies(context, call, plan._replace(wanted=wanted)) as fetched,
        lending(context, call, plan) as supplied,
        workspaces.claim(context.store, []) as workspace,
    ):
        call.observer.progress("smoke", f"Smoke test: {text}")
        _lay_out(context, call, plan, outputs, workspace)
        job = job_of(context, supplied, workspace, f"{workspace.scratch}/log")
        job = job._replace(
            steps=tuple((*each.words, *step) for each, step in zip(emulators, steps, strict=True)),
            environment={
                **job.environment,
                **{name: value for each in emulators for name, value in each.environment},
            },
            mounts=(*job.mounts, *with_blanks(fetched, job)),
        )
        started = time.monotonic()
        outcome = carry_out(job, call.cancel, lambda _: None)
        log = logs.from_root(log_of(job), job.place or WORKSPACE)
    if outcome.ending == "cancelled":
        raise Cancelled
    is_late = outcome.ending == "timeout"
    return Smoke(
        "timeout" if is_late else "failed" if outcome.exit_code else "passed",
        text,
        next((each.name for each in emulators if each.words), "native"),
        TIMEOUT_EXIT if is_late else outcome.exit_code,
        round((time.monotonic() - started) * 1000),
        logs.tail(log),
    )


def _program(word: str, directory: str, outputs: Outputs) -> str:
    """One command serves every platform: `app` finds the output ./app, or ./app.exe."""
    for name in (word, f"{word}.exe"):
        if os.path.normpath(os.path.join(directory, name)) in outputs:
            return name if "/" in name else f"./{name}"
    return word


def _emulator(context: Context, plan: Plan, outputs: Outputs, program: str) -> Emulator:
    path = behind_links(outputs, os.path.normpath(os.path.join(plan.action.directory, program)))
    if path not in outputs or not outputs[path].is_file:
        return Emulator()
    report = report_of(context, path, outputs[path])
    if (report.format, report.arch) == ("elf", os.uname().machine):
        return Emulator()
    if plan.action.image and report.format in ("elf", "pe"):
        raise CannotRun("It was built for another platform, and an image gets no emulator.")
    environment = plan.action.environment
    # Only a compiler that the build has already run on the host is asked.
    named = [w for w in environment.get("CC", "").split() if w in plan.action.tools]
    named += (name for name in plan.action.tools if "-" in name)
    compiler = next(filter(toolchains.is_compiler, named), "")
    found = shutil.which(compiler, path=environment["PATH"])
    return emulator_for(report, library_folders(found) if found else ())


def _lay_out(context: Context, call: Call, plan: Plan, outputs: Outputs, place: Workspace) -> None:
    tree, owner = plan.tree, build_owner(plan.runs_in)
    stage(
        call,
        plan,
        place.contents,
        [Change("", None, tree.find("")), *changes(None, tree, str.encode)],
    )
    for path, node in outputs.items():
        for above in parents(path):
            folder = f"{place.contents}/{above}"
            if os.path.islink(folder) or os.path.isfile(folder):
                os.unlink(folder)
            make_folder(folder, owner)
        target = f"{place.contents}/{path}"
        disk.remove(target)
        if node.kind == LINK:
            os.symlink(node.content, target)
        else:
            with open(target, "xb") as file:
                context.store.blobs.stream(node.content, file.write)
            os.chmod(target, 0o755 if node.kind == EXECUTABLE else 0o644)
        if owner:
            os.lchown(target, *owner)
