"""The search of x86-64 code, which looks at one window at a time."""

import random
import re

from analyzers.references.processors import x86_search


def test_windows_find_what_one_search_of_the_whole_code_does(monkeypatch):
    code = bytes(random.Random(1).choices(b"\0\x04\x05\x0f\x44\x84\x89\x8d\xb9\xc4\xc7", k=50_000))
    patterns = [x86_search._RELATIVE % b"\0", *(one + b"(?=...\0)" for one in x86_search._ABSOLUTE)]
    folded = code.translate(x86_search._FOLDED)
    whole = [[match.end() for match in re.finditer(one, folded, re.DOTALL)] for one in patterns]
    assert all(whole)
    for window in (7, 64, len(code)):
        monkeypatch.setattr(x86_search, "_WINDOW", window)
        assert list(map(list, x86_search._ends(code, patterns))) == whole
