"""Reads from POMs the little that must be known before Maven runs.

Only the POMs that a build reads must be well formed. A project may hold others, such as an
archetype's templates and the fixtures of its tests.
"""

import contextlib
import posixpath
import re
from collections.abc import Collection
from xml.etree.ElementTree import Element

from toolchains.java.xml_files import MalformedXml, parse, rewrite
from toolchains.project_paths import join_path
from toolchains.records import Sources, ToolchainError

# Those that Maven's core defines. Any other comes from an extension.
_PACKAGINGS = ("jar", "pom", "war", "ear", "ejb", "rar", "maven-plugin")


def load(sources: Sources, paths: Collection[str], built: Collection[str]) -> list[Element]:
    """The well-formed POMs among `paths`. Those `built`, their modules and parents, must be so."""
    poms: dict[str, Element] = {}
    # The other modules of a parent are not built, so parents are followed last.
    for links in (_modules, _parents):
        waiting, followed = [*built, *poms], set[str]()
        while waiting:
            if (path := waiting.pop()) in followed or not sources.read(path):
                continue
            followed.add(path)
            if path not in poms:
                poms[path] = _required(sources, path)
            waiting += (_pom_at(path, link) for link in links(poms[path]))
    for path in set(paths) - poms.keys():
        with contextlib.suppress(MalformedXml):
            poms[path] = parse(sources.read(path))
    return [poms[path] for path in paths if path in poms]


def is_module(sources: Sources, folder: str) -> bool:
    """Whether the POM just above a folder lists it, in any profile."""
    above = posixpath.dirname(folder)
    if not sources.read(path := join_path(above, "pom.xml")):
        return False
    modules = _required(sources, path).iter("module")
    return any(join_path(above, _text(module)) == folder for module in modules)


def needs_extension(pom: Element) -> bool:
    """Whether Maven can make sense of it only by running a plugin."""
    packaging = _text(pom.find("packaging"))
    is_custom = packaging not in _PACKAGINGS and bool(re.fullmatch(r"[\w-]+", packaging))
    return is_custom or "${os.detected." in "".join(pom.itertext())


def without_repositories(pom: bytes) -> bytes:
    """One that took the id of a user's server would get its password.

    A malformed POM is emptied, since Maven's parser may accept what expat does not.
    """
    try:
        return rewrite(pom, without=("repositories", "pluginRepositories"))
    except MalformedXml:
        return b""


def _required(sources: Sources, path: str) -> Element:
    try:
        return parse(sources.read(path))
    except MalformedXml as error:
        raise ToolchainError(
            "bad_manifest",
            f"{path} is not valid XML ({error}).",
            "Correct it. It must be in UTF-8, or in the encoding that its first line declares.",
        ) from None


def _modules(pom: Element) -> list[str]:
    return [_text(each) for each in pom.iterfind("modules/module")]


def _parents(pom: Element) -> list[str]:
    """An empty relativePath says that the parent comes from a repository."""
    places = (each.findtext("relativePath", "..").strip() for each in pom.iterfind("parent"))
    return [place for place in places if place]


def _pom_at(path: str, link: str) -> str:
    """A module or a parent is named by its POM, or by the folder of that."""
    name = link if link.endswith(".xml") else posixpath.join(link, "pom.xml")
    return join_path(posixpath.dirname(path), name)


def _text(element: Element | None) -> str:
    return "" if element is None else (element.text or "").strip()
