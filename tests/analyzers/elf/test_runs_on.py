import shutil
import subprocess

import pytest

from analyzers import systems
from analyzers.inspection import Surroundings
from analyzers.needs import runs_on
from tests.analyzers.binaries import MINGW, build, libraries

ORIGIN = "-Wl,-rpath,$ORIGIN"
MAIN = "int main(void) { return 0; }"
USES_A = "int a(void); int main(void) { return a(); }"
LOADER, LIBC = "/lib64/ld-linux-x86-64.so.2", "/lib/x86_64-linux-gnu/libc.so.6"


def reasons(path, system, **surroundings):
    return runs_on(str(path), Surroundings(str(path), **surroundings), str(system)).reasons


def liba(folder, script="", source="int a(void) { return 0; }", compiler="gcc"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "versions").write_text(script or "{ global: *; };")
    flags = ("-shared", "-fPIC", "-Wl,-soname,liba.so,--version-script=versions")
    return build(folder, compiler, *flags, source=source, name="liba.so")


@pytest.fixture(scope="module")
def versioned(tmp_path_factory):
    """A program that needs a@A_2, and builds of its library, of which only `new` has that."""
    folder = tmp_path_factory.mktemp("versioned")
    new = liba(folder / "new", "A_1 {}; A_2 { a; } A_1;")
    liba(folder / "old", "A_1 { a; };")
    liba(folder / "emptied", "A_1 {}; A_2 { b; } A_1;", "int b(void) { return 0; }")
    build(folder, "gcc", new, ORIGIN, source=USES_A, name="app")
    return folder


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("Ubuntu:20.04", "ubuntu-20.04"),
        (" JAMMY ", "ubuntu-22.04"),
        ("rocky9", "rocky-9"),
        ("RHEL 8.10", "rhel-8.10"),
        ("manylinux2014", "manylinux_2_17"),
        ("ManyLinux_2_28", "manylinux_2_28"),
        ("alpine:3.20", "alpine-3.20"),
        ("macOS-10.15", "macos-10.15"),
        *[
            (unknown, None)
            for unknown in ("", "ubuntu", "debian-99", "rhel", "./alpine", "macos-9")
        ],
    ],
)
def test_a_system_is_known_as_people_spell_it(typed, name):
    found = systems.named(typed)
    assert (found and found.name) == name
    assert not name or systems.named(name) == found


def test_the_verdict_names_the_symbols_of_each_version_that_is_too_new(tmp_path):
    source = "#include <condition_variable>\nint main() { std::condition_variable c; std::mutex m;"
    source += "std::unique_lock<std::mutex> l(m); c.wait(l); }"
    path = build(tmp_path, "g++", source=source)
    assert reasons(path, "ubuntu-22.04") == ()
    (only,) = reasons(path, "rhel-9")
    assert "GLIBCXX_3.4.30 of libstdc++.so.6 for _ZNSt18condition_variable4wait" in only
    assert reasons(path, "debian-11")[0] == (
        "It needs GLIBC_2.34 of libc.so.6 for __libc_start_main, but debian-11 has only up to "
        "GLIBC_2.31."
    )


def test_a_library_counts_only_if_it_ships_and_then_its_needs_count_too(tmp_path):
    a = liba(tmp_path, source="int arc4random(void); int a(void) { return arc4random(); }")
    shipped = build(tmp_path, "gcc", a, ORIGIN, source=USES_A)
    assert reasons(shipped, "debian-12") == ()
    (only,) = reasons(shipped, "ubuntu-22.04")
    assert only.startswith("liba.so needs GLIBC_2.36 of libc.so.6 for arc4random,")
    only_here = build(tmp_path, "gcc", a, f"-Wl,-rpath,{tmp_path}", source=USES_A)
    assert libraries(only_here)["liba.so"].status == "found"
    (only,) = reasons(only_here, "debian-12")
    assert only.startswith("It needs liba.so, which does not ship with it")


def test_a_policy_allows_fewer_libraries_than_a_release(tmp_path):
    path = build(tmp_path, "gcc", "-Wl,--no-as-needed", "-lgomp", source=MAIN)
    assert runs_on(str(path), Surroundings(str(path)), "debian-12") == ((), ("libgomp.so.1",))
    assert "libgomp.so.1" in reasons(path, "manylinux_2_36")[0]


def test_a_release_has_only_the_openssl_of_its_time(tmp_path):
    flags = ("-shared", "-nostdlib", "-Wl,--no-as-needed")
    ssl = build(tmp_path, "gcc", *flags, "-Wl,-soname,libssl.so.3", source="int s;", name="ssl")
    path = build(tmp_path, "gcc", *flags, ssl, source="int a;")
    assert reasons(path, "ubuntu-22.04") == reasons(path, "alpine") == ()
    assert "libssl.so.3" in reasons(path, "ubuntu-20.04")[0]
    assert reasons(path, "alpine-3.16") and not reasons(path, "alpine-3.17")  # one musl


