"""What is worse about an artifact than any change in size, in the sentences that lead a report."""

from collections.abc import Iterator

from analyzers.inspection import Inspection
from cachesvc.pipeline.notes.wording import some

_PROTECTIONS = {
    "pie": "PIE",
    "nx": "NX",
    "partial_relro": "RELRO",
    "full_relro": "full RELRO",
    "stack_protector": "the stack protector",
    "fortify": "_FORTIFY_SOURCE",
    "ibt": "IBT",
    "shadow_stack": "the shadow stack",
    "bti": "BTI",
    "pac": "PAC",
    "aslr": "ASLR",
    "high_entropy_aslr": "high-entropy ASLR",
    "control_flow_guard": "Control Flow Guard",
    "hardened_runtime": "the hardened runtime",
    "signature": "its signature",
}
_SEEN_IN_IMPORTS = {"stack_protector", "fortify"}  # so a static program may have them unseen


def warnings(new: Inspection, old: Inspection | None) -> tuple[str, ...]:
    """`old` is that of the file which it is compared with, if that is a program too."""
    found = [*_lost_hardening(new, old), *_higher_floors(new, old)] if old else []
    if missing := [each.name for each in new.libraries if each.status == "missing"]:
        found.append(f"Missing {'libraries' if missing[1:] else 'library'}: {some(missing)}.")
    found += (
        f"{each.path} lacks the symbol version {some(each.lacks)}, so it does not load here."
        for each in new.libraries
        if each.lacks
    )
    return tuple(found)


def _lost_hardening(new: Inspection, old: Inspection) -> Iterator[str]:
    kept = set(new.hardening) | (set() if new.libraries else _SEEN_IN_IMPORTS)
    if "full_relro" in kept:
        kept.add("partial_relro")
    if lost := [_PROTECTIONS.get(name, name) for name in old.hardening if name not in kept]:
        yield f"Lost hardening: {', '.join(lost)}."


def _higher_floors(new: Inspection, old: Inspection) -> Iterator[str]:
    raised = []
    for name, version, arch in new.requires:
        alike = [each for each in old.requires if each.name == name]
        same = [each for each in alike if arch is None or each.arch in (None, arch)]
        before = min((each.version for each in same), key=_numbers, default="")
        # A slice that is new takes nothing from those who could run the file before.
        if (same or not alike) and _numbers(version) > _numbers(before):
            where = f" on {arch}" if arch else ""
            raised.append(f"{name} {version}{where} (was {before or 'not needed'})")
    if raised:
        yield f"Needs a newer system: {', '.join(raised)}."


def _numbers(version: str) -> list[int]:
    """11 and 11.0 are the same."""
    numbers = [int(part) for part in version.split(".") if part.isdecimal()]
    while numbers and not numbers[-1]:
        numbers.pop()
    return numbers
