"""Read a PDB's functions, variables and modules. Its types and lines are left alone.

No library serves: the free lief has no PDB reader, and symbolic (75 MB) only looks up one address
of code at a time, with no variables and no modules. The layouts are those of LLVM's "The PDB File
Format" and of Microsoft's cvinfo.h.
"""

import ntpath
import re
import struct
import uuid
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import NamedTuple

from analyzers.debug.msf import Streams
from analyzers.reading.binary import Binary, Damage, name_at
from analyzers.symbols.known import Known
from analyzers.symbols.unit import Unit, source_of

_INFO, _DBI = 1, 3  # streams
_NO_STREAM = 0xFFFF
# Its age, its stream of symbols, the sizes of the parts that follow it, and its machine.
_DBI_HEADER = struct.Struct("<8xI8xH2x5I4x2I2xH4x")
_MODULE = struct.Struct("<34xHI24x")  # its stream, and the size of the symbols there
_CONTRIBUTIONS = {0xF12EBA2D: "<H2xII4xH10x", 0xF13151E4: "<H2xII4xH14x"}  # by version
_OMAP_FROM_SOURCE = 4  # among the optional streams
_X86 = 0x14C
_ALIGNMENT = 16  # of a function, by default in MSVC and clang

_THUNK, _LOCAL_DATA, _GLOBAL_DATA, _PUBLIC = 0x1102, 0x110C, 0x110D, 0x110E
_TRAMPOLINE, _SEPARATED_CODE = 0x112C, 0x1132
_PROCEDURES = (0x110F, 0x1110, 0x1146, 0x1147)
_PLACED = frozenset(
    (_THUNK, _LOCAL_DATA, _GLOBAL_DATA, _PUBLIC, _TRAMPOLINE, _SEPARATED_CODE, *_PROCEDURES)
)
_RECORD = struct.Struct("<HH")
# What x86 adds to a name of C: _cdecl, _stdcall@8, @fastcall@8.
_DECORATED = re.compile(r"(?!__imp_)[_@]([^@]+)(?:@\d+)?")

_Place = tuple[int, int]  # a section, counted from 1, and an offset in it


class _Dbi(NamedTuple):
    """The stream that lists the modules."""

    symbols_stream: int
    machine: int
    modules: bytes
    contributions: bytes
    sources: bytes
    optional_streams: bytes


class _Module(NamedTuple):
    name: str
    stream: int
    symbols_size: int


class _Symbol(NamedTuple):
    place: _Place
    size: int
    name: str
    parent: _Place | None = None  # of a piece of code, which takes the name of the function there


@contextmanager
def _short_records() -> Iterator[None]:
    try:
        yield
    except struct.error as error:
        raise Damage("one of its records ends too early") from error


def signature(binary: Binary) -> tuple[str, int]:
    """The GUID and the age that its program names."""
    streams = Streams(binary)
    with _short_records():
        age, guid = struct.unpack("<8xI16s", streams.read(_INFO, 28))
        # Tools that edit a PDB, as source indexing does, raise the first age but not this one.
        linked_age = _DBI_HEADER.unpack(streams.read(_DBI, _DBI_HEADER.size))[0]
    return str(uuid.UUID(bytes_le=guid)), linked_age or age


def read(binary: Binary, sections: Sequence[int]) -> tuple[list[Known], list[Unit]]:
    """`sections` has the address of each of the program's, in the order of their headers."""
    streams, starts = Streams(binary), dict(enumerate(sections, 1))
    with _short_records():
        dbi = _dbi(streams.read(_DBI))
        if dbi.optional_streams[2 * _OMAP_FROM_SOURCE :][:2] not in (b"", b"\xff\xff"):
            raise Damage("its program was rearranged after linking (OMAP)")
        modules = list(_modules(dbi.modules))
        shares: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        for section, offset, size, module in _contributions(dbi.contributions):
            if section in starts and size:
                shares[module].append((starts[section] + offset, starts[section] + offset + size))
        symbols = list(_symbols(streams.read(dbi.symbols_stream), 0, dbi.machine))
        sources, units, seen = dict(enumerate(_sources(dbi.sources))), [], {_NO_STREAM}
        for number, (name, stream, size) in enumerate(modules):
            own = [] if stream in seen else [*_symbols(streams.read(stream, size), 4, dbi.machine)]
            seen.add(stream)
            symbols += own
            # With /GL, all data is the share of "* CIL *", but a module still lists its own.
            variables = [starts[at] + offset for (at, offset), *_ in own if at in starts]
            if not name.startswith("* "):
                units.append(_unit(name, sources.get(number, ()), shares[number], variables))
    return _merged(symbols, starts, [one for own in shares.values() for one in own]), units


