"""Make the Plan of a request: its command, tools, variables and dependencies, and so its Key."""

import os
from collections.abc import Mapping

import toolchains
from cachesvc.config.project import Project, Target
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Request, Steps
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.plan import Action, Plan, keyed
from cachesvc.pipeline.resolve import ecosystems, environment, gate, tools
from cachesvc.pipeline.resolve.choose import Choice, choose
from cachesvc.pipeline.resolve.environment import portable
from cachesvc.pipeline.resolve.images import sandbox_for
from cachesvc.sandbox.spec import SYSTEM_PATH, Limits
from cachesvc.source import git
from cachesvc.source.digest import digest_of
from cachesvc.source.tree import Folder
from cachesvc.store.entries import Key

# A choice: long enough for most first builds, short enough that one which hangs is noticed.
DEFAULT_TIMEOUT = 600


def make_plan(
    context: Context, call: Call, project: Project, tree: Folder, mounts: tuple[str, ...]
) -> Plan:
    request, sources = call.request, ecosystems.sources_of(project, tree)
    with ecosystems.translated():
        choice = _choice(request, project, tree, sources)
        target, steps = choice.target, _allowed_steps(context, project, choice)
        sandbox = sandbox_for(context, call, target)
        is_local = context.rights.sees_host and sandbox.kind == "bubblewrap" and not sandbox.image
        is_local = is_local and not tools.is_for_worker(context, request)
        sources = sources._replace(has_git=is_local and os.path.lexists(f"{project.root}/.git"))
        offered = environment.variables_of(context, request, target, image=bool(sandbox.image))
        every = offered.inherited | offered.named
        uses = toolchains.uses(steps, choice.directory, every, sources, call.unfetched)
        variables = offered.for_build(uses, project.checkout)
        preset = request.toolchain or target.toolchain
        steps = next((use.steps for use in uses.values() if use.steps), steps)
        steps = toolchains.apply_preset(steps, preset)
        length = len(steps)  # of the build, whose steps an ecosystem may have thinned out
        if choice.tests:
            own = toolchains.uses(choice.steps, choice.directory, every, sources, call.unfetched)
            length = len(next((use.steps for use in own.values() if use.steps), choice.steps))
        search = tools.search_for(project, choice.directory, uses)
        if sandbox.image:
            toolchain = toolchains.elsewhere(steps, preset)
        else:
            toolchain = tools.locate(
                context,
                request,
                search,
                steps,
                preset,
                uses,
                variables,
                offered.trusted,
                is_local=is_local,
            )
    files: dict[str, str] = {}
    if preset:
        chosen = toolchains.preset_named(preset)[1]
        uses[preset], files = toolchains.Use(fetches=chosen.fetches), dict(chosen.files)
    identities = {tool.name: tools.identity(context.stamps, tool) for tool in toolchain.tools}
    wanted = ecosystems.wanted_by(uses, tree, identities, sandbox.kind, sandbox.image)
    base = {"PATH": ":".join((*toolchain.folders, *SYSTEM_PATH)), **sandbox.environment}
    base |= environment.FIXED
    mounts += offered.folders(context, variables, project.checkout)
    search_paths = offered.search_paths(context, variables, project.checkout)
    variables |= _added_variables(request, uses, base["PATH"], has_preset_files=bool(files))
    action = Action(
        steps=steps[:length],
        detected=choice.detected,
        directory=choice.directory,
        environment=base | variables | toolchain.environment,
        outputs=_outputs(request.outputs, choice.directory) or _outputs(target.outputs, ""),
        mounts=tuple(sorted({*mounts, *toolchain.mounts})),
        tools=identities,
        sandbox=sandbox.kind,
        image=sandbox.image,
        platform=os.uname().machine,
        files=files,
        dependencies=ecosystems.keys_of(context, project, wanted),
        tests=None if choice.tests is None else steps[length:],
    )
    if not is_local:  # so it cannot ask for them
        action, search_paths = action.searching(search_paths, search_paths), {}
    tested = request if request.smoke or request.smoke_page else target
    plan = Plan(
        project=project,
        scanned=tree,
        tree=tree,
        action=action,
        plain_action=action,
        action_digest="",
        key=Key(""),
        target=target.name,
        limits=_limits(context, request, target),
        notes=(*choice.notes, *call.unfetched.values()),
        budgets=target.budgets,
        wanted=wanted,
        tool_environment=base | toolchain.environment,
        smoke=tested.smoke,
        smoke_page=tested.smoke_page,
        doubts=tuple(use.doubt for use in uses.values() if use.doubt),
        hashed_cache=next((use.cache for use in uses.values() if use.cache), None),
        own_outputs=request.outputs,
        # A checkout under /opt or /usr would show its ignored files, and git's credentials.
        hidden=(*context.hidden, project.checkout, _git_data(project)),
        is_local=is_local,
        plain_wanted=wanted if is_local else (),
        runs_in=sandbox.runs_in or sandbox.kind,
        may_fall_back=sandbox.may_fall_back,
        callers_path=tools.callers_path(context, search, toolchain, tree) if is_local else None,
        search_paths=search_paths,
        image=sandbox.source,
    )
    if (engine := sandbox.source.engine) not in ("", sandbox.kind):
        wanted = ecosystems.wanted_by(uses, tree, identities, engine, sandbox.source.id)
        keys = ecosystems.keys_of(context, project, wanted)
        theirs = action._replace(sandbox=engine, image=sandbox.source.id, dependencies=keys)
        plan = plan._replace(engine_action=digest_of(theirs.encoded()))
    return keyed(plan, action, tree)


