"""Change generated builds at random, and count the answers that differ from a clean build's."""

import argparse
import contextlib
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from typing import NamedTuple

from tests.differential import cargo, driver, image, typescript
from tests.differential.c import shapes
from tests.differential.subject import Subject
from tests.differential.world import WrongAnswer


class Family(NamedTuple):
    share: float  # of the answers, unless families are named
    answers: int  # for one project and store


# An answer costs up to 30 times as much with a configure stage as with make alone.
FAMILIES = {
    "make": Family(0.46, 50),
    "recursive": Family(0.2, 50),
    "shell": Family(0.3, 50),
    "cmake-ninja": Family(0.016, 20),
    "cmake-make": Family(0.01, 20),
    "meson": Family(0.01, 20),
    "automake": Family(0.004, 10),
    "cargo": Family(0, 100),
    "typescript": Family(0, 60),
}
# A run this short may by chance have no Patch or no Replay.
_ENOUGH_TO_REUSE = 50


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    with image.made() if options.image else contextlib.nullcontext({}) as options.setting:
        if options.landlock:
            options.setting["config"] = 'sandbox = "landlock"'
        return _run(options)


def _run(options: argparse.Namespace) -> int:
    counts, started = Counter[str](), time.monotonic()
    if options.only:
        runs = [_play(options.only, FAMILIES[_family(options.only)].answers, options)]
    else:
        runs = _play_all(options)
    for own, complaint in runs:
        counts += own
        if complaint:
            print(complaint, flush=True)
        print(f"{time.monotonic() - started:4.0f} s  {_summary(counts)}", file=sys.stderr)
    print(_summary(counts))
    print(", ".join(f"{name} {counts[name]}" for name in FAMILIES if counts[name]))
    of_steps = sum(counts[name] for name in FAMILIES if name in shapes.SYSTEMS)
    unused = [kind for kind in ("hit", "patch", "replay") if not counts[kind]]
    if unused and of_steps >= _ENOUGH_TO_REUSE:
        print(f"This run proves too little: no answer was a {' or a '.join(unused)}.")
        return 1
    return int(bool(counts["wrong"]))


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench differential", description=__doc__)
    add = parser.add_argument
    add("--answers", type=int, default=10_000, help="how many to compare (default: 10000)")
    add("--processes", type=int, default=len(os.sched_getaffinity(0)), help="default: one a core")
    add("--seed", type=int, default=0, help="the number of each family's first project")
    add("--family", action="append", choices=FAMILIES, help="only these, in equal shares")
    add("--only", metavar="PROJECT", help="repeat the run of one project, such as make-7")
    add("--shrink", action="store_true", help="cut down each wrong run (slow)")
    add("--landlock", action="store_true", help="build under Landlock")
    add("--image", action="store_true", help="build in an image of this machine's tools (as root)")
    options = parser.parse_args(arguments)
    if options.image:
        options.family = options.family or list(image.FAMILIES)
        if not {*options.family, _family(options.only or "make-0")} <= {*image.FAMILIES}:
            parser.error(f"the image has the tools of {', '.join(image.FAMILIES)}")
    if min(options.answers, options.processes) < 1:
        parser.error("--answers and --processes must be at least 1")
    if options.only and _family(options.only) not in FAMILIES:
        parser.error(f"--only takes a family, a dash and a number: {', '.join(FAMILIES)}")
    return options


def _play_all(options: argparse.Namespace) -> Iterator[tuple[Counter[str], str]]:
    """A run that ends early at a wrong answer leaves its other answers to later projects."""
    seeds, left = _seeds(options.family, options.seed), options.answers
    running: dict[Future[tuple[Counter[str], str]], int] = {}
    with ProcessPoolExecutor(options.processes) as pool:
        while left or running:
            while left and len(running) < options.processes:
                seed = next(seeds)
                most = min(left, FAMILIES[_family(seed)].answers)
                running[pool.submit(_play, seed, most, options)] = most
                left -= most
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                left += running.pop(future) - max(1, future.result()[0]["answers"])
                yield future.result()


def _seeds(names: list[str] | None, first: int) -> Iterator[str]:
    """The family that is furthest behind its share comes next, so a short run has some of each."""
    shares = dict.fromkeys(names, 1.0) if names else {n: f.share for n, f in FAMILIES.items()}
    runs = {name: 0 for name, share in shares.items() if share}
    while True:
        name = min(runs, key=lambda each: runs[each] * FAMILIES[each].answers / shares[each])
        yield f"{name}-{first + runs[name]}"
        runs[name] += 1


def _play(seed: str, most: int, options: argparse.Namespace) -> tuple[Counter[str], str]:
    subject, counts, complaint = _subject(seed)._replace(**options.setting), Counter[str](), ""
    try:
        driver.play(subject, driver.deal(subject, seed, decks=3), counts, most)
    except WrongAnswer as wrong:
        counts["wrong"] += 1
        shown = driver.shrunk(subject, wrong) if options.shrink else wrong
        flags = f"--only {seed}{' --image' * options.image}{' --landlock' * options.landlock}"
        repeat = f"Repeat it: python -m bench differential {flags} [--shrink]\n"
        complaint = "\n".join([f"Wrong answer in {seed}: {shown}", *shown.__notes__, repeat])
    counts[_family(seed)] = counts["answers"]
    return counts, complaint


def _family(seed: str) -> str:
    return seed.rpartition("-")[0]


def _subject(seed: str) -> Subject:
    if _family(seed) == "cargo":
        return cargo.SUBJECT
    return typescript.subject() if _family(seed) == "typescript" else shapes.subject(seed)


def _summary(counts: Counter[str]) -> str:
    kinds = {"hit": "hits", "patch": "Patches", "replay": "Replays", "warm": "otherwise warm"}
    shares = [f"{counts[kind]} {word}" for kind, word in kinds.items() if counts[kind]]
    shares.append(f"{counts['empty']} from empty")
    return (
        f"{counts['answers']} answers, {counts['wrong']} wrong: {', '.join(shares)}; "
        f"{counts['failed']} rightly failed"
    )
