"""An image of this machine's own tools, so that a native build still gives the right answer."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.sandbox.images import engines, making

FAMILIES = ("make", "recursive", "shell")  # those whose tools it has
_PROGRAMS = f"{making.PROGRAMS} bash cc ar ranlib strip nm objcopy sed find cmp tar gzip xargs awk"
_PROGRAMS += " cp expr"  # for the libraries that they add to the rest of coreutils
_NAME = "localhost/differential"


@contextmanager
def made():
    """Gives the fields of a Subject that is built in it."""
    with tempfile.TemporaryDirectory() as top:
        archive = making.compiler(Path(top, "root.tar"), _PROGRAMS, "coreutils libc-bin")
        with engines.started(engines.podman, archive) as podman:
            podman.make_image(_NAME, 0)
            yield {"image": _NAME, "engine_variables": podman.env}
