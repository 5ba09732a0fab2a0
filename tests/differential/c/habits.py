"""Things that real builds do besides compiling and linking, written for any build system.

A command is a line of shell that runs in the build folder. In it, `@/` stands for the way to the
sources, `@LIB` for the project's library and `@APP` for its program. Habits share no file that
they write, and a Rule names every Rule that it must follow, so any order of jobs gives the same
outputs. A folder that a command makes is named `made.*`, which git ignores.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Rule(NamedTuple):
    when: Literal["before", "beside", "after"]  # all of the project's compiles and links
    target: str
    command: str
    needs: tuple[str, ...] = ()  # the targets of earlier Rules


class Habit(NamedTuple):
    rules: tuple[Rule, ...]
    files: Mapping[str, str]
    header: str | None = None  # one that it makes, which the project's sources may include


def define(header, value=100):
    """Each header defines one macro, which is named after it."""
    return f"#define {macro_of(header)} {value}\n"


def macro_of(header):
    return header.rpartition("/")[2].replace(".", "_").upper()


def _data(*names):
    return {f"data/{name}.txt": "100\n" for name in names}


def _unit(name):
    return {f"tools/{name}.c": f"int {name} = 100;\n"}


def _in_turn(when, **commands):
    """Rules of which each follows the last. A target's dot is written as an underscore."""
    targets = [name.replace("_", ".") for name in commands]
    return tuple(
        Rule(when, target, command, tuple(targets[:at][-1:]))
        for at, (target, command) in enumerate(zip(targets, commands.values(), strict=True))
    )


def _to_header(name):
    return f"sed 's/^/#define {name.upper()}_H /' @/data/{name}.txt"


def _is_odd(name):
    return f"grep -q '[13579]$' @/data/{name}.txt"


_LIBC = "int printf(const char *, ...), scanf(const char *, ...);\n"
_TAR = "tar --format=ustar --owner=0 --group=0 --numeric-owner"

_MAKING_HEADERS = {
    "scripted-generator": Habit(
        _in_turn("before", scaled_h="@/tools/scale.sh < @/data/scale.txt > scaled.h"),
        _data("scale")
        | {"tools/scale.sh": '#!/bin/sh\n. "${0%/*}/spin"\nread v\n'
           'echo "#define SCALED_H ($v + 100)"\n'},
        "scaled.h",
    ),
    "compiled-generator": Habit(
        _in_turn(
            "before",
            gen="cc -Wall -o gen @/tools/gen.c",
            table_h="./gen < @/data/table.txt > table.h",
        ),
        _data("table")
        | {"tools/gen.c": _LIBC + 'int main(void) {\n  int v = 0;\n  scanf("%d", &v);\n'
           '  printf("#define TABLE_H %d\\n", v + 100);\n}\n'},
        "table.h",
    ),
    "group": Habit(
        _in_turn(
            "before",
            group_h="{ sed 's/.*/enum { LEFT = & };/' @/data/left.txt; "
            "echo '#define GROUP_H (LEFT + RIGHT)'; cc -E -P @/tools/right.c; } > group.h",
        ),
        _data("left") | {"tools/right.c": "enum { RIGHT = 100 };\n"},
        "group.h",
    ),
    "pipes": Habit(
        _in_turn(
            "before",
            piped_h="cc -E -dM @/include/limit.h | grep LIMIT_H | sed s/LIMIT/PIPED/ "
            "| tee piped.txt > piped.h",
            fed_s="sed 's/.*/int fed = &;/' @/data/fed.txt | cc -S -xc -o fed.s -",
        ),
        _data("fed"),
        "piped.h",
    ),
    "stamp": Habit(
        _in_turn(
            "before",
            stamped_stamp=f"{_to_header('stamped')} > stamped.tmp && "
            "{ cmp -s stamped.tmp stamped.h || mv stamped.tmp stamped.h; } && touch stamped.stamp",
        ),
        _data("stamped"),
        "stamped.h",
    ),
    "temporary-header": Habit(
        (
            Rule("before", "passing.made", f"{_to_header('passing')} > passing.h; :> passing.made"),
            Rule("after", "passing.gone", "rm passing.h && touch passing.gone"),
        ),
        _data("passing") | {"include/passing.h": define("passing.h", 200)},
        "passing.h",
    ),
    "late-header": Habit(
        _in_turn("after", late_made=f"{_to_header('late')} > late.h && touch late.made"),
        _data("late") | {"include/late.h": define("late.h", 200)},
        "late.h",
    ),
    "rewritten-header": Habit(
        (
            Rule("before", "twice.first", f"{_to_header('twice')} > twice.h; :> twice.first"),
            Rule("after", "twice.last", "sed -i 's/$/ + 1/' twice.h && touch twice.last"),
        ),
        _data("twice"),
        "twice.h",
    ),
    "occasional-header": Habit(
        _in_turn(
            "before",
            maybe_stamp=f"if {_is_odd('maybe')}; then {_to_header('maybe')} > maybe.h; fi; "
            "touch maybe.stamp",
        ),
        _data("maybe"),
        "maybe.h",
    ),
    "probes": Habit(
        _in_turn(
            "before",
            probed_h="n=0; if cc -c -o conftest.o @/tools/probe.c 2> /dev/null; then n=1; fi; "
            "rm -f conftest.o; test -f @/first/option.h && n=${n}2; "
            'test -x @/tools/probe.c && n=${n}3; echo "#define PROBED_H 1$n" > probed.h',
        ),
        {"tools/probe.c": '_Static_assert(100 % 2, "odd");\n'},
        "probed.h",
    ),
    "fallback": Habit(
        _in_turn(
            "before",
            chosen_h="sh @/tools/try.sh @/data/tried.txt > chosen.h || "
            f"{_to_header('chosen')} > chosen.h",
        ),
        _data("tried", "chosen")
        | {"tools/try.sh": '. "${0%/*}/spin"\nread v < "$1"\necho "$v" > tried.log\n'
           'echo "#define CHOSEN_H $v"\nexit $(((v + 100) % 2))\n'},
        "chosen.h",
    ),
}  # fmt: skip

