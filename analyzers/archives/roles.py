"""Tell which of many files deserve a Report of their own, by name and first bytes."""

from analyzers import magic
from analyzers.contents import names_archive

_PDB = b"Microsoft C/C++ MSF 7.00\r\n"


def may_matter(name: str, size: int) -> bool:
    """Whether its first bytes are worth reading. A jar has thousands of classes."""
    return size >= len(magic.ARCHIVES[0]) and not name.endswith(".class")


def is_reported(name: str, head: bytes) -> bool:
    if names_archive(name) or head.startswith(magic.ARCHIVES):
        return True
    if magic.is_coff(head) or magic.is_big_coff(head):  # some data looks like an object
        return name.lower().endswith((".o", ".obj"))
    marked = head.startswith((magic.ELF, magic.WASM, *magic.MACHO))
    return marked or magic.is_fat(head) or magic.is_pe(head)


def describes_another(name: str, head: bytes) -> bool:
    return head.startswith(_PDB) or name.lower().endswith(".map")
