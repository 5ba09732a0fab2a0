"""A `.git` for the workspace that is the same for every checkout of one commit.

Its files join the Tree, so a build rests on just those that git read. They are made so that nothing
but the answers shows: HEAD is detached and only the tags in its history are listed, until the build
asks for more, and the index has no times. No hook, credential or other setting comes along.

The objects are lent read-only, and need no Observations, since their names are their hashes. The
user's own build has all of them, and any other only those that its view leads to. The two still
share Entries, since a command that could tell them apart counts as asking for all refs, and from
there on their views differ.
"""

import os
import re
import struct
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from cachesvc.pipeline.admit import git_answers
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.plan import GitView, Given, Plan, Scanned
from cachesvc.pipeline.resolve.environment import SOURCE_TIME
from cachesvc.sandbox.spec import Mount
from cachesvc.sandbox.view import within
from cachesvc.source import git
from cachesvc.source.digest import digest_of, name_for
from cachesvc.source.tree import FILE, FOLDER, Node
from cachesvc.store.asked import Asked
from toolchains.git_commands import ALL_REFS, ALL_TAGS, OWN_BRANCH

if TYPE_CHECKING:
    from cachesvc.pipeline.resolve.repository import Repository

_OBJECTS = "/cachesvc/git"
# Those that change an answer, and name no program, path or address.
_SETTINGS = r"^core\.(autocrlf|eol|filemode|symlinks|ignorecase)$"
_OF_REMOTES = r"|^(remote\..*\.(url|fetch)|submodule\.(.*\.url|.*active)|user\.(name|email))$"
_OF_BRANCHES = r"|^branch\..*\.(remote|merge)$"
# In the flags of an entry, and in the extended ones: gitformat-index(5)
_ASSUME_UNCHANGED, _EXTENDED, _LONGEST_NAME, _SKIP_WORK_TREE = 0x8000, 0x4000, 0xFFF, 0x4000
_LARGEST_SIZE = 0xFFFFFFFF  # of a file in the index
_GITLINK = "160000"
_SHORTEST_HASH = 4  # git abbreviates no further


class _Shape(NamedTuple):
    """What decides a view, beside the repository."""

    refs: int
    has_others: bool  # refs beyond its own history, if `refs` asks for them
    objects: Sequence[str]  # where the container shows them
    watched: dict[str, int]  # the sizes of the files that the build itself changes
    above: str  # the work tree's path in the container, if that is above the workspace
    prefix: str  # and then the way from there to the workspace


class _Entry(NamedTuple):
    """Of the index."""

    path: str
    mode: str
    name: str
    stage: int


def added(
    context: Context,
    plan: Plan | Scanned,
    given: Given,
    paths: Sequence[str],
    asked: Asked,
    place: str,
    *,
    has_all: bool,
) -> Given:
    """`place` is the checkout's path, if the build runs there. `has_all` lends every object."""
    overlay, copies, lent, views = dict(given.overlay), {}, list[Mount](), list[GitView]()
    root, rights = plan.project.root, context.rights
    for path in paths:
        inner = path.removesuffix(".git").rstrip("/")
        if plan.scanned.folder(path) or not plan.scanned.folder(inner):
            continue  # `include` has brought the real one
        top = git.find_top(os.path.normpath(f"{root}/{inner}"))
        own = top and context.origin.repository(top)
        if not (top and own) or (inner and top != f"{root}/{inner}"):
            continue
        if not (stores := list(git_answers.object_folders(context, own))):
            continue
        mark = name_for(path)[:8] + ("-all" if has_all and asked.refs == ALL_REFS else "")
        shown = [f"{_OBJECTS}/{mark}-{n}" for n in range(len(stores) if has_all else 1)]
        nodes = {f"{root}/{p}": plan.scanned.find(p) for p in asked.rewritten}
        sizes = {p[len(top) + 1 :]: n.size for p, n in nodes.items() if n and within(p, top)}
        prefix = root[len(top) + 1 :] if place else ""
        above = place.removesuffix(f"/{prefix}") if prefix else ""
        shape = _Shape(asked.refs, rights.sees_branches, shown, sizes, above, prefix)
        if not (made := _view(context, plan, top, shape)):
            continue
        files, head, tips = made
        for name, (digest, size) in files.items():
            overlay[f"{path}/{name}"] = Node(FILE, digest, size)
            copies[f"{path}/{name}"] = context.store.blobs.path(digest)
        # A Step rests on the first name that is missing, and that must be the ref's own.
        overlay |= {f"{path}/refs/{k}": Node(FOLDER, "") for k in ("heads", "remotes", "tags")}
        views.append(GitView(own, head, shown[0], "" if has_all else tips, above))
        lent += map(Mount, stores, shown) if has_all else ()
    return given._replace(overlay=overlay, copies=copies, lent=tuple(lent), views=tuple(views))


