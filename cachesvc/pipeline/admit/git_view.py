"""A `.git` for the workspace that is the same for every checkout of one commit.

Its files join the Tree, so a build rests on just those that git read. They are made so that nothing
but the answers shows: HEAD is detached and only tags are listed, until the build asks for more, and
the index has no times. The objects are the repository's own, read-only. They need no Observations,
since their names are their hashes. No hook, credential or other setting comes along.
"""

import json
import os
import re
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.plan import Given, Plan
from cachesvc.pipeline.resolve.environment import SOURCE_TIME
from cachesvc.sandbox.spec import Mount
from cachesvc.sandbox.view import within
from cachesvc.source import git
from cachesvc.source.digest import digest_of, encode, is_settled, name_for, stamp_of
from cachesvc.source.tree import FILE, FOLDER, Node
from cachesvc.store.asked import ALL_REFS, TAGS, Asked

if TYPE_CHECKING:
    from cachesvc.pipeline.resolve.refs import Repository

_OBJECTS = "/cachesvc/git"
# Those that change an answer, and name no program, path or address.
_SETTINGS = r"^core\.(abbrev|autocrlf|eol|filemode|symlinks|ignorecase)$"
_OF_BRANCHES = r"^(branch\..*\.(remote|merge)|remote\..*\.(url|fetch)|user\.(name|email))$"
_ASSUME_UNCHANGED, _LONGEST_NAME = 0x8000, 0xFFF  # in the flags of an entry: gitformat-index(5)
_MOST_ALTERNATES = 6  # git follows no deeper


def added(context: Context, plan: Plan, given: Given, paths: Sequence[str], asked: Asked) -> Given:
    overlay, copies, lent = dict(given.overlay), {}, list[Mount]()
    for path in paths:
        inner = path.removesuffix(".git").rstrip("/")
        if plan.scanned.folder(path) or not plan.scanned.folder(inner):
            continue  # `include` has brought the real one
        top = git.find_top(os.path.normpath(f"{plan.project.root}/{inner}"))
        own = top and context.origin.repository(top)
        if not (top and own) or (inner and top != f"{plan.project.root}/{inner}"):
            continue
        stores = list(_object_folders(context, own))
        shown = [f"{_OBJECTS}/{name_for(path)[:8]}-{n}" for n in range(len(stores))]
        nodes = {f"{plan.project.root}/{p}": plan.scanned.find(p) for p in asked.rewritten}
        sizes = {p[len(top) + 1 :]: n.size for p, n in nodes.items() if n and within(p, top)}
        files = _view(context, plan, top, asked.refs, shown, sizes) if stores else {}
        for name, (digest, size) in files.items():
            overlay[f"{path}/{name}"] = Node(FILE, digest, size)
            copies[f"{path}/{name}"] = context.store.blobs.path(digest)
        if files:
            overlay[f"{path}/refs"] = Node(FOLDER, "")
            lent += map(Mount, stores, shown)
    return given._replace(overlay=overlay, copies=copies, lent=tuple(lent))


def edited(context: Context, plan: Plan, top: str) -> frozenset[str]:
    """The tracked paths that differ from HEAD."""
    return frozenset(_remembered(context, plan, top, "edited", lambda r: [*_status(r)]) or ())


def names_a_ref(context: Context, plan: Plan, path: str) -> bool:
    """Whether the repository has the ref that git has looked for at this path of a view."""
    view = git.dot_git_of(path)
    top, name = git.find_top(os.path.dirname(f"{plan.project.root}/{view}")), path[len(view) + 1 :]
    if not (top and name.startswith(("refs/heads/", "refs/remotes/"))):
        return False
    return name in (_remembered(context, plan, top, "refs", lambda r: [*_refs(r)]) or ())


def _view(
    context: Context,
    plan: Plan,
    top: str,
    refs: int,
    objects: Sequence[str],
    watched: dict[str, int],
) -> dict[str, tuple[str, int]]:
    """The Digest and size of each file. Nothing if git cannot read the repository."""
    blobs = context.store.blobs

    def make(repository: "Repository") -> dict[str, tuple[str, int]]:
        files = _files(repository, context.origin.commit(top), refs, watched)
        files["objects/info/alternates"] = "".join(f"{each}\n" for each in objects).encode()
        return {name: (blobs.put(data), len(data)) for name, data in files.items()}

    def is_there(files: dict[str, tuple[str, int]]) -> bool:
        return all(os.path.exists(blobs.path(digest)) for digest, _ in files.values())

    return _remembered(context, plan, top, f"view {refs} {objects} {watched}", make, is_there) or {}


