"""Make a start from empty cheap with ccache, without trusting it further than the trace does.

ccache runs in preprocessor mode, so every include is resolved anew and traced. The cache belongs
to one project, Toolchain and environment, and carries the Observations of the builds that filled
it, since a cached compile never runs the assembler.
"""

import contextlib
import json
import mmap
import os
import re
import shlex
from collections.abc import Iterable, Iterator

import toolchains
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.lookup.checker import Checker
from cachesvc.pipeline.lookup.observations import Question
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.resolve.scan import looks_compiled
from cachesvc.pipeline.reuse.invocations import MACHINERY
from cachesvc.sandbox.layout import make_folder
from cachesvc.sandbox.spec import SYSTEM_PATH, WORKSPACE, Mount
from cachesvc.sandbox.trace import Trace
from cachesvc.sandbox.tracing.flags import CHANGES, MISSING, MODIFY, READ, REMOVE, WRITE
from cachesvc.sandbox.view import build_owner
from cachesvc.source.digest import digest_of, encode
from cachesvc.store import disk
from cachesvc.store.kept import caches
from cachesvc.store.kept.caches import CacheFolder
from cachesvc.store.kept.workspaces import Workspace

_WINDOW = 16 << 20
_BIN, _CACHE = MACHINERY + "bin", MACHINERY + "ccache"
_PREPROCESS = ".preprocess"
# `CC = clang` in a Makefile does not show in the Action. The cache's Observations cover it.
_NAMED_BY_MAKEFILES = ("gcc", "g++", "clang", "clang++")

# ccache hashes the preprocessor's output and messages. That output drops comments and spacing,
# which warnings and debug information depend on, so the bytes of each included file are added to
# the messages. gcc is quicker if it leaves macros unexpanded, __DATE__ among them. The variables
# that choose an assembler are added too. If this script fails, as it does where the build has
# settings of its own for ccache, ccache runs the compiler and stores nothing.
# Most of gcc's traced calls go to resolving the links to system headers. That is left to realpath
# for the files outside /usr; the cache's Observations cover the links within it.
_SCRIPT = r"""#!/bin/sh
case $(unset CCACHE_DIR CCACHE_CONFIGPATH CCACHE_TEMPDIR CCACHE_NODIRECT CCACHE_COMPILERCHECK \
CCACHE_PREFIX_CPP CCACHE_MAXSIZE CCACHE_DISABLE; export -p) in *" CCACHE_"*) exit 1;; esac
out= last=
for word; do [ "$last" = -o ] && out=$word; last=$word; done
case ${1##*/} in
CLANGS) case $* in *record-*) exit 1;; esac; set -- "$@" -dD;;
*) set -- "$@" -fdirectives-only -fpch-preprocess -Wno-unused-macros \
-fno-canonical-system-headers;;
esac
echo "${SOURCE_DATE_EPOCH:-$(date +%s)} $PATH $COMPILER_PATH $GCC_EXEC_PREFIX" >&2
if [ "$out" ]; then "$@" || exit; else out=/tmp/.preprocessed$$; "$@" >$out && tee <$out || exit; fi
set -f
IFS='
'
set -- /dev/null $(LC_ALL=C sed -n '1s/^# [01] "\(.*\)"$/\1/p
/^# 1 "/!d; /^# 1 "\/usr\//d; s/^# 1 "\([^<].*\)" 1[ 34]*$/\1/p' "$out")
realpath -- "$@" >&2 && exec cat -- "$@" >&2
"""


class CompilerCache:
    """A claimed cache. `outside` holds what it rests on."""

    def __init__(self, context: Context, plan: Plan, place: CacheFolder) -> None:
        self._context, self._place = context, place
        state = json.loads(place.load() or b"{}")
        self.unfit: bool = state.get("unfit", False)
        self.outside = observations.from_json(state.get("outside", {}))
        checker = Checker(context, plan)
        if not state or checker.changed_outside(self.outside):
            self._empty()
        # A build that only asks whether there is a compiler finds ccache, and looks no further.
        for path in _compilers(plan).values():
            self.outside[Question(observations.SHAPE, path)] = checker.outside(
                Question(observations.SHAPE, path)
            )
        make_folder(place.contents, build_owner(plan.action.sandbox))

    @property
    def mount(self) -> Mount:
        return Mount(self._place.contents, _CACHE, writable=True)

    def environment(self, base: dict[str, str]) -> dict[str, str]:
        return {name: value for name, value in base.items() if name != "CCACHE_DISABLE"} | {
            "PATH": f"{_BIN}:{base['PATH']}",
            "CCACHE_DIR": _CACHE,
            "CCACHE_CONFIGPATH": "/dev/null",
            "CCACHE_TEMPDIR": "/tmp",
            "CCACHE_NODIRECT": "1",
            "CCACHE_COMPILERCHECK": "content",
            "CCACHE_PREFIX_CPP": f"{_BIN}/{_PREPROCESS}",
            "CCACHE_MAXSIZE": f"{max(1, self._context.store.max_size // 4096)}Ki",
        }

    def keep(self, outside: observations.Observations, *, unfit: bool) -> None:
        """Without this call the cache is dropped. An unfit one stays empty, as a reminder."""
        if unfit:
            self.unfit = True
            self._empty()
        else:
            self.outside |= outside
        self._place.save(
            encode({"unfit": self.unfit, "outside": observations.to_json(self.outside)})
        )
        self._place.keep(bounds_itself=True)

    def _empty(self) -> None:
        disk.remove(self._place.contents)
        self.outside = {}


