import hashlib
import struct
import zlib

import pytest

from analyzers.folder import debug, packing, references
from tests.analyzers.binaries import MINGW, patch
from tests.analyzers.samples import llvm

REWRITTEN = ("", True)
SOURCES = "src/main.c src/twice.c"
WHOLE_PATHS = "/workspace/src/main.c /workspace/src/twice.c"
heavy = pytest.mark.heavy


def assert_gdb_finds_sources(workspace, name="app"):
    said = workspace.gdb(name, "list twice", "break twice.c:3", "list main")
    assert "/* in twice */" in said and "/* in main */" in said and "Breakpoint 1 at" in said, said


def assert_lldb_finds_sources(workspace, *settings, name="app"):
    said = workspace.lldb(name, *settings, "source list -n twice", "breakpoint set -f twice.c -l 3")
    assert "/* in twice */" in said and "Breakpoint 1: where" in said, said


def assert_is_free_of_the_folder(workspace, name):
    dump = workspace.dwarf(name)
    assert "DW_TAG" in dump and "/workspace" not in dump and "error" not in dump, dump


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -gdwarf-4",
        "gcc -gdwarf-5 -gz",
        "gcc -gdwarf-5 -gsplit-dwarf",
        "clang -gdwarf-5",
        "clang -gdwarf-4 -gsplit-dwarf",
        *(
            pytest.param(each, marks=heavy)
            for each in (
                "gcc -gdwarf-5 -g3",
                "gcc -gdwarf-4 -gsplit-dwarf",
                "gcc -gdwarf-4 -gz=zlib-gnu",
                "gcc -g -flto",
                "clang -gdwarf-4 -gz",
                "clang -gdwarf-5 -gsplit-dwarf",
                "clang -g -fuse-ld=lld -Wl,-O2",
            )
        ),
    ],
)
def test_debuggers_find_the_sources_from_the_root(workspace, compiler):
    workspace.run(f"{compiler} -c {WHOLE_PATHS}; {compiler} main.o twice.o -o app")
    size = (workspace.root / "app").stat().st_size
    for part in workspace.root.glob("*.dwo"):
        assert workspace.settle(part.name).needed_for == ""
    assert workspace.settle("app") == REWRITTEN
    assert (workspace.root / "app").stat().st_size == size
    assert_is_free_of_the_folder(workspace, "app")
    assert_gdb_finds_sources(workspace)
    assert_lldb_finds_sources(workspace)
    workspace.run("./app")


def test_debuggers_find_sources_named_from_a_build_folder(workspace):
    workspace.run("cd build; gcc -g ../src/main.c ../src/twice.c -o ../app")
    assert workspace.settle("app") == REWRITTEN
    assert_gdb_finds_sources(workspace)
    assert_lldb_finds_sources(workspace)


@pytest.mark.parametrize(("compiler", "folder"), [("gcc -gz", "build"), ("clang", "out/a/b")])
def test_debuggers_find_whole_paths_compiled_in_a_build_folder(workspace, compiler, folder):
    workspace.write({f"{folder}/gen/made.c": "int made(void) {\n  return 1; /* in made */\n}\n"})
    compile_all = f"{compiler} -g -I/workspace -c {WHOLE_PATHS} $PWD/gen/made.c"
    workspace.run(f"cd {folder}; {compile_all}; {compiler} *.o -o app")
    app = f"{folder}/app"
    assert workspace.settle(app) == REWRITTEN
    assert_is_free_of_the_folder(workspace, app)
    assert_gdb_finds_sources(workspace, app)
    assert_lldb_finds_sources(workspace, name=app)
    assert "/* in made */" in workspace.gdb(app, "list made")
    assert "/* in made */" in workspace.lldb(app, "source list -n made")


@pytest.mark.parametrize("compiler", ["gcc", "clang", "gcc -gsplit-dwarf"])
def test_lldb_needs_a_map_if_the_program_has_left_its_build_folder(workspace, compiler):
    """It puts the build folder before each path that is now relative. gdb tries both."""
    workspace.run(f"cd build; {compiler} -g -c {WHOLE_PATHS}; {compiler} *.o -o ../app")
    for part in workspace.root.glob("build/*.dwo"):
        assert workspace.settle(part).needed_for == ""
    assert workspace.settle("app") == REWRITTEN
    assert_gdb_finds_sources(workspace)
    assert_lldb_finds_sources(workspace, "settings set target.source-map build .")


