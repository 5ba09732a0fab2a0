"""What a developer does to the sources of a generated C project, whatever builds it."""

from tests.differential.c.habits import define, macro_of
from tests.differential.edits import add_or_remove, renumber, toggle

WARNING = "static int unused;\n"
_ERROR = "int broken = ;\n"
_LINK_ERROR = "extern int absent; int *wanted = &absent;\n"
_SHADOWS = ("first/common.h", "lib/common.h", "first/limit.h", "first/vendor.h", "first/option.h")
_EXTRAS = ("extra/one.c", "extra/two.c", "extra/deep/three.c")


def use_of(header):
    """Lines that put a header's number into the object, if the header can be found."""
    macro = macro_of(header)
    return (
        f'#if __has_include("{header}")\n#include "{header}"\n'
        f"__attribute__((used)) static int from_{macro} = {macro};\n#endif\n"
    )


def _code(sources):
    return sources.named(".c", ".h")


def edit_source(sources, mounted, random):
    renumber(sources, sources.named(".c"), random, quietly=random.random() < 0.4)


def edit_header(sources, mounted, random):
    renumber(sources, sources.named(".h"), random, quietly=random.random() < 0.4)


def edit_data(sources, mounted, random):
    names = [name for name in sources.named(".txt") if name.startswith("data/")]
    renumber(sources, names, random, quietly=random.random() < 0.4)


def edit_script(sources, mounted, random):
    names = [name for name in sources.named(".sh") if name.startswith("tools/")]
    renumber(sources, names, random, quietly=random.random() < 0.4)


def edit_several(sources, mounted, random):
    for edit in random.choices([edit_source, edit_header, edit_data, edit_data], k=3):
        edit(sources, mounted, random)


def edit_comment(sources, mounted, random):
    """At the top it moves the lines of warnings and debug information, and at the end nothing."""
    name = random.choice(_code(sources))
    text, comment = sources.text(name), f"/* note{random.randrange(1000)} */\n"
    sources.write(name, random.choice([comment + text, text + comment]))


def toggle_warning(sources, mounted, random):
    toggle(sources, _code(sources), WARNING, random)


def add_error(sources, mounted, random):
    toggle(sources, _code(sources), _ERROR, random)


def add_link_error(sources, mounted, random):
    toggle(sources, ["src/main.c"], _LINK_ERROR, random)


def toggle_shadow(sources, mounted, random):
    name = random.choice(_SHADOWS)
    add_or_remove(sources, name, define(name, random.randrange(100, 1000)))


def toggle_file(sources, mounted, random):
    number = random.randrange(100, 1000)
    name = random.choice([*_EXTRAS, "data/list/two.txt", "src/notes.md"])
    code = f'#include "common.h"\n__attribute__((used)) static int x = COMMON_H + {number};\n'
    add_or_remove(sources, name, code if name.endswith(".c") else f"{number}\n")


def rename_file(sources, mounted, random):
    """Onto another file, too."""
    groups = [_EXTRAS, ("include/common.h", "first/common.h"), ("data/list/two.txt", "data/list/3")]
    pairs = [(a, b) for group in groups for a in group for b in group if a in sources.files]
    if pairs := [(old, new) for old, new in pairs if old != new]:
        sources.rename(*random.choice(pairs))


def rename_folder(sources, mounted, random):
    """Out of the wildcard's reach, or back."""
    for old, new in (("extra", "shelved"), ("shelved", "extra")):
        if (sources.path / old).exists() and not (sources.path / new).exists():
            sources.rename(old, new)
            return


def delete_file(sources, mounted, random):
    data = [name for name in sources.named(".txt") if name.startswith("data/")]
    # A build would make this one anew, and git would then have it count as a source again.
    data = [name for name in data if name != "data/grown.txt"]
    sources.remove(random.choice(_code(sources) + data))


def change_mode(sources, mounted, random):
    tools = [name for name in sorted(sources.files) if name.startswith(("tools/", "data/"))]
    sources.flip_mode(random.choice(tools))


def edit_mounted(sources, mounted, random):
    renumber(mounted, mounted.named(".h"), random, quietly=random.random() < 0.5)


def toggle_mounted_shadow(sources, mounted, random):
    name = random.choice(["first/vendor.h", "include/option.h"])
    add_or_remove(mounted, name, define(name, random.randrange(100, 1000)))


def fix(sources, mounted, random):
    for name in _code(sources):
        text = sources.text(name)
        if (fixed := text.replace(_ERROR, "").replace(_LINK_ERROR, "")) != text:
            sources.write(name, fixed)


MUTATIONS = {
    edit_source: 14,
    edit_header: 5,
    edit_data: 18,
    edit_script: 3,
    edit_several: 3,
    edit_comment: 6,
    toggle_warning: 4,
    add_error: 3,
    add_link_error: 1,
    toggle_shadow: 2,
    toggle_file: 3,
    rename_file: 1,
    rename_folder: 1,
    delete_file: 1,
    change_mode: 1,
    edit_mounted: 2,
    toggle_mounted_shadow: 1,
}
