import os
import re
import shutil
import subprocess

import pytest

from analyzers.client import Analyzer
from analyzers.elf import system as elf_system
from analyzers.inspection import Inspection, Requirement, Surroundings
from analyzers.needs import inspect
from tests.analyzers.binaries import FREESTANDING, build, patch, run
from toolchains.tool_identity import library_folders

ARM = "aarch64-linux-gnu-gcc"
RPATH, RUNPATH = "-Wl,--disable-new-dtags,-rpath,", "-Wl,--enable-new-dtags,-rpath,"
KEEP = "-Wl,--no-as-needed"


def inspected(path, **surroundings):
    return inspect(str(path), Surroundings(str(path), **surroundings))


def calling(name, *callees):
    declared = "".join(f"int {each}(void);" for each in callees)
    return f"{declared} int {name}(void) {{ return 0{''.join(f' + {c}()' for c in callees)}; }}"


def library(folder, name, *flags, calls=(), compiler="gcc"):
    folder.mkdir(exist_ok=True)
    flags = ("-shared", "-fPIC", f"-Wl,-soname,lib{name}.so", *flags)
    return build(folder, compiler, *flags, source=calling(name, *calls), name=f"lib{name}.so")


def program(folder, *flags, calls=(), compiler="gcc"):
    flags = ("-Wl,--allow-shlib-undefined", *flags)
    return build(folder, compiler, *flags, source=calling("main", *calls))


def by_the_loader(path):
    """The name and real path of each library that ldd lists, the loader aside."""
    listed = re.findall(r"^\t(\S+) => (?:not found|(.+) \(0x)", run("ldd", path, env={}), re.M)
    return [(name, os.path.realpath(found) if found else None) for name, found in listed]


def paths(path, **surroundings):
    libraries = inspected(path, **surroundings).libraries
    return {
        each.name: each.path and os.path.realpath(each.path)
        for each in libraries
        if not each.name.startswith("ld-linux")
    }


def unused(path):
    return [each.name for each in inspected(path).libraries if each.unused]


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """liba, which needs libb, with both in each of two folders."""
    root = tmp_path_factory.mktemp("copies")
    library(root / "one", "a", library(root / "one", "b"), calls=["b"])
    shutil.copytree(root / "one", root / "two")
    return root


@pytest.mark.parametrize(
    ("flag", "a", "b"),
    [
        (RPATH + "{0}/two:{0}/one", "two", "two"),
        (RUNPATH + "{0}/one:{0}/two", "one", None),
        (RPATH + "$ORIGIN/none:${{ORIGIN}}/one", "one", "one"),
        (RUNPATH + "$ORIGIN/two/../one", "one", None),
        (RPATH + "$ORIGINAL", None, None),
    ],
)
def test_rpath_is_inherited_and_runpath_is_not(copies, flag, a, b):
    path = program(copies, copies / "one/liba.so", flag.format(copies), calls=["a"])
    found = paths(path)
    assert list(found.items()) == by_the_loader(path)
    assert found["liba.so"] == (a and f"{copies}/{a}/liba.so")
    assert found.get("libb.so") == (b and f"{copies}/{b}/libb.so")


def test_a_librarys_runpath_overrides_the_rpath_that_it_would_inherit(tmp_path, copies):
    a = library(tmp_path, "a", copies / "one/libb.so", f"{RUNPATH}{copies}/two", calls=["b"])
    path = program(tmp_path, a, f"{RPATH}$ORIGIN:{copies}/one", calls=["a"])
    assert paths(path)["libb.so"] == f"{copies}/two/libb.so"
    assert list(paths(path).items()) == by_the_loader(path)
    needed_by = {each.name: each.needed_by for each in inspected(path).libraries}
    assert (needed_by["liba.so"], needed_by["libb.so"]) == (None, "liba.so")


def test_origin_is_that_of_the_program_behind_a_link(tmp_path, copies):
    path = program(copies, copies / "one/libb.so", f"{RUNPATH}$ORIGIN/two", calls=["b"])
    (tmp_path / "link").symlink_to(path)
    told = run(tmp_path / "link", env={"LD_TRACE_LOADED_OBJECTS": "1"})
    assert f"libb.so => {paths(tmp_path / 'link')['libb.so']} " in told


@pytest.mark.parametrize(("compiler", "flag"), [(ARM, "-O1"), ("gcc", "-m32")])
def test_a_library_for_another_architecture_is_passed_over(tmp_path, copies, compiler, flag):
    library(tmp_path, "b", "-nostdlib", flag, compiler=compiler)
    path = program(tmp_path, copies / "one/libb.so", f"{RPATH}$ORIGIN:{copies}/two", calls=["b"])
    assert paths(path)["libb.so"] == f"{copies}/two/libb.so"
    assert list(paths(path).items()) == by_the_loader(path)


