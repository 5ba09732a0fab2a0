"""The tools: what each takes and gives, and the call to the service behind it."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from mcp import types

from cachesvc import skill
from cachesvc.mcp import logpage
from cachesvc.mcp.builds import WAIT_SECONDS, Builds
from cachesvc.mcp.eviction import Eviction, evict
from cachesvc.mcp.jobs import Job, Progress
from cachesvc.mcp.reply import reply
from cachesvc.mcp.schema import Argument, checked, input_schema, output_schema
from cachesvc.mcp.sizes import SizeReport, size_report
from cachesvc.model import command as commands
from cachesvc.model import hints
from cachesvc.model.answers import Description, Stats
from cachesvc.model.errors import CachesvcError, Problem
from cachesvc.model.findings import ReportRequest
from cachesvc.model.platforms import Matrix
from cachesvc.model.request import VIEWS, Request, Role, TestRequest, View
from cachesvc.model.result import Candidate, Result, Smoke, refusal
from cachesvc.model.units import parse_duration
from toolchains import USUAL_MATRIX

_INTERNAL_ERROR = Problem(
    "internal_error",
    "cachesvc failed through a fault of its own.",
    hint="The server's stderr has the traceback. Please report it.",
    fixable=False,
)
# The arguments that do what a flag of the command line does.
_FLAGS = {"environment": "-e", "target": "-t", "clean": "--clean"}


class ToolCall(NamedTuple):
    builds: Builds
    progress: Progress


class Tool(NamedTuple):
    name: str
    description: str
    handler: Callable[..., Awaitable[Any]]  # takes a ToolCall, then the arguments by name
    arguments: tuple[Argument, ...]
    record: type
    depth: int = 1  # of the output schema; clients pay for its every character in each session
    role: Role = "viewer"
    listed: tuple[str, ...] = ()  # the fields in that schema; by default, all but `tests`

    def definition(self) -> types.Tool:
        schema = output_schema(self.record, self.depth)
        names = self.listed or (name for name in schema["properties"] if name != "tests")
        schema["properties"] = {name: schema["properties"][name] for name in names}
        return types.Tool(
            name=self.name,
            description=self.description,
            input_schema=input_schema(self.arguments),
            output_schema=schema,
            annotations=types.ToolAnnotations(
                read_only_hint=self.role == "viewer",
                destructive_hint=self.role == "admin",
                idempotent_hint=True,
                open_world_hint=False,
            ),
        )

    async def answer(self, call: ToolCall, given: Mapping[str, Any]) -> types.CallToolResult:
        try:
            record = await self.handler(call, **checked(self.arguments, given))
            smoke = record.smoke if isinstance(record, Result) else record
            png = call.builds.service.screenshot(smoke) if isinstance(smoke, Smoke) else None
            return reply(record, self.offered, png)
        except CachesvcError as error:
            return self.refuse(error.problem)
        except Exception:
            logging.getLogger(__name__).exception("%s raised", self.name)
            return self.refuse(_INTERNAL_ERROR)

    def refuse(self, problem: Problem) -> types.CallToolResult:
        return reply(
            refusal(problem) if self.record is Result else {"error": problem}, self.offered
        )

    @property
    def offered(self) -> hints.Offered:
        names = (each.name for each in self.arguments)
        return {_FLAGS[name]: f"the argument `{name}`" for name in names if name in _FLAGS}


async def _describe_workspace(
    call: ToolCall, cwd: str | None, skill_version: str | None
) -> Description:
    directory = _directory(call, cwd)
    description = await asyncio.to_thread(call.builds.service.describe, directory)
    outdated = (
        f"Your cachesvc skill is not this server's version, {skill.VERSION}, and may mislead. "
        "`cachesvc skill` prints the right one."
    )
    return description._replace(
        notes=() if skill_version in (None, skill.VERSION) else (outdated,),
        cwd=_from_root(call, description.root, description.cwd),
        candidates=_callable(call, description.candidates, description.root, cwd),
    )


async def _compile(
    call: ToolCall,
    command: str | None,
    cwd: str | None,
    environment: dict[str, str] | None,
    target: str | None,
    clean: bool | None,
) -> Result:
    request = Request(
        _directory(call, cwd),
        steps=commands.parse(command) if command else (),
        target=target,
        environment=environment or {},
        clean=bool(clean),
    )
    result = await call.builds.run(request, call.progress)
    return result._replace(candidates=await _choices(call, result.candidates, cwd))


async def _run_tests(
    call: ToolCall, command: str | None, cwd: str | None, target: str | None, filter: str | None
) -> Result:
    wanted = TestRequest(commands.parse(command) if command else (), filter or "")
    request = Request(_directory(call, cwd), target=target, test=wanted)
    result = await call.builds.run(request, call.progress)
    return result._replace(candidates=await _choices(call, result.candidates, cwd))


async def _get_build(call: ToolCall, build_id: str | None, wait_seconds: float) -> Result:
    return await call.builds.wait(build_id, wait_seconds, call.progress)


async def _cancel_build(call: ToolCall, build_id: str) -> Result:
    return await call.builds.cancel(build_id)


async def _read_log(
    call: ToolCall, build_id: str | None, contains: str | None, offset: int, limit: int
) -> logpage.LogPage:
    build = await call.builds.find(build_id)
    log = await asyncio.to_thread(call.builds.service.log, build)
    return await asyncio.to_thread(logpage.page, build, log, contains, offset, limit)


async def _size_report(
    call: ToolCall,
    build_id: str | None,
    artifact: str | None,
    by: View | None,
    against: str | None,
    limit: int,
    why: str | None,
    filter: str | None,
    runs_on: str | None,
) -> SizeReport:
    build = await call.builds.find(build_id)
    request = ReportRequest(
        call.builds.folder_for(build),
        None,
        build.build_id,
        artifact,
        by or VIEWS[0],
        against,
        limit,
        why=(why,) if why else (),
        filter=filter,
        runs_on=runs_on,
    )
    return await asyncio.to_thread(size_report, call.builds.service.report, build, request)


async def _smoke_test(
    call: ToolCall, command: str | None, build_id: str | None, **more: str
) -> Smoke:
    service, steps = call.builds.service, commands.parse(command) if command else ()
    build = await call.builds.find(build_id)

    def work(job: Job[Smoke]) -> Smoke:
        return service.smoke(build.build_id, build.root, steps, job, job.cancel, **more)

    sources = await asyncio.to_thread(service.fingerprint, build.root)
    arguments = build.build_id, steps, *more.values()
    smoke = await call.builds.resume(arguments, sources, work, call.progress)
    return (
        Smoke("running", command or more["page"], reason=smoke) if isinstance(smoke, str) else smoke
    )


async def _build_matrix(
    call: ToolCall,
    toolchains: tuple[str, ...] | None,
    targets: tuple[str, ...] | None,
    command: str | None,
    cwd: str | None,
    smoke: str | None,
) -> Matrix:
    service = call.builds.service
    request = Request(
        _directory(call, cwd),
        steps=commands.parse(command) if command else (),
        smoke=commands.parse(smoke) if smoke else (),
    )

    def work(job: Job[Matrix]) -> Matrix:
        return service.matrix(request, toolchains or (), targets or (), job, job.cancel)

    sources = await asyncio.to_thread(service.fingerprint, request.directory)
    arguments = toolchains, targets, command, cwd, smoke
    matrix = await call.builds.resume(arguments, sources, work, call.progress)
    if isinstance(matrix, str):
        return Matrix("running", matrix)
    return matrix._replace(candidates=await _choices(call, matrix.candidates, cwd))


async def _cache_stats(call: ToolCall, since: str | None) -> Stats:
    try:
        seconds = parse_duration(since) if since else None
    except ValueError as error:
        hint = "Leave `since` out for all time."
        raise CachesvcError("bad_argument", f"{error}.", field="since", hint=hint) from error
    stats = await asyncio.to_thread(call.builds.service.stats, seconds)
    return stats._replace(days=stats.days[::-1])  # a cut list should lose the oldest


def _directory(call: ToolCall, cwd: str | None) -> str:
    return os.path.join(call.builds.root, cwd) if cwd else call.builds.root


async def _choices(
    call: ToolCall, candidates: tuple[Candidate, ...], cwd: str | None
) -> tuple[Candidate, ...]:
    if not candidates:
        return ()
    project = await asyncio.to_thread(call.builds.service.describe, _directory(call, cwd))
    return _callable(call, candidates, project.root, cwd)


def _callable(
    call: ToolCall, candidates: tuple[Candidate, ...], project: str, cwd: str | None
) -> tuple[Candidate, ...]:
    """The service names folders from the project's root, but `cwd` starts at the server's."""
    return tuple(
        each._replace(cwd=_from_root(call, project, each.cwd) if each.cwd else cwd)
        for each in candidates
    )


def _from_root(call: ToolCall, project: str, folder: str) -> str:
    return os.path.relpath(os.path.join(project, folder), call.builds.root)


_CWD = Argument("cwd", str)
_BUILD_ID = Argument("build_id", str)

TOOLS = (
    Tool(
        "describe_workspace",
        "Show the command, targets, tools and allowed commands. Not needed before compile.",
        _describe_workspace,
        (_CWD, Argument("skill_version", str, "If you have the skill")),
        Description,
    ),
    Tool(
        "compile",
        "Build in a container, or restore from the cache. Gives errors and artifact "
        "sizes. Not for running programs or polling a build.",
        _compile,
        (
            Argument("command", str, "Default: detected. No shell; && chains steps"),
            _CWD,
            Argument("environment", dict),
            Argument("target", str, "From cachesvc.toml"),
            Argument("clean", bool, "Skip the cache"),
        ),
        Result,
        depth=2,
        role="builder",
    ),
    Tool(
        "run_tests",
        "Build, then run the tests. Gives compile's result, with counts and failures.",
        _run_tests,
        (
            Argument("command", str, "Of the tests"),
            _CWD,
            Argument("target", str),
            Argument("filter", str, "Test name"),
        ),
        Result,
        role="builder",
        listed=("status", "tests"),
    ),
    Tool(
        "get_build",
        "Get a build's result, waiting if it runs. Does not start one.",
        _get_build,
        (_BUILD_ID, Argument("wait_seconds", float, default=30, bounds=(0, WAIT_SECONDS))),
        Result,
    ),
    Tool(
        "cancel_build",
        "End a running build and get its partial log.",
        _cancel_build,
        (_BUILD_ID._replace(required=True),),
        Result,
        role="builder",
    ),
    Tool(
        "read_log",
        "Page or search a build's log. Not needed when compile's errors suffice.",
        _read_log,
        (
            _BUILD_ID,
            Argument("contains", str, "Text, any case"),
            Argument("offset", int, "Lines to skip; negative: from the end", 0, (-(10**8), 10**8)),
            Argument("limit", int, default=100, bounds=(1, 1000)),
        ),
        logpage.LogPage,
    ),
    Tool(
        "size_report",
        "Break artifacts down by size, with changes, dependencies, advice. Not for failed builds.",
        _size_report,
        (
            _BUILD_ID,
            Argument("artifact", str, "Path; default: all"),
            Argument("by", str, choices=VIEWS),
            Argument("against", str, "File, build id or git ref"),
            Argument("limit", int, default=10, bounds=(1, 100)),
            Argument("why", str, "Symbol or library"),
            Argument("filter", str),
            Argument("runs_on", str, "Such as rhel-8"),
        ),
        SizeReport,
    ),
    Tool(
        "smoke_test",
        "Run a command on a build's outputs, or open a built page for its errors and a "
        "screenshot. Does not build.",
        _smoke_test,
        (
            Argument("command", str, "Such as app --version; default: the target's"),
            _BUILD_ID,
            Argument("stdin", str, default=""),
            Argument("page", str, "Such as dist/index.html", ""),
            Argument("click", str, "Text or CSS selector", ""),
            Argument("expect_text", str, "After the click", ""),
        ),
        Smoke,
        role="builder",
    ),
    Tool(
        "build_matrix",
        "Build with several toolchains and compare status, errors and sizes. Restores nothing.",
        _build_matrix,
        (
            Argument("toolchains", list, f"Default: {', '.join(USUAL_MATRIX)}"),
            Argument("targets", list),
            Argument("command", str),
            _CWD,
            Argument("smoke", str, "Run on each platform"),
        ),
        Matrix,
        role="builder",
    ),
    Tool(
        "cache_stats",
        "Hit rate, time saved and disk use. Not for why one build missed.",
        _cache_stats,
        (Argument("since", str, "Such as 12h or 7d"),),
        Stats,
    ),
    Tool(
        "evict_cache",
        "Remove a build's entry, or all of this root's. Gives a plan; call again with "
        "its plan_id to act. To rebuild, use compile's clean.",
        lambda call, **arguments: evict(call.builds, **arguments),
        (Argument("build_id", str, "Default: all"), Argument("plan_id", str)),
        Eviction,
        role="admin",
    ),
)
