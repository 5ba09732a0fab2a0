"""Git-ignored files that only a listing would find."""

import pytest

from tests.pipeline.admit.projects import committed, said, text, writing

_BY_WILDCARD = {
    "Makefile": "out: $(wildcard src/*.c)\n\techo made > src/made.c\n\tcat $^ > $@\n",
    "src/a.c": "a\n",
    ".gitignore": "out\nlocal.*\nmade.c\ntags\n",
}


def test_a_hit_names_the_file_too_and_the_cure_works(bench):
    project = committed(bench, _BY_WILDCARD)
    assert not project.build(expect="miss")["notes"]
    project.write({"src/local.c": "mine\n"})
    assert 'include = ["/src/local.c"]' in said(project.build(expect="hit"))
    project.write({"cachesvc.toml": 'include = ["/src/local.c"]\n'})
    assert not project.build(expect="miss")["notes"]
    assert text(project) == "a\nmine"


def test_exclude_ends_the_note(bench):
    project = committed(bench, _BY_WILDCARD)
    project.write({"src/local.c": "mine\n", "cachesvc.toml": 'exclude = ["/src/local.c"]\n'})
    assert not project.build(expect="miss")["notes"]


def test_leftovers_and_other_kinds_of_file_get_no_note(bench):
    project = committed(bench, _BY_WILDCARD)
    project.write({"src/made.c": "old\n", "src/tags": "x\n", "src/local.txt": "x\n"})
    assert "wildcard" not in said(project.build(expect="miss"))


@pytest.mark.parametrize(
    ("files", "hidden"),
    [
        (writing("cat data/*") | {"data/a.txt": "a\n"}, "data/local.json"),
        ({"Makefile": "-include $(wildcard *.mk)\nout:\n\techo $(X) > $@\n"}, "local.mk"),
    ],
)
def test_a_file_like_no_source_is_named(bench, files, hidden):
    project = committed(bench, files | {".gitignore": "out\nlocal.*\n"})
    project.write({hidden: "X = 1\n"})
    assert f"may have missed {hidden}" in said(project.build(expect="miss"))


def test_a_file_that_is_asked_for_by_name_shows_no_wildcard(bench):
    files = writing("cat a.cfg b.cfg") | {".gitignore": "out\n*.cfg\n"}
    project = committed(bench, files | {"a.cfg": "a\n", "b.cfg": "b\n", "c.cfg": "c\n"})
    assert (project.build(expect="miss")["notes"], text(project)) == ([], "a\nb")
