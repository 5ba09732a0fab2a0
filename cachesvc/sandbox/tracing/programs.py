"""What an exec depends on with no call of its own: interpreters, and the CPU's model."""

import os
import struct

from cachesvc.sandbox.tracing.syscalls import PATH_MAX

_HEAD = 256  # BINPRM_BUF_SIZE of linux/binfmts.h: what the kernel reads to choose a format
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP, _DT_STRTAB, _DT_STRSZ = 1, 2, 3, 5, 10  # elf.h
_MOST_DYNAMIC_BYTES = 32 << 20  # a choice, to bound memory: several times what Node or clang has
_ELF_HEADER_BYTES, _PROGRAM_HEADER_BYTES = 64, 56  # Elf64_Ehdr and Elf64_Phdr
_ELF_MACHINES = {"x86_64": 62, "aarch64": 183}  # EM_* of elf.h
_NATIVE_OPTIONS = (b"arch", b"tune", b"cpu", b"fpu", b"target", b"-tp")


def interpreter(file: int, machine: str) -> bytes | None:
    """The path that the kernel opens to run a file: empty if none, None if that is unknown."""
    head = os.pread(file, _HEAD, 0)
    if head.startswith(b"#!"):
        line = head[2:].partition(b"\n")[0].partition(b"\0")[0]
        return line.replace(b"\t", b" ").lstrip(b" ").partition(b" ")[0] or None
    if not head.startswith(b"\x7fELF\2\1") or len(head) < _ELF_HEADER_BYTES:
        return None
    cpu, table, entry_size, count = struct.unpack_from("<18xH12xQ14xHH", head)
    if cpu != _ELF_MACHINES[machine] or entry_size != _PROGRAM_HEADER_BYTES or table >> 62:
        return None
    entries = os.pread(file, _PROGRAM_HEADER_BYTES * count, table)
    if len(entries) < _PROGRAM_HEADER_BYTES * count:
        return None
    for kind, offset, size in struct.iter_unpack("<I4xQ16xQ16x", entries):
        if kind == _PT_INTERP:
            if offset >> 62:
                return None
            return os.pread(file, min(size, PATH_MAX), offset).partition(b"\0")[0]
    return b""


def is_script(file: int) -> bool:
    return os.pread(file, 2, 0) == b"#!"


def dynamic_strings(file: int) -> bytes | None:
    """The names of the libraries and symbols of a program that has an ELF interpreter."""
    try:
        table, count = struct.unpack_from("<32xQ16xH", os.pread(file, _ELF_HEADER_BYTES, 0))
        entries = os.pread(file, _PROGRAM_HEADER_BYTES * count, table)
        segments = list(struct.iter_unpack("<I4xQQ8xQ16x", entries))
        offset, size = next((s[1], s[3]) for s in segments if s[0] == _PT_DYNAMIC)
        tags = dict(struct.iter_unpack("<QQ", os.pread(file, min(size, PATH_MAX), offset)))
        start, length = tags[_DT_STRTAB], tags[_DT_STRSZ]
        for kind, offset, address, size in segments:
            if kind == _PT_LOAD and 0 <= start - address < size and length <= _MOST_DYNAMIC_BYTES:
                return os.pread(file, length, offset + start - address)
    except (struct.error, StopIteration, KeyError, OverflowError, OSError):
        return None
    return None


def asks_for_native(text: bytes) -> bool:
    """Whether a command line or a response file asks for code that suits this machine's CPU."""
    text = text.lower()
    if b"native" not in text and b"xhost" not in text:
        return False
    words = b" ".join(text.translate(bytes.maketrans(b"\0=", b"  "), b"\"'\\").split())
    return b"-xhost" in words or any(option + b" native" in words for option in _NATIVE_OPTIONS)


def response_files(words: list[bytes]) -> list[bytes]:
    """The paths of the files that hold more arguments."""
    return [word[1:] for word in words if word[:1] == b"@" and 1 < len(word) < PATH_MAX]
