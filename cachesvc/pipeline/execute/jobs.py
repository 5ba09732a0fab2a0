"""Run steps in an Action's kind of container: a build's, a fetch's or a smoke test's."""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterator

from cachesvc.pipeline.context import Context
from cachesvc.pipeline.execute.image import root_of
from cachesvc.pipeline.execute.steady.arrange import arranged
from cachesvc.pipeline.notes import landlock
from cachesvc.pipeline.notes.logs import read_clean
from cachesvc.pipeline.plan import Plan
from cachesvc.sandbox import runner
from cachesvc.sandbox.job import Job, Outcome
from cachesvc.sandbox.layout import make_folder
from cachesvc.sandbox.spec import HOME, WORKSPACE, Mount
from cachesvc.sandbox.view import DATA_PATHS, build_owner, within
from cachesvc.store import disk, kept

_PATH_START = r"(?:(?<![\w./-])|(?<=-[A-Za-z])|(?<=-isystem)|(?<=file://))"
_LENT = "/cachesvc"  # below it a container shows what cachesvc lends


def log_of(job: Job) -> str:
    """With the paths that a container would have."""
    return read_clean(job.log_path).replace(job.steady, "")


def log_with_refusals(job: Job, outcome: Outcome) -> str:
    """For a job whose result has no notes of its own."""
    notes = landlock.of_refusals(outcome.refused, "It")
    return log_of(job) + "".join(f"\ncachesvc: {note}\n" for note in notes)


def job_for(context: Context, plan: Plan, place: kept.Folder, log_path: str) -> Job:
    """The Action as it stands, untraced. Callers replace what they do differently."""
    action = plan.action
    return Job(
        kind=plan.runs_in,
        steps=action.steps,
        directory=action.directory,
        environment=action.environment,
        workspace=place.contents,
        scratch=place.scratch,
        mounts=tuple(Mount(path, path) for path in action.mounts),
        hidden=context.hidden,
        limits=plan.limits,
        log_path=log_path,
        preload=context.rights.trusts_build,
        image="" if plan.is_unpacked else plan.image.id,
        root=root_of(context, plan),
        steady=plan.steady.folder,
    )


def job_of(context: Context, plan: Plan, place: kept.Folder, log_path: str) -> Job:
    """`job_for`, with all that the build has asked for."""
    job, (_, folders, _, variables) = (
        job_for(context, plan, place, log_path),
        plan.given.tools,
    )
    usual = plan.tool_environment["PATH"]
    path = job.environment["PATH"].replace(usual, ":".join((*folders, usual)), 1)
    mounts = (m for m in plan.mounts if m.source not in DATA_PATHS or os.path.exists(m.source))
    return job._replace(
        environment={**variables, **job.environment, "PATH": path},
        mounts=(*mounts, *plan.given.lent),
        hidden=plan.hidden,
        place=plan.action.place,
    )


def with_blanks(fetched: tuple[Mount, ...], job: Job) -> Iterator[Mount]:
    """The dependencies, with a new empty folder wherever the job may write among them."""
    blanks = f"{job.scratch}/blanks"
    if fetched:
        disk.remove(blanks)
    for number, mount in enumerate(fetched):
        if mount.writable:
            mount = mount._replace(source=f"{blanks}/{number}")
            make_folder(mount.source, build_owner(job.kind))
        yield mount


def carry_out(
    job: Job,
    cancel: threading.Event,
    on_output: Callable[[bytes], None],
    answer: runner.Answer | None = None,
) -> Outcome:
    disk.remove(job.log_path)  # of an attempt that was given up
    try:
        if job.steady:
            job, steady = _below_steady(job), os.fsencode(job.steady)
            with arranged(job):
                return runner.run(job, cancel, lambda x: on_output(x.replace(steady, b"")), answer)
        with _mount_points(job):
            job = _uncontained(job) if job.kind == "none" else _bound(job) if job.place else job
            return runner.run(job, cancel, on_output, answer)
    except KeyboardInterrupt:
        return Outcome("cancelled", 0, 0, (), False)


def _uncontained(job: Job) -> Job:
    """With no container to show things in their places, the job is told where they really are."""
    places = {WORKSPACE: job.workspace, HOME: f"{job.scratch}/home"}
    places |= {m.target: m.source for m in job.mounts if not m.target.startswith(WORKSPACE + "/")}
    return _moved(job, places, "")


def _bound(job: Job) -> Job:
    """It runs at the checkout's path, so what is shown in the workspace is shown there too."""
    return _moved(_with_twins(job), {WORKSPACE: job.place}, _PATH_START)


def _below_steady(job: Job) -> Job:
    """The usual paths work too, but each use of one goes through the supervisor."""
    places = {path: job.steady + path for path in (HOME, _LENT)}
    places[WORKSPACE] = job.steady + (job.place or WORKSPACE)
    job = _moved(_with_twins(job) if job.place else job, places, _PATH_START)
    return job._replace(environment={"TMPDIR": f"{job.steady}/tmp", **job.environment})


def _with_twins(job: Job) -> Job:
    inner = (m for m in job.mounts if within(m.target, WORKSPACE))
    twins = (m._replace(target=job.place + m.target[len(WORKSPACE) :]) for m in inner)
    return job._replace(mounts=(*job.mounts, *twins))


def _moved(job: Job, places: dict[str, str], start: str) -> Job:
    pattern = rf"{start}(?:{'|'.join(map(re.escape, sorted(places, reverse=True)))})(?![\w.-])"

    def moved(text: str) -> str:
        return re.sub(pattern, lambda match: places[match[0]], text)

    return job._replace(
        steps=tuple(tuple(map(moved, step)) for step in job.steps),
        environment={name: moved(text) for name, text in job.environment.items()},
    )


@contextlib.contextmanager
def _mount_points(job: Job) -> Iterator[None]:
    """What stood for a mount in a kept folder goes afterwards, so no later build finds it."""
    made, tops = [], {WORKSPACE: job.workspace}
    tops |= {job.place: job.workspace} if job.place else {}
    if job.kind != "none":
        tops |= {"/tmp": f"{job.scratch}/tmp", HOME: f"{job.scratch}/home"}
    for source, target, _ in sorted(job.mounts, key=lambda mount: len(mount.target)):
        for shown_at, top in tops.items():
            place = top + target.removeprefix(shown_at)
            if shown_at == job.place:  # the folders above a part of a venv go too
                while len(place) > len(top) and not os.path.lexists(os.path.dirname(place)):
                    place = os.path.dirname(place)
            is_vacant = target.startswith(shown_at + "/") and not os.path.lexists(place)
            if is_vacant and (top != job.workspace or _is_direct(top, place)):
                made.append((top, place))
                if job.kind == "none":
                    os.symlink(source, place)
    try:
        yield
    finally:
        for top, place in made:
            if _is_direct(top, place):
                disk.remove(place)


def _is_direct(top: str, place: str) -> bool:
    """Whether its folder is there, with no link on the way."""
    folder = os.path.dirname(place)
    real = os.path.realpath(top) + folder[len(top) :]
    return os.path.isdir(folder) and os.path.realpath(folder) == real
