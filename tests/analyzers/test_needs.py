import random

import pytest

from tests.analyzers.binaries import build, inspected
from tests.analyzers.samples import BUILDERS


@pytest.mark.parametrize("kind", ["elf", "mingw", "macho", "fat", "wasm"])
def test_a_garbled_file_is_inspected_or_refused_with_a_reason(tmp_path, kind):
    flags = ("-lm", "-rdynamic", "-Wl,-rpath,$ORIGIN,-z,noseparate-code,-z,norelro")
    path = build(tmp_path, "gcc", *flags) if kind == "elf" else BUILDERS[kind](tmp_path)
    whole, chance, inspections = path.read_bytes(), random.Random(5), set()
    places = [at for at, byte in enumerate(whole) if byte]
    for _ in range(300):
        data = bytearray(whole)
        for at in chance.sample(places, 4):
            data[at - chance.randrange(2)] = chance.choice((0, 1, 0x7F, 0xFF))
        path.write_bytes(data)
        try:
            inspections.add(inspected(path))
        except OSError as error:
            assert error.errno is None and str(error)
    assert len(inspections) > 1
    assert all(0 <= each.saves <= len(whole) for found in inspections for each in found.advice)