def test_libraries_that_need_each_other_are_listed_once(tmp_path):
    a = library(tmp_path, "a", library(tmp_path, "b"), calls=["b"])
    library(tmp_path, "b", a, calls=["a"])
    path = program(tmp_path, a, f"{RPATH}$ORIGIN", calls=["a"])
    assert [each.name for each in inspected(path).libraries].count("liba.so") == 1
    assert list(paths(path).items()) == by_the_loader(path)


@pytest.mark.parametrize("tool", ["git", "clang"])
def test_the_tree_of_an_installed_program_is_the_loaders(tool):
    path = os.path.realpath(shutil.which(tool))
    assert list(paths(path).items()) == by_the_loader(path)


def test_the_cache_leads_to_folders_that_are_not_default(tmp_path, copies, monkeypatch):
    path = program(tmp_path, copies / "one/libb.so", calls=["b"])
    assert [e.status for e in inspected(path).libraries if e.name == "libb.so"] == ["missing"]
    shutil.copytree(copies / "two", tmp_path / "root/extra")
    (tmp_path / "root/conf").write_text("/extra\n")
    run("/sbin/ldconfig", "-X", "-i", "-r", tmp_path / "root", "-f", "/conf", "-C", "/cache")
    monkeypatch.setattr(elf_system, "CACHE", str(tmp_path / "root/cache"))
    files = {"/extra/libb.so": str(copies / "two/libb.so")}
    assert paths(path, files=files)["libb.so"] == "/extra/libb.so"


def test_nodefaultlib_keeps_the_loader_from_the_default_folders(tmp_path):
    path = program(tmp_path, "-Wl,-z,nodefaultlib")
    assert list(paths(path).items()) == by_the_loader(path) == [("libc.so.6", None)]


def test_a_missing_loader_is_listed(tmp_path):
    loader = f"{tmp_path}/ld-linux-x86-64.so.2"
    last = inspected(program(tmp_path, f"-Wl,--dynamic-linker={loader}")).libraries[-1]
    assert (last.name, last.kind, last.status) == (loader, "loader", "missing")


def test_outputs_are_found_where_they_would_be_restored(tmp_path, copies):
    path = program(tmp_path, copies / "one/liba.so", f"{RPATH}$ORIGIN/../lib", calls=["a"])
    files = {f"/p/lib/lib{name}.so": f"{copies}/one/lib{name}.so" for name in "ab"}
    analyzer = Analyzer()
    try:
        found = analyzer.inspect(str(path), Surroundings("/p/bin/app", files)).libraries
    finally:
        analyzer.close()
    assert [each.path for each in found if each.name in ("liba.so", "libb.so")] == list(files)


def test_musl_inherits_runpath_and_never_takes_glibcs_libraries(tmp_path):
    b = library(tmp_path / "lib", "b", compiler="musl-gcc")
    a = library(tmp_path / "lib", "a", b, calls=["b"], compiler="musl-gcc")
    path = program(tmp_path, a, f"{RUNPATH}$ORIGIN/lib", calls=["a"], compiler="musl-gcc")
    loader = re.search(r"interpreter: (.*)\]", run("readelf", "-l", path))[1]
    listed = re.findall(r"(\S+) => (\S+)", run(loader, "--list", path))
    assert paths(path) == {name: os.path.realpath(found) for name, found in listed}
    assert paths(path)["libb.so"] == str(b)
    assert inspected(path).requires == ()
    stub = library(tmp_path, "z", "-Wl,-soname,libz.so.1", compiler="musl-gcc")
    path = program(tmp_path, stub, calls=["z"], compiler="musl-gcc")
    assert paths(path, library_folders=library_folders("/usr/bin/gcc"))["libz.so.1"] is None


@pytest.mark.parametrize("is_known", [True, False])
def test_a_cross_build_resolves_against_its_toolchain(tmp_path, is_known):
    libm = os.path.realpath(run(ARM, "-print-file-name=libm.so.6").strip())
    path = library(tmp_path, "a", "-nostdlib", KEEP, libm, compiler=ARM)
    folders = library_folders(shutil.which(ARM)) if is_known else ()
    libc = os.path.join(os.path.dirname(libm), "libc.so.6")
    assert paths(path, library_folders=folders) == {"libm.so.6": libm, "libc.so.6": libc}


def test_the_c_library_of_a_target_that_is_not_here_is_not_missing(tmp_path):
    options = ("--target=powerpc64-linux-gnu", "-fuse-ld=lld", "-nostdlib")
    c = library(tmp_path, "c", *options, "-Wl,-soname,libc.so.6", compiler="clang")
    b = library(tmp_path, "b", *options, compiler="clang")
    path = library(tmp_path, "a", *options, b, c, calls="bc", compiler="clang")
    statuses = {each.name: each.status for each in inspected(path).libraries}
    assert statuses == {"libb.so": "missing", "libc.so.6": "system"}


