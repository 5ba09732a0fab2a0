"""Two checkouts of a Subject, a mounted folder and a store, with a check of every answer."""

import contextlib
import os
from unittest import mock

from cachesvc.model.request import Request
from cachesvc.model.result import as_json
from cachesvc.service import Service
from cachesvc.source import watch
from tests.differential.reference import Inputs, build_natively, contents
from tests.differential.subject import File, Folder, Message
from tests.workbench import Project, Workbench


class WrongAnswer(AssertionError):
    steps = ()  # those that led to it


class Checkout(Folder):
    def __init__(self, project, mount):
        super().__init__(project.path, mount)
        self.project = project
        # The command that placed each output. None once the user has changed it.
        self.placed = {}


@contextlib.contextmanager
def opened(subject, path, counts):
    bench = Workbench(path)
    bench.env["PATH"] = subject.path()
    with (
        mock.patch.dict(os.environ, bench.env, clear=True),
        mock.patch.object(watch, "MIN_FILES", 0),
        contextlib.closing(Service.open(resident=True)) as server,
    ):
        yield World(subject, bench, server, counts)


class World:
    def __init__(self, subject, bench, server, counts):
        self.subject, self.server, self._scratch = subject, server, bench.path
        self.mount = Folder(bench.path / "mounted")
        self.checkout = Checkout(bench.project({}), self.mount.path)
        self.other = Checkout(Project(bench, bench.path / "worktree"), self.mount.path)
        for folder, files in ((self.mount, subject.mounted), (self.checkout, subject.files)):
            for name, text in files.items():
                folder.write(name, text)
        self.checkout.project.commit()
        self.checkout.project.git("worktree", "add", "-q", "--detach", str(self.other.path))
        self.other.files = dict(self.checkout.files)
        self.invocation = subject.invocations[0]
        self.passed = [self.inputs()]  # the states that built, oldest first
        self.build_ids = []
        self.failures_in_a_row = 0
        self.counts = counts
        self._references = {}

    def inputs(self):
        sources, mounted = self.checkout.files.items(), self.mount.files.items()
        return Inputs(frozenset(sources), frozenset(mounted), self.invocation)

    def check(self, ask):
        """Raises WrongAnswer unless `ask` gives what a native build gives."""
        inputs, before = self.inputs(), contents(self.checkout.path)
        result = ask(self)
        if inputs not in self._references:
            self._references[inputs] = build_natively(self.subject, inputs, self._scratch)
        right = self._references[inputs]
        kind = result["cache"]["workspace"] or result["cache"]["outcome"]
        self.counts.update(["steps", kind, ask.__name__])
        faults = [*_faults_in_result(result, right), *self._faults_on_disk(before, right)]
        if faults:
            raise WrongAnswer("\n".join([f"{kind}: {result['summary']}", *faults]))
        if right.exit_code:
            self.failures_in_a_row += 1
            self.counts["failed"] += 1
        else:
            self.failures_in_a_row = 0
            self.passed.append(inputs)
            self.build_ids.append(result["build_id"])
            self.checkout.placed |= dict.fromkeys(right.outputs, self.invocation.argv)

    def _faults_on_disk(self, before, right):
        found, wanted = contents(self.checkout.path), before | self.checkout.files | right.outputs
        if not right.exit_code:
            for name in self.checkout.placed.keys() & wanted.keys() - right.outputs.keys():
                owner = self.checkout.placed[name]
                # Another command's outputs may stay or go.
                if owner == self.invocation.argv or (owner and name not in found):
                    del wanted[name]
        for name in sorted({*found, *wanted}):
            if found.get(name) != wanted.get(name):
                state = "differs" if name in found else "is missing"
                yield f"{name} {state if name in wanted else 'should not be there'}"


def _faults_in_result(result, right):
    status = "failed" if right.exit_code else "success"
    if (result["status"], result["exit_code"]) != (status, right.exit_code):
        yield f"exit code {result['exit_code']}, natively {right.exit_code}: {result['tail_log']}"
    paths = sorted(artifact["path"] for artifact in result["artifacts"])
    files = sorted(name for name, output in right.outputs.items() if isinstance(output, File))
    if paths != files:
        yield f"artifacts {paths}, natively {files}"
    # Errors of the linker and the build tool have no column, and show in the exit code.
    messages = {
        Message(severity, each["file"], each["line"], each["column"], each["message"])
        for severity in ("warning", "error")
        for each in result[f"{severity}s"]
        if each["column"] or severity == "warning"
    }
    yield from (f"lacks {message}" for message in right.messages - messages)
    for message in messages - right.messages:
        # A warm build that fails still knows the warnings of files that a clean one never reaches.
        is_excused = right.exit_code and result["cache"]["workspace"] == "warm"
        if not (is_excused and message.severity == "warning"):
            yield f"adds {message}"


def server(world):
    """The resident Service, which watches the checkouts."""
    return as_json(world.server.build(_request(world)))


def newcomer(world):
    """A Service that knows only what is in the store."""
    with contextlib.closing(Service.open()) as service:
        return as_json(service.build(_request(world)))


def command_line(world):
    argv, environment = world.invocation
    variables = [f"-e{name}={value}" for name, value in environment]
    return world.checkout.project.build("--mount", world.mount.path, *variables, "--", *argv)


def _request(world):
    argv, environment = world.invocation
    return Request(
        str(world.checkout.path),
        steps=(argv,),
        environment=dict(environment),
        mounts=(str(world.mount.path),),
    )
