"""What `report --why` says would go, beside what goes when the cause is removed; and its cost."""

import shutil
from pathlib import Path

from bench import table
from bench.analyzer.sizes import cost
from bench.tools import CACHESVC, CommandLine
from tests.analyzers import removals
from tests.analyzers.removals import (
    C_REGEX,
    CXX_REGEX,
    FILESYSTEM,
    GC,
    RESOLVER,
    RUST,
    STREAM,
    Removal,
)

TARGET = 0.1
_MINGW = "x86_64-w64-mingw32-g++ -O2 -static"
CASES = (
    Removal(STREAM, "g++ -O2 -static-libstdc++", "ostringstream"),
    Removal(STREAM, f"g++ -O2 -static-libstdc++ {GC}", "ostringstream"),
    Removal(STREAM, "g++ -O2 -static", "ostringstream"),
    Removal(STREAM, f"g++ -O2 -static {GC}", "ostringstream"),
    Removal(STREAM, "g++ -O0 -g -static-libstdc++", "label"),
    Removal(STREAM, "clang++ -O2 -static-libstdc++ -fuse-ld=lld", "libstdc++"),
    Removal(STREAM, _MINGW, "ostringstream"),
    Removal(STREAM, f"{_MINGW} {GC}", "ostringstream"),
    Removal(CXX_REGEX, "g++ -O1 -static-libstdc++", "label"),
    Removal(FILESYSTEM, "g++ -O2 -static-libstdc++", "std::filesystem"),
    Removal(FILESYSTEM, f"g++ -O2 -static {GC}", "label"),
    Removal(C_REGEX, "gcc -O2 -static", "regcomp"),
    Removal(C_REGEX, f"gcc -O2 -static {GC}", "regcomp"),
    Removal(RESOLVER, "gcc -O2 -static", "getaddrinfo"),
    Removal(RESOLVER, f"gcc -O2 -static-pie {GC}", "getaddrinfo"),
    Removal(RUST, "rustc -O -Cstrip=debuginfo", "label"),
    Removal(RUST, "rustc -O -Cstrip=debuginfo -Ctarget-feature=+crt-static", "label"),
)


def why(work: Path) -> None:
    for number, case in enumerate(CASES):
        larger, smaller = case.build(work / str(number))
        real = removals.saved(larger, smaller)
        what = f"`--why {case.name}`, `{case.command.replace(GC, '-Wl,--gc-sections')}`"
        ours = removals.retained(larger, case.name)
        alone = removals.retained(larger, case.name, has_archives=False)
        ratio = f"{ours / real:.2f}x ({alone / real:.2f}x without its archives)"
        is_met = abs(ours / real - 1) <= TARGET
        table.figure(
            what, f"{ours:,} B", f"within {TARGET:.0%}", is_met, f"real: {real:,} B", ratio
        )
    _node(work)


def _node(work: Path) -> None:
    if not (found := shutil.which("node")):
        raise SystemExit("node is not on the PATH. Run scripts/setup.sh.")
    node = Path(found).resolve()
    command = [CACHESVC, "report", str(node), "--why", "BrotliEncoderCompressStream"]
    spent = cost(command, work, CommandLine(work / "store").env)
    what = f"`--why` on node ({node.stat().st_size / 1e6:.0f} MB)"
    table.within(f"{what}: time", spent.wall, 30)
    table.memory(f"{what}: memory", spent.memory, 1000)
