"""Images: what an engine knows of one, how it is unpacked, and how bubblewrap runs it."""

from cachesvc.model.units import format_size


class Refused(Exception):
    """The image cannot be unpacked. The argument says why, as a clause."""


def too_large(most_bytes: int) -> Refused:
    return Refused(f"it is larger than {format_size(most_bytes)}, half of `max_size`")