def test_a_section_compressed_with_zstd_is_rewritten(workspace):
    folders = " ".join(f"-I/workspace/include/{number}" for number in range(40))
    workspace.run(
        f"clang -g -grecord-command-line {folders} {WHOLE_PATHS} -o app;"
        "objcopy --compress-debug-sections=zstd app"
    )
    assert workspace.settle("app") == REWRITTEN
    workspace.run("objcopy --decompress-debug-sections app")
    assert_is_free_of_the_folder(workspace, "app")
    assert_gdb_finds_sources(workspace)


def test_a_section_that_outgrows_its_room_needs_the_folder(workspace, monkeypatch):
    workspace.run(f"gcc -g -gdwarf-4 -gz {SOURCES} -o app")
    monkeypatch.setattr(packing, "_compressors", lambda *_: [zlib.compressobj(0)])
    assert "compressed debug information" in workspace.settle("app").needed_for


@pytest.mark.parametrize("compiler", ["gcc -gdwarf-4 -gz", "clang -gdwarf-5"])
@pytest.mark.parametrize("name", ["space", "workspace"])
def test_a_name_stored_as_the_end_of_the_folder_survives(workspace, compiler, name):
    workspace.write({"src/more.c": f"int {name} = 7;"})
    workspace.run(f"{compiler} {SOURCES} src/more.c -o app")
    assert workspace.settle("app") == REWRITTEN
    assert f'DW_AT_name\t("{name}")' in workspace.dwarf("app")
    assert_is_free_of_the_folder(workspace, "app")
    assert_gdb_finds_sources(workspace)
    assert_lldb_finds_sources(workspace)


@pytest.mark.parametrize(
    ("module", "limit"), [(debug, "_LARGEST_SEARCHED_FULLY"), (references, "_MOST_WALKED")]
)
def test_names_survive_in_a_program_too_large_to_walk(workspace, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 0)
    workspace.write({"src/more.c": "int space = 7;"})
    workspace.run(f"gcc -gdwarf-4 {SOURCES} src/more.c -o app")
    assert workspace.settle("app") == REWRITTEN
    assert 'DW_AT_name\t("space")' in workspace.dwarf("app")
    assert_gdb_finds_sources(workspace)


@pytest.mark.parametrize("version", [4, 5])
def test_a_path_stored_as_the_end_of_another_needs_the_folder(workspace, version):
    workspace.write({"space/src/twice.c": "int other;"})
    workspace.run(f"gcc -gdwarf-{version} {WHOLE_PATHS} space/src/twice.c -o app")
    assert "shares its bytes" in workspace.settle("app").needed_for


def test_a_subfolder_with_the_folders_name_keeps_it(workspace):
    workspace.write({"a/workspace/more.c": "int more;"})
    workspace.run("gcc -gdwarf-4 -c /workspace/a/workspace/more.c")
    assert workspace.settle("more.o") == REWRITTEN
    assert '".//////////a/workspace/more.c"' in workspace.dwarf("more.o")


@pytest.mark.parametrize("flags", ["", "-gz"])
def test_a_static_library_is_rewritten_and_still_links(workspace, flags):
    workspace.run(f"gcc -g {flags} -c {WHOLE_PATHS}; ar rcs lib.a main.o twice.o")
    assert workspace.settle("lib.a") == REWRITTEN
    workspace.run("gcc lib.a -o app; ./app")
    assert_is_free_of_the_folder(workspace, "app")
    assert_gdb_finds_sources(workspace)


def test_the_rewrite_is_the_same_each_time_and_final(workspace):
    workspace.run(f"gcc -g -gz {SOURCES} -o app; cp app again")
    assert workspace.settle("app") == workspace.settle("again") == REWRITTEN
    assert (workspace.root / "app").read_bytes() == (workspace.root / "again").read_bytes()
    assert workspace.settle("app") == ("", False)


def test_a_file_symbol_is_rewritten(workspace):
    workspace.write({"a.s": '.file "/workspace/gone.c"\nlocal: .byte 1\n'})
    workspace.run("gcc -c a.s")
    assert workspace.settle("a.o") == REWRITTEN
    assert ".//////////gone.c" in workspace.output("readelf", "-sW", "a.o")


def test_a_debug_section_that_is_loaded_counts_as_data(workspace):
    workspace.write({"a.s": '.section .debug_own,"a"\n.asciz "/workspace/data"\n'})
    workspace.run("gcc -c a.s")
    assert workspace.settle("a.o") == ("the path /workspace/data", False)


@pytest.mark.parametrize("compiler", ["gcc -g -flto", "clang -g -flto"])
def test_an_object_for_lto_is_harmless_and_still_links(workspace, compiler):
    workspace.run(f"{compiler} -c {WHOLE_PATHS}")
    assert workspace.settle("main.o").needed_for == workspace.settle("twice.o").needed_for == ""
    workspace.run(f"{compiler} {'-fuse-ld=lld' * ('clang' in compiler)} *.o -o app; ./app")


