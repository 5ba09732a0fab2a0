"""Name the modules and packages of a bundle, from the sources that its map lists.

Names leave out what differs between two builds of one project, so that their rows pair up: the way
up from the output folder, and the version in a store's path, unless the bundle has several.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

OWN_CODE, UNMAPPED = "[own code]", "[unmapped]"
_MODULES = "node_modules/"
# webpack://NAME/./src/a.js, turbopack:///[project]/src/a.js, file:///src/a.js
_SCHEME = re.compile(r"webpack://(?:@[^/]*/)?[^/]*/|[a-z][\w+.-]*://(?:/\[project\])?")
_LONGEST_NAME = 4096  # as for symbols


class _Module(NamedTuple):
    path: str
    package: str = ""
    above: str = ""  # what leads to the package's own node_modules


def modules(sources: Sequence[str]) -> list[str]:
    found = list(map(_module, sources))
    copied = _copied(found)
    return [m.above + m.path if m.package in copied else m.path or UNMAPPED for m in found]


def packages(sources: Sequence[str]) -> list[str]:
    found = list(map(_module, sources))
    copied = _copied(found)
    return [
        _copy(m) if m.package in copied else m.package or (OWN_CODE if m.path else UNMAPPED)
        for m in found
    ]


def _module(source: str) -> _Module:
    source = source[-_LONGEST_NAME:].replace("\\", "/")
    if scheme := _SCHEME.match(source):
        source = source[scheme.end() :]
    source = unquote(source).replace("\0", "").partition("?")[0]  # Rollup marks its own with NUL
    source = source.encode(errors="backslashreplace").decode()  # JSON allows half a surrogate pair
    path = re.sub(r"^(?:\.\.?/)+", "", posixpath.normpath(source)) if source else ""
    above, found, inner = f"/{path}".rpartition(f"/{_MODULES}")
    if not found:
        return _Module(path, "webpack" if scheme and path.startswith("webpack/") else "")
    package = "/".join(inner.split("/")[: 2 if inner.startswith("@") else 1])
    return _Module(_MODULES + inner, package, above[1:] + "/" if above else "")


def _copied(found: Sequence[_Module]) -> set[str]:
    """The packages that the bundle holds more than once."""
    places = defaultdict(set)
    for module in found:
        places[module.package].add(module.above)
    return {package for package, above in places.items() if len(above) > 1}


def _copy(module: _Module) -> str:
    """pnpm's folder for a copy has its version. npm puts one inside the package that needs it."""
    holder = module.above.rpartition(_MODULES)[2].removesuffix("/")
    if holder.startswith(".pnpm/"):
        return holder.removeprefix(".pnpm/").replace("+", "/")
    return f"{module.package} (in {holder})" if holder else module.package
