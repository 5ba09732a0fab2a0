"""A repository with nested submodules."""

MAKEFILE = (
    "out:\n\tcat $(wildcard */part) lib/inner/text $(if $(wildcard more),more/inner/text) > out\n"
)


def allow_files(bench):
    (bench.path / "home/.gitconfig").write_text('[protocol "file"]\nallow = always\n')


def upstream(bench):
    """`main` has lib and lib/inner. `topic` has more and more/inner too."""
    allow_files(bench)
    bench.project({"text": "leaf "}, "leaf").commit()
    library = bench.project({"README": ""}, "library")
    origin = bench.project({"Makefile": MAKEFILE}, "origin")
    for parent, url, path in ((library, "../leaf", "inner"), (origin, "../library", "lib")):
        parent.commit()
        parent.git("submodule", "add", "-q", url, path)
        parent.commit()
    origin.git("checkout", "-qb", "topic")
    origin.git("submodule", "add", "-q", "../library", "more")
    origin.commit()
    origin.git("checkout", "-q", "main")
    return origin
