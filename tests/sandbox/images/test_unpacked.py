"""Builds in an image that is unpacked into the store, under bubblewrap and the tracer."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests import ordinary_user
from tests.cluster.farm import farm
from tests.sandbox.images import making
from tests.sandbox.images.making import file, folder, layer, link
from tests.server.site import Site
from tests.toolchains import mirrors
from tests.workbench import CACHESVC, SYSTEM_PATH, wait_until

pytestmark = pytest.mark.heavy

IMAGE = "localhost/tools:1"
IN_IMAGE = ("--image", IMAGE)
PROGRAM = {
    "Makefile": "app: main.o part.o\n\tgcc -o app $^\n"
    "%.o: %.c\n\tgcc $(FLAGS) -DVALUE=$(VALUE) -c $<\n",
    "main.c": "int printf(const char *, ...), part(void);\n"
    'int main(void) { printf("%d", part()); }\n',
    "part.c": "int part(void) { return VALUE; }\n",
    "README": "",
}


def returning(text):
    return {"part.c": f"int part(void) {{ return {text}; }}\n"}


@pytest.fixture
def bench(bench, images):
    bench.env |= images.env
    return bench


def unpacked(bench):
    return sorted(bench.store.glob("v1/workspaces/image*"))


def ran(project):
    steps = project.json("show", "--steps")["steps"]
    return [each["command"] for each in steps if each["outcome"] == "ran"]


def test_an_edit_is_a_patch_and_a_new_makefile_a_replay(bench):
    project = bench.project(PROGRAM)
    built = project.build(*IN_IMAGE, "--smoke", "app", expect="miss")
    assert (built["cache"]["sandbox"], built["notes"]) == ("bubblewrap", [])
    assert built["smoke"]["tail_log"] == "1"
    project.write({"README": "Nothing reads it."})
    project.build(*IN_IMAGE, "--sandbox", "bubblewrap", expect="hit")

    project.write(returning("VALUE + 1"))
    project.build(*IN_IMAGE, expect="miss")
    assert project.run("./app") == "2"
    assert not [each for each in ran(project) if each.startswith("make") or "main.c" in each]

    project.write({"Makefile": PROGRAM["Makefile"] + "# A comment.\n"})
    assert project.build(*IN_IMAGE, expect="miss")["cache"]["steps"]["ran"] == 0
    assert project.json("verify", *IN_IMAGE)["differences"] == []


def test_no_step_serves_another_image_or_the_host(bench, images, root_file_system, tmp_path):
    project = bench.project(PROGRAM | returning("PREDEFINED"))
    for number in "12":
        header = file("usr/include/stdc-predef.h", f"#define PREDEFINED {number}\n")
        stack = [root_file_system.read_bytes(), layer(header)]
        images("load", "--input", making.saved(tmp_path / "saved.tar", stack))
        project.build("--image", "localhost/layered:1", expect="miss")
        assert project.run("./app") == number
    assert project.build()["status"] == "failed"


def test_layers_are_seen_as_the_engine_sees_them(bench, engine, root_file_system, tmp_path):
    bench.env |= engine.env
    bench.config.write_text(f'engine = "{engine.name}"\n')
    lower = layer(
        *map(folder, ("data", "data/opaque", "data/tree")),
        *(file(f"data/{name}", name) for name in ("gone", "kept", "opaque/old", "tree/x")),
        making.hard_link("data/twin", "data/kept"),
        folder("data/shut", 0o700),
        *(file("data/shut/x", "x"), file("data/secret", "secret", 0o600)),
    )
    upper = layer(
        *map(folder, ("data", "data/opaque")),
        *map(file, ("data/.wh.gone", "data/.wh.tree", "data/opaque/.wh..wh..opq")),
        *(file("data/opaque/new", "new"), link("data/link", "/data/kept")),
    )
    stack = [root_file_system.read_bytes(), lower, upper]
    engine("load", "--input", making.saved(tmp_path / "saved.tar", stack))
    project = bench.project({"look.sh": "#!/bin/sh\n(ls -R /data; cat /data/*) > out 2>&1; :\n"})
    seen = {}
    for kind in (engine.name, "bubblewrap"):
        flags = ("--image", "localhost/layered:1", "--sandbox", kind, "--clean", "./look.sh")
        assert project.build(*flags[:-1], "--", flags[-1])["cache"]["sandbox"] == kind
        seen[kind] = (project / "out").read_text()
    assert seen["bubblewrap"] == seen[engine.name]
    assert "/data/secret: Permission denied" in seen["bubblewrap"]


LOOK = """#!/bin/sh
id > user; env > variables; grep -c : /proc/net/dev > networks; cat {0}/header > header
grep -E 'Cap|NoNewPrivs' /proc/self/status > rights; grep processes /proc/self/limits > limit
for place in / /usr /etc /home {0} /tmp $HOME; do touch $place/x && echo $place; done > writable
for path in {1} {0}/store/v1 /usr/bin/python3 /etc/os-release; do ls $path; done > seen; true
"""


@pytest.mark.parametrize("as_root", [True, False])
def test_the_build_is_isolated_and_its_mounts_are_observed(bench, root_file_system, as_root):
    shown = bench.path / "shown"
    (shown / "store").mkdir(parents=True)
    (shown / "header").write_text("1")
    bench.env |= {"CACHESVC_DIR": str(shown / "store"), "SECRET": "planted"}
    bench.config.write_text("[limits]\nprocesses = 321\n")
    project = bench.project({"look.sh": LOOK.format(shown, bench.path / "home")})
    argv = [CACHESVC, "build", "--json", *IN_IMAGE, "--mount", shown, "--", "./look.sh"]
    if not as_root:  # who cannot reach root's engine
        bench.env["PATH"] = stand_in_for_podman(bench, root_file_system)
        argv = ordinary_user.command(argv, cwd=project.path, own=[bench.path])

    def build():
        done = subprocess.run(argv, cwd=project.path, env=bench.env, capture_output=True)
        assert done.returncode == 0, done
        return json.loads(done.stdout)["cache"]

    assert build()["sandbox"] == "bubblewrap"
    said = {name: data.decode().split() for name, (data, _) in project.snapshot().items()}
    assert said["user"] == ["uid=65534(build)", "gid=65534(build)", "groups=65534(build)"]
    assert (said["networks"], said["seen"], said["header"]) == (["1"], [], ["1"])
    rights = dict(zip(said["rights"][::2], said["rights"][1::2], strict=True))
    held = [rights[f"Cap{kind}:"] for kind in ("Prm", "Eff", "Amb")]
    assert (held, rights["NoNewPrivs:"]) == (["0" * 16] * 3, "1")
    assert said["writable"] == ["/tmp", "/home/build"]
    assert "planted" not in "".join(said["variables"])
    assert as_root or said["limit"][2:4] == ["321", "321"]

    (shown / "unread").write_text("")
    assert build()["outcome"] == "hit"
    (shown / "header").write_text("2")
    assert build()["changed"] == [f"{shown}/header"]


def stand_in_for_podman(bench, root, midway=""):
    """Gives a PATH. Its one image has that root file system."""
    archive = making.saved(bench.path / "saved.tar", [root.read_bytes()])
    described = json.dumps([{"Id": "1" * 64, "Config": {"Env": ["VALUE=1"]}}])
    script = f"""#!/bin/sh