@contextlib.contextmanager
def claim(context: Context, plan: Plan) -> Iterator[CompilerCache | None]:
    """None if ccache is not installed, or cannot serve this build."""
    action = plan.action
    usable = action.sandbox == "bubblewrap" and context.settings.trace
    if not (usable and _ccache() and _compilers(plan)):
        yield None
        return
    key = digest_of(encode([action.tools, action.environment, action.mounts]))
    with caches.claim(context.store, plan.project.identity, key) as place:
        cache = CompilerCache(context, plan, place)
        if cache.unfit:
            cache.keep({}, unfit=True)
        yield None if cache.unfit else cache


def install(plan: Plan, workspace: Workspace) -> None:
    """Put ccache under the compilers' names. It stays, as CMake writes down where it found them."""
    folder, compilers = _bin(workspace), _compilers(plan)
    make_folder(folder, None)
    for name in compilers:
        os.symlink(_ccache() or "", f"{folder}/{name}")
    clangs = [shlex.quote(name) for name, tool in plan.action.tools.items() if "clang" in tool[0]]
    with open(f"{folder}/{_PREPROCESS}", "w") as script:
        script.write(_SCRIPT.replace("CLANGS", "|".join([*clangs, "clang*"])))
        os.fchmod(script.fileno(), 0o755)


def uninstall(workspace: Workspace) -> None:
    disk.remove(_bin(workspace))


def installed(workspace: Workspace) -> tuple[Mount, ...]:
    return (Mount(_bin(workspace), _BIN),) if os.path.isdir(_bin(workspace)) else ()


def overlooks_a_file(trace: Trace, *, finished: bool) -> bool:
    """Whether a stored compile read a file that was not hashed, or wrote one that was not kept.

    asm(".include") does the first, and -fdump-tree-all the second. It is as bad to miss a file
    that the preprocessor did not seek, such as `as` in a folder of -B: a hit would not notice it.
    """
    callers: list[int] = []  # the ccache above each process
    hashers, storing, preprocessors = set(), set(), set[int]()
    for index, process in enumerate(trace.processes):
        caller = callers[process.parent] if process.parent >= 0 else -1
        if os.path.basename(process.program) == "ccache":
            caller = index
            hashers.add(index)
        elif caller >= 0 and process.argv[:3] == ("cat", "--", "/dev/null"):
            hashers.add(index)
            # ccache has no exit code if it gave way to the compiler, or if it was killed.
            if trace.processes[caller].exit_code == 0 or not finished:
                storing.add(caller)
        if process.parent in preprocessors or f"{_BIN}/{_PREPROCESS}" in process.argv[:2]:
            preprocessors.add(index)
        callers.append(caller)
    known, read, written, missed, sought = set(), set(), set(), set(), set()
    for index, path, flags, *_ in trace.accesses:
        if callers[index] in storing and not path.startswith(MACHINERY):
            use = callers[index], path
            if index in preprocessors or index in hashers:
                sought.add(use)
            elif flags & MISSING and path.startswith(WORKSPACE + "/") and path[-4:] != ".gch":
                missed.add(use)
            if flags & REMOVE or (index in hashers and flags & (READ | CHANGES)):
                known.add(use)
            elif flags & (WRITE | MODIFY):
                written.add(use)
            elif flags & READ:
                read.add(use)
    left = {use for use in written if not use[1].startswith("/tmp/.preprocessed")}
    return not ((read | missed - sought) - written) | left <= known


def misleads(workspace: Workspace, trace: Trace | None, log: str) -> bool:
    """Whether the build sought other tools beside ccache, or gave ccache a folder of its own."""
    if trace and any(
        flags & CHANGES
        and path.endswith("/stats")
        and not path.startswith(MACHINERY)
        and os.path.basename(trace.processes[index].program) == "ccache"
        for index, path, flags, *_ in trace.accesses
    ):
        return True
    names = "|".join(map(re.escape, os.listdir(_bin(workspace))))
    stray = re.compile(rf"{_BIN}/(?!(?:{names})(?![\w+-]))")
    lines = ("\0".join(each.argv) for each in (trace.processes if trace else ()))
    return any(map(stray.search, (log, *lines)))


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


def _compilers(plan: Plan) -> dict[str, str]:
    """Real paths by name. A script in a compiler's place may do anything, so it always runs."""
    folders = plan.action.environment["PATH"].split(":")
    paths = {}
    for name in dict.fromkeys((*plan.action.tools, *_NAMED_BY_MAKEFILES)):
        found = next((p for f in folders if os.path.isfile(p := f"{f}/{name}")), None)
        if toolchains.is_compiler(name) and found and looks_compiled(os.path.realpath(found)):
            paths[name] = os.path.realpath(found)
    return paths
