"""Resolve: from a request to its Project, its Action and its Key."""

import os
import re
from collections.abc import Mapping

import toolchains
from cachesvc.config import project as projects
from cachesvc.config import tomlfile
from cachesvc.config.project import Project
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Request
from cachesvc.pipeline.context import Action, Call, Context, Plan, Wanted
from cachesvc.pipeline.resolve import gate, tools
from cachesvc.pipeline.resolve.choose import choose
from cachesvc.pipeline.resolve.ecosystems import fetch_key, keyed_as, sources_of, translated
from cachesvc.pipeline.resolve.images import sandbox_for
from cachesvc.sandbox.spec import HOME, SYSTEM_PATH, WORKSPACE
from cachesvc.sandbox.view import within
from cachesvc.source import git
from cachesvc.source.digest import digest_of, encode
from cachesvc.source.tree import Folder
from cachesvc.store.entries import Key

# Raise this when the same Action and Tree would be built in a way that can change the outputs.
KEY_VERSION = 1
SOURCE_TIME = 946_684_800  # 2000-01-01, which every archive format can hold
EXTRA_FLAGS = "CACHESVC_EXTRA_FLAGS"
DEFAULT_TIMEOUT = 600
_MAX_VALUE = 100_000
_BASE_ENVIRONMENT = {
    "HOME": HOME,
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "SOURCE_DATE_EPOCH": str(SOURCE_TIME),
    "NO_COLOR": "1",
    # Meson finds ccache by itself. It is used only where cachesvc can vouch for it.
    "CCACHE_DISABLE": "1",
}


def find_project(context: Context, directory: str, origin: Project | None = None) -> Project:
    """`directory` has been through `gate.confine`, or lies in a temporary checkout of `origin`."""
    if upload := context.upload:
        node, name = upload.tree.find(projects.CONFIG_NAME), projects.CONFIG_NAME
        if node and not node.is_file:
            raise CachesvcError("bad_config", f"On a server, {name} must be a plain file.")
        table = tomlfile.load(f"{upload.blobs}/{node.content}" if node else "", name)
        return projects.from_table(upload.root, upload.root, table)._replace(blobs=upload.blobs)
    boundary = context.boundary
    if origin and boundary and not within(directory, boundary):
        # The boundary has its place in the temporary checkout too.
        boundary = (git.find_top(directory) or "") + boundary[
            len(git.find_top(origin.root) or "") :
        ]
    project = projects.load(projects.find_root(directory, context.settings.home, boundary))
    return project._replace(identity=origin.identity) if origin else project


def mounts_of(context: Context, request: Request, root: str) -> tuple[str, ...]:
    """Each folder as it was named and, if that leads through a link, as it really is."""
    mounts = set()
    for given in (*context.settings.mounts, *request.mounts):
        path, real = os.path.abspath(given), os.path.realpath(given)
        if not os.path.exists(real):
            raise CachesvcError(
                "bad_mount", f"Cannot mount {given}: it does not exist.", field="mount"
            )
        if real == root or within(context.settings.home, real):
            raise CachesvcError(
                "bad_mount",
                f"Cannot mount {given}: it would show the live checkout or the whole home folder.",
                field="mount",
                hint="Name the folder within it that the build needs.",
            )
        mounts |= {path, real}
    return tuple(sorted(mounts))


