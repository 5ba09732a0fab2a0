"""A tiny TypeScript project under npm. The compiler lies in the mounted folder."""

import functools
import json
import re
import tempfile

from tests import node_projects
from tests.differential.edits import add_or_remove
from tests.differential.subject import MOUNT, Invocation, Message, Subject

_TSC = f"node {MOUNT}/typescript/bin/tsc"
_COMPILER = (
    *("package.json", "bin/tsc", "lib/tsc.js", "lib/_tsc.js", "lib/lib.es5.d.ts"),
    *("lib/lib.decorators.d.ts", "lib/lib.decorators.legacy.d.ts"),
)
_OPTIONS = node_projects.TSCONFIG["compilerOptions"] | {
    "declaration": True,
    "resolveJsonModule": True,
    "paths": {"vendor": [f"{MOUNT}/first/vendor", f"{MOUNT}/types/vendor"]},
}
_SCRIPTS = {
    "build": f"{_TSC} && node stamp.js",
    "check": f"{_TSC} --noEmit --tsBuildInfoFile check.tsbuildinfo && node stamp.js",
}
_ERROR = "absent();\n"
_MESSAGE = re.compile(r"^(\S+)\((\d+),(\d+)\): error TS\d+: (.*(?:\n  .*)*)", re.M)


def _enum(name, value=100):
    return f"export declare const enum {name} {{ Value = {value} }}\n"


def _dependency(folder):
    """The files that change when the package `dep` is linked to this folder."""
    package = {"name": "app", "dependencies": {"dep": f"file:{folder}"}}
    packages = {"": package, folder: {"name": "dep", "version": "1.0.0"}}
    packages["node_modules/dep"] = {"resolved": folder, "link": True}
    return {
        "package.json": json.dumps(package | {"scripts": _SCRIPTS}),
        "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": packages}),
    }


FILES = {
    ".gitignore": "dist/\nnode_modules/\n",
    ".npmrc": "audit=false\nupdate-notifier=false\n",
    "README": "A project.\n",
    "tsconfig.json": json.dumps({"compilerOptions": _OPTIONS, "include": ["src"]}),
    **_dependency("one"),
    **{f"{f}/package.json": '{"name": "dep", "version": "1.0.0"}' for f in ("one", "two")},
    "one/index.d.ts": _enum("Dep", 101),
    "two/index.d.ts": _enum("Dep", 102),
    "stamp.js": 'const fs = require("fs"), value = fs.readFileSync("src/data.json") + 100;\n'
    'fs.mkdirSync("dist", { recursive: true });\n'
    'fs.appendFileSync("dist/stamp", process.env.NODE_ENV + value);\n',
    "src/a.ts": "export const a = 100;\n",
    "src/data.json": '{ "size": 100 }\n',
    "src/global.d.ts": "declare const limit: number;\n",
    "src/kind.ts": "export class Kind {}\n",
    "src/kinds.ts": 'export * from "./kind";\n',
    "src/level/index.ts": "export const enum Level { Value = 100 }\n",
    "src/main.ts": 'import { Dep } from "dep";\nimport { Vendor } from "vendor";\n'
    'import data from "./data.json";\nimport { Level } from "./level";\n'
    'export { Kind } from "./kinds";\n'
    "export const sum = Dep.Value * Vendor.Value * Level.Value * data.size * limit * 100;\n",
    "src/z.ts": 'export function z(n: number) { return n > 100 ? "p" : "q"; }\n',
}


def _swap(folder, name, one, other):
    if name in folder.files:
        text = folder.text(name)
        folder.write(name, text.replace(one, other) if one in text else text.replace(other, one))


def _renumber(folder, names, random):
    """At equal length, and half the time with the mtime put back."""
    name = random.choice([name for name in names if name in folder.files])
    text = re.sub(r"\b\d{3}\b", str(random.randrange(100, 1000)), folder.text(name))
    folder.write(name, text, keep_time=random.random() < 0.5, by_rename=random.random() < 0.3)


def edit_source(sources, mounted, random):
    _renumber(sources, sources.named(".ts", "data.json", "stamp.js"), random)


def toggle_kind(sources, mounted, random):
    """An incremental tsc does not emit main.js again, though its export comes or goes."""
    _swap(sources, "src/kind.ts", "class", "interface")


def toggle_literals(sources, mounted, random):
    """The order of the union in z.d.ts follows this file, which z.ts does not import."""
    _swap(sources, "src/a.ts", "const a = ", 'const a = () => limit ? "q" : limit ? "p" : ')


def break_from_afar(sources, mounted, random):
    """The error is in a file that has not changed."""
    name, old, new = random.choice(
        [("src/global.d.ts", "number", "string"), ("src/data.json", "size", "mass")]
    )
    _swap(sources, name, old, new)


def add_error(sources, mounted, random):
    name = random.choice([name for name in sources.named(".ts") if not name.endswith(".d.ts")])
    sources.write(name, sources.text(name) + _ERROR)


def toggle_file(sources, mounted, random):
    """level.ts shadows the folder of that name."""
    name = random.choice(["src/level.ts", "src/extra.ts", "src/deep/extra.ts"])
    add_or_remove(sources, name, f"export const enum Level {{ Value = {random.randrange(999)} }}\n")


def toggle_option(sources, mounted, random):
    option = random.choice(["declaration", "incremental"])
    _swap(sources, "tsconfig.json", f'"{option}": true', f'"{option}": false')


def change_lockfile(sources, mounted, random):
    folder = "two" if "file:one" in sources.text("package.json") else "one"
    for name, text in _dependency(folder).items():
        sources.write(name, text)


def edit_mounted(sources, mounted, random):
    _renumber(mounted, mounted.named("vendor.d.ts"), random)


def toggle_mounted_shadow(sources, mounted, random):
    add_or_remove(mounted, "first/vendor.d.ts", _enum("Vendor", random.randrange(100, 1000)))


def fix(sources, mounted, random):
    for name in sources.named(".ts", "data.json"):
        text = sources.text(name)
        fixed = text.replace(_ERROR, "").replace("string", "number").replace("mass", "size")
        if fixed != text:
            sources.write(name, fixed)


def messages(log):
    return [
        Message("error", file, int(line), int(column), " ".join(text.split()))
        for file, line, column, text in _MESSAGE.findall(log)
    ]


def _after_install(script, *environment):
    return Invocation(("sh", "-c", f"npm ci && npm run {script}"), environment)


@functools.cache
def subject():
    with tempfile.TemporaryDirectory() as folder:
        modules = node_projects.install(folder, f"typescript@{node_projects.TYPESCRIPT}").parent
        compiler = {f"typescript/{n}": (modules / "typescript" / n).read_text() for n in _COMPILER}
    return Subject(
        files=FILES,
        mounted=compiler | {"types/vendor.d.ts": _enum("Vendor")},
        invocations=(
            _after_install("build"),
            _after_install("check"),
            _after_install("check", ("NODE_ENV", "test")),
        ),
        mutations={
            edit_source: 12,
            toggle_kind: 2,
            toggle_literals: 2,
            break_from_afar: 3,
            add_error: 2,
            toggle_file: 3,
            toggle_option: 1,
            change_lockfile: 1,
            edit_mounted: 1,
            toggle_mounted_shadow: 1,
        },
        fix=fix,
        outputs=lambda made: [name for name in made if name.startswith("dist/")],
        messages=messages,
    )
