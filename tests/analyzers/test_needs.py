import random

import pytest

from analyzers.inspection import Surroundings
from analyzers.needs import runs_on
from tests.analyzers.binaries import build, inspected
from tests.analyzers.samples import BUILDERS

SYSTEMS = {"elf": "/", "mingw": "windows", "macho": "macos-11", "fat": "macos-12", "wasm": "alpine"}


@pytest.mark.parametrize("kind", SYSTEMS)
def test_a_garbled_file_is_inspected_or_refused_with_a_reason(tmp_path, kind):
    flags = ("-lm", "-rdynamic", "-Wl,-rpath,$ORIGIN,-z,noseparate-code,-z,norelro")
    path = build(tmp_path, "gcc", *flags) if kind == "elf" else BUILDERS[kind](tmp_path)
    whole, chance, inspections = path.read_bytes(), random.Random(5), set()
    places = [at for at, byte in enumerate(whole) if byte]
    for _ in range(150):
        data = bytearray(whole)
        for at in chance.sample(places, 4):
            data[at - chance.randrange(2)] = chance.choice((0, 1, 0x7F, 0xFF))
        path.write_bytes(data)
        try:
            inspections.add(inspected(path))
            runs_on(str(path), Surroundings(str(path)), SYSTEMS[kind])
        except OSError as error:
            assert error.errno is None and str(error)
    assert len(inspections) > 1
    assert all(0 <= each.saves <= len(whole) for found in inspections for each in found.advice)
