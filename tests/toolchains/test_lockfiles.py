"""What is read from each kind of lockfile. tests/service/test_sbom.py has the tools write some."""

import base64
import json

import pytest

from toolchains.locked import git_repository
from toolchains.lockfiles import locks_among

COMMIT = "0123456789abcdef0123456789abcdef01234567"
REMOTE = "https://me:secret@git.example.org/team/tool.git"
CLEAN = f"git+https://git.example.org/team/tool.git@{COMMIT}"
INTEGRITY = "sha512-" + base64.b64encode(bytes(64)).decode()
NPM = {
    "": {"dependencies": {"@s/a": "1", "tool": REMOTE}, "devDependencies": {"b": "2"}},
    "node_modules/@s/a": {"version": "1.0.0", "integrity": INTEGRITY, "dependencies": {"b": "1"}},
    "node_modules/@s/a/node_modules/b": {"version": "1.0.0"},
    "node_modules/b": {"version": "2.0.0", "dev": True},
    "node_modules/tool": {"version": "3.0.0", "resolved": f"git+{REMOTE}#{COMMIT}"},
    "node_modules/own": {"link": True, "resolved": "packages/own"},
    "packages/own": {"version": "0.1.0"},
}
NODE = ["@s/a 1.0.0 direct: b 1.0.0", "b 1.0.0", "b 2.0.0 direct dev", f"tool 3.0.0 direct {CLEAN}"]
PYTHON = ["a-b 1.0 direct: c 2.0", "c 2.0", "t 3.0 direct dev"]
# By lockfile: its text, the manifests that it needs, and its packages as `_told` gives them.
CASES = {
    "package-lock.json": (json.dumps({"lockfileVersion": 3, "packages": NPM}), {}, NODE),
    "npm-shrinkwrap.json": (
        json.dumps(
            {
                "lockfileVersion": 1,
                "dependencies": {
                    "a": {"version": "npm:real@1.0.0", "requires": {"tool": "*"}},
                    "tool": {"version": f"git+{REMOTE}#{COMMIT}", "dev": True},
                },
            }
        ),
        {},
        ["real 1.0.0 direct: tool ", f"tool  direct dev {CLEAN}"],
    ),
    "pnpm-lock.yaml": (
        f"""lockfileVersion: '6.0'
dependencies:
  '@s/a': {{specifier: '1', version: 1.0.0(b@1.0.0)}}
  tool: {{specifier: x, version: git.example.org/team/tool/{COMMIT}}}
devDependencies:
  b: {{specifier: '2', version: 2.0.0}}
packages:
  /@s/a@1.0.0(b@1.0.0): {{dependencies: {{b: 1.0.0}}}}
  /b@1.0.0: {{}}
  /b@2.0.0: {{}}
  git.example.org/team/tool/{COMMIT}:
    resolution: {{commit: {COMMIT}, repo: '{REMOTE}', type: git}}
    name: tool
    version: 3.0.0
""",
        {},
        NODE,
    ),
    "yarn.lock": (
        f"""# yarn lockfile v1

"@s/a@1":
  version "1.0.0"
  dependencies:
    b ">= 1 < 2"

b@1, "b@>= 1 < 2":
  version "1.0.0"
  resolved "https://me:secret@packages.example.org/b.tgz?token=secret"

b@2:
  version "2.0.0"

"tool@{REMOTE}":
  version "3.0.0"
  resolved "{REMOTE}#{COMMIT}"
""",
        {"package.json": json.dumps(NPM[""])},
        NODE,
    ),
    "Cargo.lock": (
        f"""package = [
  {{name = "app", version = "0.1.0", dependencies = ["a", "b 2.0.0", "tool"]}},
  {{name = "a", version = "1.0.0", source = "registry+x", dependencies = ["b 1.0.0 (registry+x)"]}},
  {{name = "b", version = "1.0.0", source = "registry+x"}},
  {{name = "b", version = "2.0.0", source = "registry+x"}},
  {{name = "tool", version = "3.0.0", source = "git+{REMOTE}?branch=x#{COMMIT}"}},
]""",
        {
            "Cargo.toml": '[package]\nname = "app"\n[dependencies]\na = "1"\ntool = "3"\n'
            '[dev-dependencies]\na = "1"\nalias.workspace = true\n'
            '[workspace.dependencies]\nalias = {package = "b", version = "2"}\n'
        },
        ["a 1.0.0 direct: b 1.0.0", *NODE[1:]],
    ),
    "go.mod": (
        "module x.org/app\nrequire (\n\tx.org/a v1.0.0\n\tx.org/b v1.0.0 // indirect\n"
        "\tx.org/own v0.0.0\n)\nreplace x.org/own => ./own\nreplace x.org/a => y.org/a v1.5.0\n",
        {},
        ["x.org/b v1.0.0", "y.org/a v1.5.0 direct"],
    ),
    "gradle.lockfile": (
        "# generated\norg.x:a:1.0=compileClasspath,runtimeClasspath\n"
        "org.x:t:2.0=testRuntimeClasspath\nempty=annotationProcessor\n",
        {},
        ["org.x/a 1.0 direct", "org.x/t 2.0 direct dev"],
    ),
    "uv.lock": (
        """[[package]]
name = "app"
source = {editable = "."}
dependencies = [{name = "a-b", extra = ["more"]}]
dev-dependencies.dev = [{name = "t"}]
[[package]]
name = "a-b"
version = "1.0"
source.registry = "x"
optional-dependencies.more = [{name = "c"}]
"""
        + '[[package]]\nname = "c"\nversion = "2.0"\nsource.registry = "x"\n'
        + '[[package]]\nname = "t"\nversion = "3.0"\nsource.registry = "x"\n',
        {},
        PYTHON,
    ),
    "poetry.lock": (
        """package = [
  {name = "A_B", version = "1.0", groups = ["main"], dependencies = {C = ">=2"}},
  {name = "c", version = "2.0", groups = ["main", "dev"]},
  {name = "t", version = "3.0", groups = ["dev"]},
]""",
        {},
        PYTHON,
    ),
    "pdm.lock": (
        """package = [
  {name = "a.b", version = "1.0", groups = ["default"], dependencies = ["c>=2; os_name == 'nt'"]},
  {name = "c", version = "2.0", groups = ["default"]},
  {name = "t", version = "3.0", groups = ["test"]},
]""",
        {},
        PYTHON,
    ),
    "pylock.toml": (
        f'[[packages]]\nname = "tool"\nvcs = {{type = "git", url = "{REMOTE}", '
        f'commit-id = "{COMMIT}"}}\n[[packages]]\nname = "app"\ndirectory.path = "."\n',
        {},
        [f"tool  direct {CLEAN}"],
    ),
    "Pipfile.lock": (
        '{"default": {"c": {"version": "==2.0"}},\n'
        '"develop": {"c": {"version": "==2.0"}, "t": {"version": "==3.0"}}}',
        {},
        ["c 2.0 direct", "t 3.0 direct dev"],
    ),
    "requirements.txt": (
        f"--index-url {REMOTE}\nA_B[more] == 1.0 \\\n  --hash=sha256:00\n# c==9\nc==2.*\n"
        f"{REMOTE}\n-e .\nd\ne==5.0; os_name == 'nt'\n",
        {},
        ["a-b 1.0 direct", "c  direct", "d  direct", "e 5.0 direct"],
    ),
}


