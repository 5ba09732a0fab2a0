"""Symbols' own sizes and mangled names."""

import subprocess

import pytest

from analyzers.symbols.definitions import by_name
from analyzers.views import view
from tests.analyzers import programs, samples


def test_own_sizes_and_mangled_names_are_those_of_nm(tmp_path):
    path = programs.library(tmp_path, "g++")
    listed = subprocess.run(["nm", "-S", path], capture_output=True, text=True, check=True).stdout
    sizes = {w[3]: int(w[1], 16) for w in map(str.split, listed.splitlines()) if len(w) == 4}
    found = by_name(view(str(path), "definitions"))
    assert found["start"] == (sizes["start"], ())
    assert found["geo::table"] == (2000, ("_ZN3geo5tableE",))
    assert found["geo::zeroed"].size == 0
    twice = "_ZN3geo5twiceIiEET_S1_"
    assert found["geo::twice<int>(int)"] == (sizes[twice], (twice,))
    assert programs.viewed(path)["geo::twice<int>(int)"].size > sizes[twice] + 2 * len(twice)


@pytest.mark.parametrize("sample", ["mingw", "macho", "wasm", "fat"])
def test_other_formats_leave_a_name_out_of_its_own_size(tmp_path, sample):
    path = samples.BUILDERS[sample](tmp_path)
    own = by_name(view(str(path), "definitions"))[samples.LONG].size
    assert 0 < own <= programs.viewed(path)[samples.LONG].size - len(samples.LONG)
