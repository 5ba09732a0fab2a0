"""Change a project at random, and count the answers that differ from a native clean build."""

import argparse
import itertools
import sys
from collections import Counter

from tests.differential import c, cargo, driver, typescript
from tests.differential.world import WrongAnswer

SUBJECTS = {
    "c": lambda: c.SUBJECT,
    "cargo": lambda: cargo.SUBJECT,
    "typescript": typescript.subject,
}
DECKS_PER_STORE = 2


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.differential", description=__doc__)
    parser.add_argument("--steps", type=int, default=2000, help="how many answers to compare")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--subject", choices=SUBJECTS, default="c")
    parser.add_argument("--shrink", action="store_true", help="cut down each wrong run (slow)")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    subject, counts = SUBJECTS[options.subject](), Counter[str]()
    for run in itertools.count():
        decks = driver.scripts(subject, DECKS_PER_STORE, f"{options.seed}.{run}")
        try:
            driver.play(subject, [*itertools.chain(*decks)], counts, options.steps)
        except WrongAnswer as wrong:
            counts["wrong"] += 1
            shown = driver.shrunk(subject, wrong) if options.shrink else wrong
            print(f"Wrong answer, {shown}\nafter {shown.steps}", flush=True)
        if counts["steps"] == options.steps:
            break
        print(summary(counts), file=sys.stderr)
    print(summary(counts))
    return int(bool(counts["wrong"]))


def summary(counts: Counter[str]) -> str:
    def share(kind: str) -> str:
        return f"{counts[kind] / counts['steps']:.1%}"

    return (
        f"{counts['steps']} steps: {counts['wrong']} wrong answers; {share('hit')} hits, "
        f"{share('warm')} warm, {share('empty')} empty; {share('failed')} rightly failed"
    )


if __name__ == "__main__":
    sys.exit(main())
