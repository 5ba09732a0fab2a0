"""Keep what was known of the files that a replayed Step has dealt with.

Rules say which of a checkout's files a build is to be given, and they are read off a trace. A
replay shows neither a make within the Step, nor that it looked for a file before it wrote that.
Without those rules a build would miss the user's own `config.h`, or keep a generated source that
is out of date, and no Observation would tell. So a stored Step carries them.
"""

from collections.abc import Iterable, Mapping, Sequence

from cachesvc.pipeline.execute.inputs import relative
from cachesvc.pipeline.reuse.steps.weights import Weight
from cachesvc.sandbox.steps.journal import Journal
from cachesvc.store.asked import Rule
from cachesvc.store.steps import StoredStep
from toolchains import role_of
from toolchains.c.makefiles import MAKES

Rules = Mapping[str, Rule]


def of_step(step: StoredStep, program: str, rules: Rules) -> dict[str, Rule]:
    """Those of its build's rules that a replay of it could hide."""
    if not rules:
        return {}
    made = {relative(path) or "" for path, _, _ in step.effects}
    paths = {path for path in made & rules.keys() if rules[path].is_guarded}
    if role_of((program,)) != "compiler":
        paths |= made.union(relative(path) or "" for path, _, _ in step.observations)
    return {path: rules[path] for path in sorted(paths & rules.keys())}


def completed(
    found: Rules, journal: Journal, weights: Iterable[Weight], sources: Sequence[Rules]
) -> dict[str, Rule]:
    """Those `found` in the trace, with what it cannot show. A later source counts for more."""
    replayed = [step for step in journal.steps.values() if step.replayed]
    if not replayed:
        return {**found}
    used = {p for step in replayed if role_of(step.exec.words) != "compiler" for p in step.used}
    # For these a make has been asked, and its answer counts even if that is to have no rule.
    used -= {path for step in journal.steps.values() if step.name in MAKES for path in step.used}
    unseen, made = {*map(relative, used)}, {relative(p) for step in replayed for p in step.made}
    rules, holds_many = dict[str, Rule](), any(each.steps > 1 for each in weights)
    for known in sources:
        rules |= {t: rule for t, rule in known.items() if holds_many or t in unseen}
    rules |= found
    for known in sources:
        for target in (t for t, rule in known.items() if rule.is_guarded and t in made):
            rules[target] = rules.get(target, Rule())._replace(is_guarded=True)
    return rules
