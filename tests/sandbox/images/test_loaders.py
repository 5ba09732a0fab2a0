"""Images unlike the host: musl's loader, and busybox or bash for a shell."""

import os
import shutil

import pytest

from tests.sandbox.images import making
from tests.sandbox.images.making import file, link

pytestmark = pytest.mark.heavy

MACHINE = os.uname().machine
GLIBC = {"x86_64": "ld-linux-x86-64.so.2", "aarch64": "ld-linux-aarch64.so.1"}[MACHINE]
# It spins, so that its Step is worth storing.
COPY = """#include <stdio.h>
#include <time.h>
int main(int count, char **words) {
    while (clock() < CLOCKS_PER_SEC / 50) {}
    FILE *from = fopen(words[1], "r"), *to = fopen(words[2], "w");
    for (int c; (c = getc(from)) != EOF;) putc(c, to);
    return fclose(to);
}
"""


def musl_image(top, images, shell):
    """`glibc-copy` names glibc's loader, which is musl's here, as with Alpine's libc6-compat."""
    (top / "copy.c").write_text(COPY)
    loader, entries = f"ld-musl-{MACHINE}.so.1", []
    for name, interpreter in (("musl-copy", loader), ("glibc-copy", GLIBC)):
        option = f"-Wl,--dynamic-linker=/lib{'64' * ('linux-x86' in interpreter)}/{interpreter}"
        making.output("musl-gcc", top / "copy.c", option, "-o", top / name)
        entries.append(file(f"usr/bin/{name}", (top / name).read_bytes(), 0o755))
    programs = {shutil.which("busybox"), f"/lib/{loader}"}
    entries += [link(f"usr/bin/{name}", "busybox") for name in ("env", "touch", "find", "cp")]
    entries.append(link("usr/bin/sh", shell))
    if shell == "bash":
        programs |= making.with_libraries([shutil.which("bash")])
    else:
        entries += [link(f"usr/{lib}/{GLIBC}", f"/lib/{loader}") for lib in ("lib", "lib64")]
    images.make_image("localhost/musl", 1, making.root_of(top / "root.tar", programs, entries))


@pytest.mark.parametrize("shell", ["busybox", "bash"])
def test_a_build_under_musl_is_silent_traced_and_patched(bench, images, shell):
    musl_image(bench.path, images, shell)
    bench.env |= images.env
    second = "glibc-copy" if shell == "busybox" else "musl-copy"
    script = f"#!/bin/sh\nset -e; musl-copy a a.out; {second} b b.out; echo done\n"
    project = bench.project({"build.sh": script, "a": "1", "b": "2", "unread": ""})
    arguments = ("--image", "localhost/musl", "--", "./build.sh")
    assert project.build(*arguments, expect="miss")["notes"] == []
    project.write({"unread": "changed"})
    project.build(*arguments, expect="hit")
    project.write({"b": "3"})
    cache = project.build(*arguments, expect="miss")["cache"]
    assert (cache["changed"], cache["steps"]) == (["b"], {"ran": 1, "reused": 1})
    steps = project.json("show", "--steps")["steps"]
    assert [each["command"] for each in steps if each["outcome"] == "ran"] == [f"{second} b b.out"]
    assert (project.cachesvc("log").stdout, (project / "b.out").read_text()) == ("done\n", "3")


def test_a_step_in_which_busybox_compares_times_is_not_reused(bench, images):
    musl_image(bench.path, images, "busybox")
    bench.env |= images.env
    judge = "#!/bin/sh\nmusl-copy x x.1; musl-copy y y.1; [ x -nt y ] && echo x > newer; :\n"

    def script(first, second):
        making_both = f"cp in {first}; busybox sleep 1.1; cp in {second}"
        return {"build.sh": f"#!/bin/sh\n{making_both}; echo y > newer; ./judge.sh; :\n"}

    project = bench.project({"judge.sh": judge, "in": ""})
    for first, second in ("xy", "yx"):
        project.write(script(first, second))
        project.build("--image", "localhost/musl", "--", "./build.sh", expect="miss")
        assert (project / "newer").read_text() == f"{second}\n"
