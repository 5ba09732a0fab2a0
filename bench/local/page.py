"""What a page's smoke test adds to a hit of a small Vite project."""

from pathlib import Path

from bench import table
from bench.tools import CommandLine, race, run
from tests import node_projects, pages


def page(work: Path) -> None:
    place, cli = work / "shop", CommandLine(work / "store")
    cli.env |= node_projects.machine_settings()
    for name, text in pages.VITE.items():
        (place / name).parent.mkdir(parents=True, exist_ok=True)
        (place / name).write_text(text)
    pages.lock(place)
    cli.build(place, "miss", "empty")
    for sandbox in ("bubblewrap", "landlock"):

        def looked(sandbox: str = sandbox) -> float:
            argv = [cli.program, "build", "--sandbox", sandbox, "--smoke-page", "dist"]
            seconds, out = run(argv, place, cli.env)
            if "The smoke test passed." not in out:
                raise SystemExit(f"The page did not pass: {out}")
            return seconds

        taken = race(5, {"page": looked, "plain": lambda: cli.build(place, "hit")})
        what = f"Vite: a page's smoke test beyond the build, {sandbox}"
        table.within(what, taken["page"] - taken["plain"], 3)