def test_unused_libraries_are_those_that_the_loader_names(tmp_path):
    data = build(tmp_path, "gcc", "-shared", "-fPIC", source=FREESTANDING, name="libdata.so")
    source = "extern int data; int a(void); int main(void) { return a() + data; }"
    libraries = (library(tmp_path, "a"), library(tmp_path, "b"), "-L.", "-ldata", "-lm")
    path = build(tmp_path, "gcc", KEEP, *libraries, f"{RPATH}{data.parent}", source=source)
    told = subprocess.run(["ldd", "-u", path], capture_output=True, text=True).stdout
    assert unused(path) == re.findall(r"/([^/]+)\n", told) == ["libb.so", "libm.so.6"]
    patch(path, 40, bytes(8))  # as sstrip leaves it, with no section table
    assert unused(path) == ["libb.so", "libm.so.6"]


def test_a_library_that_another_relies_on_without_naming_it_is_used(tmp_path):
    libraries = (library(tmp_path, "a", calls=["b"]), library(tmp_path, "b"))
    assert unused(program(tmp_path, KEEP, *libraries, f"{RPATH}$ORIGIN", calls=["a"])) == []


def test_a_library_that_brings_along_a_used_one_is_used(tmp_path, copies):
    flags = (KEEP, copies / "one/liba.so", library(tmp_path, "d"), f"{RPATH}{copies}/one:$ORIGIN")
    assert unused(library(tmp_path, "top", *flags, calls=["b"])) == ["libd.so"]


def test_the_lowest_versions_are_the_highest_that_objdump_lists(tmp_path):
    source = "#include <string>\nint main(int n, char **v) { return std::stoi(v[n]); }"
    path = build(tmp_path, "g++", source=source)
    listed = run("objdump", "-p", path)

    def highest(prefix):
        found = re.findall(rf" {prefix}_([\d.]+)$", listed, re.M)
        return max(found, key=lambda version: [int(part) for part in version.split(".")])

    assert {name: version for name, version, _ in inspected(path).requires} == {
        "glibc": highest("GLIBC"),
        "libstdc++": highest("GLIBCXX"),
        "cxxabi": highest("CXXABI"),
    }


def test_a_library_that_comes_with_a_program_raises_its_lowest_glibc(tmp_path):
    a = library(tmp_path, "a", calls=["arc4random"])  # new in 2.36
    path = program(tmp_path, a, f"{RUNPATH}$ORIGIN", calls=["a"])
    assert inspected(path).requires == (Requirement("glibc", "2.36"),)
    assert inspected(program(tmp_path)).requires == (Requirement("glibc", "2.34"),)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-no-pie -fno-stack-protector -U_FORTIFY_SOURCE -Wl,-z,norelro,-z,execstack", ""),
        ("-static-pie -Wl,-z,lazy", "pie nx partial_relro"),
        (
            "-pie -O2 -fstack-protector-all -D_FORTIFY_SOURCE=2 -Wl,-z,now,-z,ibt,-z,shstk",
            "pie nx full_relro stack_protector fortify ibt shadow_stack",
        ),
    ],
)
def test_hardening_follows_the_flags(tmp_path, flags, expected):
    source = '#include <stdio.h>\nint main(int n, char **v) { return printf("%d", n); }'
    path = build(tmp_path, "gcc", *flags.split(), source=source)
    assert inspected(path).hardening == tuple(expected.split())
    told = run("readelf", "-Wldn", "--dyn-syms", path)
    signs = {
        "pie": r"Flags:.* PIE",
        "nx": r"GNU_STACK.* RW ",
        "full_relro": "BIND_NOW",
        "stack_protector": "__stack_chk_fail",
        "fortify": "__printf_chk",
        "ibt": "IBT",
        "shadow_stack": "SHSTK",
    }
    shown = {name for name, sign in signs.items() if re.search(sign, told)}
    assert shown == set(expected.split()) - {"partial_relro"}


def test_what_cannot_be_loaded_has_no_needs_and_no_advice(tmp_path):
    whole = program(tmp_path, "-g").read_bytes()
    (tmp_path / "half").write_bytes(whole[: len(whole) // 2])
    assert inspected(tmp_path / "half") == Inspection()
    assert inspected(build(tmp_path, "gcc", "-c")) == Inspection()


def test_a_named_pipe_or_a_cut_file_in_a_librarys_place_is_not_found(tmp_path, copies):
    path = program(tmp_path, copies / "one/libb.so", f"{RPATH}$ORIGIN", calls=["b"])
    os.mkfifo(tmp_path / "libb.so")
    assert paths(path)["libb.so"] is None
    (tmp_path / "libb.so").unlink()
    (tmp_path / "libb.so").write_bytes((copies / "one/libb.so").read_bytes()[:2000])
    assert paths(path)["libb.so"] is None
