"""Keep track of what a workspace really holds during a Patch, and say what a Step must find there.

The workspace begins as the build left it: each path as its last Version, but for what an unfinished
Patch changed. A mistake here costs a wider run and no more, because `splice` checks what each Step
really saw.
"""

from stat import S_IFMT, S_ISDIR, S_ISREG

from cachesvc.pipeline.reuse.steps.footprint import Footprint
from cachesvc.pipeline.reuse.steps.record import Record
from cachesvc.pipeline.reuse.steps.splice import file_spans
from cachesvc.sandbox.steps.journal import Journal
from cachesvc.sandbox.steps.states import CONTENT, KIND, NOTHING, SIZE, State, answer

Needs = dict[str, tuple[State | None, int]]  # by path: a State, and the aspect that must agree


class Arrangement:
    def __init__(self, record: Record, actual: dict[str, State | None], litter: set[str]) -> None:
        self._record = record
        self.actual = actual  # of all that was touched; None if not known
        self.littered = litter  # what runs that were not accepted have left

    def needs_of(self, found: Footprint) -> Needs:
        record, step = self._record, self._record.steps[found.number]

        def at_start(path: str) -> State | None:
            chain, first, _ = record.history.during(path, step)
            return chain[first - 1].state

        needs: Needs = {
            path: (at_start(path), KIND)
            for f in found.listings
            for path in record.history.paths_in(f)
        }
        for folder in found.listings:  # an archive of sources holds the times of their folders
            inner = record.history.paths_in(folder)
            if inner and all(record.history.during(path, step)[1] == 1 for path in inner):
                self.actual[folder] = None
        whole = (each.name for each in step.exec.descriptors if each.is_whole_file)
        needs |= {path: (at_start(path), CONTENT) for path in whole if path in record.chains}
        for path, span in file_spans(step, found).items():
            needs[path] = span.before.state, CONTENT if span.own else span.aspect
        for path in [path for path, (state, _) in needs.items() if state and state[0]]:
            while (path := path.rpartition("/")[0]) and path not in needs:
                if path in record.chains and (state := at_start(path)) and S_ISDIR(state[0]):
                    needs[path] = state, KIND
        return needs

    def changes_for(self, needs: Needs) -> dict[str, State | None]:
        """None stands for content that nobody ever read, and that is gone."""
        changes: dict[str, State | None] = {}
        for path, (state, aspect) in needs.items():
            actual = self._holds(path)
            if state is None or actual is None or not _agree(state, actual, aspect):
                is_known = state and (not S_ISREG(state[0]) or state[2] or not state[1])
                changes[path] = state if is_known else None
                if actual and S_ISDIR(actual[0]) and not (state and S_ISDIR(state[0])):
                    self._empty(path, changes)
        return changes

    def _empty(self, folder: str, changes: dict[str, State | None]) -> None:
        for path in self._record.history.paths_in(folder):
            if self._holds(path) != NOTHING:
                changes[path] = NOTHING
                self._empty(path, changes)

    def litter(self) -> Needs:
        litter, self.littered = self.littered, set()
        return self._last(litter)

    def final(self) -> Needs:
        """A path ends as its last writer left it."""
        return self._last(set(self.actual))

    def note(self, journal: Journal) -> None:
        """Takes what a wave left. A path that is new to the Record is as the wave found it.

        So is the content of a source that no Step had read, and that nothing has touched.
        """
        record = self._record
        for path, chain in journal.chains.items():
            if path not in record.chains:
                record.chains[path] = [chain[0]._replace(users={})]
                record.history.note_path(path)
            elif path not in self.actual and len(known := record.chains[path]) == 1:
                old, new = known[0].state, chain[0].state
                if old and new and S_ISREG(old[0]) and not old[2] and _agree(old, new, SIZE):
                    known[0] = known[0]._replace(state=new)
            if len(chain) > 1:
                self.actual[path] = chain[-1].state

    def reject(self, journal: Journal, members: set[int]) -> None:
        self.littered.update(path for each in members for path in journal.steps[each].made)

    def _last(self, paths: set[str]) -> Needs:
        chains = self._record.chains
        return {path: (chains[path][-1].state, CONTENT) for path in paths if path in chains}

    def _holds(self, path: str) -> State | None:
        return self.actual[path] if path in self.actual else self._record.chains[path][-1].state


def _agree(wanted: State, actual: State, aspect: int) -> bool:
    if S_IFMT(wanted[0]) != S_IFMT(actual[0]):
        return False
    return wanted is actual or answer(wanted, aspect) == answer(actual, aspect) is not None
