"""Rust projects, built with the real cargo."""

import json
import os
import shutil
from collections import Counter

import pytest

from tests.differential import cargo, driver
from tests.rebuilds import built, rebuild
from tests.toolchains import mirrors
from tests.workbench import SYSTEM_PATH, Project

pytestmark = pytest.mark.heavy

MANIFEST = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
APP = {
    "Cargo.toml": MANIFEST,
    "src/main.rs": 'mod part;\nfn main() { println!("{}", part::value()); }\n',
    "src/part.rs": "pub fn value() -> i32 { 1 }\n",
}
WITH_CRATE = APP | {
    "Cargo.toml": MANIFEST + '[dependencies]\nhelper = "1"\n',
    "src/part.rs": "pub fn value() -> i32 { helper::VALUE }\n",
}
HELPER = {"src/lib.rs": "pub const VALUE: i32 = 40;\n"}
GENERATED = 'include!(concat!(env!("OUT_DIR"), "/value.rs"));\n'
TOKEN = "planted-c4rg0-t0ken"


@pytest.fixture(autouse=True)
def tools(bench):
    bench.env["PATH"] = mirrors.tool_path()


def script(body):
    return (
        "use std::fs;\nfn main() {\n"
        'let out = std::env::var("OUT_DIR").unwrap() + "/value.rs";\n' + body + "\n}\n"
    )


def edit(project, files, prints, workspace="warm", *args, program="target/debug/app"):
    project.write(files)
    done = project.cachesvc("build", "--json", *args)
    result = json.loads(done.stdout)
    assert (result["status"], result["cache"]["workspace"]) == ("success", workspace), done
    assert project.run(project / program) == prints
    return result


def paths(result):
    return sorted(each["path"] for each in result["artifacts"])


def configure(bench, text):
    (bench.path / "home/.cargo").mkdir(exist_ok=True)
    (bench.path / "home/.cargo/config.toml").write_text(text)


def with_crate(bench, files=WITH_CRATE):
    mirrors.publish_crate(bench.path / "registry", "helper", HELPER)
    configure(bench, mirrors.cargo_mirror(f'local-registry = "{bench.path}/registry"'))
    project = bench.project(files)
    project.run("cargo", "generate-lockfile")
    return project


def test_a_package_builds_with_no_configuration_and_hits_from_another_checkout(bench):
    project = bench.project(APP)
    assert paths(project.build(expect="miss")) == ["target/debug/app"]
    project.build(expect="hit")
    other = bench.project(APP, "other")
    other.build(expect="hit")
    assert other.run(other / "target/debug/app") == "1"
    project.build(env={"RUSTFLAGS": "-Cdebuginfo=0"}, expect="miss")


def test_diagnostics_have_their_place_and_code_and_an_error_leaves_the_workspace_warm(bench):
    members = {f"crates/app/{name}": text for name, text in APP.items()}
    project = bench.project(members | {"Cargo.toml": '[workspace]\nmembers = ["crates/app"]\n'})
    part = "crates/app/src/part.rs"
    project.write({part: 'pub fn value() -> i32 {\r\n    "one"\r\n}\r\n'})
    (error,) = project.build()["errors"]
    assert [error[key] for key in ("file", "line", "column", "code")] == [part, 2, 5, "E0308"]
    result = edit(project, {part: "pub fn value() -> i32 { let spare = 0; 2 }\n"}, "2")
    (warning,) = (each for each in result["warnings"] if each["file"])
    assert (warning["file"], warning["column"], warning["code"]) == (part, 29, "unused_variables")


def test_rustc_alone_builds_a_file(bench):
    project = bench.project({"hello.rs": 'fn main() { println!("hi"); }\n'})
    assert paths(project.build("--", "rustc", "hello.rs", expect="miss")) == ["hello"]
    assert project.run(project / "hello") == "hi"


