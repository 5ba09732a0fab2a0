"""C and C++: gcc and clang under Make, CMake, Ninja, Meson and configure."""

from collections.abc import Callable, Collection

from toolchains.c import compilers, presets, roles, systems
from toolchains.records import Diagnostic, Ecosystem, Origin


# A hit needs neither of these two, so they load on first use.
def _intermediates(made: Collection[str], sources: Callable[[str], bool]) -> set[str]:
    from toolchains.c.intermediates import intermediates

    return intermediates(made, sources)


def _diagnostics(text: str, origin: Origin) -> list[Diagnostic]:
    from toolchains.c.diagnostics import diagnostics

    return diagnostics(text, origin)


ECOSYSTEM = Ecosystem(
    name="c",
    commands=compilers.COMMANDS,
    flag_variables=compilers.FLAG_VARIABLES,
    presets=presets.PRESETS,
    packages=compilers.PACKAGES,
    is_command=compilers.is_command,
    recipes=systems.recipes,
    is_fragment=systems.is_fragment,
    parallel_environment=systems.parallel_environment,
    needs=compilers.needs,
    preset_environment=presets.preset_environment,
    preset_steps=presets.preset_steps,
    expose=compilers.expose,
    identify=compilers.identify,
    intermediates=_intermediates,
    diagnostics=_diagnostics,
    role_of=roles.role_of,
    is_bookkeeping=roles.is_bookkeeping,
    missing_step=systems.missing_step,
)
