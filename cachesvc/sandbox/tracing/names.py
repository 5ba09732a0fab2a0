"""The container's usual name for a path, where a job sees its folders at other places."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


class Names:
    def __init__(self, pairs: "Sequence[tuple[bytes, bytes]]") -> None:
        """Each pair has a path as the job sees it, and its usual name. The deepest come first."""
        self._pairs = [(seen + b"/", usual) for seen, usual in pairs]
        self._prefixes = tuple(seen for seen, _ in self._pairs)

    def usual(self, path: bytes) -> bytes:
        if self._prefixes and (below := path + b"/").startswith(self._prefixes):
            for seen, usual in self._pairs:
                if below.startswith(seen):
                    return usual + path[len(seen) - 1 :] or b"/"
        return path

    def seen(self, path: bytes) -> bytes:
        below = path + b"/"
        fitting = (pair for pair in self._pairs if pair[1] and below.startswith(pair[1] + b"/"))
        seen, usual = max(fitting, key=lambda pair: len(pair[1]), default=(b"/", b""))
        return seen[:-1] + path[len(usual) :]
