"""Read a range of a file, such as an archive's member, as if it were a file itself."""

from analyzers.magic import HEAD
from analyzers.reading.binary import Binary
from analyzers.reading.ranges import Claim


class Part(Binary):
    """As much of the range as the file has. A `with` block passes its damage on to the file."""

    def __init__(self, whole: Binary, offset: int, size: int) -> None:
        self._whole = whole
        self.offset = min(offset, whole.size)
        self.size = min(size, whole.size - self.offset)
        self.visit = None
        self.damaged = None

    def __enter__(self) -> "Part":
        return self

    def __exit__(self, *_: object) -> None:
        self._whole.damaged = self._whole.damaged or self.damaged

    def read(self, offset: int, size: int, what: str) -> bytes:
        self.require(offset, size, what)
        return self._whole.read(self.offset + offset, size, what)

    def head(self) -> bytes:
        return self.read(0, min(self.size, HEAD), "its start")

    def placed(self, claim: Claim) -> Claim:
        """Turn a claim to some of this range into one to the file, and no more of it."""
        start, end = min(claim.offset, self.size), min(claim.offset + claim.size, self.size)
        return Claim(claim.name, self.offset + start, end - start, claim.memory_size)