def _files(
    repository: "Repository", commit: str | None, refs: int, watched: dict[str, int]
) -> dict[str, bytes]:
    """With a `commit`, as a clean checkout of that one has them."""
    named = _refs(repository)
    branch = "" if commit else repository.git("symbolic-ref", "-q", "HEAD", may_fail=True).strip()
    head = commit or repository.git("rev-parse", "-q", "--verify", "HEAD", may_fail=True).strip()
    kept = {
        name: line
        for name, line in named.items()
        if name.startswith("refs/tags/") or refs == ALL_REFS or (refs != TAGS and name == branch)
    }
    hash_name = repository.git("rev-parse", "--show-object-format").strip()
    is_detached = head and (refs == TAGS or not branch)
    texts = {
        "HEAD": f"{head}\n" if is_detached else f"ref: {branch}\n",
        "packed-refs": "".join(f"{kept[name]} {name}\n" for name in sorted(kept)),
        "config": _config(repository, hash_name, refs),
    }
    if branch in kept:  # for what reads HEAD's file with no git
        texts[branch] = f"{head}\n"
    if watched:
        texts["config"] += "[core]\ncheckStat = minimal\ntrustctime = false\n"
    if refs == ALL_REFS:
        rows = repository.git("for-each-ref", "--format=%(refname) %(symref)", "refs/remotes")
        texts |= {name: f"ref: {to}\n" for name, to in re.findall(r"(?m)^(\S+) (\S+)$", rows)}
    files = {name: os.fsencode(text) for name, text in texts.items()}
    for name, line in (
        ("shallow", rb"(?m)^[0-9a-f]{40,64}\n"),
        ("info/exclude", rb"(?m)^[^#\n].*\n?"),
    ):
        place = f"{git.common_folder(repository.top)}/{name}"
        if os.path.isfile(place) and os.path.realpath(place) == place:
            with open(place, "rb") as file:
                files |= {name: text} if (text := b"".join(re.findall(line, file.read()))) else {}
    return files | {"index": _index(repository, commit, hash_name, watched)}


def _refs(repository: "Repository") -> dict[str, str]:
    wanted = "refs/heads", "refs/remotes", "refs/tags"
    rows = repository.git("for-each-ref", "--format=%(refname) %(objectname)", *wanted)
    return dict(row.split(" ") for row in rows.split("\n") if row)


def _config(repository: "Repository", hash_name: str, refs: int) -> str:
    lines = ["[core]", "repositoryformatversion = 1", "[extensions]", f"objectformat = {hash_name}"]
    lines = lines if hash_name != "sha1" else []
    pattern = f"{_SETTINGS}|{_OF_BRANCHES}" if refs == ALL_REFS else _SETTINGS
    rows = repository.git("config", "-z", "--get-regexp", pattern, may_fail=True).split("\0")
    for key, value in sorted(dict(row.partition("\n")[::2] for row in rows if row).items()):
        section, _, rest = key.partition(".")
        middle, _, name = rest.rpartition(".")
        value = re.sub(r"(?<=://)[^/]*@|\?.*", "", value)  # a password or a token
        if (key, value) not in (("core.filemode", "true"), ("core.symlinks", "true")):
            title = f"[{section} {_quoted(middle)}]" if middle else f"[{section}]"
            lines += title, f"{name} = {_quoted(value or 'true')}"
    return "".join(f"{line}\n" for line in lines)


def _quoted(text: str) -> str:
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n"))


def _status(repository: "Repository") -> dict[str, bool]:
    """The paths that differ from HEAD, each with whether it differs from the index too."""
    repository.run_no_filters()
    nested = "untracked" if repository.is_trusted else "dirty"  # it would read their settings
    options = "-z", "--no-renames", "--untracked-files=no", f"--ignore-submodules={nested}"
    rows = repository.git("--no-optional-locks", "status", "--porcelain", *options).split("\0")
    return {row[3:]: row[1] != " " for row in rows if row}


