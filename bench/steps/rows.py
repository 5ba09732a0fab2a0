"""Time misses beside the project's own build, with as many jobs, and print a Markdown table."""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench import table
from bench.projects import DOWNLOADS
from bench.steps import cold, edits, images, landlock, testing, unchanged
from bench.steps.subjects import CJSON, HELLO, LIBYAML, LUA, SMALL, ZLIB
from tests.sandbox.images import engines

BEFORE_STEPS = "6421d17"  # a commit that had no Steps


class Row(NamedTuple):
    measure: Callable[[Path, int], None]  # gets an empty folder and the number of rounds
    rounds: int  # by default; fewer where one takes long


def rows(commit: str) -> dict[str, Row]:
    return {
        "cold-lua": Row(partial(cold.cold, LUA, 1.15), 5),
        "cold-hello": Row(partial(cold.cold, HELLO, 1.5), 3),
        "cold-2000": Row(partial(cold.cold, SMALL, 1.7), 3),
        "edit-lua": Row(partial(edits.edit, LUA, 0.1), 15),
        "edit-cjson": Row(partial(edits.edit, CJSON, 0.1), 15),
        "edit-zlib": Row(partial(edits.edit, ZLIB, 0.1), 15),
        "edit-libyaml": Row(partial(edits.edit, LIBYAML, 0), 7),
        "edit-2000": Row(partial(edits.edit, SMALL, 0), 15),
        "edit-podman": Row(partial(images.edit, engines.podman), 15),
        "edit-docker": Row(partial(images.edit, engines.docker), 15),
        "cold-landlock": Row(landlock.cold, 7),
        "edit-landlock": Row(landlock.edit, 15),
        "test-cjson": Row(partial(testing.edit, CJSON, testing.CTEST), 15),
        "test-libyaml": Row(partial(testing.edit, LIBYAML, testing.MAKE_CHECK), 7),
        "comment": Row(edits.comment, 7),
        "new-file": Row(edits.new_file, 5),
        "makefile-comment": Row(edits.makefile_comment, 5),
        "earlier-branch": Row(edits.earlier_branch, 5),
        "error-2000": Row(edits.error_and_fix, 3),
        "growth": Row(cold.growth, 1),
        "hits": Row(partial(unchanged.hits, commit), 31),
        **{
            name: Row(partial(unchanged.ecosystem, name, commit), 5)
            for name in ("rust", "go", "node", "java", "python")
        },
    }


def main(arguments: list[str]) -> int:
    names = list(rows(BEFORE_STEPS))
    parser = argparse.ArgumentParser(prog="python -m bench steps", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"by default all: {', '.join(names)}")
    add("--rounds", type=int, help="how often each contender runs (default: 1 to 31, by row)")
    add(
        "--before", default=BEFORE_STEPS, metavar="COMMIT", help="the peer in `hits` and later rows"
    )
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.rows if name not in names]:
        parser.error(f"no row is named {unknown[0]}; there are {', '.join(names)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    print(table.HEADING)
    for name in options.rows or names:
        row = rows(options.before)[name]
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as work:
            row.measure(Path(work), options.rounds or row.rounds)
    return 0