def test_a_package_is_not_assumed_where_it_is_too_new_or_foreign(tmp_path):
    flags = ("-shared", "-nostdlib", "-Wl,--no-as-needed")
    lib = build(tmp_path, "gcc", *flags, "-Wl,-soname,libsystemd.so.0", source="int s;", name="s")
    path = build(tmp_path, "gcc", *flags, lib, source="int a;")
    assert reasons(path, "alpine") and reasons(path, "rhel-6") and not reasons(path, "debian-12")


def test_each_c_library_takes_its_own_programs_and_static_ones(tmp_path):
    assert "linked with glibc" in reasons(build(tmp_path, "gcc", source=MAIN), "alpine")[0]
    source = "int qsort_r(); int main(int n) { return n > 9 && qsort_r(); }"
    musl = build(tmp_path, "musl-gcc", source=source)
    assert "linked with musl" in reasons(musl, "debian-12")[0]
    assert reasons(musl, "alpine") == ()
    assert reasons(musl, "alpine-3.15") == (
        "It needs musl 1.2.3 for qsort_r, but alpine-3.15 has musl 1.2.2.",
    )
    static = build(tmp_path, "musl-gcc", "-static", source=MAIN)
    assert reasons(static, "alpine") == reasons(static, "rhel-6") == ()


def test_what_was_made_for_another_system_does_not_run(tmp_path):
    own_loader = build(tmp_path, "gcc", f"-Wl,-I,/opt/glibc{LOADER}", source=MAIN)
    assert "the loader /opt/glibc/" in reasons(own_loader, "debian-12")[0]
    flags = ("--target=x86_64-freebsd", "-nostdlib", "-static", "-fuse-ld=lld", "-Wl,-emain")
    bsd = build(tmp_path, "clang", *flags, "-Wl,-m,elf_x86_64_fbsd", source=MAIN)
    assert "not Linux" in reasons(bsd, "debian-12")[0]
    assert "PE file" in reasons(build(tmp_path, MINGW, source=MAIN, name="a.exe"), "alpine")[0]
    unlinked = build(tmp_path, "gcc", "-c")
    assert runs_on(str(unlinked), Surroundings(str(unlinked)), "alpine") is None


def test_a_library_that_lacks_a_needed_version_is_found_and_flagged(versioned, tmp_path):
    app = shutil.copy(versioned / "app", tmp_path)
    for which, lacks in (("new", ()), ("old", ("A_2",))):
        shutil.copy(versioned / which / "liba.so", tmp_path)
        library = libraries(app)["liba.so"]
        assert (library.status, library.lacks) == ("found", lacks)
        assert bool(subprocess.run([app], capture_output=True).returncode) == bool(lacks)
    assert reasons(app, "debian-12") == (
        f"It needs A_2 of liba.so for a, which {tmp_path}/liba.so lacks.",
    )


@pytest.mark.parametrize(
    ("which", "fault"),
    [("new", ""), ("old", "A_2 of liba.so for a"), ("emptied", "a@A_2"), ("none", "liba.so")],
)
def test_a_sysroot_gets_the_answer_of_its_loader(versioned, tmp_path, which, fault):
    for folder in ("lib64", "real", "usr"):
        (tmp_path / folder).mkdir()
    # As in an unpacked image, the links are absolute: they must not lead to this machine's files.
    (tmp_path / "lib").symlink_to("/real")
    (tmp_path / "usr/lib").symlink_to("/usr/lib")
    (tmp_path / LOADER[1:]).symlink_to("/lib/../../real/ld.so")
    assert "the loader" in reasons(versioned / "app", tmp_path)[0]
    shutil.copy(LOADER, tmp_path / "real/ld.so")
    shutil.copy(LIBC, tmp_path / "real")
    if which != "none":
        shutil.copy(versioned / which / "liba.so", tmp_path / "real")
    found = reasons(versioned / "app", tmp_path)
    assert [fault in each for each in found] == [True] * bool(fault)
    view = ("--bind", tmp_path, "/", "--ro-bind", versioned / "app", "/app")
    real = subprocess.run(["bwrap", *view, "/app"], capture_output=True, text=True)
    assert "bwrap" not in real.stderr and bool(real.returncode) == bool(fault)


def test_musl_in_a_sysroot_must_define_every_symbol(tmp_path):
    (tmp_path / "lib").mkdir()
    shutil.copy("/lib/ld-musl-x86_64.so.1", tmp_path / "lib")
    a = liba(tmp_path / "lib", compiler="musl-gcc")
    path = build(tmp_path, "musl-gcc", a, source=USES_A)
    assert reasons(path, tmp_path) == ()
    liba(tmp_path / "lib", source="int b;", compiler="musl-gcc")
    assert reasons(path, tmp_path) == ("It needs a, which none of its libraries defines.",)
