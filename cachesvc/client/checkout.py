"""A local checkout whose builds run on a server: upload what it lacks, and restore the outputs."""

import contextlib
import json
import os
import re
import socket
import sys
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cachesvc.client import messages
from cachesvc.client.connection import Connection
from cachesvc.client.messages import BuildRef, BuildRequest, Offer
from cachesvc.client.names import placeable
from cachesvc.config import settings
from cachesvc.config.project import CONFIG_NAME, Project
from cachesvc.model import command, events
from cachesvc.model.errors import CachesvcError
from cachesvc.model.request import Observer, Request
from cachesvc.model.result import Build, Result
from cachesvc.pipeline.context import Context, SourceChanged
from cachesvc.pipeline.deliver import recheck, restore
from cachesvc.pipeline.lookup import search
from cachesvc.pipeline.lookup.freshness import Sources
from cachesvc.pipeline.lookup.locate import located
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Scan
from cachesvc.pipeline.resolve.environment import portable
from cachesvc.pipeline.resolve.origins import Checkout
from cachesvc.pipeline.resolve.scan import lacks_git
from cachesvc.pipeline.rights import Rights, of_agent
from cachesvc.source.digest import encode, name_for
from cachesvc.source.tree import Folder, changes
from cachesvc.store import entries, garbage, history, screenshots
from cachesvc.store.blobs import Damaged
from cachesvc.store.index import Transaction
from cachesvc.store.uploads import frames

_ATTEMPTS = 4  # a choice: enough to outlast an editor's save, but not a file that never rests
_MOST_JSON_BYTES = 256 << 20  # a choice: four times the largest request that a server takes


class UploadedTree(NamedTuple):
    """A Tree that the server has."""

    project: Project
    tree: Folder
    checkout: str  # the name that the server knows it by
    scan: Scan
    scanned: Folder  # the part of `tree` that is in the checkout
    copies: Mapping[str, str] = {}  # where the bytes of the rest are
    to_build: bool = True  # else it is only to be read

    def file(self, path: str) -> str:
        return self.copies.get(path) or f"{self.project.root}/{path}"