def _view(context: Context, plan: Plan | Scanned, top: str, shape: _Shape) -> Any:
    """The Digest and size of each file, HEAD, and the Digest of its tips. None if git fails."""
    blobs = context.store.blobs

    def make(repository: "Repository") -> tuple[Mapping[str, tuple[str, int]], str, str]:
        files, head, tips = _files(context, repository, top, shape)
        stored = {name: (blobs.put(data), len(data)) for name, data in files.items()}
        return stored, head, blobs.put(tips.encode())

    def is_there(made: Any) -> bool:
        digests = made[2], *(digest for digest, _ in made[0].values())
        return all(os.path.exists(blobs.path(digest)) for digest in digests)

    return git_answers.remembered(context, plan, top, f"view {shape}", make, is_there)


def _files(
    context: Context, repository: "Repository", top: str, shape: _Shape
) -> tuple[dict[str, bytes], str, str]:
    """For a ref, as a clean checkout of it has them. Also gives HEAD and the tips."""
    named, refs = git_answers.refs_of(repository), shape.refs
    common = git.common_folder(repository.top)
    if commit := context.origin.commit(top):
        branch = context.origin.branch(top)
        named |= {branch: commit} if branch else {}
    else:
        branch = repository.git("symbolic-ref", "-q", "HEAD", may_fail=True).strip()
    head = commit or named.get(branch) or git_answers.head_of(repository)
    hash_name = {40: "sha1", 64: "sha256"}.get(len(head))
    hash_name = hash_name or repository.git("rev-parse", "--show-object-format").strip()
    has_every_ref = refs == ALL_REFS and shape.has_others
    tags = {name: line for name, line in named.items() if git_answers.is_tag(name)}
    branches = {
        name: line
        for name, line in named.items()
        if name not in tags and (has_every_ref or (refs & OWN_BRANCH and name == branch))
    }
    if not (refs & ALL_TAGS and shape.has_others):
        own = git_answers.own_tags(context, repository, head, named)
        tags = {name: line for name, line in tags.items() if name in own}
    is_detached = head and not (refs & OWN_BRANCH and branch)
    texts = {
        "HEAD": f"{head}\n" if is_detached else f"ref: {branch}\n",
        "packed-refs": "".join(f"{to} {name}\n" for name, to in sorted((tags | branches).items())),
        "config": _config(repository, head, hash_name, shape),
        "objects/info/alternates": "".join(f"{each}\n" for each in shape.objects),
    }
    texts |= {name: f"{to}\n" for name, to in branches.items()}  # for what reads them with no git
    texts |= dict.fromkeys(_nearest_hash(repository, head), "")
    if has_every_ref:
        rows = repository.git("for-each-ref", "--format=%(refname) %(symref)", "refs/remotes")
        texts |= {name: f"ref: {to}\n" for name, to in re.findall(r"(?m)^(\S+) (\S+)$", rows)}
    if shallow := git.shallow_commits(common):
        texts["shallow"] = shallow
    files = {name: os.fsencode(text) for name, text in texts.items()}
    if os.path.isfile(place := f"{common}/info/exclude") and os.path.realpath(place) == place:
        patterns = b"".join(re.findall(rb"(?m)^[^#\n].*\n?", git.read_patterns(place)))
        files |= {"info/exclude": patterns} if patterns else {}
    entries = _entries(repository, commit)
    status = {} if commit else git_answers.status_of(repository)
    files["index"] = _index(entries, status, hash_name, shape)
    staged = (each.name for each in entries if each.path in status and each.mode != _GITLINK)
    tips = " ".join(tags.values()) + "\n" + " ".join((head, *branches.values(), *staged))
    if refs == ALL_REFS:  # an object that is asked for by its hash may come or go with any ref
        files["objects/info/alternates"] += f"# {digest_of(tips.encode())}\n".encode()
    return files, head, tips


