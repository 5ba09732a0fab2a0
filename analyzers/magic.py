"""Recognize the products of compilers by their first bytes."""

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

_BINARY = (
    ELF,
    b"\xfe\xed\xfa\xce",  # Mach-O: 32 and 64 bits, in both byte orders
    b"\xfe\xed\xfa\xcf",
    b"\xce\xfa\xed\xfe",
    b"\xcf\xfa\xed\xfe",
    b"\xca\xfe\xba\xbe",  # fat Mach-O, and Java classes
    b"\xca\xfe\xba\xbf",
    b"BC\xc0\xde",  # LLVM bitcode, bare and wrapped
    b"\xde\xc0\x17\x0b",
    b"\0asm",
)
_PRECOMPILED_HEADERS = (b"gpch", b"CPCH")
_BIG_COFF = b"\0\0\xff\xff"


def is_compiled(head: bytes) -> bool:
    """Tell whether a file that starts with `head` (HEAD bytes, if it has as many) is compiled."""
    if head.startswith(ARCHIVES):
        return True
    if b"\0" not in head:  # text may start with "MZ" or "gpch", but it holds no zero byte
        return False
    return (
        head.startswith(_BINARY + _PRECOMPILED_HEADERS)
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


def _number(head: bytes, offset: int, size: int) -> int:
    return int.from_bytes(head[offset : offset + size], "little")
