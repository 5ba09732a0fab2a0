"""An edit in an image, beside the same edit with the same tools on the host."""

import contextlib
import glob
from collections.abc import Callable
from pathlib import Path

from bench import table
from bench.steps.edits import both_ways
from bench.steps.subjects import LUA
from bench.tools import CommandLine, Timed, race
from tests.sandbox.images import engines, making

_IMAGE = "localhost/lua-tools"
_ALLOWANCE = 0.05
_PROGRAMS = f"{making.PROGRAMS} cc ar ranlib uname rm"
_PACKAGES = "libc-bin libc6 libc6-dev linux-libc-dev"
_PLUGINS = "/usr/lib/bfd-plugins/*"  # ar and ranlib load them all, and LLVM's takes 50 ms


def edit(kind: Callable[..., object], work: Path, rounds: int) -> None:
    """The engine only keeps the image. It is the one on PATH, so no setting has to name it."""
    archive = making.compiler(work / "root.tar", _PROGRAMS, _PACKAGES, glob.glob(_PLUGINS))
    with engines.started(kind, archive) as engine, contextlib.ExitStack() as stack:
        engine.make_image(_IMAGE, 0)
        contenders: dict[str, Timed] = {}
        for where in ("host", "image"):
            place = LUA.copy(work / where)
            cli = CommandLine(work / f"{where}-store", f'allowed_images = ["{_IMAGE}"]\n')
            if where == "image":
                cli.env |= engine.env | {"PATH": engine.alone_in(work / "bin")}
                (place / "cachesvc.toml").write_text(f'[targets.default]\nimage = "{_IMAGE}"\n')
            contenders |= stack.enter_context(both_ways(LUA, cli, place, where))
        times = race(rounds, contenders)
    for way in ("MCP", "command line"):
        ours, host = times[f"{way}, image"], times[f"{way}, host"]
        what = f"Lua: edit `{LUA.edited}` in an image from {engine.name}, {way}"
        target = f"host + {table.seconds(_ALLOWANCE)}"
        table.ratio(what, ours, "on the host", host, 1 + _ALLOWANCE / host, target)
