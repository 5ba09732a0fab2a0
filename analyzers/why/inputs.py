"""Find the archive members and objects that went into a linked file.

A candidate is never trusted by its name. A member counts if the file has its symbols, each at
its size, so an archive that has changed since the link, or that another link read, does no harm.
"""

import contextlib
import glob
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from analyzers import formats, magic
from analyzers.archives import ar
from analyzers.reading.binary import Binary, Damage
from analyzers.reading.parts import Part
from analyzers.why import coff, objects
from analyzers.why.listing import Symbol
from analyzers.why.objects import Object
from analyzers.why.program import Program
from analyzers.why_records import Inputs

_FOLDERS = {
    "elf": (
        *("/usr/lib/gcc*/{}*-linux*/*", "/usr/lib/{}*-linux-*"),
        *("/usr/{}*-linux-*/lib", "/usr/lib64"),
    ),
    "pe": ("/usr/lib/gcc/{}-w64-mingw32/*", "/usr/{}-w64-mingw32/lib"),
}
_TRIPLE_STARTS = {"x86": "i?86"}
_RUNTIME = ("stdc++", "gcc", "gcc_eh", "c", "m", "mingwex", "mingw32", "winpthread", "msvcrt")
_LIBRARY = re.compile(
    r"(?:lib|-l)?(.+?)(?:-[\d.]+)?(?:\.(?:a|lib|rlib|dll|so)(?:\.[\d.a]+)?)?", re.I
)
# Choices. Another release of an archive has most of its members at other sizes, and a program
# that did not link it at all shares a few names with it at most.
_LEAST_AGREEMENT, _LEAST_NAMED_MEMBERS = 0.9, 10
_SEARCHED_UP_TO_SIZE = 32 << 20  # a choice: a larger program brings its own copies of libraries
_COFF_NAME = 14  # the characters that a linker may cut a source's name to

Present = Mapping[str, Sequence[Symbol]]  # the file's symbols, by name


class Member(NamedTuple):
    """One that was linked, or a loose object, whose `archive` is empty."""

    archive: str
    name: str
    is_own: bool
    defined: Sequence[str]  # its global symbols that the file has
    object: Object | None = None  # if it is known to be the very one

    @property
    def has_strong(self) -> bool:
        """Whether the file has a symbol that only this member can have given."""
        strong = (
            (s.name for s in self.object.globals if s.binding == "strong") if self.object else ()
        )
        return not set(self.defined).isdisjoint(strong)

    @property
    def undefined(self) -> list[str]:
        """A weak reference takes nothing from an archive."""
        symbols = self.object.symbols if self.object else ()
        return [one.name for one in symbols if not one.section and one.binding == "strong"]


def library_stem(path: str) -> str:
    """`z` for /lib/libz.so.1, libz.a, -lz and Z.DLL."""
    match = _LIBRARY.fullmatch(os.path.basename(path))
    return match[1].lower() if match else ""


def symbols_of(program: Program) -> Present:
    present: defaultdict[str, list[Symbol]] = defaultdict(list)
    for symbol in program.listing.symbols:
        present[symbol.name].append(symbol)
    if not present:  # Wasm, or what a debug file names
        for node, name in enumerate(program.names):
            if program.addresses[node] >= 0:
                present[name].append(Symbol(name, node, 0, "strong"))
    return dict(present)


def members(
    program: Program, present: Present, inputs: Inputs, asked: Sequence[str] = ()
) -> list[Member]:
    """Archives first. Without a build's word, the host's are tried: the runtime's and those `asked`
    about, and then the others if the file has an object, or a symbol, that none of those has."""
    if inputs.is_complete:
        return _members(program, present, inputs)
    usual, stems = _usual(program), {*_RUNTIME, *map(library_stem, asked)}
    likely = [*inputs.system, *(path for path in usual if library_stem(path) in stems)]
    found = _members(program, present, inputs._replace(system=likely))
    named = {name for name, _ in program.listing.objects if name.endswith(".o")}
    unknown = {name for name in named if "crt" not in name} - {one.name for one in found}
    if program.report.size > _SEARCHED_UP_TO_SIZE:
        return found
    others = [path for path in usual if path not in likely]
    if program.listing.hides_objects:
        unknown = {name for name, each in present.items() if each[-1].binding != "local"}
        unknown -= {name for member in found for name in member.defined}
        others = [path for path in others if _defines_several(path, unknown)]
    else:
        others = [path for path in others if unknown and _has_any(path, unknown)]
    return [*_members(program, present, Inputs(others)), *found]


def _defines_several(path: str, names: set[str]) -> bool:
    with contextlib.suppress(OSError, Damage), formats.opened(path) as binary:
        return len(names.intersection(name for name, _ in ar.index(binary))) > 1
    return False


def _has_any(path: str, names: set[str]) -> bool:
    with contextlib.suppress(OSError, Damage), formats.opened(path) as binary:
        return any(member.name in names for member in ar.members(binary))
    return False


