"""Go: modules, workspaces and vendor folders, with or without cgo."""

import os
import posixpath
import re
from collections.abc import Callable, Collection

from toolchains.places import Places, upwards
from toolchains.records import (
    DEPENDENCIES,
    TOOL_CACHE,
    Ask,
    Diagnostic,
    Ecosystem,
    Exposed,
    Fetch,
    HashedCache,
    Identity,
    Need,
    Origin,
    Recipe,
    Role,
    Sources,
    Steps,
    Task,
    Tool,
    ToolchainError,
    Use,
)
from toolchains.search import head

_MODULES, _FETCHED = f"{DEPENDENCIES}/go", ".fetched/go"
_REGISTRY_SETTINGS = (
    *("GOPROXY", "GONOPROXY", "GOPRIVATE", "GOSUMDB", "GONOSUMDB", "GOINSECURE", "GOVCS", "GOAUTH"),
)
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_PLACE = r"(?:vet: )?([^\s:][^:]*(?:\.go|\.s|go\.mod|go\.work)):(\d{1,9})(?::(\d{1,9}))?: (.*)"
_PROGRESS = ("downloading ", "finding ", "found ", "added ", "upgraded ", "errors parsing ")


def _directives(data: bytes, verb: str) -> list[list[str]]:
    """The words of each line of a go.mod or go.work that has this verb, or is in its block."""
    found, block = [], None
    for line in data.decode("utf-8-sig", "replace").splitlines():
        words = re.findall(r'"[^"]*"|[()]|[^\s()]+', line.partition("//")[0])
        words = [word.strip('"`') for word in words]
        if words[1:] == ["("] or words == [")"]:
            block = words[0] if words[1:] else None
        elif words and (block or words[0]) == verb and words[-1] != ")":
            found.append(words if block else words[1:])
    return [words for words in found if words]


def _recipes(
    names: Collection[str], _finds: Callable[[str], bool], read: Callable[[str], bytes]
) -> list[Recipe]:
    """`go build` throws away the programs of several packages, and with -o refuses a library."""
    folders = ["."] if "go.mod" in names else []
    if "go.work" in names:
        folders = [words[0] for words in _directives(read("go.work"), "use")] or ["."]
    patterns = ("./" + posixpath.normpath(f"{folder}/...") for folder in folders)
    return [Recipe("Go", (("go", "install", *patterns),))] if folders else []


def _reads_more(argv: tuple[str, ...]) -> bool:
    """All but Go's own compilers, and the tests and programs that go has just built."""
    folder, _, name = argv[0].rpartition("/") if argv else ("", "", "")
    return name not in ("compile", "vet", "cover", "git") and "/go-build" not in folder


