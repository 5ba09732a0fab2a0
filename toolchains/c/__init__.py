"""C and C++: gcc and clang under Make, CMake, Ninja, Meson and configure."""

from collections.abc import Callable, Collection

from toolchains.c import compilers, presets, roles, systems
from toolchains.interface import (
    Commands,
    Detection,
    Ecosystem,
    LogParser,
    Presets,
    Reuse,
    Setup,
    Tools,
)


def _intermediates(made: Collection[str], is_source: Callable[[str], bool]) -> set[str]:
    from toolchains.c.intermediates import intermediates

    return intermediates(made, is_source)


def _log_parser() -> LogParser:
    from toolchains.c.diagnostics import PARSER

    return PARSER


ECOSYSTEM = Ecosystem(
    name="c",
    commands=Commands(compilers.COMMANDS, compilers.is_command),
    detection=Detection(
        systems.recipes, is_fragment=systems.is_fragment, missing_step=systems.missing_step
    ),
    tools=Tools(
        compilers.DEBIAN_PACKAGES, compilers.identify, compilers.mounts, needs=compilers.needs
    ),
    setup=Setup(compilers.FLAG_VARIABLES, parallel_environment=systems.parallel_environment),
    log_parser=_log_parser,
    intermediates=_intermediates,
    presets=Presets(presets.PRESETS, presets.preset_environment, presets.preset_steps),
    reuse=Reuse(roles.role_of, roles.is_bookkeeping),
)