def _dbi(data: bytes) -> _Dbi:
    _, symbols_stream, *sizes, optional_size, edits_size, machine = _DBI_HEADER.unpack_from(data)
    edges = list(accumulate((*sizes, edits_size, optional_size), initial=_DBI_HEADER.size))
    if edges[-1] > len(data):
        raise Damage("its list of modules ends too early")
    modules, contributions, _, sources, _, _, optional = (data[a:b] for a, b in pairwise(edges))
    return _Dbi(symbols_stream, machine, modules, contributions, sources, optional)


def _modules(data: bytes) -> Iterator[_Module]:
    at = 0
    while at < len(data):
        stream, size = _MODULE.unpack_from(data, at)
        name, length = name_at(data, at + _MODULE.size)
        at += _MODULE.size + length
        at += name_at(data, at)[1]  # its library
        at += -at % 4
        yield _Module(name, stream, size)


def _contributions(data: bytes) -> Iterator[tuple[int, int, int, int]]:
    """Yield the section, offset, size and module of each piece that the linker placed."""
    if not data:
        return iter(())
    if not (layout := _CONTRIBUTIONS.get(struct.unpack_from("<I", data)[0])):
        raise Damage("its list of contributions is of no known version")
    return struct.iter_unpack(layout, data[4:])


def _sources(data: bytes) -> list[list[str]]:
    """List the source files of each module, headers included."""
    if not data:
        return []
    (modules,) = struct.unpack_from("<H", data)
    counts = struct.unpack_from(f"<{modules}H", data, 4 + 2 * modules)
    places = struct.unpack_from(f"<{sum(counts)}I", data, 4 + 4 * modules)
    names_at = 4 + 4 * modules + 4 * len(places)
    names = {at: name_at(data, names_at + at)[0].replace("\\", "/") for at in set(places)}
    edges = pairwise(accumulate(counts, initial=0))
    return [[names[at] for at in places[start:end]] for start, end in edges]


def _unit(
    module: str, sources: Sequence[str], code: list[tuple[int, int]], variables: list[int]
) -> Unit:
    """A module has the name of its source if that is known, and else that of its object or DLL."""
    path = module.removeprefix("Import:").replace("\\", "/")
    folder, name = ntpath.split(source_of(path, sources) or path)
    return Unit(name, folder, code, variables, {})


def _symbols(data: bytes, at: int, machine: int) -> Iterator[_Symbol]:
    while at < len(data):
        length, kind = _RECORD.unpack_from(data, at)
        if kind in _PLACED:
            yield _symbol(kind, data[at + 4 : at + 2 + length], machine)
        at += 2 + length


def _symbol(kind: int, record: bytes, machine: int) -> _Symbol:
    if kind == _TRAMPOLINE:  # the jump that an incremental link puts before each function
        size, offset, target, section, target_section = struct.unpack_from("<2xHIIHH", record)
        return _Symbol((section, offset), size, "", (target_section, target))
    if kind == _SEPARATED_CODE:  # the cold part of a function, after a profile
        size, offset, parent, section, parent_section = struct.unpack_from("<8xI4xIIHH", record)
        return _Symbol((section, offset), size, "", (parent_section, parent))
    if kind in _PROCEDURES:
        (size, offset, section), name_start = struct.unpack_from("<12xI12xIH", record), 35
    elif kind == _THUNK:
        (offset, section, size), name_start = struct.unpack_from("<12xIHH", record), 21
    else:
        (offset, section), size, name_start = struct.unpack_from("<4xIH", record), 0, 10
    name = name_at(record, name_start)[0]
    if kind == _PUBLIC and machine == _X86 and (plain := _DECORATED.fullmatch(name)):
        name = plain[1]
    return _Symbol((section, offset), size, name)


def _merged(
    symbols: list[_Symbol], starts: dict[int, int], pieces: list[tuple[int, int]]
) -> list[Known]:
    """Give each place one name and a size. `pieces` are the ranges that the linker placed."""
    names: dict[_Place, str] = {}
    # A mangled name tells overloads apart. The alphabet decides among functions that the linker
    # folded into one, so that two builds agree.
    for symbol in sorted(symbols, key=lambda one: (not one.name.startswith(("?", "_Z")), one.name)):
        if symbol.name:
            names.setdefault(symbol.place, symbol.name)
    for symbol in symbols:
        if symbol.parent in names:
            names.setdefault(symbol.place, names[symbol.parent])
    sizes = {symbol.place: symbol.size for symbol in symbols if symbol.size}
    placed = {starts[at[0]] + at[1]: at for at in names if at[0] in starts}
    beginnings = sorted({*placed, *(start for start, _ in pieces)})
    edges = sorted({*beginnings, *(end for _, end in pieces)})
    found = []
    for address, place in placed.items():
        if not (size := sizes.get(place)):
            size = _distance(edges, address)
        elif 0 < (room := _distance(beginnings, address)) - size < _ALIGNMENT:
            size = room  # with its padding, as in Mach-O and Go
        found.append(Known(names[place], address, size))
    return found


def _distance(edges: list[int], address: int) -> int:
    following = bisect_right(edges, address)
    return edges[following] - address if following < len(edges) else 0
