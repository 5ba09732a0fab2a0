"""Lists the ecosystems, and puts each question to all of them."""

from collections.abc import Callable, Collection, Iterable, Mapping

from toolchains import c, go, interpreters, java, node, python, rust
from toolchains.interface import Ecosystem
from toolchains.records import Diagnostic, Preset, Recipe, Role, Sources, Steps, ToolchainError

# In order of priority, for a folder that several of them could build.
ECOSYSTEMS: tuple[Ecosystem, ...] = tuple(
    each.ECOSYSTEM for each in (c, rust, go, java, python, node)
)

BUILD_COMMANDS = frozenset(
    name for each in ECOSYSTEMS for name in (*each.commands.names, *each.commands.test_runners)
)
PRESETS = tuple(name for each in ECOSYSTEMS for name in each.presets.by_name)


def detect(
    names: Collection[str],
    finds: Callable[[str], bool],
    read: Callable[[str], bytes] = lambda _: b"",
) -> Recipe | None:
    """How to build the folder that holds these files. `finds` says whether PATH has a tool."""
    recipes = [
        recipe for each in ECOSYSTEMS for recipe in each.detection.recipes(names, finds, read)
    ]
    if not recipes:
        return None
    if driver := next((recipe for recipe in recipes if recipe.drives_others), None):
        return driver
    return recipes[0]._replace(others=tuple(recipe.system for recipe in recipes[1:]))


def flag_variables(names: Iterable[str], used: Collection[str] | None = None) -> set[str]:
    """Those of `names` that C reads, or an ecosystem that is `used`; by default, any tool."""
    chosen = (e for e in ECOSYSTEMS if used is None or e.name == "c" or e.name in used)
    known = frozenset[str]().union(*(each.setup.flag_variables for each in chosen))
    if used is None:
        known |= interpreters.VARIABLES
    starts = tuple(name for name in known if name.endswith("_"))
    return {name for name in names if name in known or name.startswith(starts)}


def resolve_shim(path: str, root: str) -> str | None:
    name = path.rpartition("/")[2]
    owner = next((each for each in ECOSYSTEMS if each.commands.matches(name)), None)
    return owner.tools.resolve_shim(path, root) if owner else path


def program_of(step: tuple[str, ...]) -> str:
    """What a step runs, looking through an interpreter that only starts a build tool."""
    return next(filter(None, (each.commands.stands_for(step) for each in ECOSYSTEMS)), step[0])


def ecosystem_of(steps: Steps) -> str:
    """That of the first step which is a known tool, or `any` if there are only scripts."""
    names = (program_of(step).rpartition("/")[2] for step in steps)
    return next((e.name for name in names for e in ECOSYSTEMS if e.commands.matches(name)), "any")


def installed() -> list[str]:
    """The ecosystems and presets that PATH has tools for."""
    from shutil import which

    presets = {name: preset for each in ECOSYSTEMS for name, preset in each.presets.by_name.items()}
    return [
        "any",
        *(each.name for each in ECOSYSTEMS if any(map(which, each.commands.names))),
        *(name for name, preset in presets.items() if all(map(which, preset.required))),
    ]


def is_fragment(folder: str, recipe: Recipe, sources: Sources) -> bool:
    """Whether the folder's build file works only as a part of some parent folder's."""
    return any(each.detection.is_fragment(folder, recipe, sources) for each in ECOSYSTEMS)


def is_build_command(name: str) -> bool:
    """Whether a bare name is a usual build tool or a compiler, versioned or cross-prefixed."""
    return "/" not in name and any(each.commands.matches(name) for each in ECOSYSTEMS)


def parallel_environment(cpus: int, environment: Mapping[str, str]) -> dict[str, str]:
    """Variables to lay over the build's `environment`, so that it uses `cpus` processors."""
    added: dict[str, str] = {}
    for each in ECOSYSTEMS:
        added.update(each.setup.parallel_environment(cpus, environment))
    return added


def preset_named(name: str) -> tuple[Ecosystem, Preset]:
    for each in ECOSYSTEMS:
        if name in each.presets.by_name:
            return each, each.presets.by_name[name]
    raise ToolchainError(
        "unknown_toolchain",
        f"There is no toolchain called {name!r}.",
        f"Choose one of {', '.join(PRESETS)}, or set CC and CXX.",
    )


def apply_preset(steps: Steps, preset: str | None) -> Steps:
    """The steps with the arguments of a cross preset that no variable can carry."""
    if preset is None:
        return steps
    ecosystem, chosen = preset_named(preset)
    return ecosystem.presets.steps(steps, chosen)


def install_hint(program: str) -> str:
    if program == "zig":
        return "Install it from conda-forge or ziglang.org, and add its folder to PATH."
    if program == "gradle":  # Debian's is too old
        return "Install 6.8 or later from conda-forge or gradle.org, or run ./gradlew once."
    for each in ECOSYSTEMS:
        if package := each.tools.debian_packages.get(program):
            return f"Install it (Debian and Ubuntu: sudo apt install {package}), or add it to PATH."
    return "Install it or add its folder to PATH. For a script of the project, write ./ before it."


def outputs_among(made: Collection[str], sources: Callable[[str], bool]) -> list[str]:
    """The paths that a build made, less its intermediates, in sorted order."""
    kept = set(made)
    for each in ECOSYSTEMS:
        kept -= each.intermediates(made, sources)
    return sorted(kept)


def parse_log(
    text: str,
    *,
    workspace: str,
    directory: str,
    exists: Callable[[str], bool],
    read: Callable[[str], str] = lambda _: "",
    named: Callable[[str], list[str]] = lambda _: [],
) -> list[Diagnostic]:
    """The errors and warnings of a log, in order and without duplicates."""
    from toolchains.log_parser import LogContext

    context = LogContext(workspace.rstrip("/"), directory, exists, read, named)
    found: list[Diagnostic] = []
    rest = text
    for each in ECOSYSTEMS:
        if each is not c.ECOSYSTEM:
            parser = each.log_parser()
            found += parser.diagnostics(text, context)
            rest = parser.without_own_messages(rest)
    context = context._replace(has_error=any(each.severity == "error" for each in found))
    return list(dict.fromkeys([*c.ECOSYSTEM.log_parser().diagnostics(rest, context), *found]))


def missing_step(steps: Steps, directory_names: Collection[str], log: str) -> Steps | None:
    """For a command that failed for want of an earlier step, the whole command to try."""
    for each in ECOSYSTEMS:
        if joined := each.detection.missing_step(steps, directory_names, log):
            return joined
    return None


def role_of(argv: tuple[str, ...]) -> Role | None:
    """What a process of a build is for, if that is known."""
    return next(filter(None, (each.reuse.role_of(argv) for each in ECOSYSTEMS)), None)


def is_manifest(path: str) -> bool:
    return any(path.rpartition("/")[2] in each.detection.manifests for each in ECOSYSTEMS)


def is_bookkeeping(path: str) -> bool:
    """Whether a file is only a build tool's record of dependencies or progress."""
    return any(each.reuse.is_bookkeeping(path) for each in ECOSYSTEMS)
