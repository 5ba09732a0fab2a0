"""The stages of a miss, on a worker: send the sources, follow the build, and take its outputs."""

import contextlib
import os
import re
import threading
from collections.abc import Mapping, Sequence

import toolchains
from cachesvc.cluster import caller, messages
from cachesvc.cluster.messages import JobOutcome, Order, Reply, SourcesMissing, Ticket
from cachesvc.config.settings import user_name
from cachesvc.model.errors import CachesvcError
from cachesvc.model.events import Event, Output, tell
from cachesvc.model.steps import StepCounts
from cachesvc.pipeline.built import Built
from cachesvc.pipeline.context import Call, Cancelled, Context, SourceChanged
from cachesvc.pipeline.lookup import search
from cachesvc.pipeline.notes import repeats
from cachesvc.pipeline.notes.wording import some
from cachesvc.pipeline.plan import Plan
from cachesvc.pipeline.resolve.environment import portable
from cachesvc.remote.bucket import Abandoned, Unreachable
from cachesvc.remote.jobs import Prefix
from cachesvc.sandbox.job import Outcome
from cachesvc.source.digest import encode, name_for
from cachesvc.source.tree import changes
from cachesvc.store import entries, garbage, step_reports
from cachesvc.store.blobs import Damaged
from cachesvc.store.entries import Product
from cachesvc.store.index import Transaction
from cachesvc.store.locks import Lock
from toolchains import Diagnostic

_MOST_SECONDS = 365 * 86400  # a choice, because Temporal refuses a duration that is too long


def build(context: Context, call: Call, plan: Plan, log_path: str, writers: Lock) -> Built:
    """As `miss.build`, which the worker runs."""
    if not context.settings.remote.url:
        message, hint = "Workers get the sources through a remote.", "Set CACHESVC_REMOTE too."
        raise CachesvcError("no_remote", message, hint=hint, fixable=False)
    context.analyzer.start()
    job = _Job(context, call, plan, log_path)
    try:
        try:
            return job.receive(job.run(everything=False), writers)
        except Damaged:  # a source or an output was pruned from the remote, or spoilt there
            writers.release()
            return job.receive(job.run(everything=True), writers)
    except Abandoned:
        raise Cancelled from None
    except (Unreachable, Damaged) as error:
        message = f"The remote failed to carry the build to or from its worker: {error}."
        raise CachesvcError("remote_failed", message, hint="Build again.") from error


