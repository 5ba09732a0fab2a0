"""Cut and garble files that the tests build, and check what the Analyzer makes of them."""

import random
import re
import tempfile
from functools import partial

from analyzers.client import AnalysisFailed
from analyzers.contents import allowance_for
from analyzers.formats import analyze
from analyzers.inspection import Surroundings
from analyzers.views import VIEWS
from analyzers.why_records import Inputs, Side
from tests.analyzers import firmware, programs, samples
from tests.analyzers.archives import packing
from tests.analyzers.binaries import MINGW, build, run

MEMORY_LIMIT = 1 << 30

BUILDERS = {
    **samples.BUILDERS,
    "elf": lambda folder: build(folder, "gcc", "-g", "-O2", "-lm"),
    "elf_clang": lambda folder: programs.library(folder, "clang", "-g", "-ffunction-sections"),
    "elf_packed": lambda folder: programs.library(folder, "g++", "-gdwarf-4", "-gz"),
    "elf_big_endian": lambda folder: programs.cross(folder, "powerpc-linux-gnu", "-g"),
    "elf_arm": lambda folder: programs.cross(folder, "armv7-linux-gnueabihf", "-s"),
    "elf_firmware": firmware.linked,
    "elf_object": lambda folder: programs.shapes(folder, "g++", "-c"),
    "mingw_debug": lambda folder: build(
        folder, MINGW, "-g", "-nostdlib", "-Wl,-emain", source=samples.SOURCE.replace("main", "m")
    ),
    "msvc_aarch64": lambda folder: samples.msvc(folder, arch="aarch64"),
    "macho_debug": lambda folder: samples.compiled(folder, "arm64-apple-macos11", "-g"),
    "wasm_debug": lambda folder: samples.compiled(folder, "wasm32", "-g"),
    "fat_archive": lambda folder: _fat_archive(folder),
    **{
        f"packed{suffix}": partial(packing.sample, suffix=suffix)
        for suffix in (".whl", ".tar", ".tgz", ".tar.bz2", ".tar.zst", ".deb")
    },
}

_SYSTEMS = {"elf": ("debian-11", "alpine", "/"), "pe": ("windows-10",), "macho": ("macos-12",)}
_BREAKDOWN = re.compile(r"\w+: |it took more|the worker ended|it needs more memory")
_EDGES = (0, 1, 0x7F, 0x80, 0xFF, 0x7FFF, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1, 2**63, 2**64 - 1)


def _fat_archive(folder):
    run(samples.llvm("llvm-lipo"), "-create", BUILDERS["bsd_archive"](folder), "-o", folder / "fat")
    return folder / "fat"


def faults(analyzer, path, seeds, within=None):
    """Yield what went wrong, if anything, for the variant that each seed gives."""
    original, pieces = path.read_bytes(), []
    analyze(str(path), lambda name, start, end: pieces.append((name, start, end)))
    # Aim at each piece alike, however small, and most of all at the headers.
    targets = [piece[1:] for piece in pieces if piece[0] != "[padding]"]
    targets += [piece[1:] for piece in pieces if "headers]" in piece[0]] * 3
    targets = targets or [(at, at + 512) for at in range(0, len(original) - 511, 512)]
    if within:
        targets = [piece[1:] for piece in pieces if piece[0] == within]
    variant = path.with_name("garbled")
    for seed in seeds:
        variant.write_bytes(garbled(original, targets, random.Random(seed)))
        if fault := _fault(analyzer, variant):
            yield f"seed {seed}: {fault}"


def garbled(original, targets, chance):
    data = bytearray(original)
    for _ in range(chance.choice((1, 1, 2, 4, 16))):
        start, end = chance.choice(targets)
        width = chance.choice((1, 1, 2, 4, 8))
        at = chance.randrange(start, min(end, start + chance.choice((64, end))))
        at -= at % width if chance.random() < 0.7 else 0
        order = chance.choice(("little", "little", "big"))
        old = int.from_bytes(data[at : at + width], order)
        nearby = (old + chance.randint(-16, 16), old ^ 1 << chance.randrange(8 * width))
        new = chance.choice((*nearby, chance.choice(_EDGES), chance.randrange(len(data))))
        data[at : at + width] = (new % 256**width).to_bytes(width, order)
        if chance.random() < 0.1:  # a run of bytes from elsewhere
            source, size = chance.randrange(len(data)), chance.randint(1, 200)
            data[at : at + size] = data[source : source + size].ljust(size, b"\xff")
    return data[: chance.randrange(len(data))] if chance.random() < 0.15 else data


def _answered_or_refused(ask, *arguments):
    """These may say what is wrong with the file, where a Report would be marked as damaged."""
    try:
        ask(*arguments)
    except AnalysisFailed as error:
        if _BREAKDOWN.match(str(error).partition(": ")[2]):
            raise


def _fault(analyzer, path):
    by = "sections"
    try:
        report = analyzer.analyze(str(path))
        if report.size != path.stat().st_size:
            return "the size is wrong"
        for by in ("sections", *VIEWS):
            rows = report.rows if by == "sections" else analyzer.view(str(path), by)
            if fault := programs.fault_of(rows, report):
                return f"by {by}, {fault}"
        by, side = "--why", Side(str(path), Inputs(is_complete=True))
        if any(each.retained > report.size for each in analyzer.why(side, ("main", "e"))):
            return "more would go than the file has"
        by, around = "inspection", Surroundings(str(path))
        _answered_or_refused(analyzer.inspect, str(path), around)
        # A damaged file is refused unread, and each refusal costs a new worker.
        for system in () if report.damaged else _SYSTEMS.get(report.format, ()):
            by = f"--runs-on {system}"
            _answered_or_refused(analyzer.runs_on, str(path), around, system)
        by = "contents"
        with tempfile.TemporaryDirectory(dir=path.parent) as into:
            analyzer.contents(str(path), into, allowance_for(report.size))
    except AnalysisFailed as error:  # an exception, a crash, or a limit of time or memory
        return f"by {by}, {error}"
    return None
