"""A tiny C project under Make. Every number in its files reaches an output."""

import re

from tests.differential.subject import MOUNT, Invocation, Message, Subject

_MAKEFILE = f"""\
CPPFLAGS = -Ifirst -Iinclude -Iout -I{MOUNT}/first -I{MOUNT}/include -DSCRIPT=100
CFLAGS += -Wall -nostdinc -ffile-prefix-map=$(CURDIR)=.
EXTRAS = $(patsubst %.c,%.o,$(sort $(wildcard extra/*.c extra/*/*.c)))
all: app out/run.sh
app: main.o $(EXTRAS) out/libparts.a
\t$(CC) -nostdlib -static -Wl,-e,main -o $@ $^
out/libparts.a: lib/a.o lib/b.o | out
\t$(AR) rcD $@ $^
main.o: out/version.h
out/version.h: version.sh version.txt | out
\t./version.sh > $@
out/run.sh: run.sh | out
\tcp run.sh $@
out:
\tmkdir out
"""
# Parts that come and go. Without the first two, no object depends on a header of the project.
_RULES = (
    "CFLAGS += -MMD\n-include main.d lib/a.d lib/b.d\n",
    "main.o lib/a.o: $(wildcard include/*.h)\n",
    "lib/a.o: CFLAGS += -g\n",
    "all: out/limit.txt\nout/limit.txt: | out\n"
    "\t$(CC) $(CPPFLAGS) -E -dM -include limit.h -xc /dev/null | grep LIMIT_H > $@\n",
    "all: out/manifest\nout/manifest: lib/b.o | out\n\techo linked >> $@\n",
    "all: out/stamp\nout/stamp: | out\n"
    "\t$(CC) $(CPPFLAGS) $(CFLAGS) -S -o out/b.s lib/b.c && touch $@\n",
    "all: out/latest\nout/latest: | app\n\tln -s libparts.a $@\n",
    "CPPFLAGS += $(shell test -x run.sh && echo -DRUNNABLE)\n",
)
_WARNING = "static int unused;\n"
_ERROR = "int broken = ;\n"
_LINK_ERROR = "extern int absent; int *wanted = &absent;\n"
_NUMBER = re.compile(r"\b[1-9]\d\d+\b")
_MESSAGE = re.compile(r"^(\S+?):(\d+):(\d+): (?:fatal )?(warning|error): (.*?)(?: \[-.*\])?$", re.M)


def _header(name, value=100):
    macro = name.rpartition("/")[2].replace(".", "_").upper()
    return f"#define {macro} {value}\n"


def _extra(value):
    return f'#include "common.h"\n__attribute__((used)) static int x = COMMON_H + {value};\n'


FILES = {
    ".gitignore": "out/\n",
    "README": "A project.\n",
    "Makefile": _MAKEFILE,
    "main.c": '#include "common.h"\n#include "version.h"\nint a(void), b(void);\n'
    "#ifdef RUNNABLE\nint runnable;\n#endif\n"
    "int main(void) { return a() + b() + COMMON_H * VERSION + SCRIPT + 100; }\n",
    "lib/a.c": '#include "common.h"\n#include <vendor.h>\n'
    '#if __has_include("option.h")\n#include "option.h"\nint option = OPTION_H;\n#endif\n'
    "int a(void) { return COMMON_H * VENDOR_H + __LINE__ + 100; }\n",
    "lib/b.c": f'#include "limit.h"\n{_WARNING}int b(void) {{ return LIMIT_H + 100; }}\n',
    "extra/one.c": _extra(100),
    "include/common.h": _header("common.h"),
    "include/limit.h": _header("limit.h"),
    "version.sh": '#!/bin/sh\nread v < version.txt\necho "#define VERSION ($v + 100)"\n',
    "version.txt": "100\n",
    "run.sh": "#!/bin/sh\nexec ./app 100\n",
}
_SHADOWS = ("first/common.h", "lib/common.h", "first/limit.h", "first/vendor.h", "first/option.h")
_EXTRAS = ("extra/one.c", "extra/two.c", "extra/deep/three.c")


def renumber(folder, names, random, *, quietly=False):
    """Quietly is at equal length, with the mtime put back."""
    if names := [name for name in names if name in folder.files]:
        name = random.choice(names)
        text = folder.text(name)
        # The mounted folder's path may hold digits too.
        old = [m for m in _NUMBER.finditer(text) if text[m.start() - 1] not in "/-"][-1]
        digits = len(old[0]) if quietly else random.choice([3, 4])
        new = random.randrange(10 ** (digits - 1), 10**digits)
        text = f"{text[: old.start()]}{new}{text[old.end() :]}"
        folder.write(name, text, keep_time=quietly, by_rename=random.random() < 0.3)