class _Job:
    def __init__(self, context: Context, call: Call, plan: Plan, log_path: str) -> None:
        self._context, self._call, self._plan, self._log_path = context, call, plan, log_path
        guest = context.rights.guest
        who = ("server", guest) if guest else ("direct", user_name(context.settings))
        self._user = name_for(*who)
        remote = context.settings.remote
        self._sending = Prefix(remote, self._user, call.cancel)
        self._reading = Prefix(remote, self._user, threading.Event())  # a cancelled build's log too
        self._sent = garbage.SENT + name_for(remote.url or "", self._user, plan.project.identity)
        self._warm = f"{garbage.NOTES}worker/{name_for(plan.project.identity, plan.action_digest)}"
        self._worker, self._heard = "", set[str]()

    def run(self, *, everything: bool) -> Reply:
        call, plan, settings = self._call, self._plan, self._context.settings
        order = self._order(everything)
        self._send(everything)
        action = plan.action
        wanted = "image" if action.image else order.request.toolchain
        ticket = Ticket(
            self._user,
            self._sending.put(messages.order_as_json(order)),
            name_for(plan.project.identity),
            f"{action.platform}/{wanted or toolchains.ecosystem_of(action.steps)}",
            self._context.store.index.get_json(self._warm),
            min(plan.limits.seconds, _MOST_SECONDS),
            min(settings.worker_wait, _MOST_SECONDS),
        )
        call.observer.progress("dispatch", "Waiting for a worker")
        answer = caller.build(settings.temporal or "", ticket, call.cancel, self._hear)
        _require_done(answer, ticket)
        reply, last = messages.reply_from_json(self._reading.get(answer.text))
        self._hear(answer.worker, last.previous)
        self._relay(last.events)
        if isinstance(reply, SourcesMissing):
            raise Damaged(reply.why)
        return reply

    def _order(self, resend: bool) -> Order:
        """Equal for equal requests, from whichever checkout, so that they share one build."""
        request, plan = self._call.request, self._plan
        root = plan.project.checkout
        target = plan.project.targets.get(plan.target or "")
        own = toolchains.flag_variables(os.environ) & plan.action.environment.keys()
        own -= dict(target.environment if target else ()).keys()
        variables = {name: os.environ[name] for name in own if not plan.action.image}
        variables |= request.environment
        wanted = request._replace(
            directory=request.directory[len(plan.project.root) + 1 :],
            steps=tuple(tuple(portable(word, root) for word in step) for step in request.steps),
            environment={name: portable(text, root) for name, text in variables.items()},
            toolchain=request.toolchain or (target.toolchain if target else None),
            timeout=plan.limits.seconds,
        )
        files = [(each.path, each.new) for each in changes(None, plan.tree, str.encode)]
        mark = self._call.lineage.mark if self._call.lineage else ""
        return Order(plan.tree.digest, files, wanted, resend, self._context.rights.pushing, mark)

    def _send(self, everything: bool) -> None:
        plan, store = self._plan, self._context.store
        last = None if everything else store.index.get_json(self._sent)
        try:
            changed = list(changes(last, plan.tree, entries.listing_loader(store)))
        except Damaged:
            changed = list(changes(None, plan.tree, str.encode))
        files = {new.content: (path, new.size) for path, _, new in changed if new and new.is_file}
        try:
            self._sending.send(
                lambda digest: plan.file(files[digest][0], digest),
                {digest: size for digest, (_, size) in files.items()},
                overwrite=everything,
            )
        except Damaged as error:
            raise SourceChanged("A source") from error

        def remember(txn: Transaction) -> None:
            entries.put_tree(txn, plan.tree)
            txn.put_json(self._sent, plan.tree.digest)

        store.index.update(remember)

    def _hear(self, worker: str, latest: str) -> None:
        """Each piece of news names the one before it."""
        if worker != self._worker:
            self._worker = worker
            self._call.observer.progress("worker", worker)
        unheard = []
        with contextlib.suppress(Unreachable, Damaged):  # the whole log comes with the reply
            while latest and latest not in self._heard:
                self._heard.add(latest)
                unheard.append(messages.news_from_json(self._reading.get(latest)))
                latest = unheard[-1].previous
        for news in reversed(unheard):
            self._relay(news.events)

    def _relay(self, events: Sequence[Event]) -> None:
        for event in events:
            tell(self._call.observer, event)
            if isinstance(event, Output):
                with open(self._log_path, "ab") as log:
                    log.write(event.data)

    def receive(self, reply: Reply, writers: Lock) -> Built:
        plan, store = self._plan, self._context.store
        result = reply.result
        if reply.log is None:
            raise CachesvcError.of(result.error) if result.error else Cancelled
        if self._call.lineage:
            self._call.lineage.inherit(reply.lineage)
        writers.acquire(shared=True)
        self._reading.receive(store.blobs, reply.sizes)
        store.index.remember({self._warm: encode(self._worker)})
        ending = result.status if result.status in ("timeout", "cancelled") else "exited"
        versions = dict.fromkeys(version for version, _ in reply.tools.values() if version)
        built = Built(
            outcome=Outcome(ending, result.exit_code or 0, 0, result.limits, False),
            log=store.blobs.get(reply.log).decode(),
            diagnostics=[
                *(Diagnostic("error", *each[:5], None) for each in result.errors),
                *(Diagnostic("warning", *each[:5], None) for each in result.warnings),
            ],
            notes=[],
            workspace=result.cache.workspace,
            worker=(self._worker, "; ".join(versions)),
            steps=result.cache.steps or StepCounts(0, 0),
            step_reports=step_reports.get(store, reply.step_reports) if reply.step_reports else (),
            saved_ms=result.cache.saved_ms if result.cache.steps else 0,  # else the worker hit
            sandbox=result.cache.sandbox,
            used=reply.used,
        )
        if reply.entry is None:
            notes = [
                re.sub(r"\bbuild [0-9a-f]{12}\b", "a build on the worker", note)  # no id here
                for note in result.notes
                if note not in plan.notes
            ]
            return built._replace(notes=notes, problem=result.error)
        # The worker found that it fits this Tree.
        entry = reply.entry._replace(
            key=plan.key, tree=plan.tree.digest, project=plan.project.identity
        )
        product = search.placeable(entries.product_of(store, entry))
        if entry.action != plan.action_digest:
            built.notes.append(self._why_not_kept(reply.tools))
        elif not reply.is_cached:
            built.notes.append("Nothing was cached: a file of the worker changed while it built.")
        else:
            entries.publish(store, entry, encode(plan.action._asdict()), plan.tree, plan.plain.key)
            repeats.forget(self._context, plan)
            built = built._replace(is_cached=True)
        return built._replace(product=Product(entry, product.details))

    def _why_not_kept(self, theirs: Mapping[str, tuple[str, str]]) -> str:
        ours = self._plan.action.tools
        differing = sorted(name for name in {*ours, *theirs} if ours.get(name) != theirs.get(name))
        what = some(differing) or "its settings"
        return f"Only the worker has cached this. It differs from this machine in {what}."


def _require_done(answer: JobOutcome, ticket: Ticket) -> None:
    if answer.status == "cancelled":
        raise Cancelled
    if answer.status == "no_worker":
        raise CachesvcError(
            "no_worker",
            f"No worker for {ticket.route} took the build within {ticket.patience:g} s.",
            hint="Start `cachesvc worker` on a machine that has that toolchain. `cachesvc doctor` "
            "lists the workers.",
            fixable=False,
        )
    if answer.status == "lost":
        message = f"No worker could finish the build: {answer.text[:300].rstrip('.')}."
        raise CachesvcError("worker_lost", message, hint="See the workers' own output.")
