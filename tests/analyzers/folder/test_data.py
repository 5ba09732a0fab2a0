import pytest

from analyzers.folder.mentions import CHUNK

HARMLESS = ("", False)
RUST = b"\0/rustc/0123/library/core/src/fmt.rs\0"


def compiled_with(workspace, string):
    workspace.write({"a.c": f'const char *get(void) {{ return "{string}"; }}'})
    workspace.run("gcc -c a.c")
    return workspace.settle("a.o")


def holding(workspace, data):
    (workspace.root / "data.bin").write_bytes(data)
    return workspace.settle("data.bin")


@pytest.mark.parametrize(
    "flags", ["", "-O2", pytest.param("-fsanitize=address,undefined", marks=pytest.mark.heavy)]
)
def test_the_names_of_compiled_sources_stay(workspace, flags):
    workspace.run(f"cd build; gcc {flags} /workspace/build/../src/main.c ../src/twice.c -o app")
    assert b"/workspace/build/../src/main.c" in (workspace.root / "build/app").read_bytes()
    assert workspace.settle("build/app") == HARMLESS


@pytest.mark.parametrize(
    "string",
    [
        "textDocument/workspace",
        "%s/workspace/x",
        "./workspace",
        "/workspaces/x",
        "/workspace.json",
        "/workspace/src/main.c:12: it failed",
        "/workspace/src/workspace/a b.c",
    ],
)
def test_a_c_string_that_is_no_path_to_open_is_harmless(workspace, string):
    workspace.write({"src/workspace/a b.c": ""})
    assert compiled_with(workspace, string) == HARMLESS


@pytest.mark.parametrize(
    ("string", "path"),
    [
        ("/workspace", "/workspace"),
        ("/workspace/src", "/workspace/src"),
        ("cc -I/workspace/src -c", "/workspace/src"),
        ("file:///workspace/a.db", "/workspace/a.db"),
        ("/workspace/src/main.c:/workspace/data", "/workspace/data"),
        ("/workspace/src/main.c.gcda", "/workspace/src/main.c.gcda"),
        ("/workspace/src/gone.c", "/workspace/src/gone.c"),
        ("/workspace/run.py", "/workspace/run.py"),
        ("/workspace/../checkout/src/main.c", "/workspace/../checkout/src/main.c"),
        ("/workspace/" + "x" * 500, "/workspace/" + "x" * 89 + "..."),
    ],
)
def test_any_other_path_needs_the_folder(workspace, string, path):
    workspace.write({"run.py": ""})
    assert compiled_with(workspace, string) == (f"the path {path}", False)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("gcc -g -Wl,-rpath,/workspace/lib:/opt", "the run-time path /workspace/lib"),
        ("gcc -g --coverage", "the path /workspace/app-main.gcda"),
    ],
)
def test_a_program_that_will_look_in_the_folder_needs_it(workspace, command, reason):
    workspace.run(f"{command} src/main.c src/twice.c -o app")
    assert workspace.settle("app") == (reason, False)


def test_a_compressed_coverage_map_needs_the_folder(workspace):
    workspace.run("clang -fprofile-instr-generate -fcoverage-mapping -c src/twice.c")
    assert "coverage" in workspace.settle("twice.o").needed_for


def test_a_path_cut_up_among_instructions_needs_the_folder(workspace):
    source = 'void use(char *); void f(void) { char path[] = "/workspace/data"; use(path); }'
    workspace.write({"a.c": source})
    workspace.run("clang --target=x86_64-linux-gnu -O2 -c a.c")
    assert workspace.settle("a.o").needed_for.startswith("the path /workspace")


@pytest.mark.parametrize(
    ("data", "path"),
    [
        (b"/workspace/assets/a.txtsrc/main.rs\1", "/workspace/assets/a.txt"),
        (b"/workspacesrc/main.rs\0", "/workspace"),
        (b"failed/workspacecalled\0", "/workspace"),
        (b"/workspace/src/main.rst\1", "/workspace/src/main.rst"),
        (b"/workspace/src/main.cnot found", "/workspace/src/main.c"),
    ],
)
def test_strings_that_run_on_do_not_pass_as_sources_or_words(workspace, data, path):
    workspace.write({"assets/a.txt": "", "src/main.rs": "", "src/main.rst": ""})
    assert holding(workspace, RUST + data) == (f"the path {path}", False)


@pytest.mark.parametrize("data", [b"no/workspace/src/main.rscalled", b"nosrc/workspace.rscalled"])
def test_a_rust_source_may_run_into_its_neighbours(workspace, data):
    workspace.write({"src/main.rs": "", "src/workspace.rs": ""})
    assert holding(workspace, RUST + data) == HARMLESS


def test_a_length_that_looks_like_a_letter_makes_no_word(workspace):
    assert holding(workspace, b"\0\0A/workspace/data\0").needed_for


@pytest.mark.parametrize("before_the_edge", [0, 1, 7, 8, 10])
def test_a_mention_is_found_across_two_chunks(workspace, before_the_edge):
    assert holding(workspace, bytes(CHUNK - before_the_edge) + b"/workspace").needed_for


def test_python_bytecode_may_name_its_source(workspace):
    workspace.write({"a.py": "def f(): return 1"})
    workspace.run("python3 -c \"import py_compile as p; p.compile('/workspace/a.py', 'a.pyc')\"")
    assert workspace.settle("a.pyc") == HARMLESS
