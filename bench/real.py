"""Lua and cJSON: cold builds, hits and the edit loop."""

import itertools
import os
import sys
from pathlib import Path
from typing import NamedTuple

from bench import table
from bench.projects import checkout, debian_source
from bench.tools import CommandLine, Timed, Turbo, agent, race, run

JOBS = f"-j{len(os.sched_getaffinity(0))}"
_NUMBERS = itertools.count()


class Project(NamedTuple):
    name: str
    package: str
    configure: tuple[str, ...]
    build: tuple[str, ...]  # as parallel as the command that cachesvc detects
    outputs: list[str]
    edited: str
    smoke: tuple[str, ...]
    says: str
    edit_targets: tuple[float, float]  # over MCP, and from the command line


LUA = Project(
    "Lua", "lua5.4", (), ("make", JOBS), ["src/lua", "src/luac", "src/liblua.a"], "src/lmem.c",
    ("src/lua", "-e", "print(6 * 7)"), "42", (1.7, 3.5),
)  # fmt: skip
CJSON = Project(
    "cJSON", "cjson", ("cmake", "-B", "build", "-G", "Ninja"), ("cmake", "--build", "build", JOBS),
    ["build/*cjson*", "build/cJSON_test"], "test.c", ("build/cJSON_test",), "Version:", (2, 4),
)  # fmt: skip


def hits(work: Path) -> None:
    for project in (LUA, CJSON):
        first, second, theirs = (_copy(project, work / project.name / name) for name in "abt")
        cli, turbo = CommandLine(work / "store"), Turbo(theirs, work / "turbo")
        _configure(project, theirs)
        turbo.build("miss")
        cli.build(first, "miss", "empty")
        _smoke(project, first)
        elsewhere = cli.build(second, "hit")
        _smoke(project, second)
        with agent(cli, first) as mcp:
            mcp.build("hit")
            times = race(
                31,
                {
                    "python": lambda first=first: run([sys.executable, "-c", "pass"], first)[0],
                    "cli": lambda cli=cli, first=first: cli.build(first, "hit"),
                    "mcp": lambda mcp=mcp: mcp.build("hit"),
                    "turbo": lambda turbo=turbo: turbo.build("hit"),
                },
            )
        _smoke(project, first)
        name, python = project.name, ("`python -c pass`", times["python"])
        table.ratio(f"{name}: hit, command line", times["cli"], *python, 5)
        table.ratio(f"{name}: first hit in a second checkout", elsewhere, *python)
        target = 0.5 if project is LUA else None
        table.ratio(f"{name}: hit over MCP", times["mcp"], "Turborepo", times["turbo"], target)
        table.within(f"{name}: hit over MCP", times["mcp"], 0.025)


def edits(work: Path) -> None:
    for project in (LUA, CJSON):
        _edits(project, work / project.name)


def _edits(project: Project, work: Path) -> None:
    places = {
        name: _copy(project, work / name) for name in ("native", "ccache", "turbo", "cli", "mcp")
    }
    ccache = {"PATH": "/usr/lib/ccache:/usr/bin:/bin", "CCACHE_DIR": str(work / "ccache-store")}
    cli, served = CommandLine(work / "cli-store"), CommandLine(work / "mcp-store")
    turbo = Turbo(places["turbo"], work / "turbo-store")
    for name in ("native", "ccache", "turbo"):
        _configure(project, places[name], ccache if name == "ccache" else {})
    cli.build(places["cli"], "miss", "empty")
    with agent(served, places["mcp"]) as mcp:
        mcp.build("miss", "empty")
        builds: dict[str, Timed] = {
            "native": lambda: run(project.build, places["native"])[0],
            "ccache": lambda: run(project.build, places["ccache"], ccache)[0],
            "turbo": lambda: turbo.build("miss"),
            "cli": lambda: cli.build(places["cli"], "miss", "warm"),
            "mcp": lambda: mcp.build("miss", "warm"),
        }
        for name in ("native", "ccache", "turbo"):
            builds[name]()
        edited = {n: _after_edit(places[n] / project.edited, build) for n, build in builds.items()}
        times = race(15, edited)
    _smoke(project, places["mcp"])
    what, native = f"{project.name}: edit `{project.edited}`", ("native", times["native"])
    table.ratio(f"{what}, MCP", times["mcp"], *native, project.edit_targets[0])
    table.ratio(f"{what}, command line", times["cli"], *native, project.edit_targets[1])
    table.ratio(f"{what}, MCP", times["mcp"], "native with ccache", times["ccache"])
    table.ratio(f"{what}, MCP", times["mcp"], "Turborepo", times["turbo"])


