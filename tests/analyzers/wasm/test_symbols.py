from tests.analyzers import samples
from tests.analyzers.programs import viewed
from tests.analyzers.samples import LONG


def test_a_stripped_wasm_module_numbers_its_functions(tmp_path):
    rows = viewed(samples.wasm(tmp_path, "--strip-all"))
    assert {LONG, "[function 1]", "[data segment 0]"} <= set(rows)
