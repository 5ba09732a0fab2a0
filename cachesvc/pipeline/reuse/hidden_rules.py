"""Keep what was known of the files that a replayed Step has dealt with.

Rules say which of a checkout's files a build is to be given, and they are read off a trace. A
replay shows neither a make within the Step, nor that it looked for a file before it wrote that.
Without those rules a build would miss the user's own `config.h`, or keep a generated source that
is out of date, and no Observation would tell.
"""

from collections.abc import Iterable, Mapping, Sequence

from cachesvc.pipeline.execute.inputs import relative
from cachesvc.pipeline.reuse.steps.weights import Weight
from cachesvc.sandbox.steps.journal import Journal
from cachesvc.store.asked import Rule
from toolchains import role_of
from toolchains.c.makefiles import MAKES

Rules = Mapping[str, Rule]


def completed(
    found: Rules,
    journal: Journal,
    weights: Iterable[Weight],
    alike: Sequence[Rules],
    of_project: Rules,
) -> dict[str, Rule]:
    """`alike` has those of similar builds, the nearest last. `of_project` has any command's."""
    replayed = [step for step in journal.steps.values() if step.replayed]
    if not replayed:
        return {**found}
    used = {p for step in replayed if role_of(step.exec.words) != "compiler" for p in step.used}
    # For these a make has been asked, and its answer counts even if that is to have no rule.
    used -= {path for step in journal.steps.values() if step.name in MAKES for path in step.used}
    unseen, made = {*map(relative, used)}, {relative(p) for step in replayed for p in step.made}
    rules = {target: rule for target, rule in of_project.items() if target in unseen}
    holds_many = any(each.steps > 1 for each in weights)
    for known in alike:
        rules |= {t: rule for t, rule in known.items() if holds_many or t in unseen}
    rules |= found
    for known in (of_project, *alike):
        for target in (t for t, rule in known.items() if rule.is_guarded and t in made):
            rules[target] = rules.get(target, Rule())._replace(is_guarded=True)
    return rules
