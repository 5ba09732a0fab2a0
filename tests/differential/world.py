"""Two checkouts of a Subject, a mounted folder and a store, with a check of every answer."""

import contextlib
import json
import os
import shlex
from unittest import mock

from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Request
from cachesvc.model.result import as_json
from cachesvc.service import Service
from cachesvc.source import watch
from tests.differential.reference import Inputs, build_natively, contents
from tests.differential.subject import File, Folder, Message, chain
from tests.workbench import Project, Workbench

_TIMEOUT = 300  # seconds. Far above any of these builds, so that a hang is a wrong answer
_DETECTED = "the detected command"


class WrongAnswer(AssertionError):
    turns = ()  # those that led to it
    folder = None  # where its World is kept


class Checkout(Folder):
    def __init__(self, project, mount):
        super().__init__(project.path, mount)
        self.project = project
        # The command that placed each output. None once the user has changed it.
        self.placed = {}


@contextlib.contextmanager
def opened(subject, path, counts):
    bench = Workbench(path)
    bench.config.write_text(subject.config)
    bench.env |= {"PATH": subject.path(), **subject.engine_variables}
    with (
        mock.patch.dict(os.environ, bench.env, clear=True),
        mock.patch.object(watch, "MIN_FILES", 0),
        contextlib.closing(Service.open(resident=True)) as server,
    ):
        yield World(subject, bench, server, counts)


class World:
    def __init__(self, subject, bench, server, counts):
        self.subject, self.server, self._scratch = subject, server, bench.path
        self.store = bench.store
        self.mount = Folder(bench.path / "mounted")
        self.checkout = Checkout(bench.project({}), self.mount.path)
        self.other = Checkout(Project(bench, bench.path / "worktree"), self.mount.path)
        for folder, files in ((self.mount, subject.mounted), (self.checkout, subject.files)):
            for name, text in files.items():
                folder.write(name, text)
        self.checkout.project.commit()
        self.checkout.project.git("branch", "first")
        self.checkout.project.git("worktree", "add", "-q", "--detach", str(self.other.path))
        self.other.files = dict(self.checkout.files)
        self.invocation = subject.invocations[0]
        self.passed = [self.inputs()]  # the states that built, oldest first
        self.branches = {"first": dict(self.checkout.files)}
        self.build_ids = []
        self.failures_in_a_row = 0
        self.has_only_shared_steps = False
        self.counts = counts
        self._references = {}

    def inputs(self):
        sources, mounted = self.checkout.files.items(), self.mount.files.items()
        return Inputs(frozenset(sources), frozenset(mounted), self.invocation)

    def check(self, ask):
        """Raises WrongAnswer unless `ask` gives what a native build gives."""
        inputs, before = self.inputs(), contents(self.checkout.path)
        result = ask(self)
        right, kind = self._reference(inputs), self._kind_of(result)
        self.counts.update(["answers", kind, ask.__name__])
        if kind == "replay" and self.has_only_shared_steps:
            self.counts["shared"] += 1
        self.has_only_shared_steps = False
        faults = [
            *_faults_in_status(result, right),
            *self._faults_in_messages(result, right),
            *self._faults_on_disk(before, right),
        ]
        if faults:
            self._keep_evidence(result, right)
            asked = f"`{shlex.join(self.invocation.argv)}` in {self.checkout.path.name}"
            raise WrongAnswer("\n".join([f"{asked}, {kind}: {result['summary']}", *faults]))
        if right.exit_code:
            self.failures_in_a_row += 1
            self.counts["failed"] += 1
        else:
            self.failures_in_a_row = 0
            self.passed.append(inputs)
            self.build_ids.append(result["build_id"])
            self.checkout.placed |= dict.fromkeys(right.outputs, self.invocation.argv or _DETECTED)

    def _reference(self, inputs):
        """No build reads the README."""
        sources = frozenset(each for each in inputs.sources if each[0] != "README")
        key = inputs._replace(sources=sources)
        if key not in self._references:
            self._references[key] = build_natively(self.subject, inputs, self._scratch)
        return self._references[key]

    def _kind_of(self, result):
        """hit, or what a miss reused: patch, replay, warm (a tool's own state) or empty."""
        cache = result["cache"]
        if not (cache["steps"] and cache["steps"]["reused"]):
            return cache["workspace"] or cache["outcome"]
        # Replay starts every part of the command, and Patch starts no build tool.
        build, steps = self.server.steps(result["build_id"], str(self.checkout.path))
        is_replay = set(build.command.split(" && ")) <= {step.command for step in steps}
        return "replay" if is_replay else "patch"

    def _keep_evidence(self, result, right):
        (self._scratch / "result.json").write_text(json.dumps(result, indent=1))
        with contextlib.suppress(CachesvcError):  # an error may leave no Build
            build, steps = self.server.steps(result["build_id"], str(self.checkout.path))
            (self._scratch / "steps.json").write_text(json.dumps(as_json(steps), indent=1))
            (self._scratch / "cachesvc.log").write_text(self.server.log(build))
        (self._scratch / "native.log").write_text(right.log)
        files = {name: each for name, each in right.outputs.items() if isinstance(each, File)}
        Folder(self._scratch / "native").become(files)

    def _faults_in_messages(self, result, right):
        given = _messages_of(result)
        lacking, added = right.messages - given, given - right.messages
        if right.exit_code and self.invocation.exhaustive:
            is_explained = result["errors"] or result["status"] != "failed"
            lacking = {each for each in lacking if each.severity == "error" and not is_explained}
        is_warm = result["cache"]["workspace"] == "warm"
        if right.exit_code and is_warm and self.subject.keeps_warnings:
            added = {each for each in added if each.severity == "error"}
        yield from (f"lacks {message}" for message in lacking)
        yield from (f"adds {message}" for message in added)

    def _faults_on_disk(self, before, right):
        found, wanted = contents(self.checkout.path), before | self.checkout.files | right.outputs
        if not right.exit_code:
            for name in self.checkout.placed.keys() & wanted.keys() - right.outputs.keys():
                if self.checkout.placed[name] == (self.invocation.argv or _DETECTED):
                    del wanted[name]
        for name in sorted({*found, *wanted}):
            if found.get(name) != wanted.get(name):
                state = "differs" if name in found else "is missing"
                yield f"{name} {state if name in wanted else 'should not be there'}"