_MAKING_OTHER_FILES = {
    "response-file": Habit(
        _in_turn(
            "beside",
            former_o="cc -Wall -c @/tools/former.c && echo former.o >> objects.rsp",
            latter_txt="cat @/data/latter.txt > latter.txt && echo latter.txt >> objects.rsp",
            listed_a="ar qcD listed.a @objects.rsp",
        ),
        _unit("former") | _data("latter"),
    ),
    "appends": Habit(
        _in_turn(
            "beside",
            journal_1="cat @/data/early.txt >> journal && cp journal journal.1",
            journal_2="cc -E -P @/tools/later.c >> journal && touch journal.2",
        ),
        _data("early") | _unit("later"),
    ),
    "ranlib": Habit(
        _in_turn(
            "beside",
            member_o="cc -Wall -c @/tools/member.c && strip --discard-all member.o",
            indexed_a="ar rcSD indexed.a member.o && ranlib -D indexed.a",
        ),
        _unit("member"),
    ),
    "strip": Habit(_in_turn("after", app_full="cp @APP app.full && strip @APP"), {}),
    "in-place": Habit(
        _in_turn(
            "beside",
            edited_txt="cp @/data/edited.txt edited.txt && sed -i 's/$/ and more/' edited.txt",
            edited_done="dd if=@/data/patch.txt of=edited.txt bs=1 seek=2 conv=notrunc status=none"
            " && truncate -s -2 edited.txt && touch edited.done",
        ),
        _data("edited", "patch"),
    ),
    "symbolic-links": Habit(
        _in_turn(
            "beside",
            linked_made="mkdir made.0 made.1 && cp @/data/aim.txt made.0/f && echo one > made.1/f "
            f"&& if {_is_odd('side')}; then ln -s made.1/f now; else ln -s made.0/f now; fi "
            "&& touch linked.made",
            linked_txt="cat @/data/through.txt >> now && cat now made.0/f > linked.txt",
        ),
        _data("aim", "side", "through"),
    ),
    "hard-links": Habit(
        _in_turn(
            "beside",
            hard_1="cp @/data/hard.txt hard.1",
            hard_2="ln hard.1 hard.2",
            hard_3="cat @/data/harder.txt >> hard.1 && cp hard.2 hard.3",
        ),
        _data("hard", "harder"),
    ),
    "times": Habit(
        _in_turn(
            "beside",
            dated_1="echo one > dated.1 && touch -d @1000$(tail -c 4 @/data/date.txt) dated.1",
            dated_2="cp -p dated.1 dated.2 && echo two > dated.3 && touch -d @1000500 dated.3",
            dated_txt="{ stat -c %Y dated.2; test dated.2 -nt dated.3 && echo newer; "
            "find dated.3 -newer dated.1; } > dated.txt; cp -u dated.2 dated.3",
        ),
        _data("date"),
    ),
    "tar": Habit(
        _in_turn(
            "beside",
            packed_tar=f"{_TAR} --mtime=@$(cat @/data/age.txt) -cf packed.tar -C @/data packed.txt",
            packed_txt="mkdir made.tar && tar -xf packed.tar -C made.tar && "
            "stat -c '%Y %s' made.tar/packed.txt > packed.txt",
        ),
        _data("age", "packed"),
    ),
    "wildcards": Habit(
        _in_turn(
            "beside",
            joined_txt="cat @/data/list/*.txt > joined.txt",
            listed_txt="find @/data/list -type f | sort > listed.txt",
        ),
        _data("list/one"),
    ),
    "names-from-data": Habit(
        _in_turn(
            "beside",
            named_made="mkdir made.new && xargs -I% touch made.new/% < @/data/name.txt && "
            "mv made.new made.named && touch named.made",
            named_txt="ls made.named > named.txt",
        ),
        _data("name"),
    ),
    "one-command-twice": Habit(
        _in_turn(
            "beside",
            turns_s="for n in 1 $(cat @/data/turn.txt) 1; do echo \"int turn = $n;\" > turn.h; "
            "cc -Wall -S -include turn.h @/tools/each.c && cat each.s >> turns.s || exit; done; "
            "rm turn.h each.s",
        ),
        _data("turn") | _unit("each"),
    ),
    "background-jobs": Habit(
        _in_turn(
            "beside",
            jobs_txt="{ mkdir -p made.jobs; cc -Wall -S -o made.jobs/1 @/tools/job.c; } & "
            "{ mkdir -p made.jobs; cp @/data/job.txt made.jobs/2; } & "
            "wait; cat made.jobs/1 made.jobs/2 > jobs.txt",
        ),
        _unit("job") | _data("job"),
    ),
    "own-warnings": Habit(
        _in_turn("beside", linted="sh @/tools/lint.sh < @/data/lint.txt && touch linted"),
        _data("lint")
        | {"tools/lint.sh": '. "${0%/*}/spin"\nread v\n'
           '[ $((v % 3)) = 0 ] || echo "data/lint.txt:$v:1: warning: on standard output"\n'
           'echo "data/lint.txt:$((v + 100)):2: warning: on standard error" >&2\n'},
    ),
    "modes": Habit(
        _in_turn(
            "beside",
            run_sh="cp @/tools/run.sh run.sh",
            mode_txt=f"cp run.sh mode.txt; if {_is_odd('mode')}; then chmod 644 run.sh; fi",
        ),
        _data("mode") | {"tools/run.sh": "#!/bin/sh\nexec ./app 100\n"},
    ),
    "sizes": Habit(
        _in_turn(
            "beside",
            sized_txt="sed -n '/[1-7]$/p' @/data/size.txt > sized.txt",
            sizes_txt="{ stat -c %s @/data/size.txt; wc -c < sized.txt; "
            "if test -s sized.txt; then echo full; fi; } > sizes.txt",
        ),
        _data("size"),
    ),
    "arguments-from-data": Habit(
        _in_turn(
            "beside",
            given_s='cc -Wall -S -DGIVEN="$(cat @/data/given.txt)" @/tools/given.c',
            given_txt="V=$(cat @/data/variable.txt) sh -c 'echo $V $CFLAGS' > given.txt",
        ),
        _data("given", "variable") | {"tools/given.c": "int given = GIVEN + 100;\n"},
    ),
    "shared-input": Habit(
        _in_turn(
            "beside",
            rest_txt='{ read a; head -n 1; read b; echo "$a $b"; } < @/data/rest.txt > rest.txt',
        ),
        {"data/rest.txt": "first\nsecond\n100\n"},
    ),
    "changed-sources": Habit(
        _in_turn(
            "beside",
            taken_txt="mv @/data/taken.txt taken.txt",
            grown_txt="cat taken.txt >> @/data/grown.txt && cp @/data/grown.txt grown.txt",
        ),
        _data("taken", "grown"),
    ),
    "test-run": Habit(
        _in_turn(
            "after",
            checker="cc -Wall -o checker @/tools/checker.c @LIB",
            checker_log="./checker > checker.log",
        ),
        {"tools/checker.c": _LIBC + "int a(void), b(void);\n"
         'int main(void) {\n  printf("%d\\n", a() + 100);\n  return b() % 8 == 1;\n}\n'},
    ),
}  # fmt: skip

HABITS = _MAKING_HEADERS | _MAKING_OTHER_FILES
WITH_HEADERS = tuple(_MAKING_HEADERS)