def test_rustups_stand_ins_lead_to_the_toolchain_that_the_project_pins(bench):
    real, home = shutil.which("cargo", path=bench.env["PATH"]), bench.path / "home"
    (home / ".rustup/toolchains").mkdir(parents=True)
    pinned = home / f".rustup/toolchains/1.70-{os.uname().machine}-unknown-linux-gnu"
    pinned.symlink_to(os.path.dirname(os.path.dirname(real)))
    shims = bench.project({"rustup": "#!/bin/sh\nexit 1\n"}, "home/.cargo/bin")
    for name in ("cargo", "rustc"):
        (shims / name).symlink_to("rustup")
    bench.env["PATH"] = f"{shims.path}:{SYSTEM_PATH}"
    project = bench.project(APP | {"rust-toolchain.toml": '[toolchain]\nchannel = "1.70"\n'})
    project.build(expect="miss")
    project.write({"rust-toolchain.toml": '[toolchain]\nchannel = "1.12"\n'})
    assert "rustup toolchain install" in project.cachesvc("build").stderr


def test_a_crate_is_fetched_with_a_token_that_is_kept_nowhere(bench):
    registry = bench.path / "registry"
    mirrors.publish_crate(registry, "helper", HELPER)
    with mirrors.served(registry, lambda path, _: TOKEN in path) as address:
        (registry / TOKEN).symlink_to(".")
        download = f"{address}/{TOKEN}/{{crate}}-{{version}}.crate"
        (registry / "index/config.json").write_text(json.dumps({"dl": download}))
        url, index = f"sparse+{address}/{TOKEN}/index/", Project(bench, registry / "index")
        if int(index.run("cargo", "-V").split(".")[1]) < 68:  # it knows only indexes in git
            index.commit()
            url = f"file://{registry}/{TOKEN}/index"
        configure(bench, mirrors.cargo_mirror(f'registry = "{url}"'))
        spy = 'assert!(fs::write("/cachesvc/dependencies/cargo/x", out).is_err());'
        project = bench.project(WITH_CRATE | {"build.rs": script(spy)})
        project.run("cargo", "generate-lockfile")
        result = project.build(expect="miss")
    assert project.run(project / "target/debug/app") == "40"
    assert TOKEN not in json.dumps(result)
    assert mirrors.files_holding(bench.store, TOKEN) == []
    edit(project, {"src/part.rs": "pub fn value() -> i32 { helper::VALUE + 1 }\n"}, "41")


def test_no_lockfile_and_no_network_each_name_their_cure(bench):
    project = with_crate(bench)
    with mirrors.closed_port() as address:
        mirror = mirrors.cargo_mirror(f'registry = "{address}/{TOKEN}/"')
        configure(bench, mirror + "[net]\nretry = 0\n")
        said = project.cachesvc("build").stderr
    assert "Check the network" in said
    assert TOKEN not in said
    (project / "Cargo.lock").unlink()
    assert "cargo generate-lockfile" in project.cachesvc("build").stderr


def test_edits_keep_the_compiled_crates_and_leave_no_old_output(bench):
    project = with_crate(bench, WITH_CRATE | {"src/bin/old.rs": "fn main() {}\n"})
    assert paths(project.build(expect="miss")) == ["target/debug/app", "target/debug/old"]
    shutil.rmtree(project / "src/bin")
    result = edit(project, {"src/part.rs": "pub fn value() -> i32 { helper::VALUE / 2 }\n"}, "20")
    assert paths(result) == ["target/debug/app"]
    feature = '[features]\ndefault = ["x"]\nx = []\n'
    edit(project, {"Cargo.toml": WITH_CRATE["Cargo.toml"] + feature}, "20")
    assert "Compiling helper" not in project.cachesvc("log").stdout
    edit(project, {".cargo/config.toml": '[env]\nA = "1"\n'}, "20", "empty")


