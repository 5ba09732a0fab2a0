"""How much of a repository's refs a git command can reveal.

0 is the commit and the tags, 1 the branch as well, and 2 all refs. A command that is not known here
gets the most. One that names a ref is found out by its look for that ref's file.
"""

import re
from collections.abc import Sequence

_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
_PLAIN = frozenset(
    {
        *(
            "",
            "archive",
            "cat-file",
            "check-attr",
            "check-ignore",
            "describe",
            "diff",
            "diff-files",
        ),
        *("diff-index", "diff-tree", "hash-object", "log", "ls-files", "ls-tree", "merge-base"),
        *(
            "rev-list",
            "rev-parse",
            "shortlog",
            "show",
            "status",
            "submodule",
            "symbolic-ref",
            "tag",
        ),
        *("update-index", "version"),
    }
)
_ALL_REFS = r"--(all|branches|remotes|glob|decorate|source)\b|%[dD]|%\(decorate|@\{"
_OWN_BRANCH = r"--(abbrev-ref|symbolic|show-current|branch)\b"
_SHORT_STATUS = r"--porcelain|--short|-\w*[sz]"
# These read HEAD only to learn that they are in a repository.
_ONLY_DISCOVER = ("git", "cargo")


def refs_shown_by(argv: Sequence[str]) -> int:
    words = list(argv[1:])
    while words and words[0].startswith("-"):
        del words[: 2 if words[0] in _WITH_VALUE else 1]
    command, *options = words or [""]
    if (command, options) == ("branch", ["--show-current"]):
        return 1
    if command not in _PLAIN or any(re.search(_ALL_REFS, option) for option in options):
        return 2
    if command == "status":
        is_short = any(re.match(_SHORT_STATUS, option) for option in options)
        return 0 if is_short and not any(re.match(r"--branch|-\w*b", o) for o in options) else 2
    return int(command == "symbolic-ref" or any(re.match(_OWN_BRANCH, o) for o in options))


def refs_read_by(program: str) -> int:
    """For a program that reads HEAD's file itself."""
    return int(program.rpartition("/")[2] not in _ONLY_DISCOVER)
