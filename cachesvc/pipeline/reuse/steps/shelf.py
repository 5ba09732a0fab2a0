"""The stored Steps, for one request: it offers them to the supervisor, and adds new ones."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from math import inf
from stat import S_ISDIR, S_ISREG
from typing import TYPE_CHECKING, NamedTuple

from cachesvc.model.steps import StepReason, UsedSteps
from cachesvc.pipeline.context import Context
from cachesvc.pipeline.execute.asking import is_telling, programs_among
from cachesvc.pipeline.execute.inputs import Host, changed_on_host
from cachesvc.pipeline.lookup import observations
from cachesvc.pipeline.lookup.checker import Checker
from cachesvc.pipeline.lookup.observations import Observations, Question
from cachesvc.pipeline.plan import TESTS_BEGIN, Plan
from cachesvc.pipeline.reuse.steps import hidden_rules
from cachesvc.pipeline.reuse.steps.footprint import Footprint, History, NotClosed, shown
from cachesvc.pipeline.reuse.steps.keys import added_to_path, key_of, salt_of
from cachesvc.pipeline.reuse.steps.weights import Weight, weights_in
from cachesvc.sandbox.job import Recording
from cachesvc.sandbox.steps.journal import NOBODY, Exec, Journal
from cachesvc.sandbox.steps.states import CONTENT, FRESH, KIND, answer, listing_answer
from cachesvc.source.digest import digest_of, encode
from cachesvc.store import disk, steps
from cachesvc.store.asked import Rule, rules_from_json
from cachesvc.store.blobs import Damaged
from cachesvc.store.steps import StoredStep
from toolchains import programs, role_of

if TYPE_CHECKING:
    from cachesvc.pipeline.reuse.shared.supply import Supply
    from cachesvc.pipeline.reuse.steps.shared_offers import SharedOffers

# A replay costs about 1 ms, and a trivial program 1 to 2 ms under the tracer. The smallest compile
# takes several times this.
LEAST_CPU_NS = 4_000_000

Why = tuple[StepReason, tuple[str, ...]]


class _New(NamedTuple):
    key: str
    program: str
    step: StoredStep  # with no `outside` yet
    questions: Callable[[], frozenset[Question]]  # to the host; worked out once, when first needed
    may_be_test: bool
    holds_failure: bool


class Taken(NamedTuple):
    """What the Shelf made of a Journal, by Step."""

    weights: dict[int, Weight]  # of the innermost ones
    not_stored: dict[int, str]
    passed_over: dict[int, Why]  # where it had stored Steps, and could offer none


class Shelf:
    """`reuses` is about the store's own Steps. Those of `supply` are offered after them."""

    def __init__(
        self, context: Context, plan: Plan, spool: str, supply: "Supply | None", *, reuses: bool
    ) -> None:
        self._context, self._plan, self._spool, self._reuses = context, plan, spool, reuses
        self.salt = salt_of(plan)
        self.key_of = partial(key_of, self.salt, added_to_path(plan))
        self.checker = Checker(context, plan)  # for the host as it is before the build
        self.host = Host(context, plan)  # and as it is after the latest run
        self._known: dict[str, StoredStep] = {}  # by name, all that were offered
        self._listed: dict[str, tuple[str, int]] = {}  # by name: the key, and the Blob's size
        self._outsides: dict[str, Observations] = {}  # by Digest
        self._changed: dict[str, list[Question]] = {}  # likewise
        self._offered: dict[str, Why | None] = {}  # by key, since the supervisor last forgot
        self._passed_over: dict[int, Why] = {}
        self._replayed: set[str] = set()
        self._own_offers: set[tuple[str, str]] = set()  # the key and the name of each
        self._signed_offers: set[tuple[str, str]] = set()
        self._new: dict[str, _New] = {}  # under names of their own
        self.offers_new = False  # whether a Step of an abandoned run may stand in for itself
        self._shared: SharedOffers | None = None
        if supply:
            from cachesvc.pipeline.reuse.steps import shared_offers

            self._shared = shared_offers.SharedOffers(context, plan, supply, spool)
        self._shared_programs: dict[str, str] = {}  # by name, for the shared Steps on offer
        self._only_shared: set[str] = set()  # the programs of which the store has no Steps
        self._order: list[str] = []  # the names of those that were made or replayed
        disk.remove(spool)

    def recording(self, emptied_ns: int, *, patches: bool = False) -> Recording:
        store = self._context.store
        stored = {*steps.programs(store, self.salt)} if self._reuses else set()
        self._only_shared = {*self._shared.programs()} - stored if self._shared else set()
        stored |= self._only_shared
        self.forget_offers()
        self.host = Host(self._context, self._plan)
        return Recording(
            spool=self._spool,
            blobs=store.blobs.folder,
            emptied_ns=emptied_ns,
            stored_programs=frozenset(stored | {each.program for each in self._new.values()}),
            ignores_sizes=programs.IGNORES_SIZES,
            time_words=programs.TIME_WORDS,
            copies_text=programs.COPIES_TEXT,
            keeps_own_state=programs.KEEPS_OWN_STATE,
            least_cpu_ns=LEAST_CPU_NS,
            patches=patches,
        )

    def stop_reusing(self) -> None:
        self._reuses = False
        if self._shared:
            self._shared.stop()
        self._new.clear()

    def forget_offers(self) -> None:
        self._offered.clear()

    def find(self, number: int, given: Exec) -> tuple[object, ...]:
        """The reply to the supervisor. It keeps the offers for a key, so they are sent once."""
        key, offers, elsewhere = self.key_of(given), None, []
        if key not in self._offered:
            has_own = given.program not in self._only_shared
            names, self._offered[key] = self._fitting(key) if has_own else ([], None)
            self._own_offers.update((key, name) for name in names)
            if self._shared:
                shared = self._fitting_shared(self._shared, key, given, names)
                self._signed_offers.update((key, name) for name in shared)
                names, elsewhere = names + shared, self._shared.not_here(shared)
            if self.offers_new:
                names = [name for name, new in self._new.items() if new.key == key] + names
            offers = [_offer(name, self._known[name]) for name in names]
        if why := self._offered[key]:
            self._passed_over[number] = why
        return "offers", number, key, offers, elsewhere

    def fetch(self, number: int, key: str, name: str) -> tuple[object, ...]:
        """The reply to the supervisor, which has chosen a shared Step."""
        assert self._shared
        self._shared.fetch(name)
        return "offers", number, key, None, []

    def _fitting_shared(
        self, shared: "SharedOffers", key: str, given: Exec, own: list[str]
    ) -> list[str]:
        found, edited = shared.of(given, own)
        names = []
        why: list[Why | None] = [self._offered[key], ("input_changed", edited) if edited else None]
        for name, step, size, outside in found:
            self._known[name], self._outsides[step.outside] = step, outside
            if changed := self._changed_on_host(step):
                why.append(changed)
            else:
                self._listed[name], self._shared_programs[name] = (key, size), given.program
                names.append(name)
        self._offered[key] = next(filter(None, why), None)
        return names

    def _changed_on_host(self, step: StoredStep) -> Why | None:
        if (digest := step.outside) not in self._changed:
            self._changed[digest] = self.checker.changed_outside(self._outsides[digest])
        paths = {each.path for each in self._changed[digest]}
        return ("outside_changed", tuple(sorted(paths))) if paths else None

    def _fitting(self, key: str) -> tuple[list[str], Why | None]:
        """The stored Steps whose Observations of the host hold, and why the newest other fails."""
        store, names, why = self._context.store, [], list[Why]()
        for name, _, size, _ in steps.listed(store, key) if self._reuses else ():
            try:
                step = self._known[name] = steps.get(store, name)
                if step.outside not in self._outsides:
                    self._outsides[step.outside] = observations.get(store, step.outside)
            except Damaged:
                why.append(("damaged", ()))
                continue
            self._listed[name] = key, size
            if changed := self._changed_on_host(step):
                why.append(changed)
            else:
                names.append(name)
        return names, why[0] if why else None

    def take(self, journal: Journal) -> Taken:
        """Makes a new Step of each closed one whose effects the supervisor has kept."""
        history = History(journal.steps, journal.chains)
        taken = Taken(weights_in(journal, self._known), {}, self._passed_over)
        self._passed_over = {}
        hosts = [cache(partial(self.host.questions_of_marks, marks)) for marks in journal.hosts]
        is_bound = self._plan.action.place
        tests_began = inf if self._plan.action.tests is None else beginning_of_tests(journal) or 0
        execs = () if is_bound else ((n, step.exec) for n, step in journal.steps.items())
        telling = {number for number, given in execs if is_telling(given.program, given.argv)}
        for number, step in journal.steps.items():
            if step.replayed:
                self._replayed.add(step.replayed)
                self._order.append(step.replayed)
            elif step.host >= 0 and not programs.is_never_stored(step.name, step.exec.program):
                try:
                    found = history.footprint(number)
                    if not telling.isdisjoint(found.members):
                        raise NotClosed("what it makes may depend on the build's folder")
                    stored = _stored(journal, found, taken.weights)
                except NotClosed as why:
                    taken.not_stored[number] = str(why)
                    continue
                within = {journal.steps[each].replayed for each in found.members} - {""}
                questions = hosts[step.host]
                if within or step.native:
                    questions = cache(partial(self._joined, questions, within, step.native))
                name, key = f"new{len(self._known)}", self.key_of(step.exec)
                is_late = step.began > tests_began and role_of(step.exec.words) != "compiler"
                failed = is_late and any(journal.steps[each].exit_code for each in found.members)
                self._new[name] = _New(key, step.exec.program, stored, questions, is_late, failed)
                self._known[name] = stored
                self._order.append(name)
        return taken

    def _joined(
        self, own: Callable[[], frozenset[Question]], replayed: set[str], native: bool
    ) -> frozenset[Question]:
        others = (
            self._new[name].questions()
            if name in self._new
            else self._outsides[self._known[name].outside]
            for name in replayed
        )
        return own().union([observations.CPU] * native, *others)

    def forget_tests(self, *, only_failed: bool) -> None:
        """So that a failed test runs again, even if it or the script around it ended with 0."""
        self._new = {
            name: new
            for name, new in self._new.items()
            if not (new.holds_failure if only_failed else new.may_be_test)
        }

    def work_ahead(self) -> None:
        """For while a later wave runs."""
        for each in self._new.values():
            each.questions()

    def is_own(self, name: str) -> bool:
        """Whether this request has run the Step of that name."""
        return name in self._new

    def replayed_from_store(self) -> set[tuple[str, str]]:
        """The key and the name of each."""
        return {each for each in self._own_offers if each[1] in self._replayed}

    def replayed_from_remote(self) -> set[tuple[str, str]]:
        return {each for each in self._signed_offers if each[1] in self._replayed}

    def outside_of_replayed(self) -> Observations:
        found: Observations = {}
        for digest in {self._known[name].outside for name in self._replayed & self._listed.keys()}:
            found |= self._outsides[digest]
        return found

    def questions_of_own_replayed(self) -> frozenset[Question]:
        """Steps of an abandoned run have stood in for themselves, and its trace is gone."""
        own = (self._new[name].questions() for name in self._replayed & self._new.keys())
        return frozenset().union(*own)

    def duration_ms(self, name: str) -> int:
        return self._known[name].duration_ms

    def publish(
        self, *, passed: bool, vouched: Observations, started_ns: int, rules: Mapping[str, Rule]
    ) -> UsedSteps:
        """`vouched` has answers that are known to have held since the request's first run began.

        A Step that failed is stored only from a build that passed: a probe, never an error.
        """
        context, sizes = self._context, defaultdict[str, dict[str, int]](dict)
        new = {name: each for name, each in self._new.items() if passed or not each.step.exit_code}
        sets = {each.questions() for each in new.values()}
        # The answer for a program is the caller's, which a Step that ran without it did not get.
        provided = {*self._plan.asked.programs}
        sets = {each for each in sets if provided.issuperset(programs_among(self._plan, each))}
        new = {name: each for name, each in new.items() if each.questions() in sets}
        checker = Checker(context, self._plan)
        others = {q: checker.outside(q) for q in frozenset().union(*sets) if q not in vouched}
        if changed_on_host(context, self._plan, others, started_ns):
            new, sets = {}, set()
        answers, kept = {**vouched, **others}, f"{self._spool}/kept"
        blobs, used = set[str](), dict[str, tuple[str, str, str]]()

        def spooled(data: bytes) -> str:
            if (digest := digest_of(data)) not in blobs:
                with open(f"{kept}/{digest}", "wb") as file:
                    file.write(data)
            blobs.add(digest)
            return digest

        outsides = {
            questions: spooled(encode(observations.to_json({q: answers[q] for q in questions})))
            for questions in sets
        }
        for name, each in reversed(new.items()):
            own = hidden_rules.of_step(each.step, each.program, rules)
            data = each.step._replace(outside=outsides[each.questions()], rules=own).encoded()
            sizes[each.key][digest := spooled(data)] = len(data)
            used[name] = each.key, each.program, digest
            blobs |= each.step.contents()
        for name in self._replayed & self._listed.keys():
            key, size = self._listed[name]
            sizes[key][name] = size
            if self._shared and name in self._shared_programs:
                blobs |= self._known[name].contents()
                used[name] = key, self._shared_programs[name], name
                for data in self._shared.blobs_of(name):
                    spooled(data)
        if sizes:
            context.store.blobs.adopt(kept, blobs)
            project, named = (
                self._plan.project.identity,
                {program for _, program, _ in used.values()},
            )
            steps.publish(context.store, project, self.salt, named, sizes)
        return UsedSteps(self.salt, tuple(dict.fromkeys(used[n] for n in self._order if n in used)))

    def rules_of_replayed(self) -> dict[str, Rule]:
        steps = (self._known[name] for name in sorted(self._replayed))
        return rules_from_json({t: rule for step in steps for t, rule in step.rules.items()})

    def missed_by_shared(self) -> Sequence[str]:
        """The hidden paths that the pushed build looked for, if a Step of it was replayed."""
        is_used = not self._replayed.isdisjoint(self._shared_programs)
        return self._shared.missed() if self._shared and is_used else ()

    def close(self) -> None:
        if self._shared:
            self._shared.stop()
        disk.remove(self._spool)


