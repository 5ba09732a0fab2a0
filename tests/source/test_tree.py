"""Which files make up the Tree, and what its Digest depends on."""

import os

import pytest
from blake3 import blake3

from tests.source.checkouts import scan, sources

FILES = {"a.c": "int a;\n", "run": "#!/bin/sh\n", "src/b.c": ""}


@pytest.fixture
def project(bench):
    project = bench.project(FILES)
    (project / "link").symlink_to("a.c")
    return project


def test_the_digest_follows_the_stated_format_and_is_pinned(project):
    def digest(text):
        return blake3(text.encode()).hexdigest()

    def listing(*rows):
        return digest("".join(f"{field}\0" for row in rows for field in row))

    expected = listing(
        ("a.c", "f", 7, digest(FILES["a.c"])),
        ("link", "l", 0, "a.c"),
        ("run", "x", 10, digest(FILES["run"])),
        ("src", "d", 0, listing(("b.c", "f", 0, digest("")))),
    )
    assert scan(project.path).digest == expected
    assert expected == "0c2e982da742b8d626bfe59348a5bce3f65c8a73bf40743716ea97f855cee823"


@pytest.mark.parametrize(
    "change", ["echo 'int b;' > a.c", "chmod -x run", "mv a.c src", "ln -sf run link", "mkdir obj"]
)
def test_content_names_links_and_the_execute_bit_change_the_digest(project, change):
    before = scan(project.path).digest
    project.run("sh", "-c", change)
    assert scan(project.path).digest != before


def test_times_other_modes_special_files_and_git_do_not(project):
    before = scan(project.path).digest
    project.commit()
    os.utime(project / "a.c", (1, 1))
    (project / "run").chmod(0o700)
    os.mkfifo(project / "pipe")
    assert scan(project.path).digest == before


def test_an_ignored_file_is_a_source_if_git_tracks_it(bench):
    project = bench.project({"gen/kept": ""})
    project.commit()
    project.write({".gitignore": "gen/\n", "gen/other": ""})
    assert sources(project.path) == {".gitignore", "gen/kept"}


@pytest.mark.parametrize("mark", ["CMakeCache.txt", "CACHEDIR.TAG", "meson-private/x"])
def test_a_native_build_folder_is_left_out(bench, mark):
    project = bench.project({"a.c": "", f"out/{mark}": "", "out/app": ""})
    assert sources(project.path) == {"a.c"}


def test_a_repository_inside_another_has_only_its_own_rules(bench):
    project = bench.project({".gitignore": "*.h\n", "a.h": ""})
    project.commit()
    inner = bench.project({".gitignore": "*.o\n", "b.h": "", "b.o": ""}, "project/lib")
    inner.commit()
    assert sources(project.path) == {".gitignore", "lib/.gitignore", "lib/b.h"}


def test_a_root_below_the_top_level_follows_the_rules_above_it(bench):
    project = bench.project({".gitignore": "*.o\n/part/x\n/y\n"})
    project.commit()
    project.write(dict.fromkeys(["part/a.o", "part/x", "part/y"], ""))
    assert sources(project / "part") == {"y"}


@pytest.mark.parametrize("ignore", ["*", "vendor/**", "vendor/\n*.c"])
def test_a_root_that_the_repository_around_it_ignores_stands_alone(bench, ignore):
    project = bench.project({".gitignore": ignore, "vendor/part/a.c": ""})
    project.git("init", "-q")
    assert sources(project / "vendor/part") == {"a.c"}


def test_links_are_never_followed(bench):
    project = bench.project({"a": ""})
    for name, target in {"loop": "loop", "self": ".", "dangling": "gone"}.items():
        (project / name).symlink_to(target)
    assert sources(project.path) == {"a", "loop", "self", "dangling"}
