"""Take the flags that a command lacks out of the hints of its Answer."""

from collections.abc import Collection
from typing import Any

from cachesvc.cli.page import Answer, Log
from cachesvc.model import hints


def fitted(answer: Answer, flags: Collection[str]) -> Answer:
    """The data has every hint that the page shows, and says which text is one."""
    edits = dict(hints.edits_in(answer.data, dict.fromkeys(flags)))
    if not edits:
        return answer

    def edited(value: Any) -> Any:
        if isinstance(value, str):
            for old, new in edits.items():
                value = value.replace(old, new)
        elif isinstance(value, dict):
            value = {name: edited(item) for name, item in value.items()}
        elif isinstance(value, list | tuple) and not isinstance(value, Log):
            value = getattr(value, "_make", type(value))(map(edited, value))
        return value

    return answer._replace(data=edited(answer.data), page=map(edited, answer.page))
