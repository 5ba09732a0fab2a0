"""Make a start from empty cheap with ccache, without trusting it further than the trace does.

ccache runs in preprocessor mode, so every include is resolved anew and traced. The cache belongs
to one project, Toolchain and environment, and carries the Observations of the builds that filled
it, since a cached compile never runs the assembler.
"""

import contextlib
import json
import mmap
import os
import shlex
from collections.abc import Iterable, Iterator

import toolchains
from cachesvc.pipeline import observe
from cachesvc.pipeline.context import Context, Plan
from cachesvc.pipeline.scan import looks_compiled
from cachesvc.pipeline.warm.commands import MACHINERY
from cachesvc.sandbox.layout import make_folder
from cachesvc.sandbox.spec import SYSTEM_PATH, WORKSPACE, Mount
from cachesvc.sandbox.trace import Trace
from cachesvc.sandbox.tracing.flags import CHANGES, READ
from cachesvc.sandbox.view import build_owner
from cachesvc.source.digest import digest_of, encode
from cachesvc.store import disk, workspaces
from cachesvc.store.workspaces import Workspace

POOL = "ccache:"
_WINDOW = 16 << 20
_BIN, _CACHE = MACHINERY + "bin", MACHINERY + "ccache"

# ccache hashes the preprocessor's output and messages, and that output drops comments and spacing,
# which warnings and debug information depend on. These flags keep the text as it was written.
_PREPROCESS = """#!/bin/sh
case ${{1##*/}} in {clangs}) "$@" -dD && exec "$@" -frewrite-includes -o - >&2; exit 1;; esac
exec "$@" -fdirectives-only -Wno-unused-macros
"""


class CompilerCache:
    """A claimed cache. `outside` holds what it rests on."""

    def __init__(self, context: Context, plan: Plan, place: Workspace, pool: str) -> None:
        self._context, self._plan, self._place, self._pool = context, plan, place, pool
        state = json.loads(place.load() or b"{}")
        self.unfit: bool = state.get("unfit", False)
        self.outside: observe.Observations = state.get("outside", {})
        if not state or observe.Witness(context, plan).changed_outside(self.outside):
            self._empty()
        make_folder(place.sources, build_owner(plan.action.sandbox))

    @property
    def mount(self) -> Mount:
        return Mount(self._place.sources, _CACHE, writable=True)

    def environment(self, base: dict[str, str]) -> dict[str, str]:
        return {name: value for name, value in base.items() if name != "CCACHE_DISABLE"} | {
            "PATH": f"{_BIN}:{base['PATH']}",
            "CCACHE_DIR": _CACHE,
            "CCACHE_CONFIGPATH": "/dev/null",
            "CCACHE_TEMPDIR": "/tmp",
            "CCACHE_NODIRECT": "1",
            "CCACHE_COMPILERCHECK": "none",
            "CCACHE_PREFIX_CPP": f"{_BIN}/.preprocess",
            "CCACHE_MAXSIZE": f"{max(1, self._context.store.max_size // 4096)}Ki",
        }

    def keep(self, outside: observe.Observations, *, unfit: bool) -> None:
        """Without this call the cache is dropped. An unfit one stays empty, as a reminder."""
        if unfit:
            self.unfit = True
            self._empty()
        else:
            self.outside |= outside
        self._place.save(encode({"unfit": self.unfit, "outside": self.outside}))
        project, size = self._plan.project, disk.usage(self._place.folder)
        self._place.keep(project.identity, self._pool, "", size, ())

    def _empty(self) -> None:
        disk.remove(self._place.sources)
        self.outside = {}


@contextlib.contextmanager
def claim(context: Context, plan: Plan) -> Iterator[CompilerCache | None]:
    """None if ccache is not installed, or cannot serve this build."""
    action = plan.action
    usable = action.sandbox == "bubblewrap" and context.settings.trace
    if not (usable and _ccache() and _compilers(plan)):
        yield None
        return
    pool = POOL + digest_of(encode([action.tools, action.environment, action.mounts]))
    candidates = [
        each
        for each in workspaces.idle(context.store)
        if (each.project, each.action) == (plan.project.identity, pool)
    ]
    with workspaces.claim(context.store, candidates) as place:
        cache = CompilerCache(context, plan, place, pool)
        if cache.unfit:
            cache.keep({}, unfit=True)
        yield None if cache.unfit else cache


def install(plan: Plan, workspace: Workspace) -> None:
    """Put ccache under the compilers' names. It stays, as CMake writes down where it found them."""
    folder, compilers = _bin(workspace), _compilers(plan)
    make_folder(folder, None)
    for name in compilers:
        os.symlink(_ccache() or "", f"{folder}/{name}")
    clangs = [shlex.quote(name) for name in compilers if "clang" in plan.action.tools[name][0]]
    with open(f"{folder}/.preprocess", "w") as script:
        script.write(_PREPROCESS.format(clangs="|".join([*clangs, "clang*"])))
        os.fchmod(script.fileno(), 0o755)


def uninstall(workspace: Workspace) -> None:
    disk.remove(_bin(workspace))


def installed(workspace: Workspace) -> tuple[Mount, ...]:
    return (Mount(_bin(workspace), _BIN),) if os.path.isdir(_bin(workspace)) else ()


def hides_an_input(trace: Trace) -> bool:
    """Whether a compile read a project file that ccache did not hash, as asm(".include") does."""
    callers: list[tuple[int, bool]] = []  # the ccache above each process, and whether it is hashed
    preprocessed = set()
    for index, process in enumerate(trace.processes):
        caller, hashed = callers[process.parent] if process.parent >= 0 else (-1, False)
        if os.path.basename(process.program) == "ccache":
            caller, hashed = index, True
        elif caller == process.parent:
            hashed = "-E" in process.argv
            if hashed:
                preprocessed.add(caller)
        callers.append((caller, hashed))
    known, needed = set(), set()
    for access in trace.accesses:
        caller, hashed = callers[access.process]
        if caller in preprocessed and access.path.startswith(WORKSPACE + "/"):
            if access.flags & CHANGES or (hashed and access.flags & READ):
                known.add((caller, access.path))
            elif access.flags & READ:
                needed.add((caller, access.path))
    return not needed <= known


def shows_in(files: Iterable[str]) -> bool:
    """Whether an output holds the place of ccache, which a clean build's would not."""
    for path in files:
        if not os.path.islink(path) and os.path.getsize(path) and os.access(path, os.R_OK):
            with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                for start in range(0, len(data), _WINDOW):
                    if data.find(_BIN.encode(), start, start + _WINDOW + len(_BIN)) >= 0:
                        return True
                    data.madvise(mmap.MADV_DONTNEED)
    return False


def _bin(workspace: Workspace) -> str:
    return f"{workspace.folder}/bin"


def _ccache() -> str | None:
    paths = (f"{folder}/ccache" for folder in SYSTEM_PATH)
    return next((path for path in paths if os.access(path, os.X_OK)), None)


def _compilers(plan: Plan) -> list[str]:
    """A script in a compiler's place may do anything, so it always runs."""
    folders = plan.action.environment["PATH"].split(":")
    names = []
    for name in plan.action.tools:
        found = next((p for f in folders if os.path.isfile(p := f"{f}/{name}")), None)
        if toolchains.is_compiler(name) and found and looks_compiled(os.path.realpath(found)):
            names.append(name)
    return names