def _index(
    repository: "Repository", commit: str | None, hash_name: str, watched: dict[str, int]
) -> bytes:
    """What is unchanged is marked as such, so git reads only the edited files.

    `watched` has the sizes of those that the build itself changes. They are dated as the index is,
    which has git compare their bytes.
    """
    import hashlib

    if commit:
        listed, status = repository.git("ls-tree", "-rz", "--full-tree", commit), {}
    else:
        listed, status = repository.git("ls-files", "--stage", "-z"), _status(repository)
    entries = []
    for row in filter(None, listed.split("\0")):
        fields, _, path = row.partition("\t")
        mode, first, second = fields.split()
        name, stage = (second, 0) if commit else (first, int(second))
        raw = os.fsencode(path)
        flags = min(len(raw), _LONGEST_NAME) | stage << 12
        is_edited, size = status.get(path), watched.get(path)
        flags |= 0 if is_edited or size is not None else _ASSUME_UNCHANGED
        moment, size = (0, 0) if is_edited or size is None else (SOURCE_TIME, size & 0xFFFFFFFF)
        entry = struct.pack(">8xI12xI8xI", moment, int(mode, 8), size) + bytes.fromhex(name)
        entry += flags.to_bytes(2) + raw
        entries.append(entry + bytes(8 - len(entry) % 8))
    data = struct.pack(">4sII", b"DIRC", 2, len(entries)) + b"".join(entries)
    return data + hashlib.new(hash_name, data).digest()


def _object_folders(context: Context, top: str) -> Iterator[str]:
    """A checkout can point anywhere, so for an agent only to a repository that points back."""
    own, is_trusted = os.path.realpath(git.git_folder(top)), context.rights.trusts_git_config
    if not (is_trusted or _is_own(top, own)):
        return
    folders = [f"{git.common_folder(top)}/objects"]
    for folder in folders:
        is_sound = os.path.isdir(f"{folder}/pack") and (is_trusted or not os.path.islink(folder))
        if is_sound and len(folders) <= _MOST_ALTERNATES:
            yield os.path.realpath(folder)
            if is_trusted and os.path.isfile(listed := f"{folder}/info/alternates"):
                with open(listed, errors="surrogateescape") as file:
                    folders += (os.path.join(folder, line.strip()) for line in file if line.strip())


def _is_own(top: str, folder: str) -> bool:
    common = git.common_folder(top)
    if folder == f"{top}/.git":
        return common == folder
    if (
        os.path.isfile(f"{folder}/gitdir")
        and folder == f"{common}/worktrees/{os.path.basename(folder)}"
    ):
        with open(f"{folder}/gitdir", errors="surrogateescape") as file:
            back = os.path.join(folder, file.readline(4096).strip())
        return not within(folder, top) and os.path.realpath(back) == f"{top}/.git"
    outer = git.find_top(os.path.dirname(top))
    if outer is None or common != folder:
        return False
    around = os.path.realpath(git.git_folder(outer))
    return within(folder, f"{around}/modules") and _is_own(outer, around)


def _remembered(
    context: Context,
    plan: Plan,
    top: str,
    what: str,
    ask: Callable[["Repository"], Any],
    is_usable: Callable[[Any], bool] = lambda _: True,
) -> Any:
    """git runs only if its files or the sources have changed. None if it fails."""
    own, moment = context.origin.repository(top) or top, time.time_ns()
    stamps = list(_stamps(own))
    # With tracked files outside the Tree, only git can tell whether they changed.
    is_covered = within(top, plan.project.root) and not plan.project.exclude
    state = digest_of(b"".join(stamps) + encode([plan.scanned.digest, context.origin.commit(top)]))
    subject = f"{own}\0{what}\0{context.rights.trusts_git_config}"
    known, _, text = (context.stamps.recall("gitview", subject) or b"").partition(b"\n")
    if is_covered and known == state.encode() and is_usable(answer := json.loads(text)):
        return answer
    from cachesvc.pipeline.resolve.refs import Repository

    try:
        answer = ask(Repository(context, own))
    except CachesvcError:
        return None
    if all(is_settled(stamp, moment) for stamp in stamps):
        context.stamps.learn("gitview", subject, b"", state.encode() + b"\n" + encode(answer))
    return answer


def _stamps(top: str) -> Iterator[bytes]:
    """git replaces a ref by a rename, which dates its folder."""
    own, common = git.git_folder(top), git.common_folder(top)
    paths = [f"{own}/{name}" for name in ("HEAD", "index", "config.worktree", "reftable")]
    paths += (f"{common}/{name}" for name in ("packed-refs", "config", "shallow", "reftable"))
    paths.append(f"{common}/info/exclude")
    paths += (folder for folder, _, _ in os.walk(f"{common}/refs"))
    for path in paths:
        if os.path.exists(path):
            yield stamp_of(os.stat(path))
