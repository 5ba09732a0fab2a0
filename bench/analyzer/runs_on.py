"""Count how often `--runs-on` agrees with auditwheel on real wheels, and with real loaders.

The wheels come from PyPI, and the sysroots from conda-forge, which takes micromamba.
"""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from analyzers.formats import analyze
from analyzers.inspection import Surroundings
from analyzers.needs import runs_on
from bench import table
from bench.projects import DOWNLOADS

_CACHE = DOWNLOADS / "runs-on"
_AUDITWHEEL = "auditwheel==6.8.2"
_WHEELS = {
    "manylinux_2_28_x86_64 manylinux2014_x86_64": "pillow lxml cryptography pyzmq psycopg2-binary "
    "greenlet kiwisolver ujson cffi orjson contourpy pyyaml",
    "manylinux_2_34_x86_64": "cryptography",
    "manylinux_2_28_aarch64 manylinux2014_aarch64": "pillow greenlet",
    "musllinux_1_2_x86_64": "pillow greenlet ujson",
}
_POLICIES = (5, 12, 17, 24, 26, 27, 28, 31, 34, 35, 36, 37, 38, 39, 40, 41)
_SYSROOTS = {"2.12": "rhel-6", "2.17": "rhel-7", "2.28": "rhel-8"}  # and whose glibc each has
_OWN_PROGRAMS = "ls tar gzip make git sed grep bash perl gcc strace socat"
_LOADER = "/lib64/ld-linux-x86-64.so.2"
_IN_GLIBC = re.compile(r"lib(c|m|dl|rt|pthread|util|resolv)\.so|ld-linux")


def agreement(work: Path) -> None:
    wheels = {wheel: _unpacked(wheel, work) for wheel in _wheels()}
    _count("auditwheel, for a wheel and a policy", _by_auditwheel(wheels))
    roots = {name: _sysroot(version) for version, name in _SYSROOTS.items()}
    files = [
        *(f for wheel, found in wheels.items() if "x86_64" in wheel.name for f in found),
        *_programs(work, roots),
    ]
    files = [f for f in files if "musllinux" not in str(f)]
    loads = {(f, name): _loads(root, work, f) for name, root in roots.items() for f in files}
    _count(
        "glibc's loader, in a sysroot",
        ((f"{f} in {n}", _runs(f, str(roots[n])), real) for (f, n), real in loads.items()),
    )
    # These sysroots have glibc and nothing else, so only that part of a release can be compared.
    plain = set(filter(_needs_only_public_glibc, files))
    _count(
        "glibc's loader, for rhel-6, -7 and -8 by name",
        ((f"{f} on {n}", _runs(f, n), real) for (f, n), real in loads.items() if f in plain),
    )
    musl = [f for wheel, found in wheels.items() if "musllinux" in wheel.name for f in found]
    _count("musl's loader, in a sysroot", _by_musl(work, musl))


def _needs_only_public_glibc(file: Path) -> bool:
    """glibc's own tools use GLIBC_PRIVATE, for which a name never gets a yes."""
    libraries = (each.name for each in analyze(str(file)).dependencies)
    return all(map(_IN_GLIBC.match, libraries)) and b"GLIBC_PRIVATE" not in file.read_bytes()


def _count(peer: str, cases: Iterable[tuple[str, bool, bool]]) -> None:
    """Each case is its name, our answer and the peer's."""
    listed = [*cases]
    differing = [(name, ours) for name, ours, theirs in listed if ours != theirs]
    for name, ours in differing:
        print(f"{name}: cachesvc says {'yes' if ours else 'no'}, unlike {peer}", file=sys.stderr)
    yes = sum(theirs for *_, theirs in listed)
    table.row(
        f"--runs-on beside {peer}",
        f"{len(listed) - len(differing)} of {len(listed)} agree",
        f"{yes} yes, {len(listed) - yes} no",
        "",
        "all" + ", **missed**" * bool(differing),
    )


def _runs(file: Path, system: str, others: Iterable[Path] = ()) -> bool:
    around = Surroundings(str(file), {str(each): str(each) for each in others})
    verdict = runs_on(str(file), around, system)
    assert verdict is not None, file
    return not verdict.reasons


