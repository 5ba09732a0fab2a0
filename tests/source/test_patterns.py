""".gitignore files leave out just what git leaves out."""

import itertools

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cachesvc.source.patterns import parse, parse_file, rules
from tests.source.checkouts import listed_by_git, sources_for_user
from tests.workbench import Workbench

FOLDERS = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/a/", "d.o/"]
NAMES = ["ab", "ba", "c", "C", "x.o", ".o", "1", "c ", " c", "#c", "!c", "*", "[c]", "]", "-", "\\"]
SEGMENTS = ["a", "b", "c", "*", "**", "?", "a*", "*b", "*.o", "[a-c]", "[!a]", "?*", "*a*", "***"]
NAMES += ["A.GEN", "café", "cafe", "É", "é", "\udce9", "ac", "Z", "_"]
FOLDERS += ["ax/", "ax/a/", "B/", "ü/"]
SEGMENTS += ["a**", "A", "B", "*.gen", "caf?", "caf??", "é", "[é]?", "[B-a]", "[C]", "\\C", "[a/c]"]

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


def assert_same_as_git(project, top, inner="", exclude="", everywhere="", ignores_case=False):
    project.write({".gitignore": top, "a/.gitignore": inner, ".git/info/exclude": exclude})
    project.write({"../home/.config/git/ignore": everywhere})
    project.bench.env["GIT_CONFIG_PARAMETERS"] = f"'core.ignoreCase={ignores_case}'"
    assert sources_for_user(project) == listed_by_git(project)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(FILES, FILES)
@example("*.o", "!x.o")
@example("a/", "!c")
def test_patterns_in_two_folders_combine_as_in_git(project, top, inner):
    assert_same_as_git(project, top, inner)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(FILES, FILES, FILES, FILES, st.booleans())
@example("", "", "!x.o", "*.o", False)
@example("!x.o", "", "*.o", "!.o", False)
def test_all_files_of_patterns_combine_as_in_git(project, top, inner, exclude, everywhere, case):
    assert_same_as_git(project, top, inner, exclude, everywhere, case)


@pytest.mark.parametrize("ignores_case", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        *("a/\n!a/c", "a/*\n!a/c", "*\n!*/\n!*.o", "/*\n!/a\n/a/*\n!/a/b", "a/**\n!a/b/", "*.o/"),
        *("**/a", "a/**/c", "a/**/", "**", "/**", "**/", "a/**/**/c", "a/***/c", "**c", "a//c"),
        *("#c", "\\#c", "\\!c", "c ", "c\\ ", "c\\  ", " c", "c\t", "\\*", "\\\\", "c\\", "!", "/"),
        *("[c]", "\\[c]", "[]]", "[!]]", "[^c]", "[a-]", "[c-a]", "[c", "[\\]]", "[*-1]", "./c"),
        *("[[:upper:]]", "[[:digit:]c]", "[![:alpha:]]", "[[:nothing:]c]", "a\\/c"),
        *("*.gen", "A/C", "b/", "[C]", "[A-C]", "[!A-C]", "[Z-a]", "[C-A]", "\\C", "[[:lower:]]"),
        "[C![:upper:]",
        *("caf?", "caf??", "caf[é]", "caf[é][é]", "É", "?", "ü/c", b"\xe9", b"[\x80-\xff]*"),
        *("a**/c", "a**/a/c", "a**/**/c", "a**/**", "/a**", "/a**/", "a/a**\n!a/a", "a**\\/c"),
        *("a?**/c", "a**x/c", "a**/*c", "a**//c", "**\\/c", "a/**\\/c", "[a/c]", "a[/]c", "\\\\/c"),
        *("\ufeffc\r\nab\r\n", "c\r", "c\rab", b"# caf\xe9\nc", "c\nab".encode("utf-16")),
    ],
)
def test_a_known_trap_is_read_as_git_reads_it(project, text, ignores_case):
    assert_same_as_git(project, text, ignores_case=ignores_case)


@pytest.mark.parametrize("loose_stars", [False, True], ids=["git 2.52", "older"])
def test_stars_after_a_literal_start_cross_folders_only_for_an_older_git(loose_stars):
    covers = rules(parse_file(b"foo**/bar", False, loose_stars)).covers
    assert covers("food/bar")
    assert covers("foobar") == covers("foo/deep/bar") == loose_stars


def test_a_projects_own_patterns_match_characters():
    assert rules(parse(["caf?"])).covers("café")


def test_many_stars_do_not_make_matching_endless():
    assert not rules(parse(["*a" * 50 + "b"])).covers("a" * 250)
    assert not rules(parse(["**/a/" * 30 + "b"])).covers("a/" * 100 + "c")
