"""Step through bytes that hold LEB128 numbers, as Wasm, Mach-O and unwind records do."""

from collections.abc import Iterator

from analyzers.reading.binary import Damage, text

LONGEST_NUMBER = 10  # 64 bits, at the seven to a byte of LEB128
LONGEST_NAME = 4096  # a choice, so that names are cut as `binary` cuts them


class Cursor:
    """A place in some bytes of the file, which start at `base`."""

    def __init__(self, data: bytes, base: int, what: str) -> None:
        self._data, self._base, self._what = data, base, what
        self._at = 0

    @property
    def offset(self) -> int:
        return self._base + self._at

    @property
    def has_more(self) -> bool:
        return self._at < len(self._data)

    def skip(self, size: int) -> None:
        if self._at + size > len(self._data):
            raise Damage(f"{self._what} ends too early")
        self._at += size

    def take(self, size: int) -> bytes:
        self.skip(size)
        return self._data[self._at - size : self._at]

    def byte(self) -> int:
        return self.take(1)[0]

    def number(self) -> int:
        value = 0
        for place in range(LONGEST_NUMBER):
            byte = self.byte()
            value |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                return value
        raise Damage(f"a number in {self._what} has no end")

    def name(self) -> str:
        return text(self.take(self.number())[:LONGEST_NAME])

    def subsections(self) -> Iterator[tuple[int, "Cursor"]]:
        while self.has_more:
            kind, size = self.byte(), self.number()
            base = self.offset
            yield kind, Cursor(self.take(size), base, self._what)