def toggle(folder, names, part, random):
    if names := [name for name in names if name in folder.files]:
        name = random.choice(names)
        text = folder.text(name)
        folder.write(name, text.replace(part, "") if part in text else text + part)


def add_or_remove(folder, name, text):
    if name in folder.files:
        folder.remove(name)
    else:
        folder.write(name, text)


def edit_source(sources, mounted, random):
    renumber(sources, sources.named(".c"), random)


def edit_header(sources, mounted, random):
    renumber(sources, sources.named(".h"), random)


def edit_quietly(sources, mounted, random):
    renumber(sources, sources.named(".c", ".h"), random, quietly=True)


def edit_layout(sources, mounted, random):
    """Moves only lines and columns, which warnings and debug information show."""
    name = random.choice(sources.named(".c", ".h"))
    text = sources.text(name)
    sources.write(name, random.choice(["/* note */\n" + text, text.replace("int ", "int  ")]))


def toggle_warning(sources, mounted, random):
    toggle(sources, sources.named(".c", ".h"), _WARNING, random)


def add_error(sources, mounted, random):
    toggle(sources, sources.named(".c", ".h"), _ERROR, random)


def add_link_error(sources, mounted, random):
    toggle(sources, ["main.c"], _LINK_ERROR, random)


def edit_generator(sources, mounted, random):
    names = ["version.sh", "version.txt", "run.sh"]
    renumber(sources, names, random, quietly=random.random() < 0.5)


def edit_makefile(sources, mounted, random):
    renumber(sources, ["Makefile"], random, quietly=random.random() < 0.5)


def toggle_rule(sources, mounted, random):
    toggle(sources, ["Makefile"], random.choice(_RULES), random)


def toggle_shadow(sources, mounted, random):
    name = random.choice(_SHADOWS)
    add_or_remove(sources, name, _header(name, random.randrange(100, 1000)))


def toggle_extra(sources, mounted, random):
    add_or_remove(sources, random.choice(_EXTRAS), _extra(random.randrange(100, 1000)))


def rename_file(sources, mounted, random):
    """Onto another file, too."""
    groups = [_EXTRAS, ("include/common.h", "first/common.h"), ("include/limit.h", "lib/limit.h")]
    pairs = [(a, b) for group in groups for a in group for b in group if a in sources.files]
    sources.rename(*random.choice([(old, new) for old, new in pairs if old != new]))


def rename_folder(sources, mounted, random):
    """Out of the wildcard's reach, or back."""
    for old, new in (("extra", "shelved"), ("shelved", "extra")):
        if (sources.path / old).exists() and not (sources.path / new).exists():
            return sources.rename(old, new)
    return sources.rename("shelved", f"attic/{len(list(sources.path.glob('attic/*')))}")


def delete_file(sources, mounted, random):
    sources.remove(random.choice(sources.named(".c", ".h", ".txt")))


def change_mode(sources, mounted, random):
    sources.flip_mode(random.choice(sources.named(".sh") * 3 + sources.named(".h")))


def edit_mounted(sources, mounted, random):
    renumber(mounted, mounted.named(".h"), random, quietly=random.random() < 0.5)


def toggle_mounted_shadow(sources, mounted, random):
    name = random.choice(["first/vendor.h", "include/option.h"])
    add_or_remove(mounted, name, _header(name, random.randrange(100, 1000)))


def fix(sources, mounted, random):
    for name in sources.named(".c", ".h"):
        text = sources.text(name)
        if (fixed := text.replace(_ERROR, "").replace(_LINK_ERROR, "")) != text:
            sources.write(name, fixed)


def messages(log):
    return [
        Message(severity, file, int(line), int(column), text)
        for file, line, column, severity, text in _MESSAGE.findall(log)
    ]


SUBJECT = Subject(
    files=FILES,
    mounted={"include/vendor.h": _header("vendor.h")},
    invocations=(
        Invocation(("make",)),
        Invocation(("make",), (("CFLAGS", "-O1"),)),
        Invocation(("make",), (("CFLAGS", "-g"),)),
        Invocation(("make", "CC=cc -Os")),
    ),
    mutations={
        edit_source: 9,
        edit_header: 9,
        edit_quietly: 9,
        edit_layout: 2,
        toggle_warning: 3,
        add_error: 3,
        add_link_error: 1,
        edit_generator: 2,
        edit_makefile: 1,
        toggle_rule: 3,
        toggle_shadow: 2,
        toggle_extra: 1,
        rename_file: 1,
        rename_folder: 1,
        delete_file: 1,
        change_mode: 1,
        edit_mounted: 2,
        toggle_mounted_shadow: 1,
    },
    fix=fix,
    outputs=lambda made: [name for name in made if not name.endswith((".o", ".d"))],
    messages=messages,
)
