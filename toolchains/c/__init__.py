"""C and C++: gcc and clang under Make, CMake, Ninja, Meson and configure."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from toolchains.c import compilers, presets, systems
from toolchains.interface import Commands, Detection, Ecosystem, Presets, Reuse, Setup, Task, Tools
from toolchains.records import Role, Use

if TYPE_CHECKING:
    from toolchains.log_parser import LogParser
    from toolchains.testing.records import Testing


def _role_of(argv: tuple[str, ...]) -> Role | None:
    from toolchains.c.roles import role_of

    return role_of(argv)


def _is_bookkeeping(path: str) -> bool:
    from toolchains.c.roles import is_bookkeeping

    return is_bookkeeping(path)


def _intermediates(made: Collection[str], is_source: Callable[[str], bool]) -> set[str]:
    from toolchains.c.downloads import unpacked_wraps
    from toolchains.c.intermediates import intermediates

    return intermediates(made, is_source) | unpacked_wraps(made)


def _downloads(task: Task) -> Use | None:
    if not any(step[0].endswith(("cmake", "meson")) for step in task.steps):
        return None
    from toolchains.c.fetch import use

    return use(task)


def _log_parser() -> "LogParser":
    from toolchains.c.diagnostics import PARSER

    return PARSER


def _testing() -> "Testing":
    from toolchains.c.tests import TESTING

    return TESTING


ECOSYSTEM = Ecosystem(
    name="c",
    commands=Commands(compilers.COMMANDS, compilers.is_command, test_runners=("ctest",)),
    detection=Detection(
        systems.recipes, is_fragment=systems.is_fragment, missing_step=systems.missing_step
    ),
    tools=Tools(
        compilers.DEBIAN_PACKAGES, compilers.identify, compilers.mounts, needs=compilers.needs
    ),
    setup=Setup(
        compilers.FLAG_VARIABLES,
        parallel_environment=systems.parallel_environment,
        downloads=_downloads,
    ),
    log_parser=_log_parser,
    testing=_testing,
    intermediates=_intermediates,
    presets=Presets(presets.PRESETS, presets.preset_environment, presets.preset_steps),
    reuse=Reuse(_role_of, _is_bookkeeping),
)
