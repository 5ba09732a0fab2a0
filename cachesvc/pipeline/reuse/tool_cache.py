"""Keep the cache of a tool that goes by content, such as go's, from one build to the next.

The tool hashes its packages' own files. The cache rests on all else that its cached programs saw,
such as a header that cgo includes from another folder, and is dropped when any of that changes.
"""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from functools import partial

import toolchains
from cachesvc.pipeline.context import Call, Context
from cachesvc.pipeline.execute.inputs import Inputs, inside_question, relative
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.lookup.checker import Checker, stamps_below
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.reuse.files import Files
from cachesvc.pipeline.reuse.invocations import Invocation
from cachesvc.sandbox.layout import make_folder
from cachesvc.sandbox.spec import TRACED, Mount
from cachesvc.sandbox.tracing.flags import CHANGES, READ
from cachesvc.sandbox.view import build_owner
from cachesvc.source.digest import digest_of, encode
from cachesvc.store import disk
from cachesvc.store.kept import caches
from cachesvc.store.kept.caches import CacheFolder


class HeldCache:
    """A claimed cache. It is dropped unless `keep` finds it fit."""

    def __init__(
        self, context: Context, plan: Plan, kind: toolchains.HashedCache, place: CacheFolder
    ) -> None:
        self._context, self._plan, self._kind, self._place = context, plan, kind, place
        saved = json.loads(place.load() or b"null")
        saved = saved if saved and saved[3:] == [self._stamps()] else None
        inside, outside, made, _ = saved or ({}, {}, {}, "")
        self._inside, self._outside = map(observations.from_json, (inside, outside))
        self._made: dict[str, str] = made  # the content of what builds had made at each path
        checker = Checker(context, plan)
        self.is_filled = bool(saved) and not (
            checker.changed_inside(self._inside) or checker.changed_outside(self._outside)
        )
        if not self.is_filled:
            self._inside, self._outside, self._made = {}, {}, {}
            disk.remove(place.contents)
            make_folder(place.contents, build_owner(plan.runs_in))
            for name, text in kind.seeds.items():
                with open(f"{place.contents}/{name}", "w") as file:
                    file.write(text)
                    os.fchmod(file.fileno(), 0o644)

    @property
    def mount(self) -> Mount:
        return Mount(self._place.contents, self._kind.folder, writable=True)

    @property
    def inputs(self) -> Inputs:
        return Inputs(frozenset(self._inside), self._outside, frozenset())

    def misled(self, commands: Sequence[Invocation], files: Files) -> bool:
        """Whether the build has made a file anew that the cache rests on, and differently."""
        if not any(command.role == "hasher" for command in commands):
            return False
        return any(files.content(path) != content for path, content in self._made.items())

    def keep(self, commands: Sequence[Invocation], files: Files, inputs: Inputs) -> None:
        """`commands` are those of a build that the cache has not misled."""
        unhashed = self._unhashed(commands, files)
        if unhashed is None:
            return
        checker = Checker(self._context, self._plan)
        for place, flags in unhashed.items():
            question = inside_question(self._plan.tree, relative(place) or "", flags)
            self._inside[question] = checker.inside(question)
            self._made[place] = files.content(place)
        both = map(observations.to_json, (self._inside, self._outside | inputs.outside))
        self._place.save(encode([*both, self._made, self._stamps()]))
        self._place.keep()

    def _stamps(self) -> str:
        return stamps_below(self._place.contents, ())

    def _unhashed(self, commands: Sequence[Invocation], files: Files) -> dict[str, int] | None:
        """What cached programs saw that the tool did not hash. None if it cannot be known now."""
        leaders: dict[
            Invocation | None, Invocation
        ] = {}  # the tool's child that each is, or is under
        within: set[Invocation | None] = set()
        opened, changed_at = set[str](), dict[str, int]()
        for command in commands:
            parent = command.parent
            if command.role == "hasher":
                opened.update(path for path, flags in command.flags.items() if flags & READ)
            elif parent in leaders:
                leaders[command] = leaders[parent]
            elif parent and parent.role == "hasher" and self._kind.reads_more(command.argv):
                leaders[command] = command
            if command.role == "hasher" or parent in within:
                within.add(command)
            for path, time in command.written.items():
                if command not in within or relative(path) is not None:
                    changed_at[path] = max(time, changed_at.get(path, 0))
        found: dict[str, int] = {}
        for command in (each for each in commands if each in leaders):
            for path, flags in command.flags.items():
                folder, _, name = path.rpartition("/")
                is_own = path in opened and folder == leaders[command].cwd
                text = partial(files.text, path)
                if flags & CHANGES or (is_own and self._kind.hashes(name, text)):
                    continue
                changed = changed_at.get(path, 0) if flags & READ else 0
                if changed and (changed > command.first[path] or not files.is_made(path)):
                    return None
                if relative(path) is not None:
                    found[path] = found.get(path, 0) | flags
        return found


@contextlib.contextmanager
def claim(context: Context, call: Call, plan: Plan) -> Iterator[HeldCache | None]:
    """None if the build has no such tool, or could not be traced."""
    action, kind = plan.action, plan.hashed_cache
    is_traced = plan.runs_in in TRACED and context.settings.trace
    if call.request.clean or kind is None or not is_traced:
        yield None
        return
    key: list[object] = [kind.folder, action.tools, action.environment, action.mounts, action.files]
    key += [action.place, plan.given.tools] if action.place or plan.given.tools.folders else []
    key += [action.image] if action.image else []
    key += [plan.steady] if plan.steady.folder else []
    with caches.claim(context.store, plan.project.identity, digest_of(encode(key))) as place:
        held = HeldCache(context, plan, kind, place)
        if call.lineage and held.is_filled:
            call.lineage.use_folder(place)
        yield held
        if call.lineage and place.kept:
            call.lineage.leave_in(place)
