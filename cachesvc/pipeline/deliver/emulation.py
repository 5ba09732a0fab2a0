"""How to run a program that was built for some platform: natively, under Wine or under qemu."""

import os
from typing import NamedTuple

import toolchains
from analyzers.report import Report
from cachesvc.sandbox.spec import SYSTEM_PATH

_PREFIX = "/cachesvc/wine"
# Wine writes to its prefix, and a whole one is about 700 MB. Only the registry is copied.
_WINE = f"""p=$HOME/.wine; mkdir -p $p/drive_c/windows/temp $p/drive_c/users $p/dosdevices
cp {_PREFIX}/*.reg {_PREFIX}/.update-timestamp $p
for each in {_PREFIX}/drive_c/windows/*; do
  test -e "$p/drive_c/windows/${{each##*/}}" || ln -s "$each" $p/drive_c/windows
done
ln -sfn ../drive_c $p/dosdevices/c:; ln -sfn / $p/dosdevices/z:
echo '<fontconfig/>' > $p/fonts.conf
FONTCONFIG_FILE=$p/fonts.conf exec wine "$@"
"""
_WINE_SETTINGS = {"WINEDEBUG": "-all,err+module", "WINEDLLOVERRIDES": "mscoree,mshtml="}
_QEMU_NAMES = {"x86": "i386"}


class Emulator(NamedTuple):
    name: str = "native"
    words: tuple[str, ...] = ()  # put before the program
    environment: tuple[tuple[str, str], ...] = ()
    preparation: toolchains.Fetch | None = None


class CannotRun(Exception):
    """The message says why, and what would help."""


def emulator_for(report: Report, library_folders: tuple[str, ...]) -> Emulator:
    """`library_folders` are those of the compiler that built it."""
    machine = os.uname().machine
    if report.format == "macho":
        raise CannotRun("It was built for macOS, and nothing here can run that.")
    if report.format == "pe":
        if report.arch not in (machine, "x86" if machine == "x86_64" else None):
            raise CannotRun(f"Wine cannot run a program for {report.arch} on this machine.")
        return _wine(_installed("wine", "wine wine64"), library_folders)
    if report.format != "elf" or report.arch in (machine, None):
        return Emulator()
    name = f"qemu-{_QEMU_NAMES.get(report.arch, report.arch)}"
    # The loader lies in the lib folder of the cross compiler's own root.
    roots = [os.path.dirname(each) for each in library_folders if _has_loader(each)]
    root = ("-L", roots[0]) if roots else ()
    return Emulator(name, (_installed(name, "qemu-user"), *root))


def _wine(wine: str, library_folders: tuple[str, ...]) -> Emulator:
    prefix = toolchains.Fetch(
        "Wine",
        "",
        (),
        (),
        lambda _: {_PREFIX: "prefix"},
        salt=str([os.stat(each).st_mtime_ns for each in (wine, os.path.realpath(wine))]),
        install=(("sh", "-c", "wineboot --init && wineserver --wait"),),
        environment={**_WINE_SETTINGS, "WINEPREFIX": "/workspace/prefix"},
    )
    settings = _WINE_SETTINGS | {"WINEPATH": ";".join(f"Z:{each}" for each in library_folders)}
    return Emulator("wine", ("sh", "-c", _WINE, "wine"), tuple(settings.items()), prefix)


def _installed(name: str, packages: str) -> str:
    for folder in SYSTEM_PATH:
        if os.access(f"{folder}/{name}", os.X_OK):
            return f"{folder}/{name}"
    raise CannotRun(f"{name} is not installed (Debian and Ubuntu: sudo apt install {packages}).")


def _has_loader(folder: str) -> bool:
    return any(name.startswith(("ld-linux", "ld-musl", "ld.so")) for name in os.listdir(folder))
