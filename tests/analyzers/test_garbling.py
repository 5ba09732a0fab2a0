import pytest

from analyzers.client import Analyzer
from analyzers.inspection import Surroundings
from tests.analyzers import garbling, programs
from tests.analyzers.debug import garbling as debug_garbling

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def analyzer():
    analyzer = Analyzer(memory_limit=garbling.MEMORY_LIMIT)
    yield analyzer
    analyzer.close()


@pytest.mark.parametrize("sample", garbling.BUILDERS)
def test_a_garbled_file_gets_rows_that_add_up_in_every_view(tmp_path, analyzer, sample):
    assert list(garbling.faults(analyzer, garbling.BUILDERS[sample](tmp_path), range(30))) == []


@pytest.mark.parametrize("sample", debug_garbling.BUILDERS)
def test_a_garbled_debug_file_is_used_or_refused_with_a_reason(tmp_path, analyzer, sample):
    assert (
        list(debug_garbling.faults(analyzer, debug_garbling.BUILDERS[sample](tmp_path), range(15)))
        == []
    )


def test_a_pe_section_whose_long_name_is_not_text_is_no_fault(tmp_path, analyzer):
    path = garbling.BUILDERS["mingw_debug"](tmp_path)
    whole, clean = path.read_bytes(), analyzer.inspect(str(path), Surroundings(str(path)))
    assert b".debug_info" in whole and clean.hardening
    path.write_bytes(whole.replace(b".debug_info", b".debug_\x95nfo"))
    assert analyzer.inspect(str(path), Surroundings(str(path))).hardening == clean.hardening


def test_a_failing_worker_counts_as_a_fault(tmp_path):
    starved = Analyzer(memory_limit=1)
    assert list(garbling.faults(starved, garbling.BUILDERS["elf"](tmp_path), range(1)))
    starved.close()


def test_a_garbled_table_of_go_functions_gets_rows_that_add_up(tmp_path, analyzer):
    path = programs.go(tmp_path, tmp_path / "cache")
    assert list(garbling.faults(analyzer, path, range(12), within=".gopclntab")) == []
