"""Take the user's registry settings and credentials out of a package manager's messages."""

import re
from collections.abc import Iterable, Mapping

_HIDDEN = "[hidden]"
_SHORTEST = 4
_URL = r"\b[a-z][a-z+]{0,30}://[^\s'\"<>]+"
# What follows "=", ": " or an XML tag, and the words of a .netrc.
_VALUE = r"""(?:=\s*["']?|:\s+["']?|>|\b(?:password|login|machine)\s+)([^\s"'<>]+)"""


def redacted(text: str, variables: Mapping[str, str], files: Iterable[bytes]) -> str:
    """Every configured value goes, as nobody can say which of them are secret."""
    values = set(variables.values())
    for data in files:
        values.update(re.findall(_VALUE, data.decode(errors="replace")))
    # A tool may name a URL's host, user or password by itself.
    for url in re.findall(_URL, " ".join(values)):
        values.update(re.split("[:@]", url.split("/")[2]))
    text = re.sub(_URL, _HIDDEN, text)
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= _SHORTEST and value not in ("true", "false"):
            text = text.replace(value, _HIDDEN)
    return text
