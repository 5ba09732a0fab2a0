"""Turn the names of symbols into those of rows: demangled, with templates folded, or by package."""

import re
import threading
from collections.abc import Sequence
from contextlib import suppress

from multi_demangle import DemangleOptions, demangle_symbols  # type: ignore[import-untyped]

NO_PACKAGE = "[no package]"

# Itanium and old Rust, new Rust, MSVC, Swift. Older schemes would mistake C names for their own.
_MANGLED = ("_Z", "_R", "?", "$s", "$S")
_FULL = DemangleOptions(return_type=False, parameters=True)
_SHORT = DemangleOptions.name_only()
_BATCH = 4096  # names. A choice: the library copies each, and each batch waits for the GIL
# The demangler's own notation, and that of nm.
_SPECIAL = (
    (re.compile(r"\{vtable\((.*)\)\}"), r"vtable for \1"),
    (re.compile(r"\{vtt\((.*)\)\}"), r"VTT for \1"),
    (
        re.compile(r"\{virtual override thunk\(\{offset\([^}]*\}, (.*)\)\}"),
        r"non-virtual thunk to \1",
    ),
    (re.compile(r"\{virtual override thunk\(\{virtual [^}]*\}, (.*)\)\}"), r"virtual thunk to \1"),
)
_BRACKET = re.compile(r"\boperator ?(?:<=>|<<=?|>>=?|<=?|>=?|->\*?)|->|[<>]")
_DESCRIPTION = re.compile(r"(?:[\w-]+ ){1,4}?(?:for|to) |const ")  # as in "typeinfo name for "
_SCOPE = re.compile(r"(\w+|\(anonymous namespace\)|`anonymous namespace')(?:<>)?::")
_CLASS = re.compile(r"(\w+)(?:<>)?$")
_CRATE = re.compile(r"\b(\w+)::")
_GO_GENERATED = re.compile(r"type\.|go\.(?:itab\.|info\.|(?![\w.-]+/))")  # go.dev/x is a package
_GO_PACKAGE = re.compile(r"((?:[\w.~%+-]+/)*[\w~%+-]+)\.(?!\d|(?:cold|isra|part|constprop)\b)")


def symbols(names: Sequence[str]) -> list[str]:
    return _demangled(names, _FULL)


class Demangler:
    """Gives what `symbols` does, and can start early: the library works without the GIL."""

    def __init__(self) -> None:
        self._given: list[str] = []
        self._done: list[str] = []
        self._thread: threading.Thread | None = None

    def start(self, names: Sequence[str]) -> None:
        """`names` are the first of those that will be asked for."""
        if len(names) > _BATCH and not self._thread:
            self._given = list(names)
            with suppress(RuntimeError):  # no thread is to be had
                (thread := threading.Thread(target=self._work, daemon=True)).start()
                self._thread = thread

    def symbols(self, names: list[str]) -> list[str]:
        if self._thread:
            self._thread.join()
        given, done, self._given, self._done = self._given, self._done, [], []
        count = len(done)
        return done + symbols(names[count:]) if names[:count] == given[:count] else symbols(names)

    def _work(self) -> None:
        """What a failure leaves undone is tried again by `symbols`, which can raise it."""
        with suppress(Exception):
            for at in range(0, len(self._given), _BATCH):
                self._done += symbols(self._given[at : at + _BATCH])


def short(names: Sequence[str]) -> list[str]:
    """Without parameters."""
    return _demangled(names, _SHORT)


def templates(names: Sequence[str], has_go: bool) -> list[str]:
    """Drop the arguments and parameters of templates. Other symbols keep their names."""
    full = symbols(names)
    chosen = [index for index, name in enumerate(full) if "<" in name]
    for index, name in zip(chosen, short([names[i] for i in chosen]), strict=True):
        if "<>" in (text := folded(name)):
            full[index] = text
    return [_folded_go(name) for name in full] if has_go else full


def packages(names: Sequence[str], has_go: bool) -> list[str]:
    """Name each symbol's outermost namespace or class, its crate, or its Go package."""
    return [_package(name, has_go) for name in _demangled(names, _SHORT)]


def _demangled(names: Sequence[str], options: DemangleOptions) -> list[str]:
    found = list(names)
    chosen = [index for index, name in enumerate(found) if name.startswith(_MANGLED)]
    plain = demangle_symbols([found[index] for index in chosen], options)
    for index, name in zip(chosen, plain, strict=True):
        if name:
            found[index] = _as_nm(name) if name[0] == "{" else name
    return found


def _as_nm(name: str) -> str:
    for pattern, wording in _SPECIAL:
        if match := pattern.fullmatch(name):
            return match.expand(wording)
    return name


def folded(name: str) -> str:
    """Empty each list of template arguments. Rust's <Type as Trait> and <impl Trait> are none."""
    if "<" not in name:
        return name
    kept, at, depth = [], 0, 0
    for match in _BRACKET.finditer(name):
        mark, place = match[0], match.start()
        if mark == "<" and depth:
            depth += 1
        elif mark == "<" and _opens_arguments(name, place):
            kept.append(name[at : place + 1])
            depth = 1
        elif mark == ">" and depth:
            depth, at = depth - 1, place
    return "".join(kept) + (">" if depth else name[at:])


def _opens_arguments(name: str, place: int) -> bool:
    return place > 0 and name[place - 1] not in "<&(" and not name.startswith("impl ", place + 1)


def _folded_go(name: str) -> str:
    start, end = name.find("["), name.rfind("]")
    is_generic = 0 < start < end and name[start - 1].isalnum()
    return f"{name[:start]}[...]{name[end + 1 :]}" if is_generic else name


def _package(name: str, has_go: bool) -> str:
    if not name or name.startswith("["):
        return ""
    if has_go and "::" not in name and (match := _GO_PACKAGE.match(name)):
        return NO_PACKAGE if _GO_GENERATED.match(name) else match[1].replace("%2e", ".")
    if name.startswith("<"):
        match = _CRATE.search(name)
    elif not (match := _SCOPE.match(name)):
        name = folded(name)
        description = _DESCRIPTION.match(name)
        start = description.end() if description else 0
        match = _SCOPE.match(name, start) or (_CLASS.match(name, start) if description else None)
    return match[1] if match else NO_PACKAGE