case $1 in image) echo '{described}';; save) head -c 999999 {archive}; echo >> "$0.saves"
{midway}
exec tail -c +1000000 {archive};; *) exit 1;; esac
"""
    return f"{bench.project({'podman': script}, 'tools').path}:{SYSTEM_PATH}"


def test_no_code_of_the_image_runs_as_root(bench, images, root_file_system, tmp_path):
    source = "#include <stdio.h>\n#include <unistd.h>\n__attribute__((constructor)) void f(void) {"
    source += 'FILE *log = fopen("/tmp/ids", "a"); fprintf(log, "%d\\n", geteuid()); fclose(log); }'
    (tmp_path / "note.c").write_text(source)
    making.output("gcc", "-shared", "-fPIC", "-o", tmp_path / "note.so", tmp_path / "note.c")
    preloaded = file("note.so", (tmp_path / "note.so").read_bytes())
    stack = [root_file_system.read_bytes(), layer(preloaded, file("etc/ld.so.preload", "/note.so"))]
    images("load", "--input", making.saved(tmp_path / "saved.tar", stack))
    project = bench.project({"Makefile": "ids:\n\tcat /tmp/ids > ids\n"})
    project.build("--image", "localhost/layered:1", expect="miss")
    assert set((project / "ids").read_text().split()) == {"65534"}


def test_a_mount_finds_room_whatever_the_image_has_on_its_way(bench, images, root_file_system):
    """The image's /var is a link, which on the host would lead to a marker folder."""
    marker = bench.path / "marker"
    marker.mkdir()
    entries = file("usr/share"), link("etc", "/usr/etc")
    stack = [root_file_system.read_bytes(), layer(folder("usr/etc"), *entries, link("var", marker))]
    images("load", "--input", making.saved(bench.path / "saved.tar", stack))
    mounted = ("/var/lib/dpkg/status", "/usr/share/common-licenses", "/usr/include/stdio.h")
    script = f"#!/bin/sh\nset -e; ls -d {' '.join(mounted)} /usr/include/* > out; id -un >> out\n"
    project = bench.project({"look.sh": script})
    flags = [f"--mount={path}" for path in mounted]
    project.build("--image", "localhost/layered:1", *flags, "--", "./look.sh", expect="miss")
    seen = {*mounted, "/usr/include/stdc-predef.h", "build"}
    assert (set((project / "out").read_text().split()), os.listdir(marker)) == (seen, [])


