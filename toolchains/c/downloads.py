"""Turns what a configure asks for into a download, which runs no code of the project.

A request is lines of a key, a space and a value. The keys marked * may repeat.

    a file:   name  url*  hash (ALGORITHM=hex)  header*  login (user:password)
    a clone:  name  git  revision  remote  config*  depth  submodules (how deep)  submodule*

The hooks in fetch_scripts write requests, but the project's code runs beside them. So a request is
as untrusted as a lockfile, and nothing in it may name a program, an option or a file of the host.
"""

import os
import re
from collections.abc import Callable, Collection, Mapping

from toolchains.host_files import read_settings
from toolchains.records import MAX_QUOTED_NAME, Fetch, Sources, ToolchainError

_FORMS = {
    "name": r".*",
    "url": r"(?:https?|ftps?)://[^;]+",
    "hash": r"(?:MD5|SHA(?:1|(?:3_)?(?:224|256|384|512)))=[0-9a-fA-F]+",
    "header": r"[^;]+",
    "login": r"[^;]+",
    "git": r"(?:https?|git|ssh)://[^-\s]\S*|\w[\w.@-]*:(?!:|//)\S+",
    "revision": r"[^-\s:]\S*",
    "remote": r"\w[\w.-]*",
    # Other settings can name a program to run.
    "config": r"(?i:advice\.\w+|core\.(?:autocrlf|eol|symlinks|longpaths|filemode))=\w*",
    "depth": r"[1-9][0-9]{0,8}",
    "submodules": r"direct|recursive",
    "submodule": r".+",
}
_GIT_SECTIONS = r'(?i)\s*\[(?:url|http|credential|filter "lfs")[\s\].]'
_WRAP_MARK = "/.meson-subproject-wrap-hash.txt"  # Meson leaves it in each folder that it unpacks


def _script(name: str) -> bytes:
    with open(f"{os.path.dirname(__file__)}/fetch_scripts/{name}", "rb") as file:
        return file.read()


def declared_to_cmake(text: bytes) -> bytes:
    """As written. What variables stand for is known only to a configure."""
    return b"".join(re.findall(rb"(?i)fetchcontent(?:_\w+\s*\([^()]*)?", text))


def cmake_hooks(sources: Sources, preloads: tuple[str, ...], shown: str) -> dict[str, bytes]:
    ours = _script("preload.cmake").replace(b"@SHOWN@", shown.encode())
    return {
        **{f"preload-{n}.cmake": sources.read(path) + ours for n, path in enumerate(preloads)},
        "modules/FetchContent.cmake": _script("FetchContent.cmake"),
        **{name: _script(name) for name in ("watch.cmake", "unpack.sh")},
    }


def meson_hooks() -> dict[str, bytes]:
    return {name: _script(name) for name in ("sitecustomize.py", "unpack.sh")}


def fetch_for(program: str, request: bytes) -> Fetch:
    """It leaves the answer in download/file."""
    values = _parse(request)

    def joined(key: str) -> str:
        return "\n".join(values.get(key, ()))

    fetch = Fetch(
        name=program,
        directory="",
        files=(),
        steps=(),
        shown=lambda _: {},
        user_files=_netrc,
        cure=f"The project calls this dependency {joined('name')[:MAX_QUOTED_NAME]}.",
        chosen="download",
    )
    if "git" in values:
        options = (f"--config={each}" for each in values.get("config", ()))
        return fetch._replace(
            steps=(("sh", "clone.sh", *options),),
            made_up=_only("clone.sh"),
            environment={
                "PROGRAM": program,
                "URL": values["git"][0],
                "REVISION": values.get("revision", ["HEAD"])[0],
                "REMOTE": values.get("remote", ["origin"])[0],
                "DEPTH": f"--depth={values['depth'][0]}" if "depth" in values else "",
                "SUBMODULES": joined("submodules"),
                "SUBMODULE_PATHS": joined("submodule"),
                "GIT_TERMINAL_PROMPT": "0",
            },
            variables=("GIT_SSL_", "GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_"),
            user_files=_git_settings,
            leftovers=("clone",),
            chosen="download/identity",
        )
    step = ("cmake", "-P", "download.cmake") if program == "cmake" else ("python3", "download.py")
    keys = {"URLS": "url", "HASH": "hash", "HEADERS": "header", "LOGIN": "login"}
    environment = {name: joined(key) for name, key in keys.items()}
    return fetch._replace(steps=(step,), made_up=_only(step[-1]), environment=environment)


def _only(script: str) -> Callable[[Sources], Mapping[str, bytes]]:
    return lambda _: {script: _script(script)}


def _parse(request: bytes) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for line in request.decode(errors="replace").removesuffix("\n").split("\n"):
        key, _, value = line.partition(" ")
        if key not in _FORMS or not value.isprintable() or not re.fullmatch(_FORMS[key], value):
            name = values.get("name", ["A dependency"])[0][:MAX_QUOTED_NAME]
            raise ToolchainError(
                "bad_manifest",
                f"{name} cannot be fetched with the {key if key in _FORMS else 'text'} that the "
                "project gives for it.",
                "The fetch takes HTTP, FTP and git addresses, hashes in hex, and of git's settings "
                "only those for advice, line ends and links. Change the declaration, or vendor it.",
            )
        values.setdefault(key, []).append(value)
    return values


def _netrc(home: str) -> dict[str, bytes]:
    return {".netrc": os.fsencode(read_settings(os.environ.get("NETRC") or f"{home}/.netrc"))}


def _git_settings(home: str) -> dict[str, bytes]:
    """Only those that say how to reach a server. Others would change the files that are keyed."""
    config = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    named = os.environ.get("GIT_CONFIG_GLOBAL")
    own = (named,) if named else (f"{config}/git/config", f"{home}/.gitconfig")
    text = "\n".join(map(read_settings, ("/etc/gitconfig", *own)))
    sections = re.split(r"(?m)^(?=[ \t]*\[)", text)
    kept = "".join(each for each in sections if re.match(_GIT_SECTIONS, each))
    return _netrc(home) | {
        ".gitconfig": os.fsencode(kept),
        ".git-credentials": os.fsencode(read_settings(f"{home}/.git-credentials")),
    }


def unpacked_wraps(made: Collection[str]) -> set[str]:
    """What Meson put among the sources. In the checkout, it would outlive a change to its wrap."""
    folders = tuple(path[: 1 - len(_WRAP_MARK)] for path in made if path.endswith(_WRAP_MARK))
    beside = {os.path.dirname(folder[:-1]) for folder in folders}
    folders += tuple(f"{above}/packagecache/" for above in beside)
    return {
        path
        for path in made
        if path.startswith(folders)
        or path.endswith("/.wraplock")
        or (path.endswith(".wrap") and os.path.dirname(path) in beside)
    }