def cold(work: Path) -> None:
    def fresh(project: Project = LUA) -> tuple[Path, CommandLine]:
        place = work / str(next(_NUMBERS))
        return _copy(project, place / "project"), CommandLine(place / "store")

    def native(*argv: str) -> Timed:
        return lambda: run(argv, fresh()[0])[0]

    def clean(config: str) -> Timed:
        def build() -> float:
            place, _ = fresh()
            cli = CommandLine(place.parent / "store", config)
            return cli.build(place, "bypass", "empty", "--clean", "--", "make")

        return build

    built: list[tuple[Path, CommandLine]] = []

    def detected() -> float:
        built.append(fresh())
        return built[-1][1].build(built[-1][0], "miss", "empty")

    def typed() -> float:
        place, cli = fresh()
        return cli.build(place, "miss", "empty", "--", "make")

    def added() -> float:
        place, cli = built[-1]
        (place / "src/lextra.c").write_text("int lua_extra(void) { return 1; }\n")
        makefile = place / "src/Makefile"
        makefile.write_text(makefile.read_text().replace("MYOBJS=", "MYOBJS= lextra.o", 1))
        return cli.build(place, "miss", "empty")

    times = race(
        3,
        {
            "make": native("make"),
            "typed": typed,
            "parallel": native("make", JOBS),
            "detected": detected,
            "added": added,
            "untraced": clean("trace = false"),
            "traced": clean(""),
        },
    )
    table.ratio("Lua: cold, `cachesvc build`", times["detected"], "`make`", times["make"], 1.4)
    table.ratio(
        "Lua: cold, `cachesvc build`", times["detected"], f"`make {JOBS}`", times["parallel"], 1.4
    )
    table.ratio("Lua: cold, `cachesvc build -- make`", times["typed"], "`make`", times["make"], 1.4)
    table.ratio("Lua: cold and clean, traced", times["traced"], "untraced", times["untraced"], 1.25)
    table.ratio(
        "Lua: a source added to the Makefile", times["added"], "cold", times["detected"], 0.4
    )


def autotools(work: Path) -> None:
    """A release tarball, with no git and no configuration."""
    place, cli = work / "hello", CommandLine(work / "store")
    run(["cp", "-a", debian_source("hello"), place], work)
    first = cli.build(place, "miss", "empty")
    if "Hello" not in run(["./hello"], place)[1]:
        raise SystemExit("GNU Hello does not greet.")
    table.ratio("GNU Hello (autotools): hit", cli.build(place, "hit"), "its miss", first)


def _copy(project: Project, place: Path) -> Path:
    ignored = "\n".join(["*.o", "/build", ".turbo", "node_modules", *project.outputs])
    files = Turbo.files(" ".join(project.build), project.outputs) | {".gitignore": ignored}
    return checkout(debian_source(project.package), place, files)


def _configure(project: Project, place: Path, env: dict[str, str] | None = None) -> None:
    if project.configure:
        run(project.configure, place, env or {})


def _smoke(project: Project, place: Path) -> None:
    if project.says not in run(project.smoke, place)[1]:
        raise SystemExit(f"{project.smoke[0]} does not work in {place}.")


def _after_edit(source: Path, build: Timed) -> Timed:
    def edit_and_build() -> float:
        number = next(_NUMBERS)
        with source.open("a") as file:
            file.write(f"extern int edit_{number};\nint edit_{number} = {number};\n")
        return build()

    return edit_and_build