def test_a_build_script_runs_again_for_a_file_that_it_never_declared(bench):
    body = (
        'println!("cargo:rerun-if-changed=build.rs");\n'
        'let n = fs::read_dir("data").unwrap().count();\n'
        'let text = fs::read_to_string("data/n").unwrap();\n'
        "if fs::metadata(&out).is_err() {\n"
        'fs::write(out, format!("pub fn value() -> usize {{ {text} + {n} }}")).unwrap(); }'
    )
    project = bench.project(APP | {"build.rs": script(body), "src/part.rs": GENERATED})
    edit(project, {"data/n": "10"}, "11", "empty")
    edit(project, {"data/n": "20"}, "21")
    edit(project, {"data/more": ""}, "22")
    edit(project, {"src/main.rs": APP["src/main.rs"].replace('"{}"', '"={}"')}, "=22")
    # The script did not run in that build, but its Entry still rests on what the script read.
    edit(project, {"data/n": "30"}, "=32")


def test_a_script_that_cargo_repeats_unforeseen_does_not_find_its_old_files(bench):
    body = (
        'println!("cargo:rerun-if-changed=absent");\n'
        "let n = fs::read(&out).map_or(0, |old| old.len());\n"
        'fs::write(out, format!("pub fn value() -> i32 {{ helper::VALUE + {n} }}")).unwrap();'
    )
    files = {
        "Cargo.toml": WITH_CRATE["Cargo.toml"] + 'sibling = { path = "sibling" }\n',
        "sibling/Cargo.toml": MANIFEST.replace("app", "sibling"),
        "sibling/src/lib.rs": "",
        "build.rs": script(body),
        "src/part.rs": GENERATED,
    }
    project = with_crate(bench, WITH_CRATE | files)
    project.build(expect="miss")
    edit(project, {"src/main.rs": APP["src/main.rs"].replace('"{}"', '"={}"')}, "=40")
    assert "Compiling helper" not in project.cachesvc("log").stdout
    # That surprise has all of the project's own packages built again, but only the first time.
    assert "Compiling sibling" in project.cachesvc("log").stdout
    project.write({"src/main.rs": APP["src/main.rs"].replace('"{}"', '"+{}"')})
    project.build(expect="miss")
    assert "Compiling sibling" not in project.cachesvc("log").stdout
    assert project.run(project / "target/debug/app") == "+40"


def test_make_links_c_with_a_rust_library_that_has_a_dependency(bench):
    library = '#[no_mangle]\npub extern "C" fn value() -> i32 { helper::VALUE + 1 }\n'
    main = '#include <stdio.h>\nint value(void);\nint main(void) { printf("%d", value() + 0); }\n'
    files = {
        "Makefile": "app: main.c target/debug/libapp.a\n\t$(CC) -o $@ $^\n"
        "target/debug/libapp.a: src/lib.rs\n\tcargo build\n",
        "Cargo.toml": WITH_CRATE["Cargo.toml"] + '[lib]\ncrate-type = ["staticlib"]\n',
        "src/lib.rs": library,
        "main.c": main,
    }
    project = with_crate(bench, files)
    edit(project, {}, "41", "empty", program="app")
    edit(project, {"src/lib.rs": library.replace("+ 1", "+ 2")}, "42", program="app")
    edit(project, {"main.c": main.replace("+ 0", "+ 5")}, "47", program="app")
    assert "Compiling" not in project.cachesvc("log").stdout


def test_a_step_that_changes_what_cargo_made_keeps_the_workspace_from_being_reused(bench):
    steps = "#!/bin/sh\ncargo build && echo more >> target/debug/app\n"
    project = bench.project(APP | {"build.sh": steps})
    edit(project, {}, "1", "empty", "--", "./build.sh")
    edit(project, {"build.sh": steps + "\n"}, "1", "empty", "--", "./build.sh")
    assert (project / "target/debug/app").read_bytes().count(b"more\nmore\n") == 0


