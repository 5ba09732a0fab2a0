"""Which of a repository's refs a git command can reveal, and whether it depends on paths.

A command that is not known here gets all refs. One that names a ref is found out by its look for
that ref's file.
"""

import re
from collections.abc import Collection, Sequence

# Flags for what is shown beside the commit and the tags in its history.
OWN_BRANCH, ALL_TAGS, ALL_REFS = 1, 2, 7

_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
_PLAIN = (
    *("", "archive", "cat-file", "check-attr", "check-ignore", "describe", "diff", "diff-files"),
    *("diff-index", "diff-tree", "hash-object", "log", "ls-files", "ls-tree", "merge-base"),
    *("rev-list", "rev-parse", "shortlog", "show", "status", "submodule", "symbolic-ref", "tag"),
    *("update-index", "version"),
)
_ALL_REFS = (
    r"--(all|branches|remotes|glob|decorate|source|batch|disambiguate)\b"
    r"|%[dD]|%\(decorate|@\{|^:/"
)
_HASH = r"(?:^|(?<=[ ^])|(?<=\.\.)|(?<=-g))[0-9a-fA-F]{4,64}(?=$|[ ^~:]|\.\.)"
_OF_REFS = (
    *("", "branch", "config", "for-each-ref", "merge-base", "name-rev", "remote", "show-ref"),
    *("symbolic-ref", "tag", "version"),
)
_OF_REVISIONS = ("cat-file", "log", "rev-list", "rev-parse", "shortlog", "show")
# An option that is not about paths, a number, or what is surely a revision or a range of them.
_NO_PATH = (
    r"(?s)(?!--$|-[LO]|--(show-(toplevel|prefix|cdup|super)|prefix|relative|stdin|path|absolute))-.*"
    r"|\d+|(\w[^:]*\.\.)?(HEAD|[0-9a-f]{7,64}|v?\d+(\.\d+)+)([~^][\w{}~^]*)?"
)
_ALL_TAGS = {"describe": r"--contains\b", "tag": r"(?!--points-at=?(HEAD)?$|HEAD$)"}
_OWN_BRANCH = r"--(abbrev-ref|symbolic|show-current|branch)\b"
_SHORT_STATUS = r"--porcelain|--short|-\w*[sz]"
# git is judged by its command line, and cargo reads HEAD only to learn that it is in a repository.
_ONLY_DISCOVER = ("git", "cargo")


def _split(argv: Sequence[str]) -> list[str]:
    """The command, and its own words."""
    words = list(argv[1:])
    while words and words[0].startswith("-"):
        del words[: 2 if words[0] in _WITH_VALUE else 1]
    return words or [""]


def refs_shown_by(argv: Sequence[str], heads: Collection[str]) -> int:
    """A hash, unless it is one of the `heads`, may name what only another ref leads to."""
    command, *options = _split(argv)
    hashes = re.findall(_HASH, " ".join(o for o in options if not o.startswith("-")))
    if not all(any(head.startswith(each.lower()) for head in heads) for each in hashes):
        return ALL_REFS
    if (command, options) == ("branch", ["--show-current"]):
        return OWN_BRANCH
    if command not in _PLAIN or any(re.search(_ALL_REFS, option) for option in options):
        return ALL_REFS
    if command in (*_OF_REVISIONS, "diff-tree") and "--stdin" in options:
        return ALL_REFS
    if command == "status":
        is_short = any(re.match(_SHORT_STATUS, option) for option in options)
        names_branch = any(re.match(r"--branch|-\w*b", option) for option in options)
        return 0 if is_short and not names_branch else ALL_REFS
    has_branch = command == "symbolic-ref" or any(re.match(_OWN_BRANCH, o) for o in options)
    has_tags = any(re.match(_ALL_TAGS.get(command, r"--tags\b"), o) for o in options or [""])
    return OWN_BRANCH * has_branch | ALL_TAGS * has_tags


def refs_read_by(program: str, names: Collection[str]) -> int:
    """For a program that itself reads or lists these paths of a .git folder.

    One that lists the branches, and reads no HEAD, is only passing by, as `find .` does.
    """
    if program.rpartition("/")[2] in _ONLY_DISCOVER:
        return 0
    if "HEAD" in names and ("refs/heads" in names or "refs/remotes" in names):
        return ALL_REFS
    return OWN_BRANCH * ("HEAD" in names) | ALL_TAGS * ("packed-refs" in names)


def depends_on_paths(argv: Sequence[str], *, changes_sources: bool) -> str:
    """The command, if it matters to its answer where in the work tree it runs.

    Otherwise git can take any folder for the top. It then misses the edited files, which is as
    dirty as finding them, but it cannot see what the build itself changes.
    """
    command, *options = _split(argv)
    if command == "describe":
        depends = changes_sources and any(o.startswith(("--dirty", "--broken")) for o in options)
    elif command in _OF_REVISIONS:
        options = options[:-1] if options[-1:] == ["--"] else options
        depends = not all(re.fullmatch(_NO_PATH, option) for option in options)
    else:
        depends = command not in _OF_REFS
    return f"git {command}" if depends else ""
