"""Says what go's own build cache does and does not notice, so that it can be kept."""

import re
from collections.abc import Callable

from toolchains.records import TOOL_CACHE, HashedCache


def _reads_more(argv: tuple[str, ...]) -> bool:
    """All but Go's own compilers, and the tests and programs that go has just built."""
    folder, _, name = argv[0].rpartition("/") if argv else ("", "", "")
    return name not in ("compile", "vet", "cover", "git") and "/go-build" not in folder


def _hashes(name: str, text: Callable[[], str]) -> bool:
    """A constraint can leave a C file out of its package, while another still includes it."""
    if name.endswith(".go"):
        return True
    is_part = name.endswith((".c", ".h", ".s", ".S", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx"))
    return is_part and not re.search(r"go:build|\+build", text())


# go knows a test's files only by size and time, so every test result counts as expired.
BUILD_CACHE = HashedCache(
    f"{TOOL_CACHE}/go", {"testexpire.txt": f"{2**63 - 1}\n"}, _reads_more, _hashes
)
