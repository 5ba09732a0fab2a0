"""Has Maven resolve all that a command needs, and shows that to the build as its repository."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import partial

from toolchains.host_files import read_settings
from toolchains.interface import Task
from toolchains.java import AFTER_FILTER, poms, xml_files
from toolchains.java.tools import QUICK_START, home_of, resource
from toolchains.path_search import first_in
from toolchains.records import DEPENDENCIES, Fetch, Need, Sources, ToolchainError, Use

_HELPERS = "/workspace/.cachesvc"
_HOME = "/home/build"
_REPOSITORY = f"{DEPENDENCIES}/maven"
_REVISION = "1"  # of Resolve.java and the script, so that a change to them fetches again
_OFFLINE = b"<settings><offline>true</offline><interactiveMode>false</interactiveMode></settings>"
# All of these share one fetch.
_UP_TO_PACKAGE = ("validate", "generate-sources", "compile", "test-compile", "test", "package")
_WITH_A_VALUE = (
    *("-pl", "--projects", "-rf", "--resume-from", "-T", "--threads", "-s", "--settings", "-gs"),
    *("--global-settings", "-t", "--toolchains", "-l", "--log-file", "-b", "--builder"),
)
_SHORT_FORMS = {"--define": "-D", "--activate-profiles": "-P", "--file": "-f"}
# Properties that would steer Maven or its connections, and not only the project.
_RESERVED = (
    *("maven.", "aether.", "java", "jdk.", "sun.", "com.", "org.", "http", "socks", "user."),
    *("library.", "jansi.", "guice", "sisu.", "plexus.", "classworlds.", "cachesvc.", "skip"),
)


def use(task: Task) -> Use:
    direct = [step for step in task.steps if posixpath.basename(step[0]) == "mvn"]
    # A filter of tests needs no fetch of its own.
    runs = [(task.folders[0], s[1:-3] if s[-2:] == AFTER_FILTER else s[1:]) for s in direct]
    # A script's goals are not known.
    runs = runs or [(folder, ("clean", "install")) for folder in task.folders]
    program = direct[0][0] if direct else "mvn"
    sources = task.sources
    extensions = tuple(p for p in sources.named("extensions.xml", "") if ".mvn/" in p)
    commands = [_arguments(sources, folder, words) for folder, words in runs]
    built = [words[1] for words in commands]
    files = tuple(sorted({*sources.named("pom.xml", ""), *built}))
    parsed = poms.load(sources, files, built)
    runs_code = bool(extensions) or any(map(poms.needs_extension, parsed))
    resolve = (
        *(program, "--batch-mode", "--quiet", "--global-settings", f"{_HOME}/.m2/global.xml"),
        *(
            f"-Dmaven.repo.local={_HELPERS}/repository",
            f"-Dmaven.ext.class.path={_HELPERS}/classes",
        ),
        f"-Dcachesvc.extensions={str(runs_code).lower()}",
    )
    fetch = Fetch(
        name="maven",
        directory="",
        files=(*files, *extensions),
        steps=(
            ("sh", f"{_HELPERS}/prepare.sh", program),
            *((*resolve, *words) for words in dict.fromkeys(commands)),
        ),
        install=(("sh", f"{_HELPERS}/tidy.sh"),),
        shown=lambda _: {
            _REPOSITORY: ".cachesvc/repository",
            f"{_HOME}/.m2/settings.xml": ".cachesvc/settings.xml",
        },
        tools=("mvn", "java"),
        salt=_REVISION,
        made_up=partial(_made_up, files),
        environment={"MAVEN_OPTS": f"{QUICK_START} -Duser.home={_HOME}"},
        user_files=partial(_user_files, program),
        cure="A POM's own repositories are not used: name them in ~/.m2/settings.xml.",
        runs_project_code=runs_code,
        chosen=".cachesvc/repository",
    )
    options = (
        *(QUICK_START, f"-Duser.home={_HOME}", f"-Dmaven.repo.local={_REPOSITORY}"),
        *("-Dmaven.install.skip=true", task.environment.get("MAVEN_OPTS", "")),
    )
    return Use((Need("mvn"),), {"MAVEN_OPTS": " ".join(options).strip()}, (fetch,))


def _arguments(sources: Sources, folder: str, words: tuple[str, ...]) -> tuple[str, ...]:
    """Those that decide what is resolved: the POM, profiles, properties and goals."""
    pom, kept, goals = posixpath.join(folder, "pom.xml"), [], {"package"}
    configured = sources.read(posixpath.join(folder, ".mvn/maven.config")).decode(errors="replace")
    lines = (line for line in configured.splitlines() if not line.startswith("#"))
    for flag, value in _options(iter((*" ".join(lines).split(), *words))):
        if flag == "-f":
            pom = posixpath.normpath(posixpath.join(folder, value))
            if "pom.xml" in sources.names("" if pom == "." else pom):
                pom = posixpath.normpath(f"{pom}/pom.xml")
        elif flag == "-P" or (flag == "-D" and not value.lstrip("\"' ").startswith(_RESERVED)):
            kept.append(flag + value)
        elif not flag and value not in _UP_TO_PACKAGE:
            goals.add(value)
    if not sources.read(pom):
        raise ToolchainError(
            "bad_manifest",
            f"Maven needs {pom}, which is empty or not among the sources.",
            "Build from the folder of the pom.xml, or name it with -f.",
        )
    return ("--file", pom, *kept, *sorted(goals))


def _options(words: Iterator[str]) -> Iterator[tuple[str, str]]:
    """A goal has no flag."""
    for word in words:
        name, _, value = word.partition("=")
        if word in _WITH_A_VALUE:
            next(words, "")
        elif name in _SHORT_FORMS or word in _SHORT_FORMS.values():
            yield _SHORT_FORMS.get(name, word), value or next(words, "")
        elif word.startswith(("-D", "-P")):
            yield word[:2], word[2:]
        elif not word.startswith("-"):
            yield "", word


def _made_up(files: tuple[str, ...], sources: Sources) -> Mapping[str, bytes]:
    names = ("Resolve.java", "components.xml", "prepare.sh", "tidy.sh")
    return {
        **{path: poms.without_repositories(sources.read(path)) for path in files},
        **{f".cachesvc/{name}": resource(f"maven_fetch/{name}") for name in names},
        ".cachesvc/settings.xml": _OFFLINE,
    }


def _user_files(program: str, home: str) -> Mapping[str, bytes]:
    installed = program if "/" in program else first_in(os.get_exec_path(), program)
    paths = {
        "global.xml": f"{home_of(installed or '/')}/conf/settings.xml",
        "settings.xml": f"{home}/.m2/settings.xml",
        "settings-security.xml": f"{home}/.m2/settings-security.xml",
    }
    found = {f".m2/{name}": _settings(path) for name, path in paths.items()}
    return {".m2/global.xml": b"<settings/>"} | {name: data for name, data in found.items() if data}


def _settings(path: str) -> bytes:
    """The fetch does not have the user's variables, so their values are written in."""

    def expanded(text: str) -> str:
        text = text.replace("${user.home}", os.path.expanduser("~"))
        return re.sub(r"\$\{env\.(\w+)\}", lambda match: os.environ.get(match[1], match[0]), text)

    data = os.fsencode(read_settings(path))
    try:
        return data and xml_files.rewrite(data, change=expanded)
    except xml_files.MalformedXml as error:
        message = f"{path} is not valid XML ({error})."
        raise ToolchainError("bad_settings", message, "Correct it.") from None
