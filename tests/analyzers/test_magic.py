import pytest

from analyzers.magic import HEAD, is_compiled
from tests.analyzers.binaries import FREESTANDING, MINGW, build, run


@pytest.mark.parametrize(
    "command",
    [
        "gcc -c",
        f"{MINGW} -c",
        f"{MINGW} -c -Wa,-mbig-obj",
        f"{MINGW} -shared",
        "clang -c -emit-llvm",
        "clang -c --target=wasm32",
        "clang -c --target=arm64-apple-macos",
        "clang -c --target=arm64-apple-macos -emit-llvm",
        "clang -c --target=i686-pc-windows-msvc",
    ],
)
def test_what_compilers_write_is_compiled(tmp_path, command):
    path = build(tmp_path, *command.split(), source=FREESTANDING)
    assert is_compiled(path.read_bytes()[:HEAD])


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_precompiled_header_is_compiled(tmp_path, compiler):
    (tmp_path / "a.h").write_text("int f(void);")
    run(compiler, tmp_path / "a.h", "-o", tmp_path / "pch")
    assert is_compiled((tmp_path / "pch").read_bytes()[:HEAD])


@pytest.mark.parametrize("mode", ["rc", "rcT"])
def test_an_archive_is_compiled(tmp_path, mode):
    run("ar", mode, tmp_path / "lib.a", build(tmp_path, "gcc", "-c"))
    assert is_compiled((tmp_path / "lib.a").read_bytes()[:HEAD])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16"])
@pytest.mark.parametrize("start", ["", "MZ", "gpch", "CPCH", "BC", "L", "\u5a4d", "\u8664"])
def test_text_is_not_compiled(start, encoding):
    assert not is_compiled(start.encode(encoding))
    assert not is_compiled((start + " and so on\n" * 60).encode(encoding)[:HEAD])