def _wheels() -> list[Path]:
    if not (_CACHE / "auditwheel").exists():
        pip = [sys.executable, "-m", "pip", "--quiet"]
        for platforms, names in _WHEELS.items():
            options = [f"--platform={each}" for each in platforms.split()]
            options += ["--no-deps", "--only-binary=:all:", f"--dest={_CACHE / 'wheels'}"]
            subprocess.run([*pip, "download", *options, *names.split()], check=True)
        subprocess.run([*pip, "install", f"--target={_CACHE}/auditwheel", _AUDITWHEEL], check=True)
    return sorted((_CACHE / "wheels").glob("*.whl"))


def _unpacked(wheel: Path, work: Path) -> list[Path]:
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(work / wheel.stem)
    return [
        f for f in sorted((work / wheel.stem).rglob("*.so*")) if analyze(str(f)).format == "elf"
    ]


def _by_auditwheel(wheels: dict[Path, list[Path]]) -> Iterator[tuple[str, bool, bool]]:
    """auditwheel names the oldest policy that a wheel keeps to."""
    for wheel, files in wheels.items():
        if "musllinux" in wheel.name:  # for these it goes by the machine's own musl
            continue
        told = subprocess.run(
            [sys.executable, "-m", "auditwheel", "show", wheel],
            env=os.environ | {"PYTHONPATH": str(_CACHE / "auditwheel")},
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        tag = re.search(r'platform\s+tag:\s+"manylinux_2_(\d+)_', told)
        assert tag, told
        for minor in _POLICIES if "x86_64" in wheel.name else _POLICIES[2:]:
            policy = f"manylinux_2_{minor}"
            ours = all(_runs(file, policy, files) for file in files)
            yield f"{wheel.name} on {policy}", ours, minor >= int(tag[1])


def _sysroot(version: str) -> Path:
    prefix = _CACHE / f"glibc-{version}"
    if not prefix.exists():
        create = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*create, f"sysroot_linux-64={version}"], check=True, stdout=sys.stderr)
    return prefix / "x86_64-conda-linux-gnu/sysroot"


def _programs(work: Path, roots: dict[str, Path]) -> Iterator[Path]:
    """Some of this machine's, and those that come with each glibc."""
    found = {name: shutil.which(name) for name in _OWN_PROGRAMS.split()}
    for name, root in roots.items():
        found |= {f"{name}-{path.name}": str(path) for path in root.glob("usr/*bin/*")}
    for name, path in found.items():
        if path and os.path.isfile(path) and analyze(path).kind in ("executable", "pie"):
            yield Path(shutil.copy(path, work / name))


def _in(root: Path, work: Path, *command: object, env: Iterable[str] = ()) -> tuple[int, str]:
    view = [w for each in root.iterdir() for w in ("--ro-bind-try", each, f"/{each.name}")]
    view += ["--ro-bind", work, work, *(w for name in env for w in ("--setenv", name, "1"))]
    done = subprocess.run(
        ["bwrap", "--unshare-all", *map(str, (*view, *command))], capture_output=True, text=True
    )
    assert "bwrap:" not in done.stderr, done.stderr
    return done.returncode, done.stdout + done.stderr


def _loads(root: Path, work: Path, file: Path) -> bool:
    """As `ldd -r` does. An extension module leaves Python and libdl to the interpreter."""
    tracing = ("LD_TRACE_LOADED_OBJECTS", "LD_BIND_NOW", "LD_WARN")
    status, told = _in(root, work, _LOADER, file, env=tracing)
    faults = r"=> not found|(?<!weak )version `\S+' not found|not defined in file"
    return not status and not re.search(rf"{faults}|undefined symbol: (?!_?Py|dl)", told)


def _by_musl(work: Path, files: list[Path]) -> Iterator[tuple[str, bool, bool]]:
    root, loader = work / "musl", "/lib/ld-musl-x86_64.so.1"
    (root / "lib").mkdir(parents=True)
    shutil.copy(loader, root / "lib")
    for file in files:
        _, told = _in(root, work, loader, "--list", file)
        loads = not re.search(r"Error loading|Error relocating \S+ (?!_?Py)", told)
        yield f"{file} with musl", _runs(file, str(root)), loads