@pytest.mark.parametrize(
    ("keep", "name"), [("objcopy --only-keep-debug", "symbols"), ("cp", "app.debug")]
)
def test_a_debug_file_keeps_the_checksum_that_its_program_holds(workspace, keep, name):
    workspace.run(
        f"gcc -g -Wl,--build-id=none {SOURCES} -o app; {keep} app {name};"
        f"objcopy --strip-debug --add-gnu-debuglink={name} app"
    )
    assert workspace.settle(name) == REWRITTEN
    assert workspace.settle("app") == ("", False)
    assert_gdb_finds_sources(workspace)


def test_a_link_to_what_looks_like_a_program_needs_the_folder(workspace):
    workspace.run(f"gcc -g {SOURCES} -o whole; objcopy -g --add-gnu-debuglink=whole whole app")
    assert workspace.settle("app") == ("the checksum of the debug file whole", False)


def test_a_file_with_a_signature_at_its_end_needs_the_folder(workspace):
    workspace.run("gcc -g -c src/twice.c; echo '~Module signature appended~' >> twice.o")
    assert "signature" in workspace.settle("twice.o").needed_for


def test_a_mingw_program_is_rewritten_with_a_true_checksum(workspace):
    workspace.run(f"{MINGW} -g -c {WHOLE_PATHS}; {MINGW} main.o twice.o -o app.exe")
    assert workspace.settle("app.exe") == workspace.settle("main.o") == REWRITTEN
    assert_is_free_of_the_folder(workspace, "main.o")
    assert_gdb_finds_sources(workspace, "app.exe")
    data = bytearray((workspace.root / "app.exe").read_bytes())
    at = struct.unpack_from("<I", data, 60)[0] + 88
    (stored,), data[at : at + 4] = struct.unpack_from("<I", data, at), bytes(4)
    total = 0
    for (word,) in struct.iter_unpack("<H", data + bytes(len(data) % 2)):
        total += word
        total = (total & 0xFFFF) + (total >> 16)
    assert stored == total + len(data)


@pytest.mark.parametrize(
    "target", ["wasm32", "arm64-apple-macos11", "powerpc-linux-gnu", "i686-w64-mingw32"]
)
def test_objects_of_other_targets_are_rewritten(workspace, target):
    workspace.run(f"clang --target={target} -g -c /workspace/src/twice.c")
    assert workspace.settle("twice.o") == REWRITTEN
    assert_is_free_of_the_folder(workspace, "twice.o")


@pytest.mark.parametrize(
    ("target", "link"),
    [("wasm32", "wasm-ld --no-entry --export-all"), ("powerpc-linux-gnu", "ld.lld -O2 -shared")],
)
def test_names_survive_in_programs_of_other_targets(workspace, target, link):
    workspace.write({"a.c": "int space = 7; int get(void) { return space; }"})
    workspace.run(f"clang --target={target} -fPIC -gdwarf-4 -c a.c; {link} a.o -o app")
    assert workspace.settle("app") == REWRITTEN
    assert_is_free_of_the_folder(workspace, "app")
    assert 'DW_AT_name\t("space")' in workspace.dwarf("app")


def link_macho(workspace):
    workspace.run(
        "clang --target=arm64-apple-macos11 -g -c src/twice.c;"
        f"{llvm('ld64.lld')} -arch arm64 -platform_version macos 11 11 -e _twice twice.o -o app"
    )
    data = (workspace.root / "app").read_bytes()
    assert b"/workspace/twice.o" in data
    return data.index(b"\xfa\xde\x0c\x02")


def test_stabs_are_rewritten_and_an_ad_hoc_signature_is_renewed(workspace):
    at = link_macho(workspace)
    workspace.run(f"{llvm('llvm-lipo')} -create app -output fat")
    assert workspace.settle("app") == workspace.settle("fat") == REWRITTEN
    data = (workspace.root / "app").read_bytes()
    assert b"/workspace" not in data and data in (workspace.root / "fat").read_bytes()
    hashes_at, end = struct.unpack_from(">16xI12xI", data, at)
    pages = (data[start : min(start + 4096, end)] for start in range(0, end, 4096))
    assert data.startswith(b"".join(hashlib.sha256(p).digest() for p in pages), at + hashes_at)


def test_a_signature_by_a_key_needs_the_folder(workspace):
    patch(workspace.root / "app", link_macho(workspace) + 12, bytes(4))
    assert "signature" in workspace.settle("app").needed_for
