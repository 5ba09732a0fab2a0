"""Commands as text and as steps. No shell ever runs them."""

import re
from collections.abc import Sequence

from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Steps

MAX_LENGTH = 100_000  # a choice, below the 128 KiB that Linux allows one argument
# No possessive repeats: before Python 3.11.5 they keep what a failed alternative consumed.
_LITERAL = r"""'[^']*'|\\\r\n|\\.|"(?P<quoted>(?:\\.|[^"\\])*)\""""
_WORD = rf"""(?P<word>(?:{_LITERAL}|\$\(|[^ \t\r\n'"\\|&;<>()])+)"""
_TOKEN = rf"(?P<skipped>\\\r?\n|#[^\n]*)|{_WORD}|&&|\|\||[^ \t\r]"
_ESCAPE = r"\\(?:\r?\n|(.))"
_EXPANSION = r"^~|`|\$[\w{(@*#?$!'-]"
_PLAIN = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-")
_SHELL_HINT = (
    "No shell runs the command; only && chains steps. "
    "Put this in a script or a Makefile rule of the project, and run that."
)
_BUILTIN_HINTS = {
    "cd": "Give the folder to the tool (make -C DIR, cmake --build DIR), or build from there.",
    "export": "Name variables with -e NAME=VALUE, or with `env` in cachesvc.toml.",
    "source": _SHELL_HINT,
    ".": _SHELL_HINT,
}


def parse(text: str) -> Steps:
    """Split into words as a shell would, and into steps at `&&`."""
    if len(text) > MAX_LENGTH:
        raise _refuse(f"The command is longer than {MAX_LENGTH:,} characters.", _SHELL_HINT)
    steps: list[list[str]] = [[]]
    line_ended = False
    for token in re.finditer(_TOKEN, text, re.DOTALL):
        if token["word"]:
            if steps[-1] and line_ended:
                raise _refuse("The command has several lines.", "Join its steps with &&.")
            steps[-1].append(_unquote(token["word"]))
            line_ended = False
        elif token[0] == "\n":
            line_ended = True
        elif token[0] == "&&":
            steps.append([])
        elif token[0] in "'\"\\":
            raise _refuse(f"The command has an unclosed {token[0]}.", "Close or escape it.")
        elif not token["skipped"]:
            raise _refuse(f"The command uses the shell operator {token[0]}.", _SHELL_HINT)
    return _checked(steps)


def from_words(words: Sequence[str]) -> Steps:
    """Steps from words that a shell has split. A lone word is a whole command, still quoted."""
    if len(words) == 1:
        return parse(words[0])
    steps: list[list[str]] = [[]]
    for word in words:
        if word == "&&":
            steps.append([])
        else:
            steps[-1].append(word)
    return _checked(steps) if words else ()


def show(steps: Steps) -> str:
    return " && ".join(" ".join(map(_quote, step)) for step in steps)


def _quote(word: str) -> str:
    """As `shlex.quote`, which every hit would have to import."""
    if word and _PLAIN.issuperset(word):
        return word
    return "'" + word.replace("'", "'\"'\"'") + "'"


def _unquote(word: str) -> str:
    if re.search(_EXPANSION, re.sub(_LITERAL, _expandable, word, flags=re.DOTALL)):
        raise _refuse(
            f"The command asks a shell to expand {word}.",
            "No shell runs it. Write the value, or use single quotes to pass the text as it is.",
        )
    return re.sub(_LITERAL, _literal, word, flags=re.DOTALL)


def _literal(found: re.Match[str]) -> str:
    if found["quoted"] is not None:
        return re.sub(r"\\(?:\r?\n|([$`\"\\]))", r"\1", found["quoted"])
    return re.sub(_ESCAPE, r"\1", found[0]) if found[0][0] == "\\" else found[0][1:-1]


def _expandable(found: re.Match[str]) -> str:
    """What a shell would still look at in a quoted or escaped piece."""
    if found[0][0] == "'":
        return "'"
    return re.sub(_ESCAPE, lambda escape: " " if escape[1] else "", found[0])


def _checked(steps: list[list[str]]) -> Steps:
    for step in steps:
        if not step or not step[0]:
            raise _refuse("The command has an empty step.", "Write it as: make && make check")
        if any("\0" in word for word in step):
            raise _refuse("The command holds a NUL character.", "Remove it.")
        if step[0] in _BUILTIN_HINTS:
            raise _refuse(f"`{step[0]}` works only in a shell.", _BUILTIN_HINTS[step[0]])
        if re.match(r"[A-Za-z_]\w*=", step[0]):
            raise _refuse(f"`{step[0]}` works only in a shell.", _BUILTIN_HINTS["export"])
    return tuple(tuple(step) for step in steps)


def _refuse(message: str, hint: str) -> CachesvcError:
    return CachesvcError("bad_command", message, field="command", hint=hint)
