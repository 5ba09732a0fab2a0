import pytest

pytestmark = pytest.mark.heavy

CARGO = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
LIBRARY = """pub fn pick<T: Copy>(items: &[T], space: usize) -> T {
    items[space] // in pick
}
pub fn compiled_here() {}
"""
RUST = """fn main() {
    let count = std::env::args().count();
    println!("{}", app::pick(&[1, 2, 3], count)); // in main
    MORE
}
"""
GO = """package main

var data = "none"

func main() {
	println(data, "and more") // in main
}
"""
GO_BUILD = "GOCACHE=/workspace/.cache GOPROXY=off GOTOOLCHAIN=local CGO_ENABLED=0 go build"


def cargo(workspace, profile, more=""):
    sources = {"src/lib.rs": LIBRARY, "src/main.rs": RUST.replace("MORE", more)}
    workspace.write({"Cargo.toml": CARGO, "assets/a.txt": ""} | sources)
    workspace.run(f"cargo build -q --offline {'--release' * (profile == 'release')}")
    return f"target/{profile}/app"


def test_a_debug_build_of_rust_is_rewritten(workspace):
    program = cargo(workspace, "debug")
    assert workspace.settle(program) == workspace.settle("target/debug/libapp.rlib") == ("", True)
    said = workspace.gdb(program, "list main.rs:3", "list src/lib.rs:2", "break main.rs:3")
    assert "// in main" in said and "// in pick" in said and "Breakpoint 1 at" in said, said
    assert "// in main" in workspace.lldb(program, "b main.rs:3", "run")
    assert workspace.run(program) == "2\n"
    workspace.run("rustc --edition 2021 src/main.rs --extern app=target/debug/libapp.rlib; ./main")


def test_a_release_build_of_rust_is_harmless(workspace):
    assert workspace.settle(cargo(workspace, "release")).needed_for == ""
    assert workspace.settle("target/release/libapp.rlib").needed_for == ""


@pytest.mark.parametrize("profile", ["debug", "release"])
@pytest.mark.parametrize("below", ["", "/", "/assets/a.txt"])
def test_rust_that_uses_its_manifests_folder_needs_it(workspace, profile, below):
    path = f'String::from(concat!(env!("CARGO_MANIFEST_DIR"), "{below}"))'
    program = cargo(workspace, profile, f"std::fs::metadata({path}).unwrap();")
    assert workspace.settle(program).needed_for.startswith("the path /workspace")


def test_a_folder_just_before_a_panics_location_is_no_source(workspace):
    program = workspace.root / cargo(workspace, "debug", "assert!(count < 9);")
    workspace.run(f"strip {program.relative_to(workspace.root)}")
    data = bytearray(program.read_bytes())
    at = data.index(b"src/main.rs")
    data[at - 11 : at] = b"/workspace/"
    program.write_bytes(data)
    assert workspace.settle(program).needed_for


def test_go_is_rewritten_for_each_system_unless_it_holds_a_path(workspace):
    workspace.write({"go.mod": "module example.com/app\n", "cmd/main.go": GO})
    for system in ("linux", "windows", "darwin"):
        workspace.run(f"GOOS={system} {GO_BUILD} -o {system} ./cmd")
        assert workspace.settle(system) == ("", True)
        assert workspace.settle(system) == ("", False)
    for system in ("linux", "windows"):
        said = workspace.gdb(system, "list main.main", "break main.go:6")
        assert "// in main" in said and "Breakpoint 1 at" in said, said
    # lldb would stop at the signal by which Go preempts.
    steady = "env GODEBUG=asyncpreemptoff=1"
    assert "// in main" in workspace.lldb("linux", steady, "b main.go:6", "run")
    workspace.run(f"./linux; {GO_BUILD} -ldflags='-s -w' -o stripped ./cmd")
    assert workspace.settle("stripped") == ("", False)
    workspace.write({"cmd/main.go": GO.replace("none", "/workspace")})
    workspace.run(f"{GO_BUILD} -o app ./cmd")
    assert workspace.settle("app").needed_for.startswith("the path /workspace")
