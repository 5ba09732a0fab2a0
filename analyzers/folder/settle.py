"""Decide whether an output needs the folder that it was built in, and free it of that if not.

An output serves in any checkout if nothing that runs it will open a path below the folder. So each
mention must be shown to be harmless: by the region that holds it, such as debug information, or by
naming a compiled source. All else is a need, and so is whatever is damaged, too deep or too large
to search, since a build at the checkout's own path is always right.

A path is missed if its bytes are not in the file in order: if it is in UTF-16, put together at run
time, in LTO bitcode, or compressed inside a program's own data. It is also missed in C if the
linker stored it as the end of a longer word.
"""

import contextlib
import os
import stat
from collections.abc import Iterator
from functools import partial
from typing import IO

from analyzers import magic
from analyzers.archives import ar
from analyzers.archives.zip import has_directory
from analyzers.folder import debug, layouts, packing, seals
from analyzers.folder.data import Data, Folder
from analyzers.folder.draft import Draft, Held, Target
from analyzers.folder.layouts import Layout, Region
from analyzers.folder.mentions import Needed, mentions
from analyzers.formats import opened
from analyzers.macho import tables as macho
from analyzers.reading.binary import Binary, Damage
from analyzers.reading.parts import Part
from analyzers.report import FolderUse

# Of archives in archives, where a .tar.gz counts twice. A choice: a jar in a war in a .deb has 5.
_DEEPEST = 8
# LLVM's bitcode, bare and wrapped, and rustc's metadata and incremental state.
_COMPILER_STATE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b", b"rust\0\0\0", b"RSIC")
_TAR_MARK, _TAR_MARK_AT = b"ustar", 257


def settle(path: str, folder: str, contents: str, copy: str) -> FolderUse:
    """Work in this process, with no limits. Other packages use client.Analyzer."""

    def create() -> IO[bytes]:
        if os.path.exists(copy) and os.path.samefile(path, copy):
            raise OSError("its copy would replace it")
        return open(copy, "w+b")

    output = os.fsencode(os.path.relpath(path, contents))
    walk = _Walk(path, output, Folder(folder, contents), packing.Scratch(os.path.dirname(copy)))
    with opened(path) as binary, Draft(binary, create) as draft:
        try:
            walk.file(binary, Target(draft), path, 0)
        except BaseException as error:
            if draft.file is not None:
                os.unlink(copy)
            if isinstance(error, Needed):
                return FolderUse(str(error), False)
            raise
    if draft.file is not None:
        os.chmod(copy, stat.S_IMODE(os.stat(path).st_mode) & 0o777)
    return FolderUse("", draft.file is not None)


class _Walk:
    def __init__(self, path: str, output: bytes, folder: Folder, scratch: packing.Scratch) -> None:
        self._path, self._output, self._folder, self._scratch = path, output, folder, scratch

    def file(self, binary: Binary, target: Target, name: str, depth: int) -> None:
        if depth > _DEEPEST:
            raise Needed("archives nested deeper than is searched")
        head = Part(binary, 0, binary.size).head()
        if head.startswith(_COMPILER_STATE):
            return
        if head.startswith(magic.ZIP) or (head.startswith(b"#!") and has_directory(binary)):
            from analyzers.folder import zips

            zips.settle(binary, target, self._scratch, partial(self.file, depth=depth + 1))
        elif method := packing.stream_method(head):
            with self._scratch.filled(packing.unpacked(binary, method)) as file:
                self.file(Held(file), Target(None), name, depth + 1)
        elif head.startswith(magic.ARCHIVES):
            self._members(binary, _ar_members(binary), target, depth)
        elif magic.is_fat(head):
            self._members(binary, _slices(binary), target, depth)
        elif head.startswith(_TAR_MARK, _TAR_MARK_AT):
            self._members(binary, _tar_members(binary), Target(None), depth)
        elif any(mentions(binary, self._folder.name)) or layouts.may_hide(binary, head):
            self._compiled(binary, head, target, name, depth)

    def _members(
        self, binary: Binary, members: Iterator[Region], target: Target, depth: int
    ) -> None:
        try:
            regions = list(layouts.covering(binary, list(members)))
        except Damage as damage:
            raise Needed("an archive that cannot be searched") from damage
        between = Data(binary, b"\0", Layout("other", []), self._folder)
        for region in regions:
            if not region.name:  # the headers, where a link or a thin archive names its files
                between.check(region, region.of(binary))
            elif region.role != "inert":
                self.file(region.of(binary), target.part(region.offset), region.name, depth + 1)

    def _compiled(self, binary: Binary, head: bytes, target: Target, name: str, depth: int) -> None:
        layout = layouts.read(binary, head)
        data = Data(binary, head, layout, self._folder)
        sections = debug.Sections(binary, layout, self._scratch)
        changes = target.changes
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(sections.forget)
            for region in layout.regions:
                if region.role in ("data", "loader"):
                    data.check(region, sections.contents(region))
                elif region.role == "coverage":  # compressed, and llvm-cov opens what it names
                    raise Needed("the paths in a coverage map")
                elif region.role == "debug_link" and depth == 0:
                    seals.check_debug_link(binary, region, self._path)
            debug.rewrite(sections, self._folder.name, b"" if depth else self._output, target)
        if target.changes != changes:
            seals.repair(binary, layout, target, name)


def _ar_members(binary: Binary) -> Iterator[Region]:
    for member in ar.members(binary):
        if member.is_file:
            is_metadata = member.name.endswith(".rmeta")
            yield Region(
                member.name, member.offset, member.size, "inert" if is_metadata else "data"
            )
    if binary.damaged:
        raise Damage(binary.damaged)


def _slices(binary: Binary) -> Iterator[Region]:
    for each in macho.slices(binary):
        yield Region(each.arch, each.offset, each.size)


def _tar_members(binary: Binary) -> Iterator[Region]:
    import tarfile

    try:
        with tarfile.open(fileobj=packing.as_file(binary), mode="r:") as archive:
            for member in archive:
                if member.size < 0:
                    raise Damage("a member has a negative size")
                if member.isreg() and not member.issparse():
                    yield Region(member.name or "[unnamed]", member.offset_data, member.size)
    except (tarfile.TarError, ValueError) as error:
        raise Damage(str(error)) from error
