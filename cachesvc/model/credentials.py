"""Recognise text that looks like a credential, so that it is neither built with nor logged."""

import re

_SHAPES = (
    r"cachesvc-(?:secret|token)-\w+",
    r"\b(?:gh[pousr]_|github_pat_|glpat-|npm_|pypi-|sk-|xox[abprs]-|AIza)[\w-]{20,}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\s\S]*",
    r"(?<=://)[^\s/:@]{0,200}:[^\s/@]{1,200}(?=@)",
    r"(?i:\bbearer\s)[\w.~+/=-]{16,}",
)
_NAME = (
    r"(?i:token|secret|passw(?:or)?d|passphrase|(?:api|access|private|secret)[_-]?key|credentials?)"
)
_SHORTEST = 8  # a choice, the usual least length of a password, so USE_TOKEN=1 is a setting


def is_credential(name: str, value: str) -> bool:
    is_named = re.search(rf"(?:^|_){_NAME}$", name) and len(value) >= _SHORTEST
    return bool(is_named or re.search("|".join(_SHAPES), value))


def without_credentials(text: str) -> str:
    text = re.sub("|".join(_SHAPES), "[hidden]", text)
    return re.sub(rf"""({_NAME}[=: ])(?:"[^"]*"|'[^']*'|\S+)""", r"\1[hidden]", text)