def _read(name, text, beside=()):
    files = {name: text, **dict(beside)}
    ((_, lock),) = locks_among({f"sub/{path}": each.encode() for path, each in files.items()})
    return lock


def _told(lock):
    def line(each):
        marks = ("direct" * each.is_direct, "dev" * each.is_for_development, each.repository)
        needs = (f": {lock[key].name} {lock[key].version}" for key in each.needs if key)
        return " ".join([each.name, each.version, *filter(None, marks)]) + "".join(needs)

    return sorted(map(line, lock.values()))


@pytest.mark.parametrize("name", CASES)
def test_a_lockfile_gives_its_packages_however_it_was_saved(name):
    text, beside, expected = CASES[name]
    assert _told(_read(name, text, beside)) == expected
    saved = {path: "\ufeff" + each.replace("\n", "\r\n") for path, each in beside.items()}
    assert _told(_read(name, "\ufeff" + text.replace("\n", "\r\n"), saved)) == expected


@pytest.mark.parametrize("name", CASES)
def test_a_lockfile_that_is_cut_short_gives_packages_or_a_reason_and_never_a_password(name):
    text, beside, _ = CASES[name]
    for end in range(0, len(text), 5):
        lock = _read(name, text[:end], beside)
        assert "secret" not in (lock if isinstance(lock, str) else "".join(_told(lock)))


@pytest.mark.parametrize("name", ["pnpm-lock.yaml", "package-lock.json", "yarn.lock"])
def test_a_lockfile_that_nests_without_end_is_refused(name):
    assert _read(name, "[" * 200_000).startswith("it is not in the form that its tool writes")


def test_a_lockfile_with_the_marks_of_a_merge_is_refused():
    text, beside, _ = CASES["yarn.lock"]
    assert isinstance(_read("yarn.lock", text.replace("b@2:", "<<<<<<< HEAD\nb@2:"), beside), str)


@pytest.mark.parametrize(("go", "more"), [("1.16", ["x.org/b v1.10.0"]), ("1.21.0", [])])
def test_go_sum_gives_hashes_and_what_an_old_go_mod_leaves_out(go, more):
    versions = ["a v1.0.0", "b v1.10.0", "b v1.10.0-rc.1", "b v1.9.0", "b v1.11.0/go.mod"]
    digests = (base64.b64encode(bytes([n]) * 32).decode() for n in range(1, 9))
    sums = "".join(f"x.org/{each} h1:{next(digests)}\r\n" for each in versions)
    lock = _read("go.mod", f"module m\ngo {go}\nrequire x.org/a v1.0.0\n", {"go.sum": sums})
    assert _told(lock) == ["x.org/a v1.0.0 direct", *more]
    assert lock["x.org/a"].hashes == (("sha256", "01" * 32),)


def test_an_integrity_becomes_hexadecimal():
    lock = _read("package-lock.json", CASES["package-lock.json"][0])
    assert lock["node_modules/@s/a"].hashes == (("sha512", "0" * 128),)


@pytest.mark.parametrize("password", ["se/cret", "se#cret", "se?cret", "se@cret"])
def test_no_part_of_an_unescaped_password_stays_in_a_repository(password):
    told = git_repository(f"git+https://me:{password}@example.org/x.git")
    assert told in ("", "git+https://example.org/x.git")


def test_a_lockfile_that_cannot_be_read_is_refused_with_the_cause():
    assert _read("package-lock.json", "{\n\n,}").endswith("near line 3")
    saved = {"requirements.txt": "a==1\n".encode("utf-16")}  # as by `pip freeze >` in PowerShell
    assert [*locks_among(saved)] == [("requirements.txt", "it is not UTF-8")]
