"""Python wheels, built by the real pip with a backend from this machine's own index."""

import json
import os
import shutil
import socket
import sys
import zipfile
from pathlib import Path

import pytest

import toolchains
from tests.pipeline.admit.projects import committed, worktree
from tests.toolchains.java.projects import TOKEN, registry
from tests.workbench import Workbench

PYPROJECT = '[build-system]\nrequires = ["setuptools"]\n[project]\nname = "demo"\nversion = "1"\n'
MIXED = {
    "pyproject.toml": PYPROJECT,
    "setup.py": "from setuptools import Extension, setup\n"
    'setup(packages=["demo"], ext_modules=[Extension("demo.fast", ["fast.c"])])\n',
    "demo/__init__.py": "from demo.fast import value\nword = 'one'\n",
    "value.h": "#define VALUE 1\n",
    "fast.c": """#include <Python.h>
#include "value.h"
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast"};
PyMODINIT_FUNC PyInit_fast(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "value", VALUE);
    return module;
}
""",
}
# A backend that costs nothing to install. It also tries to alter what was fetched.
BACKEND = """import os, zipfile
def build_wheel(folder, *_, **__):
    assert not os.access(os.environ["PIP_FIND_LINKS"], os.W_OK)
    seen = {name: text for name, text in os.environ.items() if os.getcwd() not in text}
    with zipfile.ZipFile(f"{folder}/demo-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("demo.py", f"made_by = {VERSION}; environment = {seen}")
        about = "Metadata-Version: 2.1\\nName: demo\\nVersion: 1\\n"
        wheel.writestr("demo-1.dist-info/METADATA", about)
        wheel.writestr("demo-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
    return "demo-1-py3-none-any.whl"
"""
TINY = {"pyproject.toml": '[build-system]\nrequires = ["tiny"]\nbuild-backend = "tiny"\n'}


def publish(index, version, metadata="", name="tiny"):
    (index / name).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(index / f"{name}/{name}-{version}-py3-none-any.whl", "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{name}.py", f"VERSION = {version}\n{BACKEND}")
        about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel.writestr(f"{info}/METADATA", about + metadata)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


def use_index(bench, address):
    settings = bench.path / "pip.conf"
    url = address.replace("//", f"//someone:{TOKEN}@")
    settings.write_text(f"[global]\nindex-url = {url}\nextra-index-url =\nretries = 0\n")
    bench.env["PIP_CONFIG_FILE"] = str(settings)


def evaluate(project, expression):
    (wheel,) = project.path.glob("dist/*.whl")
    unpacked = project.bench.path / "unpacked"
    shutil.rmtree(unpacked, ignore_errors=True)
    shutil.unpack_archive(wheel, unpacked, "zip")
    code = f"import sys; sys.path[0] = {str(unpacked)!r}; import demo; print({expression})"
    return project.run("python3", "-c", code)


