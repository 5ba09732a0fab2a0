"""Tools are those of the caller's PATH, and finding them shows a container little else."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import toolchains
from tests.toolchains.project import SYSTEM_PATH, write
from toolchains import Tool, ToolchainError
from toolchains.tool_identity import identify

WRAPPER = '#!/bin/sh\nexec /usr/bin/gcc "$@"\n'


@pytest.fixture
def locate(tmp_path):
    def call(command="make", first=(), environment=(), trusted=(), preset=None, rest=SYSTEM_PATH):
        path = ":".join([*(str(tmp_path / folder) for folder in first), rest])
        return toolchains.locate(
            (tuple(command.split()),),
            dict(environment),
            preset=preset,
            search=toolchains.search_of(path, str(tmp_path / "home/project")),
            home=str(tmp_path / "home"),
            trusted=trusted,
        )

    return call


def below(tmp_path, paths):
    return [os.path.relpath(path, tmp_path) for path in paths]


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def test_a_longer_path_to_the_same_tools_changes_nothing(tmp_path, locate):
    write(tmp_path, {"other/bin/unrelated": WRAPPER, "home/project/bin/gcc": WRAPPER})
    link(tmp_path / "ccache/gcc", "/usr/bin/ccache")
    link(tmp_path / "links/make", "/usr/bin/make")
    link(tmp_path / "links/cc", tmp_path / "home/project/bin/gcc")
    plain = locate()
    assert (plain.folders, plain.mounts) == ((), ())
    assert {"make", "cc", "gcc", "ld"} <= {tool.name for tool in plain.tools}
    first = ["other/bin", "home/project/bin", "ccache", "links"]
    assert locate(first=first, rest=f".::bin:/bin:{SYSTEM_PATH}") == plain


@pytest.mark.parametrize(
    "command", ["make CC=clang", "cmake -DCMAKE_C_COMPILER:FILEPATH=/usr/bin/clang"]
)
def test_a_compiler_named_in_an_argument_replaces_the_default(locate, command):
    names = {tool.name for tool in locate(command).tools}
    assert "clang" in names and "gcc" not in names


@pytest.mark.parametrize("folder", ["home/bin", "home/.local/bin", "home"])
def test_a_wrapper_in_a_mixed_folder_is_shown_alone(tmp_path, locate, folder):
    others = {f"{folder}/{name}": "private" for name in ("notes", "../lib/notes", "../share/notes")}
    write(tmp_path, {f"{folder}/gcc": WRAPPER, **others})
    toolchain = locate(first=[folder])
    assert below(tmp_path, toolchain.mounts) == [f"{folder}/gcc"]
    assert below(tmp_path, toolchain.folders) == [folder]


def test_a_link_leads_to_the_tool_like_parts_of_its_prefix(tmp_path, locate):
    parts = ["bin/cmake", "lib/a", "share/cmake-4.0/a", "share/notes/a", "keys/a"]
    write(tmp_path / "home/opt/x", dict.fromkeys(parts, WRAPPER))
    link(tmp_path / "home/opt/x/include", tmp_path / "home")
    link(tmp_path / "home/bin/cmake", "../opt/x/bin/cmake")
    toolchain = locate("cmake", first=["home/bin"])
    assert below(tmp_path / "home/opt/x", toolchain.mounts) == ["bin", "lib", "share/cmake-4.0"]
    assert below(tmp_path, toolchain.folders) == ["home/opt/x/bin"]


def test_a_folder_does_not_hide_a_tool_that_the_caller_finds_earlier(tmp_path, locate):
    write(tmp_path, {"x/bin/gcc": WRAPPER, "x/bin/mytool": WRAPPER})
    toolchain = locate("mytool", rest=f"/usr/bin:{tmp_path}/x/bin")
    assert toolchain.folders == ("/usr/bin", f"{tmp_path}/x/bin")


def test_a_tool_in_a_venv_runs_with_only_its_mounts(tmp_path, locate):
    venv = tmp_path / "home/venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    write(venv, {"bin/meson": f"#!{venv}/bin/python\nimport json, sys\nprint(sys.prefix)\n"})
    toolchain = locate("meson", first=["home/venv/bin"])
    shown = ("/usr", "/lib", "/lib64", *toolchain.mounts)
    binds = [word for path in shown for word in ("--ro-bind-try", path, path)]
    printed = subprocess.check_output(["bwrap", *binds, venv / "bin/meson"], text=True)
    assert printed == f"{venv}\n"


def test_a_pyenv_shim_leads_to_the_chosen_version(tmp_path, locate, monkeypatch):
    monkeypatch.delenv("PYENV_VERSION", raising=False)
    names = ["shims/ninja", "shims/make", "versions/3.11.2/bin/ninja", "versions/3.12.1/bin/ninja"]
    write(tmp_path / "home/.pyenv", {**dict.fromkeys(names, WRAPPER), "version": "3.11\n"})
    assert locate("make", first=["home/.pyenv/shims"]) == locate("make")
    toolchain = locate("ninja", first=["home/.pyenv/shims"])
    assert below(tmp_path, toolchain.mounts) == ["home/.pyenv/versions/3.11.2/bin"]


def test_an_absolute_path_counts_only_from_the_user_or_on_path(tmp_path, locate):
    write(tmp_path, {"x/bin/gcc": WRAPPER, "home/project/gcc": WRAPPER})
    path = f"{tmp_path}/x/bin/gcc"
    for spelling in (path, f"/usr/..{path}"):
        assert locate(environment={"CC": spelling}) == locate()
        assert locate(f"make CC={spelling}", trusted=["CC"]).mounts == ()
        assert locate(spelling).mounts == ()
    for allowed in ({"trusted": ["CC"]}, {"first": ["x/bin"]}):
        toolchain = locate(environment={"CC": f"ccache {path} -m64"}, **allowed)
        assert Tool("gcc", path) in toolchain.tools
        assert below(tmp_path, toolchain.mounts) == ["x/bin"]
    assert locate(environment={"CC": f"{tmp_path}/home/project/gcc"}, trusted=["CC"]) == locate()


@pytest.mark.parametrize(
    ("command", "preset", "code", "hint"),
    [
        ("ninja", None, "tool_missing", "apt install ninja-build"),
        ("make", "mingw-x86_64", "toolchain_missing", "apt install gcc-mingw-w64-x86-64"),
        ("make", "msvc", "unknown_toolchain", "clang"),
    ],
)
def test_what_is_missing_comes_with_a_cure(locate, command, preset, code, hint):
    with pytest.raises(ToolchainError) as caught:
        locate(command, preset=preset, rest="")
    assert caught.value.code == code
    assert hint in caught.value.hint


def test_gcc_s_identity_covers_its_parts_even_behind_a_wrapper(tmp_path):
    write(tmp_path, {"cc": WRAPPER})
    identity = identify(Tool("cc", f"{tmp_path}/cc"))
    assert identity.version.startswith("gcc")
    assert {"cc", "cc1", "collect2"} <= set(map(os.path.basename, identity.files))
    assert set(map(os.path.realpath, ["/usr/bin/as", "/usr/bin/ld"])) <= set(identity.files)


def test_clang_s_identity_covers_its_linker():
    identity = identify(Tool("clang", "/usr/bin/clang"))
    assert identity.files == tuple(map(os.path.realpath, ["/usr/bin/clang", "/usr/bin/ld"]))


def test_an_unknown_program_is_never_run(tmp_path):
    write(tmp_path, {"deploy": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    assert identify(Tool("deploy", f"{tmp_path}/deploy")).version == ""
    assert not (tmp_path / "ran").exists()


def test_importing_loads_nothing_that_a_hit_does_not_need():
    code = "import sys; old = set(sys.modules); import toolchains; print(*set(sys.modules) - old)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "toolchains.location" in loaded
    assert not loaded & {"subprocess", "shutil", "pathlib", "toolchains.c.diagnostics"}


def test_importing_loads_no_ecosystem_s_log_parser_outputs_or_fetch():
    code = "import sys, toolchains; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    for name in ("diagnostics", "intermediates", "use"):
        paths = list(Path(toolchains.__file__).parent.glob(f"*/{name}.py"))
        assert paths
        assert {f"toolchains.{path.parent.name}.{name}" for path in paths}.isdisjoint(loaded)
    assert {"xml", "tomllib"}.isdisjoint(loaded)
