"""Make a miss cheap, by using what earlier builds left wherever that is shown to be safe."""


class StartEmpty(Exception):
    """The workspace cannot be trusted for this build. The argument says why."""
