""".gitignore files leave out just what git leaves out."""

import itertools

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cachesvc.source.patterns import parse, rules
from tests.source.checkouts import sources
from tests.workbench import Workbench

FOLDERS = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/a/", "d.o/"]
NAMES = ["ab", "ba", "c", "C", "x.o", ".o", "1", "c ", " c", "#c", "!c", "*", "[c]", "]", "-", "\\"]
SEGMENTS = ["a", "b", "c", "*", "**", "?", "a*", "*b", "*.o", "[a-c]", "[!a]", "?*", "*a*", "***"]

PATTERNS = st.tuples(
    st.sampled_from(["", "", "!", "/", "!/"]),
    st.lists(st.sampled_from(SEGMENTS), min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "", "/", " "]),
).map("".join)
FILES = st.lists(PATTERNS, max_size=4).map("\n".join)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    paths = map("".join, itertools.product(FOLDERS, NAMES))
    project = Workbench(tmp_path_factory.mktemp("ignore")).project(dict.fromkeys(paths, ""))
    project.git("init", "-q")
    return project


def assert_same_as_git(project, top, inner=""):
    project.write({".gitignore": top, "a/.gitignore": inner})
    listed = project.run("sh", "-c", "printf 'x\\0'; git ls-files -oz --exclude-standard")
    assert sources(project.path) == set(listed.split("\0")[1:-1])


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(FILES, FILES)
@example("*.o", "!x.o")
@example("a/", "!c")
def test_patterns_in_two_folders_combine_as_in_git(project, top, inner):
    assert_same_as_git(project, top, inner)


@pytest.mark.parametrize(
    "text",
    [
        *("a/\n!a/c", "a/*\n!a/c", "*\n!*/\n!*.o", "/*\n!/a\n/a/*\n!/a/b", "a/**\n!a/b/", "*.o/"),
        *("**/a", "a/**/c", "a/**/", "**", "/**", "**/", "a/**/**/c", "a/***/c", "**c", "a//c"),
        *("#c", "\\#c", "\\!c", "c ", "c\\ ", "c\\  ", " c", "c\t", "\\*", "\\\\", "c\\", "!", "/"),
        *("[c]", "\\[c]", "[]]", "[!]]", "[^c]", "[a-]", "[c-a]", "[c", "[\\]]", "[*-1]", "./c"),
        *("[[:upper:]]", "[[:digit:]c]", "[![:alpha:]]", "[[:nothing:]c]", "a\\/c"),
        *("\ufeffc\r\nab\r\n", "c\r", "c\rab", b"# caf\xe9\nc", "c\nab".encode("utf-16")),
    ],
)
def test_a_known_trap_is_read_as_git_reads_it(project, text):
    assert_same_as_git(project, text)


def test_many_stars_do_not_make_matching_endless():
    assert not rules(parse(["*a" * 50 + "b"])).covers("a" * 250)
    assert not rules(parse(["**/a/" * 30 + "b"])).covers("a/" * 100 + "c")