def _members(program: Program, present: Present, inputs: Inputs) -> list[Member]:
    system = [
        path for path in inputs.system if not path.endswith(".dll.a")
    ]  # they hold only imports
    loaded = {library_stem(each.name) for each in program.report.dependencies}
    candidates = [
        *((name, path, True) for name, path in inputs.own),
        *((p, p, False) for p in dict.fromkeys(system) if library_stem(p) not in loaded),
    ]
    by_name: dict[str, list[Member]] = {}
    loose, edited = [], []
    for name, path, is_own in candidates:
        with contextlib.suppress(OSError, Damage), formats.opened(path) as binary:
            whole, title = Part(binary, 0, binary.size), os.path.basename(name)
            if whole.head().startswith(magic.ARCHIVES):
                blank = Member(title, "", is_own, ())
                found = _of_archive(binary, blank, inputs.is_complete, present, program)
                by_name[title] = max(by_name.get(title, []), found, key=_worth)
            elif one := _object(whole, program, with_references=False):
                shared = [symbol for symbol in one.globals if symbol.name in present]
                if _agrees(one, present):
                    loose.append(Member("", title, is_own, [s.name for s in shared], one))
                elif inputs.is_of_project:  # edited since, so it only names its source
                    strong = [s.name for s in shared if s.binding == "strong"]
                    if not any(one.source == each.name for each in program.listing.objects):
                        strong = [name for name in strong if name != "main"]  # of another program
                    edited.append(Member("", title, is_own, strong, one))
    return [*(member for found in by_name.values() for member in found), *loose, *edited]


def counterpart(member: Member, symbol: objects.Symbol, present: Present) -> Symbol | None:
    """The file's symbol that a member's became. Many objects may have a local one of its name."""
    alike = present.get(symbol.name, ())
    equal = [one for one in alike if one.size == symbol.size]
    if symbol.binding != "local":
        return next(reversed(equal or alike), None)
    if len(equal) > 1:
        names = member.object and member.object.source, member.name
        equal = [one for one in equal if one.object and one.object in names]
    return next(iter(equal), None)


def _worth(found: list[Member]) -> tuple[int, int]:
    """Of two archives of one name, the file has more of the symbols of the right one."""
    return sum(len(member.defined) for member in found if member.object), len(found)


def _usual(program: Program) -> list[str]:
    arch = _TRIPLE_STARTS.get(program.report.arch or "") or program.report.arch
    folders = _FOLDERS.get(program.report.format, ())
    paths = (path for at in folders for path in sorted(glob.glob(f"{at.format(arch)}/lib*.a")))
    # Every caller may see /usr, but not all that a link in it leads to.
    return [path for path in paths if os.path.realpath(path).startswith("/usr/")]


def _of_archive(
    binary: Binary, blank: Member, was_read: bool, present: Present, program: Program
) -> list[Member]:
    """Where the members cannot be shown to be the very ones, they only lend their names."""
    has_underscores = (program.report.format, program.report.arch) == ("pe", "x86")
    defined, first = defaultdict[int, list[str]](list), dict[str, int]()
    for name, at in ar.index(binary):
        first.setdefault(name, at)
        if (name := name.removeprefix("_") if has_underscores else name) in present:
            defined[at].append(name)
    listed = {one.header_at: one for one in ar.members(binary) if one.size} if defined else {}
    named = {
        at: blank._replace(name=listed[at].name, defined=names)
        for at, names in defined.items()
        if at in listed
    }

    def with_object(at: int, member: Member) -> Member:
        name, _, offset, size = listed[at]
        return member._replace(name=name, object=_object(Part(binary, offset, size), program))

    if program.listing.symbols:
        read = {at: with_object(at, member) for at, member in named.items()}
        agreed = {at: m for at, m in read.items() if m.object and _agrees(m.object, present)}
        certain = [at in agreed for at, member in read.items() if member.has_strong]
        if certain and sum(certain) >= _LEAST_AGREEMENT * len(certain):
            # --gc-sections may leave nothing of a member, and yet its references take others.
            found = list(agreed.values())
            for member in found:
                for at in (first.get(name, 0) for name in member.undefined):
                    if at in listed and at not in read:
                        read[at] = with_object(at, blank)
                        found += [read[at]] if read[at].object else []
            return found
        was_read = False
    return [*named.values()] if was_read or len(named) >= _LEAST_NAMED_MEMBERS else []


def _object(part: Part, program: Program, with_references: bool = True) -> Object | None:
    if program.report.format == "elf" and part.head().startswith(magic.ELF):
        return objects.of_elf(part, with_references)
    if program.report.format == "pe" and magic.is_coff(part.head()):
        return coff.of_object(part, with_references)
    return None


def _agrees(one: Object, present: Present) -> bool:
    """A weak symbol may have another size, since the linker takes the first that it meets.

    COFF has no sizes. There the file must name the same source for the symbol, if both name one.
    """
    source = one.source[:_COFF_NAME]

    def is_same(symbol: objects.Symbol, other: Symbol) -> bool:
        is_elsewhere = source and other.object and other.object[:_COFF_NAME] != source
        return other.size == symbol.size and (other.binding == "local" or not is_elsewhere)

    is_equal = {
        symbol: any(is_same(symbol, other) for other in present[symbol.name])
        for symbol in one.globals
        if symbol.name in present
    }
    strong = [equal for symbol, equal in is_equal.items() if symbol.binding == "strong"]
    return all(strong) if strong else any(is_equal.values())
