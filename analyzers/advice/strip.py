"""Word the advice to strip, for the file's toolchain. Each format works out the saving."""

from collections.abc import Iterator

from analyzers.advice.subject import FILE, Subject
from analyzers.inspection import Advice

DEBUG_SECTIONS = (
    ".debug",
    ".zdebug",
    ".stab",
    ".gdb_index",
    ".line",
    ".gnu.debuglto_",
    ".gnu.linkonce.wi.",
)
# A choice: fewer bytes are padding or a mark, and no archive or script that the program reads.
_SMALLEST_PAYLOAD = 64


def appended_size(subject: Subject) -> int:
    """Of the data after the image that has to stay, which strip would drop."""
    size = _appended(subject)
    return size if size >= _SMALLEST_PAYLOAD else 0


def _appended(subject: Subject) -> int:
    return sum(row.size for row in subject.report.rows if row.name == "[appended data]")


def strip_advice(subject: Subject, saves: int, is_exact: bool) -> Iterator[Advice]:
    if subject.language == "go":
        how, is_exact = "Build with `go build -ldflags='-s -w'`.", False
    elif subject.language == "rust":
        how = "Set `strip = true` in the profile in Cargo.toml, or give rustc `-C strip=symbols`."
        is_exact = False
    elif appended_size(subject):
        how = "Link with `-s`, or strip it before the data is appended: strip would drop that too."
        is_exact = False
    else:
        how = f"Run `{subject.strip_tool} {FILE}`, or link with `-s`."
        if stray := _appended(subject):
            how += f" That also drops the {stray} B that follow the program's end."
    if saves > 0:
        yield Advice("strip", saves, "exact" if is_exact else "estimated", how)