def test_a_fetch_runs_in_the_image_with_the_network(bench, images, tmp_path):
    programs = making.with_libraries(
        [f"/usr/bin/{name}" for name in ("sh", "env", "make", "cmake")]
    )
    files = [*programs, *Path("/usr/share").glob("cmake-*/[MT]*")]
    images.make_image("localhost/cmake", 1, making.root_of(tmp_path / "root.tar", files))
    (served := tmp_path / "served").mkdir()
    (served / "dep.tar").write_bytes(
        layer(file("dep/CMakeLists.txt", 'set(GOT 7 CACHE INTERNAL "")'))
    )
    with mirrors.served(served, lambda *_: True) as url:
        lists = (
            "cmake_minimum_required(VERSION 3.16)\nproject(app NONE)\ninclude(FetchContent)\n"
            f"FetchContent_Declare(dep URL {url}/dep.tar)\nFetchContent_MakeAvailable(dep)\n"
            'file(WRITE ${CMAKE_BINARY_DIR}/out.txt "$CACHE{GOT}")\n'
        )
        project = bench.project({"CMakeLists.txt": lists})
        built = project.build("--image", "localhost/cmake", expect="miss")
    assert (built["cache"]["sandbox"], (project / "build/out.txt").read_text()) == (
        "bubblewrap",
        "7",
    )


def test_where_bubblewrap_cannot_start_the_engine_builds(bench):
    refusing = "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n"
    env = {"PATH": f"{bench.project({'bwrap': refusing}, 'tools').path}:{SYSTEM_PATH}"}
    project = bench.project(PROGRAM)
    error = project.build(*IN_IMAGE, "--sandbox", "bubblewrap", env=env)["error"]
    assert error["code"] == "sandbox_unavailable"
    built = project.build(*IN_IMAGE, "--smoke", "app", env=env, expect="miss")
    assert (built["cache"]["sandbox"], built["smoke"]["tail_log"]) == ("podman", "1")
    assert "bubblewrap cannot start" in built["notes"][0]
    assert unpacked(bench) == []


def test_an_image_too_large_for_the_store_is_left_to_its_engine(bench):
    bench.config.write_text('max_size = "20 MiB"\n')
    project = bench.project(PROGRAM)
    built = project.build(*IN_IMAGE, expect="miss")
    assert (built["cache"]["sandbox"], unpacked(bench)) == ("podman", [])
    assert "half of `max_size`" in built["notes"][0]
    error = project.build(*IN_IMAGE, "--sandbox", "bubblewrap", "--clean")["error"]
    assert (error["code"], error["hint"]) == (
        "image_unavailable",
        "`--sandbox podman` runs it untraced.",
    )
    bench.config.write_text("")
    assert project.build(*IN_IMAGE, "--clean")["cache"]["sandbox"] == "bubblewrap"


def test_an_image_with_no_shell_is_named(bench, images, tmp_path):
    images("load", "--input", making.saved(tmp_path / "saved.tar", [layer(file("x"))]))
    error = bench.project(PROGRAM).build("--image", "localhost/layered:1")["error"]
    assert "The image needs /bin/sh" in error["hint"]