def make_plan(
    context: Context, call: Call, project: Project, tree: Folder, mounts: tuple[str, ...]
) -> Plan:
    request, origin, unfetched = call.request, call.origin, call.unfetched
    sources = sources_of(project, tree)
    with translated():
        choice = choose(project, tree, request, sources)
    target, checkout = choice.target, (origin or project).root
    steps = tuple(tuple(portable(word, checkout) for word in step) for step in choice.steps)
    programs = tuple((toolchains.program_of(step),) for step in steps)
    gate.check_commands(context, programs, choice.directory)

    sandbox = sandbox_for(context, call, target)
    inherited = {name: os.environ[name] for name in toolchains.FLAG_VARIABLES & os.environ.keys()}
    named = _checked(dict(target.environment) | dict(request.environment))
    if sandbox.image:  # the caller's CC and flags are about the host's tools
        inherited = {}
    gate.check_variables(context, request.environment)
    by_user = request.environment.keys() if context.boundary is None else set()
    preset = request.toolchain or target.toolchain
    with translated():
        uses = toolchains.uses(steps, choice.directory, inherited | named, sources, unfetched)
        relevant = toolchains.flag_variables(uses)
        given = {name: text for name, text in inherited.items() if name in relevant} | named
        variables = {name: portable(value, checkout) for name, value in given.items()}
        steps = next((use.steps for use in uses.values() if use.steps), steps)
        steps = toolchains.apply_preset(steps, preset)
        pinned = [folder for use in uses.values() for folder in use.path_first]
        if sandbox.image:
            toolchain = toolchains.elsewhere(steps, preset)
        else:
            try:
                toolchain = toolchains.locate(
                    steps,
                    variables,
                    preset=preset,
                    search_path=os.pathsep.join((*pinned, *os.get_exec_path())),
                    root=checkout,
                    home=context.settings.home,
                    trusted=(inherited.keys() - named.keys()) | by_user,
                    wanted=[need for use in uses.values() for need in use.needs],
                )
            except toolchains.ToolchainError as error:
                if not (is_for_worker(context, request) and error.code.endswith("_missing")):
                    raise
                toolchain = toolchains.elsewhere(steps, preset)
    chosen = toolchains.preset_named(preset)[1] if preset else None
    if preset and chosen:
        uses[preset] = toolchains.Use(fetches=chosen.fetches)
    files = dict(chosen.files) if chosen else {}
    identities = {tool.name: tools.identity(context.stamps, tool) for tool in toolchain.tools}
    wanted = tuple(
        Wanted(
            fetch_key(fetch, tree, identities, sandbox.kind + sandbox.image),
            fetch,
            name if use.is_optional else None,
        )
        for name, use in uses.items()
        for fetch in use.fetches
        if sandbox.image or not use.is_optional or identities.keys() >= {*fetch.tools}
    )
    for use in uses.values():
        variables |= use.environment

    base = {"PATH": ":".join((*toolchain.folders, *SYSTEM_PATH)), **sandbox.environment}
    base |= _BASE_ENVIRONMENT
    wrappers = [folder for use in uses.values() for folder in use.wrappers]
    if first := [*wrappers, *([toolchains.PRESET_FILES] if files else [])]:
        variables["PATH"] = ":".join((*first, base["PATH"]))
    if request.extra_flags:
        variables[EXTRA_FLAGS] = " ".join(request.extra_flags)
    action = Action(
        steps=steps,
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
        dependencies={_title(each.fetch): keyed_as(context, project, each) for each in wanted},
    )
    digest = digest_of(encoded(action))
    limits = context.settings.limits
    seconds = min(request.timeout or target.timeout or DEFAULT_TIMEOUT, limits.seconds)
    if request.timeout and not context.tenancy:
        seconds = request.timeout
    return Plan(
        project=project,
        tree=tree,
        action=action,
        action_digest=digest,
        key=Key(digest_of(encode([digest, tree.digest]))),
        target=target.name,
        limits=limits._replace(seconds=seconds),
        notes=(*choice.notes, *unfetched.values()),
        budgets=target.budgets,
        wanted=wanted,
        tool_environment=base | toolchain.environment,
        smoke=request.smoke or target.smoke,
        doubts=tuple(use.doubt for use in uses.values() if use.doubt),
        hashed_cache=next((use.cache for use in uses.values() if use.cache), None),
    )


def is_for_worker(context: Context, request: Request) -> bool:
    """What names this machine's own folders or sandbox is built here."""
    return bool(context.settings.temporal and not (request.mounts or request.sandbox))


def encoded(action: Action) -> bytes:
    return encode([KEY_VERSION, action._asdict()])


def _title(fetch: toolchains.Fetch) -> str:
    return f"{fetch.name} in {fetch.directory}" if fetch.directory else fetch.name


def portable(text: str, root: str) -> str:
    """A path into the checkout means the same file in the workspace, whichever checkout it is."""
    if root not in text:
        return text
    whole = rf"""((?:^|[\s=:,;"'@])(?:-\w+)?){re.escape(root)}(?=$|[/\s:,;"'=])"""
    return re.sub(whole, rf"\1{WORKSPACE}", text)


def _checked(variables: Mapping[str, str]) -> dict[str, str]:
    for name, value in variables.items():
        if not (name.isascii() and name.isidentifier()):
            complaint, hint = "is not the name of a variable", "Use letters, digits and _."
        elif name in ("PATH", "HOME"):
            complaint, hint = "is fixed inside a build", "Tools are found on the caller's own PATH."
        elif "\0" in value or len(value) > _MAX_VALUE:
            complaint, hint = "has a NUL or over 100,000 characters", "Put the value in a file."
        else:
            continue
        message = f"{name[:100]!r} {complaint}."
        raise CachesvcError("bad_environment", message, field="environment", hint=hint)
    return dict(variables)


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
