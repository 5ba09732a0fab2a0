import random
from contextlib import suppress

import pytest

from analyzers import formats
from analyzers.reading.binary import Damage
from analyzers.references.records import Unsupported
from analyzers.views import view
from tests.analyzers import programs
from tests.analyzers.binaries import MINGW, build
from tests.analyzers.garbling import garbled
from tests.analyzers.references import linked
from tests.analyzers.references.truth import scanned

CATCHES = "int f(void (*g)()) { try { g(); } catch (int) { return 1; } return 0; }"
_SMALL = ("-shared", "-fPIC")
BUILDERS = {
    "x86_64": lambda folder: linked.elf(folder, "x86_64-linux-gnu"),
    "x86": lambda folder: linked.elf(folder, "i686-linux-gnu", shared=True),
    "aarch64": lambda folder: linked.elf(folder, "aarch64-linux-gnu", shared=True),
    "thumb": lambda folder: linked.elf(folder, "thumbv7-linux-gnueabihf"),
    "riscv": lambda folder: linked.elf(folder, "riscv64-linux-gnu"),
    "wasm": linked.wasm,
    "handlers": lambda folder: build(folder, "g++", *_SMALL, source=CATCHES),
    "pe": lambda folder: build(folder, MINGW.replace("gcc", "g++"), *_SMALL, source=CATCHES),
}


def scan_garbled(path, seeds):
    """Return how many variants gave a graph. Anything but a refusal is raised."""
    original, pieces, answered = path.read_bytes(), [], 0
    formats.analyze(str(path), lambda name, start, end: pieces.append((start, end)))
    variant = path.with_name("garbled")
    for seed in seeds:
        variant.write_bytes(garbled(original, pieces, random.Random(seed)))
        report = formats.analyze(str(variant))
        assert programs.fault_of(view(str(variant), "symbols"), report) is None, seed
        with suppress(Damage, Unsupported):
            found = scanned(variant).graph
            assert max(found.targets, default=0) < found.node_count, seed
            answered += 1
    return answered


@pytest.mark.heavy
@pytest.mark.parametrize("kind", BUILDERS)
def test_a_garbled_file_gives_a_graph_or_a_reason(tmp_path, kind):
    assert scan_garbled(BUILDERS[kind](tmp_path), range(30)) >= 5
