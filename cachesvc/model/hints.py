"""Fit a hint to its reader, who may lack a flag that it names.

A stage does not know which command or tool called it, and what it says is stored and read again
through others. So it names a flag only in one of three forms, and each front end takes out what
its caller cannot use:

    Admit it with --mount /sdk, or with `mounts` in the user's config.    the first way can go
    Mend that. --no-restore skips this step.                              the sentence can go
    Run `cachesvc gc --max-size SIZE`.                                    a whole command stays

tests/model/test_hints.py holds every string of the program to that.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

# The flags that a reader has. One maps to None if it is written as it is, or else to other words.
Offered = Mapping[str, str | None]

FIELDS = ("hint", "notes", "cure")
_OF_THE_BUILD = ("artifacts", "errors", "warnings", "steps")  # long, and none of cachesvc's advice
# Other short flags are a compiler's.
_FLAG = r"(?:--[a-z][a-z-]*|-[eot])(?![\w-])"
_FORMS = rf"\bwith `?({_FLAG}).*?, or (?:with )?|(?:^|(?<=\.) )`?({_FLAG}).*?\.(?= |$)"


def fitted(text: str, offered: Offered) -> str:
    def fit(found: re.Match[str]) -> str:
        first_way, sentence = found.groups()
        words = offered.get(first_way or sentence, "")
        if words is None:
            return found[0]
        return "" if sentence else f"with {words}, or with " if words else "with "

    if "--" not in text and "with -" not in text:  # a hit does not pay for compiling the pattern
        return text
    return re.sub(_FORMS, fit, text).removeprefix(" ")


def edits_in(data: Any, offered: Offered, field: str = "") -> Iterator[tuple[str, str]]:
    """Each line of a hint in some JSON that does not fit, and that line as it would."""
    if isinstance(data, dict):
        for name, value in data.items():
            if name not in _OF_THE_BUILD:
                yield from edits_in(value, offered, name)
    elif isinstance(data, list):
        for value in data:
            yield from edits_in(value, offered, field)
    elif field in FIELDS and isinstance(data, str):
        for line in data.splitlines():
            if (new := fitted(line, offered)) != line:
                yield line, new
