"""Says what today's program has taken away from a release, or changed. Additions pass."""

import math


def lost_values(released, today, path="$"):
    """Objects may gain keys. All else must be equal."""
    if isinstance(released, dict) and isinstance(today, dict):
        for name, value in released.items():
            if name in today:
                yield from lost_values(value, today[name], f"{path}.{name}")
            else:
                yield f"{path}.{name} is gone"
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for at, (old, new) in enumerate(zip(released, today, strict=True)):
            yield from lost_values(old, new, f"{path}[{at}]")
    elif released != today:
        yield f"{path} was {released!r}, and is {today!r}"


def lost_fields(released, today):
    """Both give, for each document, the JSON types that were met at each path."""
    for document, fields in released.items():
        for path, types in fields.items():
            met = today.get(document, {}).get(path)
            if met is None:
                # A list of words, such as the notes, is empty on one machine and not on another.
                if not (path.endswith("[]") and types == "string"):
                    yield f"{document}: {path} is gone"
            elif not _is_same_type(set(types.split()), set(met.split())):
                yield f"{document}: {path} was {types}, and is {met}"


def _is_same_type(old, new):
    """Which fields are sometimes null depends on the machine, and on the calls that were made."""
    if new == {"null"}:
        return "null" in old
    return old == {"null"} or new - {"null"} <= old


def lost_arguments(released, today):
    """Every call that was valid must be valid still, and have the same defaults."""
    for tool, arguments in released.items():
        if tool not in today:
            yield f"{tool} is gone"
            continue
        for path, old in arguments.items():
            new = today[tool].get(path)
            if new is None:
                yield f"{tool}: {path} is gone"
            elif not _accepts_all(old, new):
                yield f"{tool}: {path} was {old}, and is {new}"
        for path, new in today[tool].items():
            is_within_new = "." in path and path.rpartition(".")[0] not in arguments
            if new.get("required") and not (
                is_within_new or arguments.get(path, {}).get("required")
            ):
                yield f"{tool}: {path} has become required"


def _accepts_all(old, new):
    return (
        set(old.get("type", "").split()) <= set(new.get("type", "").split())
        and ("enum" not in new or ("enum" in old and set(old["enum"]) <= set(new["enum"])))
        and new.get("minimum", -math.inf) <= old.get("minimum", -math.inf)
        and new.get("maximum", math.inf) >= old.get("maximum", math.inf)
        and ("default" not in old or old["default"] == new.get("default"))
    )


def assert_none(losses):
    found = list(losses)
    assert not found, "\n".join(found)