def _choice(
    request: Request, project: Project, tree: Folder, sources: toolchains.Sources
) -> Choice:
    if request.test is None:
        return choose(project, tree, request, sources)
    from cachesvc.pipeline.resolve.test_command import choose_with_tests

    return choose_with_tests(project, tree, request, request.test, sources)


def _git_data(project: Project) -> str:
    return git.common_folder(git.find_top(project.checkout) or project.checkout)


def _allowed_steps(context: Context, project: Project, choice: Choice) -> Steps:
    every = (*choice.steps, *(choice.tests or ()))
    steps = tuple(tuple(portable(word, project.checkout) for word in step) for step in every)
    programs = tuple((toolchains.program_of(step),) for step in steps)
    gate.check_commands(context, programs, choice.directory)
    return steps


def _added_variables(
    request: Request, uses: Mapping[str, toolchains.Use], path: str, *, has_preset_files: bool
) -> dict[str, str]:
    """Those that cachesvc itself sets for this build's ecosystems, preset and extra flags."""
    added = {name: text for use in uses.values() for name, text in use.environment.items()}
    first = [folder for use in uses.values() for folder in use.wrappers]
    if has_preset_files:
        first.append(toolchains.PRESET_FILES)
    if first:
        added["PATH"] = ":".join((*first, path))
    if request.extra_flags:
        added[environment.EXTRA_FLAGS] = " ".join(request.extra_flags)
    return added


def _limits(context: Context, request: Request, target: Target) -> Limits:
    limits = context.settings.limits
    if request.timeout and context.rights.any_timeout:
        return limits._replace(seconds=request.timeout)
    seconds = request.timeout or target.timeout or DEFAULT_TIMEOUT
    return limits._replace(seconds=min(seconds, limits.seconds))


def _outputs(globs: tuple[str, ...], directory: str) -> tuple[str, ...]:
    """As patterns from the root, with no `.` or `..` left in them."""
    patterns = []
    for glob in globs:
        path = os.path.normpath(os.path.join(directory, glob.removeprefix("!")))
        if os.path.isabs(path) or path.split("/")[0] == "..":
            raise CachesvcError(
                "bad_output",
                f"The output {glob} lies outside the project.",
                field="outputs",
                hint="Give a relative path, such as build/app.",
            )
        patterns.append(("!/" if glob.startswith("!") else "/") + ("*" if path == "." else path))
    return tuple(patterns)
