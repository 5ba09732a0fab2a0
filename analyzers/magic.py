"""Recognize the products of compilers by their first bytes, and other Artifacts by name."""

from typing import Literal

NameClass = Literal["web", "jar", "wheel", "zip", ""]

# The bytes read to recognize a file. A choice: every mark lies in the first 64 but PE's signature,
# which follows a DOS stub. This passes the usual stubs, and `is_pe` copes with longer ones.
HEAD: int = 512

ELF = b"\x7fELF"
ARCHIVES = (b"!<arch>\n", b"!<thin>\n")
COFF_MACHINES = {
    0x014C: "x86",
    0x01C0: "arm",
    0x01C4: "arm",
    0x8664: "x86_64",
    0xA641: "aarch64",
    0xAA64: "aarch64",
}

MACHO = (b"\xce\xfa\xed\xfe", b"\xcf\xfa\xed\xfe", b"\xfe\xed\xfa\xce", b"\xfe\xed\xfa\xcf")
WASM = b"\0asm"
ZIP = (b"PK\3\4", b"PK\5\6")  # an entry, or the end of an archive that has none

_FAT = (b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")  # Java classes start with the first too
# The class file version of Java 1.0, in the JVM specification.
_OLDEST_JAVA = 45
_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")  # bare and wrapped
_PRECOMPILED_HEADERS = (b"gpch", b"CPCH")
_COMPILED = (ELF, WASM, *MACHO, *_FAT, *_BITCODE, *_PRECOMPILED_HEADERS)
_BIG_COFF = b"\0\0\xff\xff"
_BIG_COFF_CLASS = bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8")

_NAME_CLASSES: dict[str, NameClass] = {
    **dict.fromkeys(
        ("js", "mjs", "cjs", "css", "html", "htm", "svg", "json", "map", "wasm"), "web"
    ),
    **dict.fromkeys(("jar", "war", "ear", "aar"), "jar"),
    **dict.fromkeys(("zip", "pyz", "egg", "apk", "nupkg", "vsix"), "zip"),
    "whl": "wheel",
}


def name_class(name: str) -> NameClass:
    """Return all that a Report takes from a file's name."""
    _, dot, suffix = name.rpartition(".")
    return _NAME_CLASSES.get(suffix.lower(), "") if dot else ""


def is_bundle(name: str) -> bool:
    """Tell whether a file may have a source map. The last two endings are React Native's."""
    return name.lower().endswith((".js", ".mjs", ".cjs", ".css", ".jsbundle", ".android.bundle"))


def is_analyzable(name: str, compiled: bool) -> bool:
    """Tell whether a file's Report can say more than its size."""
    return compiled or bool(name_class(name))


def is_compiled(head: bytes) -> bool:
    """Tell whether a file that starts with `head` (HEAD bytes, if it has as many) is compiled."""
    if head.startswith(ARCHIVES):
        return True
    if b"\0" not in head:  # text may start with "MZ" or "gpch", but it holds no zero byte
        return False
    return (
        head.startswith(_COMPILED)
        or is_pe(head)
        or is_coff(head)
        or (head.startswith(_BIG_COFF) and _number(head, 6, 2) in COFF_MACHINES)
    )


def is_pe(head: bytes) -> bool:
    if not head.startswith(b"MZ") or len(head) < 64:
        return False
    signature = _number(head, 60, 4)
    if signature + 4 <= len(head):
        return head[signature : signature + 4] == b"PE\0\0"
    # A long DOS stub or a cut hides the signature. Text, even in UTF-16, gives no offset so small.
    return signature < 0x10000 and signature % 4 == 0 and b"\0\0" in head[:60]


def is_coff(head: bytes) -> bool:
    """Recognize a COFF object, which has no magic number, by a header that makes sense."""
    if len(head) < 60 or _number(head, 0, 2) not in COFF_MACHINES:
        return False
    sections, symbols_at = _number(head, 2, 2), _number(head, 8, 4)
    has_optional_header = _number(head, 16, 2) != 0
    return sections > 0 and not has_optional_header and symbols_at >= 20 + 40 * sections


def is_big_coff(head: bytes) -> bool:
    """Recognize /bigobj. Import stubs and MSVC's /GL objects start alike, but differ in class."""
    return head.startswith(_BIG_COFF) and head[12:28] == _BIG_COFF_CLASS


def is_fat(head: bytes) -> bool:
    """Recognize a fat Mach-O file: it counts its slices where a Java class has its version."""
    return head.startswith(_FAT) and int.from_bytes(head[4:8], "big") < _OLDEST_JAVA


def _number(head: bytes, offset: int, size: int) -> int:
    return int.from_bytes(head[offset : offset + size], "little")