def test_a_file_that_a_build_script_puts_beside_the_sources_stays_an_output(bench):
    body = 'drop(out); fs::write("api.h", fs::read("api.in").unwrap()).unwrap();'
    project = bench.project(APP | {"build.rs": script(body), "api.in": "one"})
    project.build(expect="miss")
    result = edit(project, {"src/part.rs": "pub fn value() -> i32 { 2 }\n"}, "2")
    assert paths(result) == ["api.h", "target/debug/app"]
    edit(project, {"api.in": "two"}, "2")
    assert (project / "api.h").read_text() == "two"


def test_a_warm_build_with_debug_information_has_the_bytes_of_a_clean_one(bench):
    project = built(bench, APP)
    rebuild(project, {"src/part.rs": "\npub fn value() -> i32 { 2 }\n"}, workspace="warm")


def test_every_answer_for_a_changing_cargo_project_equals_a_native_clean_build():
    counts = Counter()
    driver.play(cargo.SUBJECT, driver.deal(cargo.SUBJECT, 1, thinning=6), counts)
    for kind in ("hit", "warm", "empty", "failed"):
        assert counts[kind], counts


def test_a_macro_runs_again_for_a_file_that_it_read_and_so_do_the_tests(bench):
    macro = (
        "use proc_macro::TokenStream;\n#[proc_macro]\npub fn number(_: TokenStream) -> TokenStream "
        '{ std::fs::read_to_string("number").unwrap().parse().unwrap() }\n'
    )
    files = {
        "Cargo.toml": MANIFEST + '[dependencies]\nreader = { path = "reader" }\n',
        "reader/Cargo.toml": MANIFEST.replace("app", "reader") + "[lib]\nproc-macro = true\n",
        "reader/src/lib.rs": macro,
        "src/part.rs": "pub fn value() -> i32 { reader::number!() }\n"
        "#[test]\nfn is_one() { assert_eq!(value(), 1); }\n",
        "number": "1",
    }
    project = bench.project(APP | files)
    project.build("--", "cargo", "test", expect="miss")
    project.write({"number": "2"})
    result = project.build("--", "cargo", "test")
    assert (result["exit_code"], result["cache"]["workspace"]) == (101, "warm")


def test_a_crate_from_git_is_fetched(bench):
    crate = bench.project(HELPER | {"Cargo.toml": MANIFEST.replace("app", "helper")}, "helper")
    crate.commit()
    crate.git("update-server-info")
    with mirrors.served(crate / ".git", lambda *_: True) as address:
        configure(bench, "[net]\ngit-fetch-with-cli = true\n")
        wanted = f'[dependencies]\nhelper = {{ git = "{address}", branch = "main" }}\n'
        project = bench.project(WITH_CRATE | {"Cargo.toml": MANIFEST + wanted})
        project.run("cargo", "generate-lockfile")
        project.build(expect="miss")
    assert project.run(project / "target/debug/app") == "40"


def test_a_crate_from_git_reads_files_outside_its_own_folder(bench):
    manifest = MANIFEST.replace("app", "helper").replace(
        'version = "0.1.0"', "version.workspace = true"
    )
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["helper"]\n[workspace.package]\nversion = "0.1.0"\n',
        "README.md": "four",
        "helper/Cargo.toml": manifest,
        "helper/src/lib.rs": 'pub const VALUE: i32 = include_str!("../../README.md").len() as i32;',
    }
    repository = bench.project(files, "repository")
    repository.commit()
    repository.git("update-server-info")
    with mirrors.served(repository / ".git", lambda *_: True) as address:
        configure(bench, "[net]\ngit-fetch-with-cli = true\n")
        wanted = f'[dependencies]\nhelper = {{ git = "{address}" }}\n'
        project = bench.project(WITH_CRATE | {"Cargo.toml": MANIFEST + wanted})
        project.run("cargo", "generate-lockfile")
        project.build(expect="miss")
    assert project.run(project / "target/debug/app") == "4"
    edit(project, {"src/part.rs": "pub fn value() -> i32 { helper::VALUE + 1 }\n"}, "5")
