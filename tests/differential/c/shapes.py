"""Generates tiny C projects, each with a build system and a few Habits chosen by its seed.

Every number in a project's files reaches an output, so that a stale file cannot pass unseen.
"""

import re
from random import Random
from typing import NamedTuple

import toolchains
from tests.differential import mishaps
from tests.differential.c.habits import HABITS, WITH_HEADERS, define
from tests.differential.c.mutations import MUTATIONS, WARNING, fix, use_of
from tests.differential.c.systems import SYSTEMS, System
from tests.differential.edits import renumber, toggle
from tests.differential.subject import Message, Subject

_UNITS = ("src/main.c", "lib/a.c", "lib/b.c")
_EXTRA = "#ifdef EXTRA\n__attribute__((used)) static int extra = EXTRA;\n#endif\n"
_FILES = {
    "README": "A project.\n",
    "src/main.c": f'#include "common.h"\n{_EXTRA}int a(void), b(void);\n'
    "int main(void) { return a() + b() + COMMON_H + SCRIPT + 100; }\n",
    "lib/a.c": f'#include "common.h"\n#include <vendor.h>\n{use_of("option.h")}'
    "int a(void) { return COMMON_H * VENDOR_H + __LINE__ + 100; }\n",
    "lib/b.c": f'#include "limit.h"\n{_EXTRA}{WARNING}int b(void) {{ return LIMIT_H + 100; }}\n',
    "include/common.h": define("common.h"),
    "include/limit.h": define("limit.h"),
    "data/extra.txt": "100\n",
    # A script that uses less CPU than a small compile would not be stored, and so never replayed.
    "tools/spin": "spun=0\nwhile [ $spun -lt 4000 ]; do spun=$((spun + 1)); done\n",
}
_MESSAGE = re.compile(r"^(\S+?):(\d+):(\d+): (?:fatal )?(warning|error): (.*?)(?: \[-.*\])?$", re.M)
_HABITS_LINE = re.compile(r"^# Habits:(.*)$", re.M)


class Shape(NamedTuple):
    """The build file says which Habits are in use, so going back to old files restores that."""

    system: System
    habits: tuple[str, ...]
    scripted: frozenset[str]  # the targets whose commands stand in scripts of their own

    def files(self, random):
        files = _FILES | self.system.other_files()
        for name in self.habits:
            files |= HABITS[name].files
            for rule in HABITS[name].rules:
                if rule.target in self.scripted:
                    spin = f". {self.system.sources}tools/spin\n"
                    files[f"rules/{rule.target}.sh"] = f"{spin}{self._filled(rule.command)}\n"
        for header in self._headers():
            files[random.choice(_UNITS)] += use_of(header)
        files[self.system.build_file] = self._build_file(self.habits[:-1], 100)
        # All that a build makes at the top is ignored.
        kept = "".join(f"!/{name}\n" for name in [".gitignore", *files] if "/" not in name)
        ignored = "/out/\n/made.*\n*.[oad]\n*.lo\n.libs\n.deps\n.dirstamp\n"
        return files | {".gitignore": f"/*\n!/*/\n{kept}{ignored}"}

    def toggle_include(self, sources, mounted, random):
        toggle(sources, _UNITS, use_of(random.choice(self._headers())), random)

    def toggle_habit(self, sources, mounted, random):
        name = self.system.build_file
        used = set(_HABITS_LINE.search(sources.text(name))[1].split())
        used ^= {random.choice(self.habits if len(used) == len(self.habits) else self.habits[-2:])}
        habits = [each for each in self.habits if each in used]
        sources.write(name, self._build_file(habits, random.choice([100, 200])))

    def edit_build_file(self, sources, mounted, random):
        renumber(sources, [self.system.build_file], random, quietly=random.random() < 0.5)

    def toggle_option(self, sources, mounted, random):
        option = random.choice([*self.system.options, "# A comment.\n"])
        toggle(sources, [self.system.build_file], option, random)

    def _headers(self):
        return [HABITS[name].header for name in self.habits if HABITS[name].header]

    def _build_file(self, habits, number):
        rules = [
            rule._replace(
                command=f"sh {self.system.sources}rules/{rule.target}.sh"
                if rule.target in self.scripted
                else self._filled(rule.command)
            )
            for name in habits
            for rule in HABITS[name].rules
        ]
        return f"{self.system.write(rules, number)}# Habits: {' '.join(habits)}\n"

    def _filled(self, command):
        system = self.system
        command = command.replace("@LIB", system.library).replace("@APP", system.program)
        return command.replace("@/", system.sources)


def subject(seed: str) -> Subject:
    """A seed is the name of a build system, a dash and a number: `make-7`."""
    random, system = Random(seed), SYSTEMS[seed.rpartition("-")[0]]
    first = random.choice(WITH_HEADERS)
    habits = (first, *random.sample([name for name in HABITS if name != first], 3))
    targets = [rule.target for name in habits for rule in HABITS[name].rules]
    scripted = [each for each in targets if random.random() < 0.3 or not system.takes_shell]
    shape = Shape(system, habits, frozenset(scripted))
    files = shape.files(random)
    of_shape = {
        shape.toggle_include: 4,
        shape.toggle_habit: 2,
        shape.edit_build_file: 1,
        shape.toggle_option: 3,
    }
    return Subject(
        files=files,
        mounted={"include/vendor.h": define("vendor.h")},
        invocations=tuple(random.sample(system.invocations, len(system.invocations))),
        mutations=MUTATIONS | of_shape,
        fix=fix,
        outputs=lambda made: toolchains.outputs_among(made, files.__contains__),
        messages=_messages,
        moves=mishaps.MOVES,
    )


def _messages(log):
    return [
        Message(severity, _from_root(file), int(line), int(column), text)
        for file, line, column, severity, text in _MESSAGE.findall(log)
    ]


def _from_root(file):
    """Only a make that runs in a folder of sources gives a bare name."""
    file = re.sub(r"^(\.\.?/)+", "", file)
    return {"main.c": "src/", "a.c": "lib/", "b.c": "lib/", "common.h": "lib/"}.get(file, "") + file