def beginning_of_tests(journal: Journal) -> int | None:
    """None for a Patch's wave, whose Steps may be of either kind."""
    outermost = (step for step in journal.steps.values() if step.parent == NOBODY)
    return next((step.began for step in outermost if step.exec.words == TESTS_BEGIN), None)


def _stored(journal: Journal, found: Footprint, weights: dict[int, Weight]) -> StoredStep:
    """Raises NotClosed for one that a replay could not repeat."""
    step, seen, effects = journal.steps[found.number], [], []
    dated = {
        (span.before.stamp[2], span.found[2])
        for span in found.spans.values()
        if span.aspect == CONTENT and span.found[3] == FRESH and S_ISREG(span.found[0])
    }
    for path, span in found.spans.items():
        if path in found.listings:
            seen.append((path, CONTENT, listing_answer(span.found, found.listings[path])))
        elif span.aspect:
            aspect = KIND if S_ISDIR(span.found[0]) else span.aspect
            seen.append((path, aspect, answer(span.found, aspect) or ""))
        if span.is_effect or (span.own and not span.left[0]):
            stamp = span.own[-1].stamp
            if S_ISREG(span.left[0]) and (stamp[2], span.left[2]) in dated:
                raise NotClosed(f"{shown(path)} has the time of a file that another Step made")
            is_same_file = S_ISREG(span.found[0] & stamp[0]) and stamp[3] == span.before.stamp[3]
            effects.append((stamp[2], path, span.left, is_same_file))
    effects.sort()
    named = {each.numbers[0]: found.streamed.get(each.name) for each in step.exec.descriptors}
    written = (named[number] for number in step.streams)
    times = [each[0] for each in effects]
    times += (span.own[-1].stamp[2] if span and span.own else 0 for span in written)
    rank_of = {moment: rank for rank, moment in enumerate(sorted(set(times)))}
    own = [weights[each] for each in found.members if each in weights]
    return StoredStep(
        exit_code=step.exit_code or 0,
        observations=sorted(seen, key=lambda each: (-each[1], each[0])),  # the telling ones first
        outside="",
        effects=[each[1:] for each in effects],
        streams=[(number, size, digest) for number, (size, digest) in step.streams.items()],
        ranks=[rank_of[moment] for moment in times],
        innermost=sum(each.steps for each in own),
        work_ms=round(sum(each.ms for each in own), 1),
        duration_ms=((step.ended or step.began) - step.began) // 1_000_000,
    )


def _offer(name: str, step: StoredStep) -> tuple[object, ...]:
    """As sandbox/steps/replay.py takes it."""
    streams = {number: (size, digest) for number, size, digest in step.streams}
    effects = [(path, tuple(state), in_place) for path, state, in_place in step.effects]
    return name, step.exit_code, step.innermost, step.observations, effects, streams, step.ranks