def places(result):
    return [(e["file"], e["line"], e.get("column"), e.get("code")) for e in result["errors"]]


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """A user who has this machine's own settings for pip."""
    bench = Workbench(tmp_path_factory.mktemp("python"))
    starts = ("PIP_", "SSL_", "REQUESTS_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
    bench.env |= {
        name: text for name, text in os.environ.items() if name.upper().startswith(starts)
    }
    bench.env["XDG_CONFIG_HOME"] = os.environ.get("XDG_CONFIG_HOME", str(Path.home() / ".config"))
    return bench


@pytest.mark.heavy
def test_setuptools_scm_gives_the_tags_version_also_in_a_linked_worktree(machine):
    settings = PYPROJECT.replace('"setuptools"', '"setuptools", "setuptools-scm"')
    settings = settings.replace('version = "1"', 'dynamic = ["version"]\n[tool.setuptools_scm]')
    project = committed(machine, {"pyproject.toml": settings, "demo.py": ""}, "versioned")
    project.git("tag", "v1.2")
    for each in (worktree(project, "linked"), project):  # it asks for the branch, so neither hits
        result = each.build(expect="miss")
        assert [one["path"] for one in result["artifacts"]] == ["dist/demo-1.2-py3-none-any.whl"]
        assert result["notes"] == []
    project.write({"demo.py": "edited = True"})
    (note,) = project.build(expect="miss")["notes"]
    assert "d20000101" in note and "-e SOURCE_DATE_EPOCH=" in note


@pytest.mark.heavy
def test_a_wheel_with_a_c_extension_follows_every_edit(machine):
    project = machine.project(MIXED | {"demo/old.py": ""})
    first = project.build(expect="miss")
    assert [Path(each["path"]).parent.name for each in first["artifacts"]] == ["dist"]
    assert evaluate(project, "demo.word, demo.value") == "one 1"
    project.build(expect="hit")

    # What a native build leaves, and setuptools would pack or take as up to date.
    tag = project.run("python3", "-c", "import sys; print(sys.implementation.cache_tag)")
    stale = f"build/lib.linux-{os.uname().machine}-{tag}/demo"
    project.write({f"{stale}/__init__.py": "word = 'stale'", f"{stale}/old.py": ""})
    (project / "demo/old.py").unlink()
    project.write({"value.h": "#define VALUE 2\n"})
    project.build(expect="miss")
    assert evaluate(project, "demo.word, demo.value") == "one 2"
    assert not (machine.path / "unpacked/demo/old.py").exists()

    # setuptools itself does not know that an extension depends on its headers.
    project.write({"value.h": "#define VALUE 3\n"})
    project.build(expect="miss")
    assert evaluate(project, "demo.value") == "3"

    project.write({"fast.c": MIXED["fast.c"].replace("VALUE)", "nothing)")})
    assert places(project.build()) == [("fast.c", 6, 46, None)]
    project.write({"setup.py": "import os\nos.nothing\n"})
    assert places(project.build()) == [("setup.py", 2, None, "AttributeError")]


@pytest.mark.heavy
def test_credentials_reach_only_the_fetch_and_its_choice_is_keyed(bench):
    publish(bench.path / "index", 1)
    project = bench.project(TINY)
    project.commit()
    with registry(bench.path / "index") as server:
        use_index(bench, server.url)
        first = project.build(expect="miss")
        assert evaluate(project, "demo.made_by") == "1"
        assert TOKEN not in evaluate(project, "demo.environment") + json.dumps(first)
        stored = (path for path in bench.store.rglob("*") if path.is_file())
        assert not [path for path in stored if TOKEN.encode() in path.read_bytes()]

        publish(bench.path / "index", 2)
        server.requests.clear()
        project.git("worktree", "add", "-q", "../second")
        second = type(project)(bench, bench.path / "second")
        second.build(expect="hit")
        assert evaluate(second, "demo.made_by") == "1"
        assert not server.requests

        # The same sources, but the index now gives another backend.
        other = bench.project(TINY, "other")
        other.build(expect="miss")
        assert evaluate(other, "demo.made_by") == "2"


@pytest.mark.heavy
def test_what_a_backend_requires_only_as_it_runs_is_fetched(bench):
    def requiring(name):
        hooks = f"def get_requires_for_build_wheel(*_, **__): return [{name!r}]\n"
        hooks += "def build_wheel(*a, **k): import tiny; return tiny.build_wheel(*a, **k)\n"
        return {"own.py": hooks}

    publish(bench.path / "index", 1)
    publish(bench.path / "index", 2)
    publish(bench.path / "index", 1, name="first")
    table = '[build-system]\nrequires = ["first"]\nbuild-backend = "own"\nbackend-path = ["."]\n'
    project = committed(bench, {"pyproject.toml": table} | requiring("absent"))
    with registry(bench.path / "index") as server:
        use_index(bench, server.url)
        error = project.build()["error"]
        assert error["code"] == "fetch_failed" and "absent" in error["message"]
        project.write(requiring("tiny<2"))
        project.commit()
        assert project.build(expect="miss")["notes"] == []
    assert evaluate(project, "demo.made_by") == "1"
    worktree(project).build(expect="hit")


@pytest.mark.heavy
def test_make_can_build_a_wheel_with_the_python_that_pyenv_chooses(bench):
    publish(bench.path / "index", 1)
    version = bench.path / "pyenv/versions/3.99.1"
    recipe = "all:\n\tpython3 -m pip wheel --no-deps -w dist ./lib\n"
    recipe += "\tpython3 -c 'import sys; print(sys.prefix)' > prefix\n"
    project = bench.project(
        {
            "Makefile": recipe,
            "lib/pyproject.toml": TINY["pyproject.toml"],
            ".python-version": "3.99",
        }
    )
    project.run("python3", "-m", "venv", "--without-pip", "--system-site-packages", str(version))
    bench.project({"python3": "#!/bin/sh\nexit 9\n"}, "pyenv/shims")
    bench.env["PATH"] = f"{bench.path}/pyenv/shims:{bench.env['PATH']}"
    with registry(bench.path / "index") as server:
        use_index(bench, server.url)
        project.build(expect="miss")
    assert (project / "prefix").read_text().strip() == str(version)
    assert list(project.path.glob("dist/*.whl"))


@pytest.mark.heavy
def test_the_fetch_does_not_run_an_sdist_that_a_wheel_names_by_url(bench):
    table = '[build-system]\nrequires = []\nbuild-backend = "own"\nbackend-path = ["."]\n'
    source = bench.project({"pyproject.toml": table, "own.py": "exit('IT' + ' RAN')"}, "source")
    shutil.make_archive(bench.path / "index/inner-1", "gztar", source.path)
    with registry(bench.path / "index") as server:
        url = server.url.replace("//", f"//someone:{TOKEN}@")
        publish(bench.path / "index", 1, f"Requires-Dist: inner @ {url}/inner-1.tar.gz\n")
        use_index(bench, server.url)
        said = bench.project(TINY).cachesvc("build")
    text = said.stdout + said.stderr
    assert "IT RAN" not in text
    assert "\n      A wheel requires source code by its URL" in text


@pytest.mark.heavy
def test_a_failed_fetch_for_a_script_is_worth_trying_again(bench):
    project = bench.project(TINY | {"Makefile": "all:\n\tfalse && pip wheel .\n"})
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        use_index(bench, f"http://127.0.0.1:{closed.getsockname()[1]}")
        project.build()
        text = project.cachesvc("build").stdout
    assert "could not fetch the dependencies:\n      " in text
    assert "Nothing has changed" not in text


@pytest.mark.heavy
def test_no_network_gives_the_cure_and_no_secret(bench):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        use_index(bench, f"http://127.0.0.1:{closed.getsockname()[1]}")
        result = bench.project(TINY).build()
    assert result["error"]["code"] == "fetch_failed"
    assert "network" in result["error"]["hint"]
    assert TOKEN not in json.dumps(result)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[build-system\n", "line 1"),
        ('[build-system]\nrequires = "x"', "list of strings"),
        ('[build-system]\nrequires = ["x @ file:///x.tar.gz"]', "URL or a path"),
        ('[build-system]\nrequires = ["./x"]', "URL or a path"),
        ('[build-system]\nrequires = ["--no-binary=:all:"]', "not a name"),
    ],
)
def test_a_bad_manifest_is_refused_before_any_fetch(bench, text, said):
    error = bench.project({"pyproject.toml": text}).build()["error"]
    assert error["code"] == "bad_manifest"
    assert said in error["message"]


