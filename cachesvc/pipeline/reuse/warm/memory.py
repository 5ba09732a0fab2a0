"""What the builds in one workspace have shown of how its files come about."""

from collections.abc import Callable
from typing import Any, NamedTuple

import toolchains
from cachesvc.pipeline.reuse import StartEmpty
from cachesvc.pipeline.reuse.files import Files
from cachesvc.pipeline.reuse.invocations import BUILD_TOOLS, Invocation
from cachesvc.sandbox.tracing.flags import LIST, MISSING, MODIFY, READ, WRITE

# These look at a file for its existence or its time. Any other program may want its size.
_BLIND_TO_SIZE = (*BUILD_TOOLS, "configure", "shell", "chore")


class Plain(NamedTuple):
    step: int
    reads: list[str]
    writes: list[str]


class Creation(NamedTuple):
    """The last change to a made path."""

    time: int
    writer: str


class Memory(NamedTuple):
    """Times are on the line of the first build, which is the order of a clean one."""

    plain: dict[str, Plain]  # by the Invocation's name
    starts: dict[str, int]  # of every Invocation known
    creations: dict[str, Creation]
    opaque: dict[str, str]  # paths that matter to something that is not plain, and its title
    contents: dict[str, str]  # of the files that recipes made by other means than plain Invocations
    tolerated: set[str]  # Invocations that fail in a build that passes
    makefiles: set[str]
    must_run: set[str]  # plain Invocations that were undone or failed, and must run again
    deleted: set[str]  # their outputs, which must come back
    complete: bool = False  # a build has passed, so no Invocation is unknown
    clock: int = 0

    @staticmethod
    def blank() -> "Memory":
        return Memory({}, {}, {}, {}, {}, set(), set(), set(), set())

    def to_json(self) -> list[Any]:
        return [list(field) if isinstance(field, set) else field for field in self]

    @staticmethod
    def from_json(data: list[Any]) -> "Memory":
        memory = Memory(*(set(field) if isinstance(field, list) else field for field in data))  # type: ignore[arg-type]
        return memory._replace(
            plain={name: Plain(*fields) for name, fields in memory.plain.items()},
            creations={path: Creation(*fields) for path, fields in memory.creations.items()},
        )


def learn(memory: Memory, commands: list[Invocation], passed: bool, files: Files) -> Memory:
    """Add a build to the Memory, in place. Raises StartEmpty if its failure is not understood."""
    known, ran, exists = set(memory.starts), set[str](), files.exists
    creations: dict[str, Creation] = {}
    for command in commands:
        if command.name not in known:
            start = memory.clock + command.start
            memory.starts[command.name] = min(start, memory.starts.get(command.name, start))
        for path, time in command.written.items():
            is_new = path not in memory.creations or command.name not in known
            if is_new and exists(path):
                creation = Creation(memory.clock + time, command.name)
                creations[path] = max(creation, creations.get(path, creation))
        if command.plain:
            _learn_plain(memory, command, exists, replace=command.name not in ran)
            ran.add(command.name)
        else:
            _learn_opaque(memory, command, files)
    memory.creations.update(creations)
    scripted = {
        path
        for command in commands
        if not command.plain and (command.in_recipe or command.role == "make")
        for path, flags in command.flags.items()
        if flags & (WRITE | MODIFY) and files.is_made(path) and not toolchains.is_bookkeeping(path)
    }
    memory.contents.update((path, files.content(path)) for path in scripted - {*memory.contents})
    failed = {command.name for command in commands if command.plain and command.failed}
    if passed:
        memory.tolerated.update(command.name for command in commands if command.failed)
    else:
        _require_compile_errors(memory, commands)
        _require_no_aftermath(commands)
    latest = max((max(each.written.values(), default=each.start) for each in commands), default=0)
    return memory._replace(
        must_run=(memory.must_run - ran) | failed,
        deleted={path for path in memory.deleted if not exists(path)},
        complete=memory.complete or passed,
        clock=memory.clock + latest + 1,
    )


def _learn_plain(
    memory: Memory, command: Invocation, exists: Callable[[str], bool], *, replace: bool
) -> None:
    reads = {
        path
        for path, flags in command.flags.items()
        if flags & ~(MISSING | LIST) and not flags & WRITE and exists(path)
    }
    writes = command.products(exists)
    # A compile that fails stops early, so it shows only some of what it depends on.
    if (old := memory.plain.get(command.name)) and (command.failed or not replace):
        reads, writes = reads.union(old.reads), writes.union(old.writes)
    step = min(command.step, old.step) if old else command.step
    memory.plain[command.name] = Plain(step, list(reads), list(writes))


def _learn_opaque(memory: Memory, command: Invocation, files: Files) -> None:
    keeps_books = command.role in (*BUILD_TOOLS, "mover", "configure")
    is_blind = command.role in _BLIND_TO_SIZE and not (
        command.role == "configure"
        and any(
            flags & READ and files.is_source(path) and toolchains.asks_sizes(path, files.text)
            for path, flags in command.flags.items()
        )
    )
    telling = READ | WRITE | MODIFY if is_blind else ~(MISSING | LIST)
    for path, flags in command.flags.items():
        if flags & telling and not (keeps_books and toolchains.is_bookkeeping(path)):
            memory.opaque.setdefault(path, command.title)
            if command.role == "make" and flags & READ:
                memory.makefiles.add(path)


def _require_compile_errors(memory: Memory, commands: list[Invocation]) -> None:
    """Any other failing recipe may leave half a file, which the next run would take as done."""
    explained = set()
    for command in commands:
        above: Invocation | None = command if command.plain and command.failed else None
        while above:
            explained.add(above)
            above = above.parent
    for command in commands:
        is_recipe = command.parent is None or command.parent.role in BUILD_TOOLS
        is_excused = command in explained or command.name in memory.tolerated
        if is_recipe and command.failed and not is_excused:
            raise StartEmpty(f"{command.title} failed, and not by a compile error")
    if not explained:
        raise StartEmpty("the build failed, and not by a compile error")


def _require_no_aftermath(commands: list[Invocation]) -> None:
    """What a recipe does because a compile failed would outlast the fix."""
    failures: dict[
        Invocation, int
    ] = {}  # for each Invocation around a failed compile, when that began
    for command in commands:
        above = command.parent if command.plain and command.failed else None
        while above:
            failures.setdefault(above, command.start)
            above = above.parent
    for command in commands:
        changes = [t for p, t in command.written.items() if not toolchains.is_bookkeeping(p)]
        above = command if changes and not (command.plain and command.failed) else None
        while above and above not in failures:
            above = above.parent
        # A build tool goes on only with the recipes that it would have run anyway.
        if above and above.role not in BUILD_TOOLS and max(changes) > failures[above]:
            raise StartEmpty(f"{command.title} went on after a compile error")
