"""The projects whose misses are timed, and the edits that are made to them."""

import functools
import itertools
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bench.projects import DOWNLOADS, checkout, debian_source
from bench.tools import run

JOBS = f"-j{len(os.sched_getaffinity(0))}"  # as many as cachesvc gives a command that it detects
_PER_FOLDER = 100
_NUMBERS = itertools.count(1)


class Subject(NamedTuple):
    name: str
    source: Callable[[], Path]
    configure: tuple[str, ...]
    build: tuple[str, ...]
    edited: str
    holder: str  # an output into which the edited file is linked
    smoke: tuple[str, ...]
    says: str
    in_git: bool = True

    def copy(self, place: Path) -> Path:
        if self.in_git:
            return checkout(self.source(), place, {})
        return shutil.copytree(self.source(), place, symlinks=True)

    def build_cold(self, place: Path) -> float:
        seconds = sum(run(argv, place)[0] for argv in (self.configure, self.build) if argv)
        self.check(place)
        return seconds

    def check(self, place: Path) -> None:
        if self.says not in run(self.smoke, place)[1]:
            raise SystemExit(f"{self.smoke[0]} does not work in {place}.")

    def edit_and(self, build: Callable[[], float], place: Path) -> float:
        """Adds a variable with a new name, builds, and looks for that name in the output."""
        name = f"edit_{next(_NUMBERS)}_"
        append(place / self.edited, f"extern int {name};\nint {name} = 1;\n")
        seconds = build()
        if name.encode() not in (place / self.holder).read_bytes():
            raise SystemExit(f"{self.holder} in {place} lacks the edit of {self.edited}.")
        return seconds


def append(path: Path, text: str) -> None:
    with path.open("a") as file:
        file.write(text)


def _prepared(name: str, prepare: Callable[[Path], None]) -> Path:
    """A folder that is made once, and kept between runs."""
    place = DOWNLOADS / "sources" / name
    if not place.exists():
        place.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as work:
            prepare(Path(work, name))
            Path(work, name).rename(place)
    return place


def _release_libyaml(place: Path) -> None:
    """With `configure`, as a release has it, and without the CMake build that cachesvc prefers."""
    shutil.copytree(debian_source("libyaml"), place)
    run(["autoreconf", "--install"], place)
    shutil.rmtree(place / "autom4te.cache")
    (place / "CMakeLists.txt").unlink()


def _complete_zlib(place: Path) -> None:
    """Debian leaves out win32. CMake wants one file of it to exist, and never reads it."""
    shutil.copytree(debian_source("zlib"), place)
    (place / "win32").mkdir(exist_ok=True)
    (place / "win32/zlib1.rc").touch()


def _generate(count: int, place: Path) -> None:
    folders = [f"d{number}" for number in range(count // _PER_FOLDER)]
    rules = []
    for folder in folders:
        (place / folder).mkdir(parents=True)
        for number in range(_PER_FOLDER):
            function = f"int {folder}_f{number}(void)"
            (place / folder / f"f{number}.c").write_text(
                f"{function};\n{function} {{ return {number + 1}; }}\n"
            )
        objects = " ".join(f"{folder}/f{number}.o" for number in range(_PER_FOLDER))
        rules.append(f"{folder}/lib.a: {objects}\n\t$(AR) rcs $@ $^\n")
    archives = " ".join(f"{folder}/lib.a" for folder in folders)
    (place / "Makefile").write_text(f"app: main.o {archives}\n\t$(CC) -o $@ $^\n{''.join(rules)}")
    calls = [f"{folder}_f0()" for folder in folders]
    (place / "main.c").write_text(
        f"#include <stdio.h>\nint {', '.join(calls)};\n"
        f'int main(void) {{ printf("%d folders\\n", {" + ".join(calls)}); }}\n'
    )
    (place / ".gitignore").write_text("*.[oa]\n/app\n")


def generated(count: int) -> Subject:
    """Two-line files in folders of 100, with an archive for each folder, under one make."""
    return Subject(
        f"{count:,} files",
        lambda: _prepared(f"files-{count}", functools.partial(_generate, count)),
        (), ("make", JOBS), "d0/f0.c", "app", ("./app",), f"{count // _PER_FOLDER} folders",
    )  # fmt: skip


_CMAKE = ("cmake", "-B", "build", "-G", "Ninja"), ("cmake", "--build", "build", JOBS)
_CONFIGURE = ("./configure",), ("make", JOBS)

LUA = Subject(
    "Lua", lambda: debian_source("lua5.4"), (), ("make", JOBS),
    "src/lmem.c", "src/lua", ("src/lua", "-e", "print(6 * 7)"), "42",
)  # fmt: skip
CJSON = Subject(
    "cJSON", lambda: debian_source("cjson"), *_CMAKE,
    "test.c", "build/cJSON_test", ("build/cJSON_test",), "Version:",
)  # fmt: skip
HELLO = Subject(
    "GNU Hello", lambda: debian_source("hello"), *_CONFIGURE,
    "src/hello.c", "hello", ("./hello",), "Hello",
    in_git=False,  # beside a .git, it builds as for its maintainers
)  # fmt: skip
ZLIB = Subject(
    "zlib (CMake)", lambda: _prepared("zlib-complete", _complete_zlib), *_CMAKE,
    "adler32.c", "build/libz.so", ("build/example", "build/example.gz"), "large_inflate(): OK",
)  # fmt: skip
LIBYAML = Subject(
    "libyaml (libtool)", lambda: _prepared("libyaml-release", _release_libyaml), *_CONFIGURE,
    "src/writer.c", "src/.libs/libyaml.so",
    ("env", "LD_LIBRARY_PATH=src/.libs", "tests/.libs/run-parser", "examples/array.yaml"),
    "SUCCESS",
)  # fmt: skip
SMALL, LARGE = generated(2_000), generated(20_000)
