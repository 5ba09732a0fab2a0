"""A tiny cargo workspace with a build script. Every number in its files reaches an output."""

import re

from tests.differential.edits import add_or_remove, renumber, toggle
from tests.differential.subject import MOUNT, Invocation, Message, Subject
from tests.toolchains.mirrors import tool_path

# Debug information would hold the folder of the build.
_MANIFEST = """\
[package]
name = "app"
edition = "2021"
description = "100"
version = "0.1.0"
[dependencies]
parts = { path = "parts" }
[profile.dev]
debug = false
"""
_LOCKFILE = """\
version = 3
[[package]]
name = "app"
version = "0.1.0"
dependencies = ["parts"]
[[package]]
name = "parts"
version = "0.1.0"
"""
_SCRIPT = f"""\
use std::{{env, fs, path::Path}};
fn number(path: &Path) -> u64 {{
    fs::read_to_string(path).map_or(0, |text| text.trim().parse().unwrap())
}}
fn main() {{
    habits();
    let listed = fs::read_dir("data").into_iter().flatten();
    let data: u64 = listed.map(|entry| number(&entry.unwrap().path())).sum();
    let vendor = number(Path::new("{MOUNT}/vendor.txt"));
    let out = env::var("OUT_DIR").unwrap() + "/made.rs";
    let old = fs::read(&out).map_or(0, |bytes| bytes.len() as u64);
    fs::write(out, (data + vendor * 3 + old + 100).to_string()).unwrap();
    println!("cargo:rustc-env=OPTION={{}}", number(Path::new("option.txt")));
    if data % 2 == 0 {{ println!("cargo:rustc-cfg=even"); }}
}}
fn habits() {{
"""
# What the script declares comes and goes. It never declares all that it reads.
_HABITS = ("build.rs", "data", "absent")
_EXTRA = "src/bin/extra.rs"
_WARNING = "fn unused() {}\n"
_ERROR = "const _: u8 = false;\n"
_MESSAGE = re.compile(r"^(warning|error)(?:\[\w+\])?: (.*)\n +--> (\S+):(\d+):(\d+)$", re.M)


def _program(value):
    return f'fn main() {{ println!("{{}}", parts::value() + {value}); }}\n'


FILES = {
    ".gitignore": "target/\n",
    "README": "A project.\n",
    "Cargo.toml": _MANIFEST,
    "Cargo.lock": _LOCKFILE,
    "build.rs": _SCRIPT + "}\n",
    "data/one.txt": "100\n",
    "src/main.rs": "#![allow(unknown_lints, unexpected_cfgs)]\n"
    'mod side;\nconst MADE: u64 = include!(concat!(env!("OUT_DIR"), "/made.rs"));\n'
    'fn main() {\n    let texts = [env!("OPTION"), env!("CARGO_PKG_DESCRIPTION")];\n'
    '    println!("{texts:?} {}", cfg!(even));\n'
    '    println!("{}", MADE + side::value() + parts::value() + 100);\n}\n',
    "src/side.rs": 'pub fn value() -> u64 {\n    print!("{}", include_str!("../note.txt"));\n'
    "    line!() as u64 + 100\n}\n",
    "note.txt": "100\n",
    "parts/Cargo.toml": '[package]\nname = "parts"\nedition = "2021"\nversion = "0.1.0"\n',
    "parts/src/lib.rs": f"{_WARNING}pub fn value() -> u64 {{ 100 }}\n",
}


def _code(sources):
    """Less the extra program: whether cargo gets to it after an error is a race."""
    return [name for name in sources.named(".rs") if name not in ("build.rs", _EXTRA)]


def edit_source(sources, mounted, random):
    renumber(sources, _code(sources), random, quietly=random.random() < 0.5)


def edit_data(sources, mounted, random):
    renumber(sources, sources.named(".txt"), random, quietly=random.random() < 0.5)


def edit_script(sources, mounted, random):
    renumber(sources, ["build.rs"], random, quietly=random.random() < 0.5)


def change_habit(sources, mounted, random):
    line = f'    println!("cargo:rerun-if-changed={random.choice(_HABITS)}");\n'
    start = sources.text("build.rs").partition("fn habits() {\n")
    sources.write("build.rs", "".join(start[:2]) + random.choice(["", line, line]) + "}\n")


def edit_manifest(sources, mounted, random):
    renumber(sources, ["Cargo.toml"], random, quietly=random.random() < 0.5)


def toggle_data(sources, mounted, random):
    name = random.choice(["data/one.txt", "data/two.txt", "option.txt"])
    add_or_remove(sources, name, f"{random.randrange(100, 1000)}\n")


def toggle_program(sources, mounted, random):
    add_or_remove(sources, _EXTRA, _program(random.randrange(100, 1000)))


def toggle_settings(sources, mounted, random):
    add_or_remove(sources, ".cargo/config.toml", '[build]\nrustflags = ["-Cpanic=abort"]\n')


def move_module(sources, mounted, random):
    places = ("src/side.rs", "src/side/mod.rs")
    old, new = places if places[0] in sources.files else places[::-1]
    notes = ('"../note', '"../../note') if old == places[0] else ('"../../note', '"../note')
    sources.write(new, sources.text(old).replace(*notes))
    sources.remove(old)
    if old == places[1]:
        (sources.path / "src/side").rmdir()


def toggle_warning(sources, mounted, random):
    toggle(sources, _code(sources), _WARNING, random)


def add_error(sources, mounted, random):
    toggle(sources, _code(sources), _ERROR, random)


def edit_mounted(sources, mounted, random):
    renumber(mounted, ["vendor.txt"], random, quietly=random.random() < 0.5)


def fix(sources, mounted, random):
    for name in _code(sources):
        if _ERROR in sources.text(name):
            sources.write(name, sources.text(name).replace(_ERROR, ""))


def messages(log):
    return [
        Message(severity, file, int(line), int(column), text)
        for severity, text, file, line, column in _MESSAGE.findall(log)
    ]


SUBJECT = Subject(
    files=FILES,
    mounted={"vendor.txt": "100\n"},
    invocations=(
        Invocation(("cargo", "build", "--locked")),
        Invocation(("cargo", "build", "--locked"), (("RUSTFLAGS", "-Copt-level=1"),)),
    ),
    mutations={
        edit_source: 12,
        edit_data: 8,
        edit_script: 2,
        change_habit: 3,
        edit_manifest: 1,
        toggle_data: 4,
        toggle_program: 2,
        toggle_settings: 1,
        move_module: 1,
        toggle_warning: 3,
        add_error: 3,
        edit_mounted: 1,
    },
    fix=fix,
    outputs=lambda made: [name for name in made if re.fullmatch(r"target/debug/\w+", name)],
    messages=messages,
    path=tool_path,
    keeps_warnings=True,
)