def _nearest_hash(repository: "Repository", head: str) -> list[str]:
    """An empty object whose name starts like HEAD's, as far as any of the repository's does.

    git lists it to abbreviate HEAD. So that has the user's length whichever objects are lent, and
    the build rests on it.
    """
    short = head and repository.git("rev-parse", f"--short={_SHORTEST_HASH}", head).strip()
    if len(short) <= _SHORTEST_HASH:
        return []
    name = f"{short[:-1]}{int(short[-1] == '0')}".ljust(len(head), "0")
    return [f"objects/{name[:2]}/{name[2:]}"]


def _config(repository: "Repository", head: str, hash_name: str, shape: _Shape) -> str:
    lines = ["[core]", "repositoryformatversion = 1", "[extensions]", f"objectformat = {hash_name}"]
    # git heeds `worktree` only beside a version.
    lines = lines if hash_name != "sha1" else ["[core]", "repositoryformatversion = 0"]
    pattern = _SETTINGS + (_OF_REMOTES + _OF_BRANCHES * shape.has_others) * (shape.refs == ALL_REFS)
    rows = repository.git("config", "-z", "--get-regexp", pattern, may_fail=True).split("\0")
    settings = dict(row.partition("\n")[::2] for row in rows if row)
    for key, value in sorted(settings.items()):
        section, _, rest = key.partition(".")
        middle, _, name = rest.rpartition(".")
        value = re.sub(r"(?<=://)[^/]*@|\?.*", "", value)  # a password or a token
        if (key, value) not in (("core.filemode", "true"), ("core.symlinks", "true")):
            title = f"[{section} {_quoted(middle)}]" if middle else f"[{section}]"
            lines += title, f"{name} = {_quoted(value or 'true')}"
    lines.append("[core]")
    if head:  # by default the length follows from the number of packed objects
        lines.append(f"abbrev = {len(repository.git('rev-parse', '--short', '0' * len(head))) - 1}")
    if shape.watched:
        lines += "checkStat = minimal", "trustctime = false"
    if shape.above:
        lines.append("worktree = .." + "/.." * len(shape.prefix.split("/")))
    # A replayed Step does not show what it asked for, so it must not fit a view with less.
    lines.append(f"# refs: {shape.refs}")
    return "".join(f"{line}\n" for line in lines)


def _quoted(text: str) -> str:
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n"))


def _entries(repository: "Repository", commit: str | None) -> list[_Entry]:
    listing = ("ls-tree", "-rz", "--full-tree", commit) if commit else ("ls-files", "--stage", "-z")
    entries = []
    for row in filter(None, repository.git(*listing).split("\0")):
        fields, _, path = row.partition("\t")
        mode, first, second = fields.split()
        entries.append(_Entry(path, mode, *((second, 0) if commit else (first, int(second)))))
    return entries


def _index(entries: list[_Entry], status: dict[str, bool], hash_name: str, shape: _Shape) -> bytes:
    """What is unchanged is marked as such, and what is edited has another size than any source.

    So git reads a file only to show its changes, and takes no other file of its name for it. The
    watched ones are dated as the index is, which has git compare their bytes. Those beyond the
    workspace are marked as in a sparse checkout, so git takes a .gitignore from its objects.
    """
    import hashlib

    rows, inside = [], shape.prefix and f"{shape.prefix}/"
    for path, mode, name, stage in entries:
        raw = os.fsencode(path)
        flags = min(len(raw), _LONGEST_NAME) | stage << 12
        is_edited, size = status.get(path), shape.watched.get(path)
        flags |= 0 if is_edited or size is not None else _ASSUME_UNCHANGED
        if size is None:
            moment, size = 0, _LARGEST_SIZE if is_edited else 0
        else:
            moment, size = (0, 0) if is_edited else (SOURCE_TIME, size & _LARGEST_SIZE)
        row = struct.pack(">8xI12xI8xI", moment, int(mode, 8), size) + bytes.fromhex(name)
        if is_edited or path.startswith(inside):
            row += flags.to_bytes(2) + raw
        else:
            row += struct.pack(">HH", flags | _EXTENDED, _SKIP_WORK_TREE) + raw
        rows.append(row + bytes(8 - len(row) % 8))
    data = struct.pack(">4sII", b"DIRC", 3 if inside else 2, len(rows)) + b"".join(rows)
    return data + hashlib.new(hash_name, data).digest()
