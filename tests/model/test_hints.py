"""No text of the program names a flag that its reader may lack."""

import argparse
import ast
import re
from pathlib import Path

import pytest

from cachesvc.cli.arguments import COMMANDS
from cachesvc.model import hints

CHECKOUT = Path(__file__).parents[2]
FLAGS = {
    name: {flag for add in each.flags for flag in add(argparse.ArgumentParser()).option_strings}
    for name, each in COMMANDS.items()
}
OURS = set().union(*FLAGS.values())
# The functions and modules whose flagged words only one command can reach. The rest of cli/ is
# written for one command at a time, and tests/cli drives it.
ONLY_FOR = {
    "cachesvc/pipeline/sharing/push.py": "prewarm",
    "cachesvc/server/app.py": "serve",
    "cachesvc/service/builds.py:evict": "evict",
    "cachesvc/service/reports/choosing.py:_may_lie_inside": "report",
    "cachesvc/service/reports/trials.py": "report",
}
# A short flag counts after a word of advice, since other programs have the same letters.
NAMED = r"(?<![\w-])--[a-z][a-z-]*|(?:(?<=with )|(?<=[pP]ass )|(?<=[gG]ive )|(?<=[uU]se ))-[eot]\b"


def sentences(node, function=""):
    """Each string of several words, with the function that it is in. Docstrings do not count."""
    if isinstance(node, ast.JoinedStr):
        parts = (part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
        yield function, "".join(parts)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield function, node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        function = function or (node.name if isinstance(node, ast.FunctionDef) else "")
        for child in ast.iter_child_nodes(node):
            yield from sentences(child, function)


def offences(text, flags=()):
    found = []
    for command, rest in re.findall(r"`cachesvc ([a-z]+)([^`]*)`", text):
        found += [flag for flag in re.findall(NAMED, rest) if flag not in FLAGS[command]]
    left = re.sub(r"`\w[^`]*`|`([^`]*)`", r"\1", hints.fitted(text, dict.fromkeys(flags)))
    is_prose = re.search(r"[A-Za-z]+ [A-Za-z]+ |[A-Z][a-z]+ ", text)
    return found + [f for f in re.findall(NAMED, left) if is_prose and f in OURS - {*flags}]


def test_no_string_names_a_flag_that_its_reader_may_lack():
    """If this fails, use one of the forms in cachesvc/model/hints.py."""
    found, used = [], set()
    for package in ("cachesvc", "analyzers", "toolchains"):
        for path in (CHECKOUT / package).rglob("*.py"):
            name = str(path.relative_to(CHECKOUT))
            tree = ast.parse("" if name.startswith("cachesvc/cli/") else path.read_text())
            for function, text in sentences(tree):
                if "-" in text and offences(text):
                    place = name if name in ONLY_FOR else f"{name}:{function}"
                    used.add(place)
                    if offences(text, FLAGS.get(ONLY_FOR.get(place), ())):
                        found.append((place, text))
    assert not found, "\n".join(f"{place}: {text}" for place, text in found)
    assert used == ONLY_FOR.keys()


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        ("Give one with --image.", "--image"),
        ("To do without, pass `--sandbox none`.", "--sandbox"),
        ("Pass it on with -e NAME.", "-e"),
        ("Run `cachesvc doctor --sandbox none`.", "--sandbox"),
    ],
)
def test_an_offender_is_found(text, flag):
    assert offences(text) == [flag]


TWO_WAYS = "Pass it on with -e CC, or with `env` in the target. --no-restore skips this step."


@pytest.mark.parametrize(
    ("offered", "fitted"),
    [
        ({"-e": None, "--no-restore": None}, TWO_WAYS),
        ({"-e": None}, "Pass it on with -e CC, or with `env` in the target."),
        ({}, "Pass it on with `env` in the target."),
        ({"-e": "`environment`"}, "Pass it on with `environment`, or with `env` in the target."),
    ],
)
def test_a_hint_keeps_the_ways_that_its_reader_has(offered, fitted):
    assert hints.fitted(TWO_WAYS, offered) == fitted


def test_the_flags_of_other_programs_stay():
    text = "Build with -g, or with `cmake --build out`. Give all steps: make && ctest --timeout 5."
    assert hints.fitted(text, {}) == text