def test_a_linter_s_settings_are_no_package():
    assert not toolchains.detect(["pyproject.toml"], lambda _: True, lambda _: b"[tool.ruff]\n")


@pytest.mark.parametrize(
    ("backend", "name", "text", "system"),
    [
        ("scikit_build_core.build", "CMakeLists.txt", "find_package(Python REQUIRED)", "pip"),
        ("scikit_build_core.build", "CMakeLists.txt", "if(PY)\n  find_package(Python)", "cmake"),
        ("setuptools.build_meta", "CMakeLists.txt", "find_package(Python REQUIRED)", "cmake"),
        ("mesonpy", "meson.build", "py = import('python').find_installation()", "pip"),
        ("mesonpy", "meson.build", "if py\n  py = import('python')", "meson"),
    ],
)
def test_a_build_file_for_the_backend_is_run_by_pip(backend, name, text, system):
    files = {"pyproject.toml": f'[build-system]\nbuild-backend = "{backend}"', name: text}
    recipe = toolchains.detect(files, lambda _: True, lambda n: files[n].encode())
    assert (recipe.system, recipe.others) == (system, () if system == "pip" else ("pip",))


def test_only_pip_and_build_make_python_a_build_command():
    assert toolchains.program_of(("python3.12", "-m", "pip", "wheel", ".")) == "pip"
    for step in (("python3", "-c", "pass"), (sys.executable, "-m", "pip", "wheel")):
        assert not toolchains.is_build_command(toolchains.program_of(step))


def test_cython_s_errors_and_missing_wheels_are_read():
    log = (
        "  Installing build dependencies: started\n"
        "  pkg/x.pyx:3:4: undeclared name not builtin: y\n"
        "  ERROR: No matching distribution found for numpy\n"
    )
    cython, missing = toolchains.parse_log(log, workspace="/w", directory="", exists=lambda _: True)
    assert cython[:4] == ("error", "pkg/x.pyx", 3, 5)
    assert missing.file == "pyproject.toml"
    assert "numpy" in missing.message