def _hashes(name: str, text: Callable[[], str]) -> bool:
    """A constraint can leave a C file out of its package, while another still includes it."""
    if name.endswith(".go"):
        return True
    is_part = name.endswith((".c", ".h", ".s", ".S", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx"))
    return is_part and not re.search(r"go:build|\+build", text())


# go knows a test's files only by size and time, so every test result counts as expired.
_CACHE = HashedCache(f"{TOOL_CACHE}/go", {"testexpire.txt": f"{2**63 - 1}\n"}, _reads_more, _hashes)


def _use(task: Task) -> Use:
    environment = {
        "GOCACHE": _CACHE.folder,
        "GOTOOLCHAIN": "local",
        "GOPROXY": "off",
        # go's index of imports goes by size and time, and an edit in a workspace may keep both.
        "GODEBUG": ",".join(filter(None, (task.environment.get("GODEBUG"), "goindex=0"))),
    }
    if ".git" not in task.sources.names(""):
        # There is nothing to stamp, and without a container go might find another repository.
        environment["GOFLAGS"] = f"-buildvcs=false {task.environment.get('GOFLAGS', '')}".strip()
    steps: Steps = ()
    if task.is_direct and any(step[:2] == ("go", "install") for step in task.steps):
        native = {"GOOS": "linux", "GOARCH": _ARCHITECTURES.get(os.uname().machine)}
        if any(task.environment.get(name, "") not in ("", own) for name, own in native.items()):
            build = ("go", "build", "-o", "bin/")  # go will not install for another platform
            steps = tuple((*build, *s[2:]) if s[:2] == ("go", "install") else s for s in task.steps)
        elif "GOBIN" not in task.environment:
            environment["GOBIN"] = posixpath.join("/workspace", task.folders[0], "bin")
    found = (_to_fetch(task, folder) for folder in _module_folders(task))
    tops = dict(each for each in found if each)
    if tops:
        environment["GOMODCACHE"] = _MODULES
    return Use((Need("go"),), environment, (_fetch(tops),) if tops else (), steps, cache=_CACHE)


def _module_folders(task: Task) -> list[str]:
    words = " ".join(word for step in task.steps for word in step[:4]) if task.is_direct else ""
    named = re.findall(r"\bgo(?: \w+)? -C[= ](\S+)", words)
    return [_joined(task.folders[0], each) for each in named] or list(task.folders)


def _joined(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join("/", folder, path)).lstrip("/")


def _to_fetch(task: Task, folder: str) -> tuple[str, list[str]] | None:
    """The workspace or module of a folder with all its manifests, if it needs other modules."""
    sources = task.sources
    kinds = ("go.mod",) if task.environment.get("GOWORK") == "off" else ("go.work", "go.mod")
    tops = (
        _joined(up, kind) for kind in kinds for up in upwards(folder) if kind in sources.names(up)
    )
    if (first := next(tops, None)) is None:
        return None
    top = posixpath.dirname(first)
    if "modules.txt" in sources.names(_joined(top, "vendor")):
        return None
    manifests, required, own = _manifests_from(sources, first)
    if not (foreign := required - own):
        return None
    sums = [f"{path}.sum" if path.endswith("work") else f"{path[:-3]}sum" for path in manifests]
    if not (sums := [path for path in sums if sources.read(path)]):
        raise ToolchainError(
            "no_lockfile",
            f"The project requires the module {min(foreign)[:200]}, but the build sees no go.sum.",
            "Run `go mod tidy`, and keep go.sum in the project.",
        )
    return top, [*manifests, *sums]


def _manifests_from(sources: Sources, first: str) -> tuple[list[str], set[str], set[str]]:
    """Those that `use` and `replace` lead to, the modules required, and those in the project."""
    manifests, required, own = [first], set[str](), set[str]()
    for path in manifests:
        text = sources.read(path)
        required.update(words[0] for words in _directives(text, "require"))
        own.update(words[0] for words in _directives(text, "module"))
        local = [words for words in _directives(text, "replace") if words[-1][:1] in (".", "/")]
        own.update(words[0] for words in local)
        for words in (*local, *_directives(text, "use")):
            other = _joined(posixpath.dirname(path), f"{words[-1]}/go.mod")
            if other not in manifests and sources.read(other):
                manifests.append(other)
    return manifests, required, own


def _fetch(tops: dict[str, list[str]]) -> Fetch:
    download = ("go", "mod", "download")
    return Fetch(
        name="go",
        directory="",
        files=tuple(sorted({path for files in tops.values() for path in files})),
        steps=tuple(("env", "-C", f"./{top}", *download) for top in sorted(tops)),
        shown=lambda _: {_MODULES: _FETCHED},
        tools=("go",),
        environment={
            "GOMODCACHE": f"/workspace/{_FETCHED}",
            "GOFLAGS": "-modcacherw",
            "GOTOOLCHAIN": "local",
        },
        variables=_REGISTRY_SETTINGS,
        user_files=_user_files,
        # Clones know where they came from, with any password that led there.
        leftovers=(f"{_FETCHED}/cache/vcs", f"{_FETCHED}/cache/download/sumdb"),
        cure="If go.sum is out of date, run `go mod tidy`.",
    )


def _user_files(home: str) -> dict[str, bytes]:
    config = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    lines = head(os.environ.get("GOENV") or f"{config}/go/env", 1 << 20).splitlines()
    texts = {
        ".config/go/env": "\n".join(line for line in lines if line.startswith(_REGISTRY_SETTINGS)),
        ".netrc": head(os.environ.get("NETRC") or f"{home}/.netrc", 1 << 20),
    }
    return {name: os.fsencode(text) for name, text in texts.items() if text}


def _expose(_tool: Tool, real: str) -> Exposed:
    root = os.path.dirname(os.path.dirname(real))
    if not os.path.isdir(f"{root}/src/runtime"):
        return Exposed()
    # Started through a link, a go that was built with -trimpath may not find its root.
    return Exposed((root,), {"GOROOT": root})


def _identify(tool: Tool, ask: Ask) -> Identity | None:
    if tool.name != "go":
        return None
    folder = ask(tool.path, "env", "GOTOOLDIR")
    parts = (f"{folder}/{name}" for name in ("compile", "link", "asm", "cgo") if folder)
    return Identity(ask(tool.path, "version"), tuple(parts))


def _diagnostics(text: str, origin: Origin) -> list[Diagnostic]:
    if not any(sign in text for sign in (".go:", "go: ", "go.mod:", "\n\timports ")):
        return []
    places = Places(origin)
    # Paths start from wherever go was run, and a script does not say where that is.
    modules: dict[str, str] = {}
    for path in reversed(origin.named("go.mod")):
        places.enter(folder := f"{origin.workspace}/{posixpath.dirname(path)}")
        modules |= {w[0]: folder for w in _directives(os.fsencode(origin.read(path)), "module")}
    places.enter(".")
    found, package = [], None
    # A tab continues a message.
    for line in (each[:4000] for each in text.replace("\n\t", " ").splitlines()):
        if line.startswith("# "):
            name = "".join(line.split()[1:2])
            module = next((up for up in upwards(name) if up in modules), None)
            package = module and modules[module] + name.removeprefix(module)
        elif (place := re.match(_PLACE, line)) and not re.match(
            r"(?:fatal )?(?:error|warning|note): |(?:can|cannot) inline |inlining call |leaking "
            r"|moved to heap|.* (?:does not escape|escapes to heap)$",
            place[4],
        ):
            file = package and places.known(f"{package}/{posixpath.basename(place[1])}")
            where = (file or places.file(place[1]), int(place[2]), int(place[3] or 0) or None)
            found.append(Diagnostic("error", *where, None, places.plain(place[4]), None))
        elif re.match(r"package \S+ imports ", line):  # a cycle, or a package with no files
            found.append(Diagnostic("error", None, None, None, None, places.plain(line), None))
        elif line.startswith("go: ") and not line[4:].startswith(_PROGRESS):
            message = places.plain(line[4:].removeprefix("warning: "))
            is_warning = line.startswith("go: warning: ")
            found.append(
                Diagnostic(
                    "warning" if is_warning else "error", None, None, None, None, message, None
                )
            )
    return found


def _role_of(argv: tuple[str, ...]) -> Role | None:
    return "hasher" if argv and argv[0].rpartition("/")[2] == "go" else None


ECOSYSTEM = Ecosystem(
    name="go",
    commands=frozenset({"go"}),
    flag_variables=frozenset(
        {
            *("GOFLAGS", "GOOS", "GOARCH", "GOAMD64", "GOARM", "GOARM64", "GO386", "GOEXPERIMENT"),
            *("CGO_ENABLED", "CGO_CFLAGS", "CGO_CPPFLAGS", "CGO_CXXFLAGS", "CGO_LDFLAGS"),
        }
    ),
    packages={"go": "golang-go"},
    is_command=lambda name: name == "go",
    recipes=_recipes,
    identify=_identify,
    intermediates=lambda _made, _sources: set(),
    diagnostics=_diagnostics,
    manifests=("go.mod", "go.work"),
    mention=rb"\bgo\s+(?:build|install|test|run|vet|generate|-C)\b|\$[({]?GO(?:CMD|_EXECUTABLE)?\b",
    use=_use,
    expose=_expose,
    role_of=_role_of,
)
