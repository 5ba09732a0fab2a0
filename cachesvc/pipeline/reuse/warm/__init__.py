"""Reuse a workspace only where the trace shows that the result is that of a clean build.

`commands` reads a trace, `memory` keeps what it taught, `decide` says what an edit undoes, and
`audit` checks the build that followed. `tracking` and `invalidate` do the same for cargo, which
tracks its own dependencies. docs/warm-builds.md gives the rules in prose.
"""


class StartEmpty(Exception):
    """The workspace cannot be trusted for this build. The argument says why."""
