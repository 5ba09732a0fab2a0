"""The files in a folder or an archive, as plain data, and how much of them is read."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from analyzers.magic import name_class

# The limits hold for one archive with all those inside it. They are choices, above what is shipped:
# PyTorch's wheel has 12,000 files of 1.7 GiB, Linux's sources have 90,000, and a jar in a war in an
# ear in a tarball lies four deep.
MOST_MEMBERS = 250_000
MOST_INFLATED = 16 << 30
DEEPEST = 4
# Programs shrink up to about tenfold. A small file that claims far more is stopped early.
_MOST_RATIO, _ALWAYS_INFLATED = 200, 1 << 30
NPM_MANIFEST = "package/package.json"  # where `npm pack` puts it

_PACKAGES = (
    *(".aab", ".conda", ".crate", ".ddeb", ".deb", ".gem", ".ipa", ".ipk", ".udeb", ".xpi"),
    *(".tar", ".tar.bz2", ".tar.gz", ".tar.xz", ".tar.zst", ".tbz", ".tbz2", ".tgz", ".txz"),
    ".tzst",
)


class Allowance(NamedTuple):
    """What may still be read."""

    members: int
    inflated: int


class Contents(NamedTuple):
    """Names are relative, and have no `.` or `..` in them."""

    format: Literal["folder", "zip", "tar", "deb", "unknown"]
    sizes: Mapping[str, int]  # of every regular file
    reported: tuple[str, ...]  # those whose Report says more than their size
    files: Mapping[str, str]  # of an archive: the copies of those, of debug files, and by link
    left: Allowance
    problem: str | None = None  # why some are missing


def from_json(fields: list[Any]) -> Contents:
    format, sizes, reported, files, left, problem = fields
    return Contents(format, sizes, tuple(reported), files, Allowance(*left), problem)


def allowance_for(size: int) -> Allowance:
    """For an archive of this size that lies in no other."""
    return Allowance(MOST_MEMBERS, min(MOST_INFLATED, max(_ALWAYS_INFLATED, _MOST_RATIO * size)))


def names_archive(name: str) -> bool:
    return name_class(name) in ("jar", "wheel", "zip") or name.lower().endswith(_PACKAGES)
