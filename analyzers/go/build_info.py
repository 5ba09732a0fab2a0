"""Read the build information that Go 1.18 and later leave at the start of a program's data."""

from analyzers.inspection import Version
from analyzers.reading.binary import Binary, Damage, text

_MARK = b"\xff Go buildinf:"
_HEADER_SIZE = 32
_HOLDS_STRINGS = 2
# Go's linker puts the mark first, but a C linker may put its own data before it. The value is a
# choice, to bound what is read of a program that is not Go's.
_MARK_WITHIN = 1 << 20
_SENTINEL_SIZE = 16  # the bytes on each side of the module list
_WHAT = "Go's build information"


def modules(binary: Binary, offset: int, size: int) -> tuple[Version, ...]:
    """List the version of Go, the main module, then the others, from the given section."""
    data = binary.read(offset, min(size, _MARK_WITHIN), _WHAT)
    at = data.find(_MARK)
    if at < 0 or at % 16 or len(data) < at + _HEADER_SIZE or not data[at + 15] & _HOLDS_STRINGS:
        return ()
    version, end = _string(binary, offset + at + _HEADER_SIZE)
    listed, _ = _string(binary, end)
    found = [Version("go", text(version).removeprefix("go"))]
    for line in text(listed[_SENTINEL_SIZE:-_SENTINEL_SIZE]).split("\n"):
        match line.split("\t"):
            case ["mod" | "dep", name, number, *_]:
                found.append(Version(name, number))
            case ["=>", name, number, *_]:
                found[-1] = found[-1]._replace(version=f"{found[-1].version} => {name} {number}")
    return tuple(found)


def _string(binary: Binary, offset: int) -> tuple[bytes, int]:
    """Read a string that follows its length, and return its end too."""
    size = 0
    for place in range(4):
        (byte,) = binary.read(offset + place, 1, _WHAT)
        size |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            start = offset + place + 1
            return binary.read(start, size, _WHAT), start + size
    raise Damage(f"{_WHAT} has no end")
