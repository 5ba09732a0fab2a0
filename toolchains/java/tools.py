"""Knows the folders of an installed JDK, Maven or Gradle, and reads their versions from them."""

import os
import re

from toolchains.host_files import read_start
from toolchains.interface import Ask, ToolMounts
from toolchains.records import Identity, Tool

# A JVM that lives for seconds gains nothing from its second compiler or a concurrent collector.
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"

_JDK_TOOLS = ("java", "javac", "jar")
_JDK_PARTS = ("bin", "conf", "include", "jmods", "jre", "legal", "lib", "release")
# Not Maven's conf/settings.xml or Gradle's init.d, which may hold passwords.
_PARTS = {"mvn": ("bin", "boot", "lib", "conf/logging"), "gradle": ("bin", "lib")}
_CORE_JARS = {"mvn": ("Maven", "maven-core-"), "gradle": ("Gradle", "gradle-launcher-")}


def home_of(program: str) -> str:
    return os.path.dirname(os.path.dirname(os.path.realpath(program)))


def chosen_jdk() -> tuple[str, ...]:
    """Maven and Gradle put JAVA_HOME before PATH."""
    home = os.environ.get("JAVA_HOME")
    return (f"{home}/bin",) if home else ()


def identify(tool: Tool, _ask: Ask) -> Identity | None:
    """No JVM is started. The jars and modules that a build opens are among its Observations."""
    if tool.name in _JDK_TOOLS:
        release = f"{home_of(tool.path)}/release"
        version = re.search(r'^JAVA_VERSION="(.*)"', read_start(release), re.MULTILINE)
        return Identity(f"Java {version[1]}" if version else "", (release,))
    if tool.name not in _CORE_JARS:
        return None
    (title, start), folder = _CORE_JARS[tool.name], f"{home_of(tool.path)}/lib"
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    core = next((name for name in names if name.startswith(start)), None)
    if core is None:
        return Identity("", ())
    return Identity(f"{title} {core[len(start) :].removesuffix('.jar')}", (f"{folder}/{core}",))


def mounts(tool: Tool, real: str) -> ToolMounts:
    home = home_of(real)
    if tool.name in _PARTS:
        return ToolMounts(tuple(f"{home}/{part}" for part in _PARTS[tool.name]))
    # conda's JDK lies within the folder of the libraries that it links with.
    around = (os.path.dirname(home),) if home.endswith("/lib/jvm") else ()
    return ToolMounts(
        (*(f"{home}/{part}" for part in _JDK_PARTS), *around),
        {"JAVA_HOME": home} if tool.name == "javac" else {},
    )


def resource(name: str) -> bytes:
    with open(f"{os.path.dirname(__file__)}/{name}", "rb") as file:
        return file.read()
