"""Says which steps of a command may download: a configure by CMake, or a setup by Meson.

Every hit of such a command runs this, so it reads no more than the top build file. `downloads.py`
has what a miss needs.
"""

import itertools
import posixpath
import re
from collections.abc import Iterator, Mapping

from toolchains.interface import Task
from toolchains.project_paths import join_path
from toolchains.records import DEPENDENCIES, Fetch, Probe, Sources, Use

_CMAKE, _MESON = f"{DEPENDENCIES}/cmake", f"{DEPENDENCIES}/meson"
_REVISION = "1"  # of the files in fetch_scripts, so that a change to them fetches again
_CMAKE_SCRIPTS = ("CMakeLists.txt", ".cmake", ".cmake.in")
_OTHER_MODES = ("--build", "--install", "--open", "--version", "--help", "-E", "-P")
_WITH_A_VALUE = ("-B", "-C", "-D", "-U", "-G", "-T", "-A", "--preset", "--toolchain")
_MESON_COMMANDS = ("compile", "test", "install", "configure", "introspect", "dist", "devenv")


def use(task: Task) -> Use | None:
    fetches, environment = [], {}
    if tops := _tops(task, "cmake", "CMakeLists.txt"):
        fetches.append(_cmake(task, tops))
    if any(_has_wraps(task.sources, top) for top in _tops(task, "meson", "meson.build")):
        fetches.append(_meson(task))
        own = task.environment.get("PYTHONPATH")
        environment["PYTHONPATH"] = f"{_MESON}:{own}" if own else _MESON
    return Use(environment=environment, fetches=tuple(fetches)) if fetches else None


def _configures(program: str, step: tuple[str, ...]) -> bool:
    if posixpath.basename(step[0]) != program:
        return False
    if program == "meson":
        return not any(word in _MESON_COMMANDS for word in step[1:2])
    return not any(word in _OTHER_MODES for word in step)


def _tops(task: Task, program: str, build_file: str) -> list[str]:
    """The source folders that the steps configure."""
    found = set()
    for step in task.steps:
        if _configures(program, step):
            folders = (_in_project(task.folders[0], word) for word in (*_operands(step), "."))
            tops = [each for each in folders if build_file in task.sources.names(each)]
            found.update(tops[:1])
    return sorted(found)


def _operands(step: tuple[str, ...]) -> Iterator[str]:
    for before, word in itertools.pairwise(step):
        if word.startswith(("-S", "-H")) and word[2:]:
            yield word[2:].removeprefix("=")
        elif not word.startswith("-") and before not in _WITH_A_VALUE:
            yield word


def _in_project(directory: str, path: str) -> str:
    return join_path(f"/workspace/{directory}", path).removeprefix("/workspace").removeprefix("/")


def _has_wraps(sources: Sources, top: str) -> bool:
    text = sources.read(posixpath.join(top, "meson.build"))
    named = b"subproject_dir" in text and re.search(rb"subproject_dir\s*:\s*'([^']+)'", text)
    folder = join_path(top, named[1].decode(errors="replace") if named else "subprojects")
    inner = [posixpath.join(folder, name) for name in sources.names(folder)]
    return any(path.endswith(".wrap") for path in inner) or any(
        path != top and "meson.build" in sources.names(path) and _has_wraps(sources, path)
        for path in inner
    )


def _cmake(task: Task, tops: list[str]) -> Fetch:
    preloads = tuple(posixpath.join(top, "PreLoad.cmake") for top in tops)
    shown = {f"/workspace/{path}": f"preload-{n}.cmake" for n, path in enumerate(preloads)}

    def made_up(sources: Sources) -> Mapping[str, bytes]:
        from toolchains.c.downloads import cmake_hooks

        return cmake_hooks(sources, preloads, _CMAKE)

    fetch = _probed(task, "cmake", _CMAKE_SCRIPTS, {_CMAKE: "", **shown})
    return fetch._replace(keyed=preloads, made_up=made_up)


def _meson(task: Task) -> Fetch:
    def made_up(_: Sources) -> Mapping[str, bytes]:
        from toolchains.c.downloads import meson_hooks

        return meson_hooks()

    return _probed(task, "meson", (".wrap",), {_MESON: ""})._replace(made_up=made_up)


def _probed(task: Task, program: str, endings: tuple[str, ...], shown: dict[str, str]) -> Fetch:
    def declared(text: bytes) -> bytes:
        from toolchains.c.downloads import declared_to_cmake

        return declared_to_cmake(text) if program == "cmake" else text or b"\n"

    def download(request: bytes) -> Fetch:
        from toolchains.c.downloads import fetch_for

        return fetch_for(program, request)._replace(salt=_REVISION)

    return Fetch(
        name=program,
        directory=task.folders[0],
        files=(),
        steps=(),
        shown=lambda _: shown,
        salt=repr((_REVISION, task.steps, sorted(task.environment.items()))),
        probe=Probe(
            endings,
            declared,
            lambda step: _configures(program, step),
            download,
            may_do_without=program == "meson",
            has_tried=lambda log: "/Modules/FetchContent.cmake:" in log.partition("CMake Error")[2],
        ),
    )
