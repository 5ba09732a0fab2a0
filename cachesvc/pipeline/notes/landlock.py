"""Notes on how a build under Landlock went otherwise than it would in a container."""

from collections.abc import Collection, Mapping

from cachesvc.pipeline.notes.wording import some

_CURE = "Build where bubblewrap can start; `cachesvc doctor` says what that takes."
OTHER_FOLDER = (
    "The two builds ran in different folders, since Landlock ran at least one. That alone changes "
    "debug information, build ids and `__FILE__`. Verify in the sandbox and store that built it."
)


def of_refusals(refused: Collection[str], who: str = "The build") -> list[str]:
    if not refused:
        return []
    return [
        f"{who} tried to {' and to '.join(sorted(refused))}, which Landlock cannot allow. "
        f"If it needs that: {_CURE}"
    ]


def of_erasures(erasures: Mapping[str, str], checksummed: str) -> list[str]:
    """`erasures` is as collect gives it. `checksummed` names one that came after its checksum."""
    notes = []
    if padded := [path for path, how in erasures.items() if how == "padded"]:
        notes.append(
            f"Landlock cannot give a build its folder's real path, so in {some(padded, 3)} that "
            "path begins with many slashes. It leads to the same place."
        )
    wrong = [path for path, how in erasures.items() if how == "failed"]
    if wrong := wrong + ([checksummed] if checksummed else []):
        notes.append(
            f"Under Landlock the build ran in a folder of the store, and that shows in "
            f"{some(wrong, 3)}. Use a relative path there. Or: {_CURE}"
        )
    return notes
