"""Has Gradle resolve a project's configurations, and shows the files as a Maven repository.

Gradle's own cache would do only with the user's settings in place, and it records their URLs.
"""

import glob
import itertools
import os
import posixpath
import re
from collections.abc import Mapping

from toolchains.host_files import read_settings
from toolchains.interface import Task
from toolchains.java.tools import QUICK_START, resource
from toolchains.records import DEPENDENCIES, Fetch, Need, Sources, ToolchainError, Use

_HELPERS = "/workspace/.cachesvc"
_SHOWN = f"{DEPENDENCIES}/gradle"
_REVISION = "1"  # of the scripts in gradle_fetch, so that a change to them fetches again
_SCRIPTS = (".gradle", ".gradle.kts", "gradle.properties", ".lockfile", ".versions.toml")
_BUILD_LOGIC_FOLDERS = ("buildSrc", "build-logic", "gradle")
_RESOLVE = (
    *("--quiet", "--no-configuration-cache", "--no-build-cache"),
    *("--init-script", f"{_HELPERS}/resolve.gradle", ":cachesvcResolve"),
)
_WITH_A_VALUE = ("-p", "--project-dir")
_OPTIONS = (
    "-Dorg.gradle.daemon=false -Dorg.gradle.vfs.watch=false -Dorg.gradle.welcome=never "
    "-Dorg.gradle.java.installations.auto-download=false"
)
# A choice: this JVM is both the launcher and the build, so it needs more heap than a launcher.
_JVM = f"-Xms256m -Xmx1g -Dfile.encoding=UTF-8 {QUICK_START}"
# A launcher that has the arguments wanted for the build does it itself, and starts no second JVM.
_ONE_JVM = f"{_JVM} '-Dorg.gradle.jvmargs={_JVM}'"


def use(task: Task) -> Use:
    direct = [step for step in task.steps if posixpath.basename(step[0]) == "gradle"]
    program = direct[0][0] if direct else "gradle"
    runs = [_arguments(task.folders[0], step[1:]) for step in direct]
    runs = runs or [_arguments(folder, ()) for folder in task.folders]
    files = tuple(filter(_is_build_logic, task.sources.files("")))
    if not any(path.endswith(_SCRIPTS[:2]) for path in files):
        message = "Gradle needs a build.gradle or settings.gradle, and the sources have none."
        raise ToolchainError("bad_manifest", message, "Build from the folder that holds it.")
    resolve = (program, *_RESOLVE)
    properties = (task.sources.read(path) for path in files if path.endswith("gradle.properties"))
    has_own_jvm = any(re.search(rb"(?m)^\s*org.gradle.jvmargs", text) for text in properties)
    options = _OPTIONS if has_own_jvm else f"{_OPTIONS} {_ONE_JVM}"
    fetch = Fetch(
        name="gradle",
        directory="",
        files=files,
        steps=(
            *((*resolve, *words) for words in dict.fromkeys(runs)),
            ("sh", f"{_HELPERS}/keep.sh"),
        ),
        shown=lambda _: {_SHOWN: ".cachesvc/shown", f"{_SHOWN}/home/init.d": ".cachesvc/init.d"},
        writable=("home",),
        tools=("gradle", "java"),
        salt=_REVISION,
        made_up=_made_up,
        environment={"GRADLE_OPTS": options, "GRADLE_USER_HOME": "/home/build/.gradle"},
        variables=("ORG_GRADLE_PROJECT_",),
        user_files=_user_files,
        cure="It takes Gradle 6.8 or later, and sees only the build's scripts and logic.",
        runs_project_code=True,
        chosen=".cachesvc/shown/repository",
    )
    environment = {
        "GRADLE_OPTS": f"{options} {task.environment.get('GRADLE_OPTS', '')}".strip(),
        "GRADLE_USER_HOME": f"{_SHOWN}/home",
        "CACHESVC_GRADLE_REPOSITORY": f"{_SHOWN}/repository",
    }
    pinned = _wrapper_folders(task.sources, task.folders[0])
    return Use((Need("gradle"),), environment, (fetch,), path_first=pinned)


def _arguments(folder: str, words: tuple[str, ...]) -> tuple[str, ...]:
    """Those that decide what is resolved: the project's folder and its properties."""
    for flag, value in itertools.pairwise(words):
        if flag in _WITH_A_VALUE:
            folder = posixpath.join(folder, value)
    properties = (word for word in words if word.startswith("-P") and word != "-P")
    return ("--project-dir", posixpath.normpath(folder), *properties)


def _is_build_logic(path: str) -> bool:
    *folders, _ = path.split("/")
    outer = folders[: folders.index("src")] if "src" in folders else folders
    return path.endswith(_SCRIPTS) or any(name in _BUILD_LOGIC_FOLDERS for name in outer)


def _user_home(home: str) -> str:
    return os.environ.get("GRADLE_USER_HOME") or f"{home}/.gradle"


def _wrapper_folders(sources: Sources, folder: str) -> tuple[str, ...]:
    """The version that the project's wrapper names, if a wrapper has downloaded it before."""
    text = sources.read(posixpath.join(folder, "gradle/wrapper/gradle-wrapper.properties"))
    if not (match := re.search(rb"/(gradle-\d[\w.+-]*)-(?:bin|all)\.zip", text)):
        return ()
    name, home = match[1].decode(), glob.escape(_user_home(os.path.expanduser("~")))
    return tuple(sorted(glob.glob(f"{home}/wrapper/dists/{name}-*/*/{name}/bin"))[:1])


def _made_up(_: Sources) -> Mapping[str, bytes]:
    return {
        ".cachesvc/resolve.gradle": resource("gradle_fetch/resolve.gradle"),
        ".cachesvc/keep.sh": resource("gradle_fetch/keep.sh"),
        ".cachesvc/init.d/offline.gradle": resource("gradle_fetch/offline.gradle"),
    }


def _user_files(home: str) -> Mapping[str, bytes]:
    top = _user_home(home)
    patterns = ("gradle.properties", "init.gradle*", "init.d/*")
    names = (name for each in patterns for name in glob.glob(each, root_dir=top))
    return {f".gradle/{name}": os.fsencode(read_settings(f"{top}/{name}")) for name in names}
