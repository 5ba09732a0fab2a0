"""The two ways to install cachesvc each give a command that works away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from cachesvc import __version__, skill
from tests import workbench

pytestmark = pytest.mark.heavy

CHECKOUT = Path(__file__).parent.parent
PACKAGES = ("cachesvc", "analyzers", "toolchains")
LIBRARIES = {f"cachesvc/sandbox/tracing/preload/library-{cpu}.so" for cpu in ("x86_64", "aarch64")}
# The test environment lends the build backend and the dependencies, so nothing is downloaded.
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir", "--quiet")


def run(*argv, cwd):
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(bench):
    """A git repository of the tracked files as they are now; of all files, in a source archive."""
    copy = bench.project({}, name="repository")
    own_git = (CHECKOUT / ".git").exists()
    if not own_git:
        copy.git("init", "-q")
    where = ("-c", f"safe.directory={CHECKOUT}") if own_git else (f"--git-dir={copy / '.git'}",)
    which = () if own_git else ("--others", "--exclude-standard")
    for name in run("git", *where, "ls-files", "-z", *which, cwd=CHECKOUT).split("\0"):
        if (CHECKOUT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    copy.commit()
    return copy.path


@pytest.fixture
def venv(bench):
    path = bench.path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", path, cwd=bench.path)
    # Python does not read the .pth files of a folder that a .pth file adds, so this leaves out
    # the editable install of the checkout.
    (site_packages,) = path.glob("lib/python*/site-packages")
    (site_packages / "borrowed.pth").write_text(sysconfig.get_path("purelib") + "\n")
    probe = f"import importlib.util as u; print([p for p in {PACKAGES} if u.find_spec(p)])"
    assert run(path / "bin/python", "-I", "-c", probe, cwd=path) == "[]\n"
    return path


def pip(venv, command, *args):
    run(venv / "bin/python", "-I", "-m", "pip", command, *OFFLINE, *args, cwd=venv)


def assert_does_the_main_job(venv, bench, monkeypatch, has_library=True):
    probe = f"for p in {PACKAGES}: print(__import__(p).__file__)"
    files = run(venv / "bin/python", "-I", "-c", probe, cwd=venv).splitlines()
    assert [Path(file).is_relative_to(venv) for file in files] == [True] * len(PACKAGES)
    monkeypatch.setattr(workbench, "CACHESVC", str(venv / "bin/cachesvc"))
    example = CHECKOUT / "examples/wordfreq"
    sources = {
        path.name: path.read_bytes()
        for pattern in ("Makefile", "*.[ch]")
        for path in example.glob(pattern)
    }
    for outcome in ("miss", "hit"):
        project = bench.project(sources | {"text": "To be, or not to be; to do"}, name=outcome)
        (artifact,) = project.build(expect=outcome)["artifacts"]
        assert "libc.so.6" in artifact["dependencies"]
        assert project.run("./wordfreq", "-n", "2", "text").split() == ["3", "to", "2", "be"]
    (report,) = project.json("report", "--limit", "0")["artifacts"]
    assert ".text" in [row["name"] for row in report["rows"]]
    assert project.cachesvc("skill").stdout == skill.text()
    assert ("Tracing is slower" in project.cachesvc("doctor").stdout) != has_library


def test_a_wheel_holds_just_the_packages_and_does_the_main_job(
    repository, venv, bench, monkeypatch
):
    pip(venv, "wheel", "--wheel-dir", bench.path, repository)
    wheel = bench.path / f"cachesvc-{__version__}-py3-none-any.whl"
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
        assert f'version: "{skill.VERSION}"\n' in archive.read("cachesvc/skill/SKILL.md").decode()
    assert held == set(run("git", "ls-files", *PACKAGES, cwd=repository).splitlines()) | LIBRARIES
    assert {f"{package}/py.typed" for package in PACKAGES} <= held
    shutil.rmtree(repository)
    pip(venv, "install", "--ignore-installed", wheel)
    assert_does_the_main_job(venv, bench, monkeypatch)


def test_an_install_with_no_compiler_does_the_main_job_and_can_get_its_library_later(
    repository, venv, bench, monkeypatch
):
    with monkeypatch.context() as bare:
        bare.setenv("PATH", str(venv / "bin"))
        bare.delenv("CC", raising=False)
        pip(venv, "install", "--ignore-installed", repository)
    shutil.rmtree(repository)
    assert not list(venv.rglob("library-*.so"))
    assert_does_the_main_job(venv, bench, monkeypatch, has_library=False)
    run(venv / "bin/python", "-I", "-m", "cachesvc.sandbox.tracing.preload.build", cwd=venv)
    assert "Tracing is slower" not in bench.project({}, name="later").cachesvc("doctor").stdout


def test_an_install_from_git_does_the_main_job(repository, venv, bench, monkeypatch):
    pip(venv, "install", "--ignore-installed", f"git+{repository.as_uri()}")
    shutil.rmtree(repository)
    assert_does_the_main_job(venv, bench, monkeypatch)
