"""The search paths of interpreters. Any build may run one, as a Makefile does for a generator."""

import re
from collections.abc import Iterable

# By a pattern for the interpreter's program, or for the library with which a program embeds it.
_SEARCH_PATHS = {
    r"python|pypy": ("PYTHONPATH",),
    r"perl": ("PERL5LIB", "PERLLIB"),
    r"node(?:js)?|bun": ("NODE_PATH",),
    r"ruby": ("RUBYLIB", "GEM_HOME", "GEM_PATH"),
    r"java|jvm": ("CLASSPATH",),
    r"lua(?:jit)?": ("LUA_PATH", "LUA_CPATH"),
    r"tcl(?:sh)?": ("TCLLIBPATH",),
    r"guile": ("GUILE_LOAD_PATH", "GUILE_LOAD_COMPILED_PATH"),
    r"R": ("R_LIBS", "R_LIBS_USER"),
    r"gawk": ("AWKPATH",),
    r"m4": ("M4PATH",),
    r"kpathsea|(?:pdf|xe|lua|luahb)tex": ("TEXINPUTS", "BIBINPUTS"),
}
VARIABLES = frozenset(name for names in _SEARCH_PATHS.values() for name in names)


def variables_read_by(paths: Iterable[str]) -> tuple[str, ...]:
    """`paths` are the files of the host that a build has run or read."""
    stems = "|".join(f"({stem})" for stem in _SEARCH_PATHS)
    pattern = re.compile(rf"(?:lib)?(?:{stems})(?:-?\d[\d.]*[a-z]?)?(?:\.so[\d.]*)?")
    matches = (pattern.fullmatch(path.rpartition("/")[2]) for path in paths)
    groups, names = {each.lastindex for each in matches if each}, _SEARCH_PATHS.values()
    return tuple(sorted(name for n, some in enumerate(names, 1) if n in groups for name in some))
