"""Scripts for a shell's completion, made from the table of commands. They start no program."""

import argparse
from collections.abc import Callable, Iterable, Mapping

import shtab

from cachesvc.sandbox.spec import ENGINES, KINDS

AddFlag = Callable[[argparse.ArgumentParser], argparse.Action]

_BY_METAVAR = {"DIR": shtab.DIRECTORY, "FILE": shtab.FILE}


def script(shell: str, commands: Mapping[str, tuple[str, Iterable[AddFlag]]]) -> str:
    """`commands` has the help and the flags of each."""
    parser = argparse.ArgumentParser("cachesvc")
    parser.add_argument("--version", action="version", help="show the version and exit")
    choice = parser.add_subparsers()
    for name, (summary, flags) in commands.items():
        command = choice.add_parser(name, help=summary, description=summary)
        for add in flags:
            _describe_value(add(command))
    return shtab.complete(parser, shell)


def _describe_value(flag: argparse.Action) -> None:
    if "--sandbox" in flag.option_strings:
        flag.choices = KINDS + ENGINES
    elif completer := _BY_METAVAR.get(str(flag.metavar).partition("|")[0].rstrip(".")):
        vars(flag)["complete"] = completer
