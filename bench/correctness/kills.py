"""Kill 200 requests with SIGKILL, each at another step, and count what is lost or wrong."""

import argparse
import itertools
import tempfile

from tests import kills

KILLS = 200
TRIALS = ("restoring", "restoring-then-going-back", "building")


def main(arguments: list[str]) -> int:
    argparse.ArgumentParser("python -m bench kills", description=__doc__).parse_args(arguments)
    done = lost = wrong = 0
    for trial in itertools.cycle(TRIALS):
        with tempfile.TemporaryDirectory() as folder:
            report = kills.run(folder, trial, KILLS - done)
        print(f"{trial}: {report['kills']} kills", *report["lost"], *report["wrong"])
        done += report["kills"]
        lost += len(report["lost"])
        wrong += len(report["wrong"])
        if done == KILLS or not report["kills"]:
            break
    print(f"{done} kills: {lost} files lost, {wrong} wrong answers")
    return int(bool(lost or wrong or done < KILLS))