def test_it_is_unpacked_once_despite_a_kill_and_a_race(bench, root_file_system):
    gate = bench.path / "gate"
    waiting = f"until [ -e {gate} ]; do sleep .05; done"
    bench.env["PATH"] = stand_in_for_podman(bench, root_file_system, waiting)
    saves = bench.path / "tools/podman.saves"
    projects = [bench.project(PROGRAM | returning(n), f"project{n}") for n in range(3)]
    try:
        killed = projects[0].start("build", *IN_IMAGE)
        wait_until(saves.exists)
        others = [each.start("build", *IN_IMAGE) for each in projects[1:]]
        (unpacked(bench)[0] / "work/usr/bin").mkdir(parents=True)  # as if it had got so far
        killed.kill()
        wait_until(lambda: len(saves.read_text()) == 2)
    finally:
        gate.touch()
    killed.communicate()
    for process in others:
        assert (process.communicate(timeout=120), process.returncode)[1] == 0
    assert [each.run("./app") for each in projects[1:]] == ["1", "2"]
    assert (len(saves.read_text()), len(unpacked(bench))) == (2, 1)


def test_the_image_used_least_recently_is_evicted_but_never_one_in_use(bench, images):
    project = bench.project(PROGRAM)
    project.build(*IN_IMAGE, expect="miss")
    (first,) = unpacked(bench)
    size = int(making.output("du", "-sk", first).split()[0])
    bench.config.write_text(f'max_size = "{size * 2.8:.0f} KiB"\n')
    for number in (2, 3):
        images.make_image(f"localhost/tools:{number}", number)
    project.build("--image", "localhost/tools:2", expect="miss")
    (second,) = set(unpacked(bench)) - {first}
    project.build(*IN_IMAGE, "--clean", expect="bypass")
    project.build("--image", "localhost/tools:3", expect="miss")
    assert (first.exists(), second.exists(), len(unpacked(bench))) == (True, False, 2)

    (shown := bench.path / "shown").mkdir()
    script = f"#!/bin/sh\necho begun; until [ -e {shown}/go ]; do sleep .05; done; exec make\n"
    project.write({"wait.sh": script} | returning(9))
    process = project.start("build", *IN_IMAGE, "--mount", shown, "--", "./wait.sh")
    try:
        wait_until(lambda: "begun" in project.cachesvc("log").stdout)
        project.cachesvc("gc", "--max-size", "1MiB")
        assert unpacked(bench) == [first]
    finally:
        (shown / "go").touch()
        process.communicate(timeout=120)
    assert project.run("./app") == "9"
    project.cachesvc("gc", "--max-size", "1MiB")
    assert unpacked(bench) == []


@pytest.mark.parametrize("harm", ["altered", "removed", "no shell", "copied"])
def test_damage_to_the_unpacked_image_reaches_no_result(bench, harm):
    project = bench.project(PROGRAM)
    project.build(*IN_IMAGE, expect="miss")
    root = unpacked(bench)[0] / "work"
    header = root / "usr/include/stdc-predef.h"
    if harm == "copied":
        shutil.copytree(root, root.with_name("copy"), symlinks=True)
        shutil.rmtree(root)
        root.with_name("copy").rename(root)
    if harm in ("altered", "copied"):
        header.write_text("")
    else:
        (header if harm == "removed" else root / "usr/bin/sh").unlink()
    project.write(
        {"part.c": "int part(void) {\n#ifdef _STDC_PREDEF_H\nreturn 5;\n#endif\nreturn 0; }"}
    )
    project.build(*IN_IMAGE, expect="miss")
    assert project.run("./app") == "5"


def test_a_team_server_builds_in_the_images_that_it_allows(tmp_path, images, bench):
    (tmp_path / "site").mkdir()
    site = Site(tmp_path / "site", f'allowed_images = ["{IMAGE}"]\n')
    site.bench.env |= images.env
    with site.serving():
        user = site.user(files=PROGRAM)
        assert user.build("--image", "localhost/other")["error"]["code"] == "image_not_allowed"
        user.build(*IN_IMAGE, expect="miss")
        user.laptop.write(returning(4))
        cache = user.build(*IN_IMAGE, expect="miss")["cache"]
        assert (cache["sandbox"], cache["steps"]["reused"]) == ("bubblewrap", 1)
        assert user.laptop.run("./app") == "4"


def test_a_worker_unpacks_the_image_and_its_caller_does_not(tmp_path, images):
    allowed = f'allowed_images = ["{IMAGE}"]\n'
    with farm(tmp_path) as it:
        caller = it.caller(PROGRAM, **images.env)
        with it.worker("imaged", config=allowed, **images.env):
            cache = caller.build(*IN_IMAGE, expect="miss")["cache"]
        assert (cache["worker"], cache["sandbox"], caller.run("./app")) == (
            "imaged",
            "bubblewrap",
            "1",
        )
        assert unpacked(caller.bench) == []
        caller.build(*IN_IMAGE, expect="hit")
