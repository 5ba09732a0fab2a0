"""How much of a Windows program's code `report --by symbols` can name from its PDB."""

import subprocess
import sys
import zipfile
from pathlib import Path

from bench.analyzer.sizes import share
from bench.projects import debian_source
from bench.tools import CommandLine, run

_TARGET = 0.95
# Microsoft's debugger for Python ships programs that MSVC built, with their PDBs.
_WHEEL = "debugpy==1.8.23"
_PLATFORM = ("--platform=win_amd64", "--python-version=3.11", "--only-binary=:all:")
# MinGW's own printf and strtod have no CodeView, so no PDB can name their static functions.
_STDIO = {
    "Windows' stdio": "-D__USE_MINGW_ANSI_STDIO=0",
    "MinGW's stdio": "-D__USE_MINGW_ANSI_STDIO=1",
}


def pdb(work: Path) -> None:
    cli = CommandLine(work / "store")
    sources = [path for path in debian_source("lua5.4").glob("src/*.c") if path.name != "luac.c"]
    clang = ["clang", "--target=x86_64-w64-mingw32", "-fuse-ld=lld", "-O2", "-g", "-gcodeview"]
    libraries = Path(run(["x86_64-w64-mingw32-gcc", "-print-libgcc-file-name"], work)[1]).parent
    link = [f"-L{libraries}", "-s", "-Wl,--pdb=lua.pdb", "-o", "lua.exe"]
    for stdio, flag in _STDIO.items():
        run([*clang, flag, *sources, *link], work)
        what = f"Lua, by clang and lld, with its PDB and {stdio}: .text"
        share(what, cli, work / "lua.exe", _TARGET, ".text")
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", *_PLATFORM, _WHEEL]
    subprocess.run(pip, cwd=work, check=True)
    with zipfile.ZipFile(next(work.glob("*.whl"))) as wheel:
        wheel.extractall(work, [name for name in wheel.namelist() if "/attach_" in name])
    for name in ("attach_amd64.dll", "attach_x86.dll"):
        what = f"debugpy's {name}, by MSVC, with its PDB: .text"
        share(what, cli, next(work.rglob(name)), _TARGET, ".text")
