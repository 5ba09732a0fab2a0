"""The projects of the census. Each is fetched when it is first needed."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.projects import DOWNLOADS, debian_source
from bench.steps.subjects import JOBS


class Subject(NamedTuple):
    name: str
    kind: str
    source: Callable[[], Path]
    setup: str  # its own commands, as a shell runs them
    build: str
    edited: str  # a glob, whose first match gets a comment and a new name
    smoke: str = ""  # must print the same after both builds
    verbatim: str = ""  # a pattern for the outputs whose bytes must be equal


def _kept(name: str, fetch: Callable[[Path], None]) -> Path:
    place = DOWNLOADS / "sources" / name
    if not place.exists():
        place.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as work:
            fetch(Path(work))
            (unpacked,) = (each for each in Path(work).iterdir() if each.is_dir())
            unpacked.rename(place)
    return place


def _quietly(command: str, folder: Path) -> None:
    subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True)


def _from_pypi(name: str, work: Path) -> None:
    _quietly(f"{sys.executable} -m pip download --no-deps --no-binary {name} {name}", work)
    (archive,) = work.glob("*.tar.gz")
    shutil.unpack_archive(archive, work)


def _from_vite(template: str, work: Path) -> None:
    _quietly(f"npm create --yes vite@7 app -- --template {template} </dev/null", work)
    _quietly("npm install --package-lock-only", work / "app")


def _debian(kind: str, setup: str, build: str, name: str, edited: str, smoke: str = "") -> Subject:
    return Subject(name, kind, partial(debian_source, name), setup, build, edited, smoke)


def _within(folder: str, subject: Subject) -> Subject:
    """For a project that lies in a folder of its archive."""
    return subject._replace(source=lambda: subject.source() / folder)


def _wheel(name: str, edited: str) -> Subject:
    source = partial(_kept, f"pypi-{name}", partial(_from_pypi, name))
    return Subject(name, "Python", source, "", "python3 -m pip wheel --no-deps -w dist .", edited)


def _vite(template: str, edited: str) -> Subject:
    source = partial(_kept, f"vite-{template}", partial(_from_vite, template))
    kind = "tsc and Vite" if template.endswith("-ts") else "Vite"
    return Subject(
        f"vite-{template}", kind, source, "npm ci", "npm run build", edited, "", "dist/*"
    )


def _tsc(name: str, edited: str) -> Subject:
    return Subject(
        name, "tsc", partial(debian_source, name), "npm ci", "npm run build", edited, "", "*"
    )


_MAKE = f"make {JOBS}"
_make = partial(_debian, "Make", "", _MAKE)
_configure = partial(_debian, "configure", "./configure", _MAKE)
_libtool = partial(_debian, "libtool", "./configure", _MAKE)
_autoreconf = partial(_debian, "libtool", "autoreconf -i && ./configure", _MAKE)
_cmake = partial(_debian, "CMake", "cmake -B build -G Ninja", "cmake --build build")
_meson = partial(_debian, "Meson", "meson setup build", "ninja -C build")
_go = partial(_debian, "Go", "", "go build -o bin/ ./...")
_cargo = partial(_debian, "Rust", "", "cargo build --offline")

SUBJECTS = (
    _make("lua5.4", "src/lmem.c", "src/lua -v"),
    _make("tree", "color.c", "./tree --version"),
    _make("figlet", "utf8.c", "./figlet -d fonts ok"),
    _make("bzip2", "huffman.c", "echo ok | ./bzip2 | ./bzip2 -d"),
    _make("fzy", "src/tty.c", "./fzy --version"),
    _make("xxhash", "xxhash.c", "./xxhsum -H1 LICENSE"),
    _make("http-parser", "http_parser.c"),
    _make("libdeflate", "lib/utils.c", "./gzip -V"),
    _within("libraries/liblmdb", _make("lmdb", "midl.c", "./mdb_stat -V")),
    _configure("ed", "signal.c", "./ed --version"),
    _configure("lzip", "list.cc", "./lzip --version"),
    _configure("time", "src/resuse.c", "./time --version"),
    _configure("dash", "src/alias.c", "src/dash -c 'echo ok'"),
    _libtool("libsigsegv", "src/version.c"),
    _libtool("libmd", "src/md4.c"),
    _libtool("pkgconf", "libpkgconf/path.c", "./pkgconf --version"),
    _autoreconf("libb2", "src/blake2sp.c"),
    _cmake("cjson", "test.c", "build/cJSON_test"),
    _cmake("utf8proc", "utf8proc.c"),
    _cmake("libogg", "src/bitwise.c"),
    _cmake("tinyxml2", "xmltest.cpp"),
    _cmake("libyaml", "src/writer.c"),
    _meson("fribidi", "lib/fribidi.c", "build/bin/fribidi --version"),
    _wheel("markupsafe", "src/markupsafe/_speedups.c"),
    _wheel("simplejson", "simplejson/_speedups.c"),
    _wheel("ujson", "**/ujson.c"),
    _vite("vanilla", "src/counter.js"),
    _vite("vanilla-ts", "src/counter.ts"),
    _tsc("node-domelementtype", "src/index.ts"),
    _go("golang-toml", "error.go", "bin/tomlv -h"),
    _cargo("rust-autocfg", "src/lib.rs"),
    _make("dos2unix", "querycp.c", "echo ok | ./unix2dos")._replace(verbatim="*.mo"),
    _configure("mawk", "hash.c", "./mawk 'BEGIN { print 6 * 7 }'"),
    _libtool("popt", "src/poptint.c"),
    _cmake("jansson", "src/utf.c", "build/bin/test_array"),
    _debian(
        "Go by Make", "", "make -B", "golang-github-pelletier-go-toml", "toml.go", "./tomll -h"
    ),
    _wheel("lru-dict", "src/lru/_lru.c"),
    _wheel("frozenlist", "frozenlist/_frozenlist.pyx"),
    _wheel("memory-allocator", "memory_allocator/memory_allocator.pyx"),
    _wheel("mapbox-earcut", "src/main.cpp"),
    _vite("vue-ts", "src/main.ts"),
)
