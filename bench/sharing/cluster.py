"""Two workers behind Temporal and an S3 server, all on this machine."""

import itertools
import json
import time
from collections import Counter
from pathlib import Path

from bench import table
from bench.tools import CACHESVC, CommandLine, agent, race, run
from tests.cluster.farm import Farm, farm
from tests.workbench import HELLO

_NUMBERS = itertools.count(2)


def cluster(work: Path) -> None:
    with (
        farm(work) as machines,
        machines.worker("one", "--builds=1") as one,
        machines.worker("two", "--builds=1") as two,
    ):
        _dispatch(machines, work)
        _prewarm(machines)
        project = machines.caller({"Makefile": "out:\n\t@echo begun; sleep 1; echo right > out\n"})
        process = project.start("build")
        name = next(line for line in process.stderr if "On worker" in line).split()[-1]
        next(line for line in process.stderr if line == "begun\n")
        {"one": one, "two": two}[name].kill()
        killed = time.monotonic()
        process.communicate()
        if (project / "out").read_text() != "right\n":
            raise SystemExit("The build was not recovered.")
        table.within("A 1 s build, from SIGKILL of its worker", time.monotonic() - killed, 15)


def _dispatch(machines: Farm, work: Path) -> None:
    places = {name: machines.caller().path for name in ("here", "there", "mcp here", "mcp there")}
    stores = {name: CommandLine(work / name) for name in places}
    for name in ("there", "mcp there"):
        stores[name].env |= machines.env | {"CACHESVC_PRODUCER": name}

    def edited(name: str) -> Path:
        (places[name] / "value.h").write_text(f"#define VALUE {next(_NUMBERS)}\n")
        return places[name]

    with (
        agent(stores["mcp here"], places["mcp here"]) as here,
        agent(stores["mcp there"], places["mcp there"]) as there,
    ):
        times = race(
            9,
            {
                "here": lambda: stores["here"].build(edited("here"), "miss", "any"),
                "there": lambda: stores["there"].build(edited("there"), "miss", "any"),
                "mcp here": lambda: edited("mcp here") and here.build("miss", "any"),
                "mcp there": lambda: edited("mcp there") and there.build("miss", "any"),
            },
        )
    for what, prefix in (("command line", ""), ("MCP", "mcp ")):
        added = times[f"{prefix}there"] - times[f"{prefix}here"]
        table.within(f"Time that dispatch adds to an edit, {what}", added, 1)


def _prewarm(machines: Farm) -> None:
    """Its builds mostly sleep, as two cores cannot show two machines' speed."""
    project = machines.caller(HELLO | {"Makefile": "app: main.c\n\tsleep 2; cc -o app main.c\n"})
    for number in range(8):
        project.write({"value.h": f"#define VALUE {number}\n"})
        project.commit()
        project.git("tag", f"v{number}")
    argv = [CACHESVC, "prewarm", "--json", "--ref=v*"]
    seconds, out = run(argv, project.path, project.bench.env)
    spread = Counter(each["result"]["cache"]["worker"] for each in json.loads(out)["builds"])
    if not spread or None in spread:
        raise SystemExit("The refs were not all built by workers.")
    alone = machines.machine(CACHESVC_TEMPORAL="", CACHESVC_REMOTE="").env
    what = f"Pre-warm of 8 refs of 2 s, split {' and '.join(map(str, spread.values()))}"
    table.ratio(what, seconds, "one machine", run(argv, project.path, alone)[0])
