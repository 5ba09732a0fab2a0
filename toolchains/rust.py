"""The rust ecosystem."""

from toolchains.records import Ecosystem

ECOSYSTEM = Ecosystem(
    name="rust",
    commands=frozenset(),
    flag_variables=frozenset(),
    packages={},
    is_command=lambda _: False,
    recipes=lambda _names, _finds, _read: [],
    identify=lambda _tool, _ask: None,
    intermediates=lambda _made, _sources: set(),
    diagnostics=lambda _text, _origin: [],
)
