"""Garble a debug file beside its program, and check the search and the program's views."""

import random
import re

from analyzers.client import AnalysisFailed
from analyzers.inspection import Surroundings
from tests.analyzers import programs
from tests.analyzers.debug import pairs
from tests.analyzers.garbling import garbled
from tests.analyzers.web import samples

BUILDERS = {**pairs.BUILDERS, "source_map": samples.pair}


def faults(analyzer, pair, seeds):
    path, debug = map(str, pair)
    original, report = pair[1].read_bytes(), analyzer.analyze(path)
    # A PDB is mostly empty blocks, so aim at the runs of bytes that hold something.
    targets = [
        match.span() for match in re.finditer(rb"(?:[^\0\xff][\0\xff]{0,16}){1,64}", original)
    ]
    for seed in seeds:
        pair[1].write_bytes(garbled(original, targets, random.Random(seed)))
        try:
            found = analyzer.debug_files(path, Surroundings(path), (), True)
            if debug not in found.used and not found.refused and not found.missing:
                yield f"seed {seed}: it was dropped without a word"
            for by in ("symbols", "units"):
                if fault := programs.fault_of(analyzer.view(path, by, found), report):
                    yield f"seed {seed}: by {by}, {fault}"
        except AnalysisFailed as error:
            yield f"seed {seed}: {error}"
    pair[1].write_bytes(original)
