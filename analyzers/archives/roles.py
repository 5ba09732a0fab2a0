"""Tell which of many files deserve a Report of their own, by name and first bytes."""

from analyzers import magic
from analyzers.contents import NPM_MANIFEST, names_archive

_PDB = b"Microsoft C/C++ MSF 7.00\r\n"
_LARGE_SCRIPT = 32 << 10  # a choice: above nearly all modules, and below a framework's bundle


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


def looks_bundled(path: str) -> bool:
    """An archive may have thousands of scripts. One stands out by its size or an inline map."""
    with open(path, "rb") as file:
        code = file.read(_LARGE_SCRIPT)
    return len(code) == _LARGE_SCRIPT or b"sourceMappingURL=data:" in code


def describes_another(name: str, head: bytes) -> bool:
    return head.startswith(_PDB) or name.lower().endswith(".map") or name == NPM_MANIFEST
