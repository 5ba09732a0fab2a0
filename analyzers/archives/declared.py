"""Read which package a jar, a wheel or npm's tarball is, and which others it holds and needs."""

import contextlib
import json
import lzma
import posixpath
import re
import zlib
from collections.abc import Iterator
from email.parser import HeaderParser
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from analyzers.contents import NPM_MANIFEST
from analyzers.inspection import Declared

_LARGEST_TEXT = 16 << 20  # a choice: a wheel's METADATA holds its README, at most some 100 KB
_POM = re.compile(r"(?:.*/)?META-INF/maven/[^/]+/[^/]+/pom\.properties")
_METADATA = re.compile(r"(?:.*/)?[^/]+\.dist-info/METADATA")
_MANIFEST = "META-INF/MANIFEST.MF"
_NPM_NAME = re.compile(r"(?:@[\w.~-]+/)?\w[\w.~-]*")
_EXACT = re.compile(r"\d+\.\d+\.\d+(?:[-+][\w.+-]+)?")


def declared(path: str, name: str) -> Declared:
    """`name` is the Artifact's own. Raises OSError if it is damaged."""
    try:
        return _npm(path) if name.endswith(NPM_MANIFEST) else _declared(path, name)
    # RuntimeError is for encryption and for an unknown compression.
    except (BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError, RuntimeError) as error:
        raise OSError(str(error) or "an entry is cut short") from error


def _declared(path: str, name: str) -> Declared:
    with ZipFile(path) as archive:
        names = sorted(set(archive.namelist()))
        found = {each: _maven(archive, each) for each in names if _POM.fullmatch(each)}
        found |= {each: _wheel(archive, each) for each in names if _METADATA.fullmatch(each)}
        found = {entry: each for entry, each in found.items() if each.name.strip("/ ")}
        own = found.pop(_own(found, posixpath.basename(name).lower()), None)
        own = own or Declared(version=_manifest_version(archive) if _MANIFEST in names else "")
    return own._replace(holds=tuple(each._replace(needs=()) for each in found.values()))


def _own(found: dict[str, Declared], file_name: str) -> str:
    """The entry that describes the archive itself. A shaded jar has one for all that went in."""
    if file_name.endswith(".whl"):
        return next((entry for entry in found if entry.count("/") == 1), "")
    names = {
        e: each.name.rpartition("/")[2].lower() for e, each in found.items() if each.type == "maven"
    }
    alike = [e for e, name in names.items() if file_name.startswith((f"{name}-", f"{name}."))]
    # A renamed jar is known by its only description, which shading seldom leaves.
    only = [*names] if len(names) == 1 and not re.search(r"-\d", file_name) else []
    return max(alike or only, key=lambda entry: len(names[entry]), default="")


def _read(archive: ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > _LARGEST_TEXT:
        raise OSError(f"{name} is larger than {_LARGEST_TEXT >> 20} MiB")
    with archive.open(name) as member:
        return member.read(_LARGEST_TEXT)  # without a size, all is inflated before it is cut


def _text(archive: ZipFile, name: str) -> str:
    return _read(archive, name).decode("utf-8-sig", "replace")


def _maven(archive: ZipFile, name: str) -> Declared:
    told = dict(re.findall(r"(?m)^(\w+)[ \t]*=[ \t]*(\S+)", _text(archive, name)))
    if not told.keys() >= {"groupId", "artifactId"}:
        return Declared()
    needs: tuple[Declared, ...] = ()
    with contextlib.suppress(LookupError, ValueError, ElementTree.ParseError):
        pom = ElementTree.fromstring(_read(archive, name.removesuffix("properties") + "xml"))
        needs = tuple(_pom_needs(pom, told))
    group, artifact = told["groupId"], told["artifactId"]
    return Declared("maven", f"{group}/{artifact}", told.get("version", ""), needs=needs)


def _wheel(archive: ZipFile, name: str) -> Declared:
    fields = HeaderParser().parsestr(_text(archive, name))
    return Declared(
        "pypi",
        str(fields.get("Name", "")).strip(),
        str(fields.get("Version", "")).strip(),
        str(fields.get("License-Expression", "")).strip(),
        needs=tuple(_wheel_needs(map(str, fields.get_all("Requires-Dist", ())))),
    )


def _npm(path: str) -> Declared:
    with open(path, "rb") as file:
        told = json.loads(file.read(_LARGEST_TEXT))
    match told:
        case {"name": str(name), "version": str(version)} if _NPM_NAME.fullmatch(name):
            needs: dict[str, Declared] = {}
            for table in ("peerDependencies", "dependencies", "optionalDependencies"):
                listed = told.get(table)
                for other, wanted in listed.items() if isinstance(listed, dict) else ():
                    if alias := re.fullmatch(r"npm:(@?[^@]+)@?(.*)", str(wanted)):
                        other, wanted = alias.groups()
                    if _NPM_NAME.fullmatch(other):
                        pin = wanted if _EXACT.fullmatch(str(wanted)) else ""
                        is_optional = table != "dependencies"
                        needs[other] = Declared("npm", other, pin, is_optional=is_optional)
            pin = version if _EXACT.fullmatch(version) else ""
            return Declared("npm", name, pin, needs=tuple(needs.values()))
    raise ValueError("its package.json lacks a name or a version")


def _manifest_version(archive: ZipFile) -> str:
    lines = re.sub(r"\r?\n ", "", _text(archive, _MANIFEST)).replace("\r", "")
    told = dict(re.findall(r"(?m)^([\w-]+): *(\S+)", lines.partition("\n\n")[0]))
    return str(told.get("Implementation-Version") or told.get("Bundle-Version", ""))


def _pom_needs(pom: ElementTree.Element, told: dict[str, str]) -> Iterator[Declared]:
    """A version that only a parent's POM has stays unknown."""
    values = {e.tag.rpartition("}")[2]: e.text or "" for e in pom.iterfind("{*}properties/*")}
    values |= {f"project.{name}": value for name, value in told.items()}

    def field(dependency: ElementTree.Element, name: str) -> str:
        text = dependency.findtext(f"{{*}}{name}", "")
        text = re.sub(r"\$\{([^${}]*)\}", lambda match: values.get(match[1], "$"), text).strip()
        return text if re.fullmatch(r"[\w.+-]+", text) else ""

    for each in pom.iterfind("{*}dependencies/{*}dependency"):
        group, artifact, scope = (field(each, name) for name in ("groupId", "artifactId", "scope"))
        if group and artifact and scope != "test":
            is_optional = field(each, "optional") == "true" or scope == "provided"
            version = field(each, "version")
            yield Declared("maven", f"{group}/{artifact}", version, is_optional=is_optional)


def _wheel_needs(requirements: Iterator[str]) -> Iterator[Declared]:
    for text in requirements:
        wanted, _, marker = text.partition(";")
        if name := re.match(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?", wanted):
            pin = re.fullmatch(r"[\s(]*===?\s*([\w.!+-]+)[\s)]*", wanted[name.end() :])
            yield Declared("pypi", name[1], pin[1] if pin else "", is_optional="extra" in marker)