class Client:
    def __init__(self, url: str, root: str | None = None) -> None:
        """With a `root`, it serves an agent for long, and never looks outside that folder."""
        own = settings.load()
        self.connection = Connection(url, own.token)
        rights = of_agent(root) if root else Rights()
        self._context = Context.open(own, rights, Checkout(), resident=bool(root))

    def close(self) -> None:
        self._context.helpers.close()

    def build(self, request: Request, observer: Observer) -> Result:
        if request.mounts or request.sandbox:
            message = "--mount and --sandbox cannot be given with --server."
            raise CachesvcError("usage", message, hint="The operator's config decides those.")
        directory = os.path.realpath(request.directory)
        sent = self.send(directory, observer)
        root = sent.project.root
        steps = tuple(tuple(portable(word, root) for word in s) for s in request.steps)
        variables = {n: portable(text, root) for n, text in request.environment.items()}
        wanted = BuildRequest(
            checkout=sent.checkout,
            tree=sent.tree.digest,
            cwd=directory[len(root) + 1 :].replace(os.sep, "/"),
            command=command.show(steps),
            smoke=command.show(request.smoke),
            target=request.target,
            toolchain=request.toolchain,
            image=request.image,
            environment=variables,
            outputs=request.outputs,
            timeout=request.timeout,
            clean=request.clean,
            dry_run=request.dry_run,
            smoke_page=request.smoke_page.removeprefix(root + os.sep).replace(os.sep, "/"),
        )
        if request.test:
            tests = tuple(tuple(portable(word, root) for word in s) for s in request.test.steps)
            wanted = wanted._replace(
                tests=True, test=command.show(tests), filter=request.test.filter
            )
        result = self._follow(wanted, observer)
        if result.build_id is None:
            return result
        notes = self.receive(sent, result.build_id, with_restore=request.restore)
        return self._with_own_screenshot(result)._replace(notes=(*notes, *result.notes))

    def _with_own_screenshot(self, result: Result) -> Result:
        """The server gives only its name."""
        store, digest = self._context.store, screenshots.digest_in(result)
        if not (digest and result.smoke):
            return result
        path = screenshots.path_of(store, digest) if store.blobs.is_sound(digest) else None
        return result._replace(smoke=result.smoke._replace(screenshot=path))

    def send(self, directory: str, observer: Observer, *, to_build: bool = True) -> UploadedTree:
        """A viewer who sends it `to_build` is refused before any file is sent."""
        context = self._context
        with self._operation():
            project = context.project(directory)
            # The server needs it even if git ignores it.
            project = project._replace(include=(*project.include, f"/{CONFIG_NAME}"))
            plain = re.sub(r"\W+", "-", os.path.basename(project.root), flags=re.ASCII).strip("-")
            name = f"{plain[:60] or 'project'}-{name_for(socket.gethostname(), project.root)[:12]}"
            for attempt in range(_ATTEMPTS):
                began_ns = time.time_ns()
                tree = context.tree(project, ())
                sent = UploadedTree(project, tree, name, Scan(began_ns, time.time_ns()), tree)
                sent = sent._replace(to_build=to_build)
                try:
                    if lacks_git(context, project):
                        sent = self._with_git(sent, observer)
                    if self._upload(sent, observer):
                        return sent
                except (FileNotFoundError, SourceChanged):
                    continue
                except CachesvcError as error:  # a file may have changed since it was hashed
                    if error.problem.code != "bad_upload" or attempt:
                        raise
        message = "The sources keep changing, so they cannot be uploaded as they were hashed."
        raise CachesvcError("sources_changing", message, hint="Wait for whatever writes them.")

    def receive(
        self,
        sent: UploadedTree,
        build_id: str,
        *,
        with_restore: bool,
        latest: UploadedTree | None = None,
    ) -> list[str]:
        """Puts the Build of `sent` in the local history, and its outputs in the checkout.

        Gives notes. If another Tree was sent since, the server may have only that `latest` one.
        """
        context, store = self._context, self._context.store
        about = BuildRef(sent.checkout, (latest or sent).tree.digest, build_id)._asdict()
        with self._operation(), store.writers().held(shared=True):
            with self.connection.post("outputs", encode(about)) as response:
                delivery = messages.delivery_from_json(json.load(response))
            build, outputs, steps, inside = delivery[:4]
            search.check_outputs(outputs)
            wanted = {node.content for node in outputs.values() if node.is_file}
            wanted |= {digest for digest in (build.log, steps, delivery.screenshot) if digest}
            if inside and not _is_quick_hit(build, sent):
                wanted.add(inside)
            if missing := [digest for digest in wanted if not store.blobs.is_sound(digest)]:
                with self.connection.post("download", encode(about | {"digests": missing})) as data:
                    frames.unpack(data, store.blobs)
            details = entries.put_details(store, entries.Details(outputs, (), ()))
            project = sent.project
            build = build._replace(
                build_id=build_id, started=time.time(), root=project.root, project=project.identity
            )
            build = build._replace(result=self._with_own_screenshot(build.result))
            has_outputs = build.result.artifact_count or build.result.has_outputs
            record = history.Record(
                build, details=details if has_outputs else None, step_reports=steps
            )
            store.index.update(lambda txn: history.add(txn, record, store.max_size))
            check = None
            if not _is_quick_hit(build, sent):
                looked_at = (
                    recheck.observed(context, inside)
                    if has_outputs
                    else recheck.named([each.file for each in build.result.errors])
                )
                check = recheck.of(context, Sources(project, sent.scanned, (), looked_at, outputs))
            if not (with_restore and has_outputs):
                return recheck.notes(context, project.root, check) if check else []
            owner = restore.owner_of(build.target, "", build.command)
            outputs = located(context, project.root, outputs, delivery.located)
            kept = placeable(outputs, sent.tree, sys.platform)
            placement = restore.Placement(
                project.root, sent.scanned, owner, details, kept, sent.scan, check, delivery.modes
            )
            notes = restore.restore(context, placement)
            if left := [path for path in outputs if path not in kept]:
                notes.append(f"Not restored, as this system cannot hold them: {some(left)}.")
            return notes

    def _with_git(self, sent: UploadedTree, observer: Observer) -> UploadedTree:
        from cachesvc.pipeline.admit.provide import overlaid
        from cachesvc.pipeline.sharing import git_copy

        given = git_copy.of(self._context, sent.project, sent.tree, observer)
        return sent._replace(tree=overlaid(sent.tree, given.overlay), copies=given.copies)

    def _upload(self, sent: UploadedTree, observer: Observer) -> bool:
        """Only the changes since the Tree that was sent last, if the server still has that."""
        store = self._context.store
        key = f"{garbage.SENT}{name_for(self.connection.url, sent.checkout)}"
        last = store.index.get_json(key)
        try:
            offer, missing = self._offer(sent, last)
        except (Damaged, CachesvcError) as error:
            if isinstance(error, CachesvcError) and error.problem.code != "unknown_tree":
                raise
            offer, missing = self._offer(sent, None)
        if missing:
            files = {
                node.content: (node.content, node.size, sent.file(path))
                for path, node in offer.changes
                if node and node.is_file and node.content in missing
            }.values()
            observer.progress(
                "upload", f"Uploading {len(files):,} of {sent.tree.file_count:,} files"
            )
            with self.connection.post("blobs", frames.packed(files), frames.length(files)):
                pass
            try:
                if self._missing(offer):
                    return False
            except CachesvcError as error:  # the earlier Tree may have made way for this one
                if error.problem.code != "unknown_tree":
                    raise
                return False
        if last != sent.tree.digest:

            def remember(txn: Transaction) -> None:
                entries.put_tree(txn, sent.tree)
                txn.put_json(key, sent.tree.digest)

            store.index.update(remember)
        return True

    def _offer(self, sent: UploadedTree, base: str | None) -> tuple[Offer, set[str]]:
        found = changes(base, sent.tree, entries.listing_loader(self._context.store))
        listed = [(each.path, each.new) for each in found]
        offer = Offer(sent.checkout, sent.tree.digest, base, listed, sent.to_build)
        return offer, self._missing(offer)

    def _missing(self, offer: Offer) -> set[str]:
        with self.connection.post("trees", encode(offer._asdict())) as response:
            return set(json.loads(response.read(_MOST_JSON_BYTES))["missing"])

    def _follow(self, wanted: BuildRequest, observer: Observer) -> Result:
        build_id = None
        try:
            with self.connection.post(
                "builds", encode(messages.request_as_json(wanted))
            ) as response:
                for line in map(messages.line_from_json, map(json.loads, response)):
                    if isinstance(line, messages.Finished):
                        return line.result
                    if isinstance(line, messages.Started):
                        build_id = line.build_id
                    elif not isinstance(line, messages.Heartbeat):
                        events.tell(observer, line)
        except CachesvcError as error:
            if build_id is None or error.problem.code != "server_unreachable":
                raise
        message = f"The connection to the server broke during build {build_id}."
        raise CachesvcError("interrupted", message, hint="Build again.")

    @contextlib.contextmanager
    def _operation(self) -> Iterator[None]:
        context = self._context
        context.store.prepare()
        try:
            yield
        except Damaged as error:
            raise self.connection.lost(f"what it sent is damaged: {error}") from error
        finally:
            context.stamps.save()
        garbage.keep_within_cap(context.store)


def _is_quick_hit(build: Build, sent: UploadedTree) -> bool:
    return build.result.cache.outcome == "hit" and sent.scan.is_recent()