def _faults_in_status(result, right):
    status = "failed" if right.exit_code else "success"
    if (result["status"], result["exit_code"]) != (status, right.exit_code):
        yield f"exit code {result['exit_code']}, natively {right.exit_code}: {result['tail_log']}"
    paths = {artifact["path"] for artifact in result["artifacts"]}
    files = {name for name, output in right.outputs.items() if isinstance(output, File)}
    yield from (f"lacks the artifact {path}" for path in sorted(files - paths))
    yield from (f"adds the artifact {path}" for path in sorted(paths - files))


def _messages_of(result):
    """Errors of the linker and the build tool have no column, and show in the exit code.

    A log does not always say in which folder a compiler ran, so a path may keep its `../`.
    """
    return {
        Message(
            severity,
            (each["file"] or "").removeprefix("../"),
            *(each[field] for field in ("line", "column", "message")),
        )
        for severity in ("warning", "error")
        for each in result[f"{severity}s"]
        if each["column"] or severity == "warning"
    }


def server(world):
    """The resident Service, which watches the checkouts."""
    return as_json(world.server.build(request_of(world)))


def newcomer(world):
    """A Service that knows only what is in the store."""
    with contextlib.closing(Service.open()) as service:
        return as_json(service.build(request_of(world)))


def command_line(world):
    return world.checkout.project.build(*arguments_of(world))


def arguments_of(world):
    argv, environment, _ = world.invocation
    variables = [f"-e{name}={value}" for name, value in environment]
    image = ["--image", world.subject.image] if world.subject.image else []
    return ["--mount", world.mount.path, *image, *variables, *(["--", *argv] if argv else [])]


def request_of(world):
    argv, environment, _ = world.invocation
    return Request(
        str(world.checkout.path),
        steps=chain(argv),
        environment=dict(environment),
        mounts=(str(world.mount.path),),
        timeout=_TIMEOUT,
        image=world.subject.image,
    )
