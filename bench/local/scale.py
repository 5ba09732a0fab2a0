"""Generated trees of 10,000 and 100,000 files of 8 KB, and an output of 1 GiB."""

import os
import random
import subprocess
from pathlib import Path

from bench import table
from bench.projects import DOWNLOADS, commit_all
from bench.tools import BASE, CACHESVC, CommandLine, Turbo, agent, race, run

_PER_FOLDER = 100
_MAIN = "int main(void) { return 0; }\n"


def trees(work: Path) -> None:
    small, large = _tree(work, 10_000), _tree(work, 100_000)
    for name in small:
        if name == "memory":
            growth = large[name] / small[name]
            table.row(
                "Growth from 10,000 to 100,000 files: server memory",
                "",
                "",
                f"{growth:.2f}x",
                "12x",
            )
        elif name != "turbo":
            table.ratio(f"Growth to 100,000 files: {name}", large[name], "10,000", small[name], 12)


def _tree(work: Path, count: int) -> dict[str, float]:
    place, is_large = _generated(count), count >= 100_000
    (place / "main.c").write_text(_MAIN)
    cli, turbo = CommandLine(work / f"store-{count}"), Turbo(place, work / f"turbo-{count}")
    turbo.build("miss")
    with agent(cli, place) as mcp:
        first = mcp.build("miss", "empty")
        mcp.build("hit")
        times = race(
            7,
            {
                "hit over MCP": lambda: mcp.build("hit"),
                "hit, command line": lambda: cli.build(place, "hit"),
                "turbo": lambda: turbo.build("hit"),
            },
        )

        def edit() -> float:
            with (place / "main.c").open("a") as file:
                file.write(f"int edit_{random.getrandbits(60)};\n")
            return mcp.build("miss", "warm")

        times |= race(7, {"edit over MCP": edit})
        server, helpers = mcp.peak_memory()
    what, peer = f"{count:,} files", ("Turborepo", times["turbo"])
    for name, target in (("hit over MCP", 0.02), ("hit, command line", 0.6)):
        table.ratio(f"{what}: {name}", times[name], *peer, target if is_large else None)
    table.memory(f"{what}: the server's peak memory", server, 250 if is_large else None)
    table.memory(f"{what}: with its analyzer and spare supervisor", server + helpers)
    return times | {"first build": first, "memory": server}


def large_output(work: Path) -> None:
    place, cli = work / "project", CommandLine(work / "store")
    place.mkdir()
    (place / "Makefile").write_text("data:\n\thead -c 1G /dev/urandom > data\n")
    for what in ("built, stored and restored", "restored"):
        process = subprocess.Popen(
            [CACHESVC, "build"], cwd=place, env=BASE | cli.env, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status or (place / "data").stat().st_size != 1 << 30:
            raise SystemExit("The large output was not restored.")
        table.memory(f"1 GiB output {what}: largest process", usage.ru_maxrss * 1024, 150)
        (place / "data").unlink()


def _generated(count: int) -> Path:
    """A git repository, kept between runs. Its build reads only a few of the files."""
    place = DOWNLOADS / f"tree-{count}"
    if not (place / ".git/refs/heads/ready").exists():
        run(["rm", "-rf", place], DOWNLOADS)
        for number in range(count):
            group = number // _PER_FOLDER
            folder = place / f"part{group // 10}" / f"folder{group % 10}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"file{number}.txt").write_text(f"{number:15}\n" * 512)
        files = Turbo.files("make", ["app"]) | {
            "Makefile": "app: main.c\n\t$(CC) -o app main.c\n",
            "main.c": _MAIN,
            ".gitignore": "/app\n*.o\n.turbo\nnode_modules\n",
        }
        commit_all(place, files)
        run(["git", "branch", "ready"], place)
    return place
