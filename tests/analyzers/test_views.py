import pytest

from analyzers.client import AnalysisFailed, Analyzer
from analyzers.formats import analyze
from analyzers.views import VIEWS, view
from tests.analyzers import programs, samples
from tests.analyzers.programs import viewed
from tests.analyzers.samples import LONG


@pytest.mark.parametrize("sample", sorted(samples.BUILDERS.keys() - {"zip"}))
def test_every_format_names_its_functions_and_adds_up_in_every_view(tmp_path, sample):
    path = samples.BUILDERS[sample](tmp_path)
    symbols, *_ = (viewed(path, by) for by in VIEWS)
    assert symbols[LONG].size > 20 + len(LONG) * (sample != "msvc")
    if sample not in ("msvc", "wasm"):  # which keep no names of data
        assert 1200 <= symbols["table"].size / (1 + (sample == "fat")) < 1300


@pytest.mark.parametrize("sample", ["mingw", "coff", "big_coff", "macho", "fat"])
def test_zeroed_data_takes_memory_and_no_file(tmp_path, sample):
    row = viewed(samples.BUILDERS[sample](tmp_path))["zeroed"]
    assert row.size < 60
    assert 5000 <= row.memory_size / (1 + (sample == "fat")) < 5050


@pytest.mark.parametrize(
    "target", ["i686-pc-windows-msvc", "x86_64-w64-mingw32", "arm64-apple-macos11", "wasm32"]
)
def test_cpp_is_demangled_and_an_object_is_one_unit_in_every_format(tmp_path, target):
    path = programs.shapes(tmp_path, "clang", f"--target={target}", "-c", "-g")
    assert (
        viewed(path)["geo::twice<int>(int)"].size < viewed(path, "templates")["geo::twice<>"].size
    )
    assert viewed(path, "packages")["geo"].size > 2000
    assert viewed(path, "units")["shapes.cpp"].memory_size > 100


@pytest.mark.parametrize("content", [b"", b"text", b"\x7fELF"])
def test_any_other_file_has_one_row_in_every_view(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    for by in VIEWS:
        assert view(str(tmp_path / "file"), by) == analyze(str(tmp_path / "file")).rows


def test_the_worker_gives_views_and_names_one_that_it_lacks(tmp_path):
    path, analyzer = str(samples.wasm(tmp_path)), Analyzer()
    assert analyzer.view(path, "units") == view(path, "units")
    with pytest.raises(AnalysisFailed, match="no view by colours"):
        analyzer.view(path, "colours")
