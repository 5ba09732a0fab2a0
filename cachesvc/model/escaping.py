"""Users' text, made unable to command a terminal or to reorder a page."""

import re

# Controls, line separators, direction overrides, and the stand-ins for undecodable bytes.
_UNSAFE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_COLOUR = r"\x1b\[[0-9;:]{0,64}[mK]"


def one_line(text: str) -> str:
    """What a terminal would obey is spelled out instead, as in `\\x1b`."""
    return text if text.isprintable() else re.sub(rf"{_UNSAFE}|[\t\n]", _spell, text)


def log_lines(text: str) -> str:
    """Keeps tabs and line ends and drops colours. Text that is not empty ends with a newline."""
    text = re.sub(_COLOUR, "", text).replace("\r\n", "\n").replace("\r", "\n")
    text = re.sub(_UNSAFE, _spell, text)
    return text if not text or text.endswith("\n") else text + "\n"


def _spell(found: re.Match[str]) -> str:
    code = ord(found[0])
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(found[0])[1:-1]
