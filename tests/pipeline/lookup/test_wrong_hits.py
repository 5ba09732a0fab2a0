"""Changes that other caches have missed. Each must miss, and give what a plain build gives."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from cachesvc.model.request import Request
from cachesvc.service import Service
from tests.workbench import CACHESVC, HELLO, wait_until

SCRIPT = ("--", "./build.sh")


def scripted(bench, script, files=(), name="project"):
    return bench.project({"build.sh": f"#!/bin/sh\n{script}\n", **dict(files)}, name)


def out(project):
    return (project / "out").read_text().strip()


def cause(result):
    return result["cache"]["reason"], result["cache"]["changed"]


def noted(result, *words):
    return any(all(word in note for word in words) for note in result["notes"])


def plain_out(project):
    """What the script gives when it is run natively in a copy of the sources."""
    copy = project.bench.path / "plain"
    shutil.copytree(project.path, copy, symlinks=True, ignore=shutil.ignore_patterns("out"))
    subprocess.run("./build.sh", cwd=copy, env=project.bench.env, check=True)
    return (copy / "out").read_text().strip()


def rewrite_unnoticeably(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


@pytest.fixture
def sdk(bench):
    return bench.project({"value.h": "#define VALUE 1\n"}, "sdk")


def paused(project, gate, *args):
    """Start a build whose script says `waiting` and then waits for a file in the mount `gate`."""
    process = project.start("build", "--json", "--mount", gate.path, *args, *SCRIPT)
    wait_until(lambda: "waiting" in project.cachesvc("log").stdout)
    return process


def pause(gate):
    return f"echo waiting; until [ -e {gate / 'go'} ]; do sleep 0.05; done"


def test_a_header_in_a_mount_is_named(bench, sdk):
    project = bench.project({"main.c": HELLO["main.c"]})
    args = ("--mount", sdk.path, "--", "cc", f"-I{sdk.path}", "main.c", "-o", "app")
    project.build(*args, expect="miss")
    sdk.write({"unused.h": ""})
    project.build(*args, expect="hit")
    rewrite_unnoticeably(sdk / "value.h", "#define VALUE 2\n")
    assert cause(project.build(*args, expect="miss")) == ("outside_changed", [f"{sdk / 'value.h'}"])
    assert project.run("./app") == "2"
    sdk.write({"value.h": "#define VALUE 1\n"})
    project.build(*args, expect="hit")
    assert project.run("./app") == "1"


def test_a_static_library_in_a_mount_is_named(bench, sdk):
    project = bench.project({"main.c": HELLO["main.c"], "value.h": "extern int VALUE;\n"})
    args = ("--mount", sdk.path, "--", "cc", "main.c", f"-L{sdk.path}", "-lv", "-o", "app")
    for value in "12":
        sdk.write({"v.c": f"int VALUE = {value};\n"})
        sdk.run("sh", "-c", "cc -c v.c && ar rcs libv.a v.o")
        result = project.build(*args, expect="miss")
        assert project.run("./app") == value
    assert cause(result) == ("outside_changed", [str(sdk / "libv.a")])


@pytest.mark.parametrize("where", ["project", "mount", "new folder of the mount"])
def test_a_new_header_that_shadows_the_old_one_misses(bench, sdk, where):
    project = bench.project({"main.c": '#include "value.h"\nVALUE\n', "first/other.h": ""})
    sdk.write({"early/other.h": ""})
    folders = {"project": project / "first", "mount": sdk / "early"}
    folders["new folder of the mount"] = sdk / "new"
    flags = ("-Ifirst", f"-I{sdk / 'early'}", f"-I{sdk / 'new'}", f"-I{sdk.path}")
    args = ("--mount", sdk.path, "--", "cc", "-E", "-P", *flags, "main.c", "-o", "out")
    project.build(*args, expect="miss")
    assert out(project) == "1"
    folders[where].mkdir(exist_ok=True)
    (folders[where] / "value.h").write_text("#define VALUE 2\n")
    project.build(*args, expect="miss")
    assert out(project) == "2"


@pytest.mark.parametrize(
    ("script", "change"),
    [
        ("echo src/* > out", "touch src/b"),
        ("echo src/* > out", "mv src/a src/b"),
        ("find src -type d > out", "rm src/a; mkdir src/a; touch src/a/b"),
        ("[ -x src/a ]; echo $? > out", "chmod +x src/a"),
        ("[ -s src/a ]; echo $? > out", ": > src/a"),
        ("[ -e x/y/z ]; echo $? > out", "mkdir -p x/y; touch x/y/z"),
        ("cat src/a > out || echo gone > out", "rm src/a"),
        ("echo more >> src/a; cat src/a > out", "echo 2 > src/a"),
        ("mv src moved; cat moved/a > out", "echo 2 > src/a"),
        ("mv src/a out", "echo 2 > src/a"),
        ("ln src/a b; cat b > out; rm b", "echo 2 > src/a"),
        ("t=$(mktemp -d); ln -s $PWD/src $t/d; cat $t/d/a > out; rm -r $t", "echo 2 > src/a"),
        ("cd src; cat ../src/./a > ../out", "echo 2 > src/a"),
        ("cat /proc/self/cwd/src/a > out", "echo 2 > src/a"),
        ("rm src/a; rmdir src; echo $? > out", "touch src/b"),
        ("mkdir new; echo $? > out", "touch new"),
        ("touch new/x; echo $? > out; rm -f new/x", "mkdir new; touch new/y"),
        ("cat link > out", "ln -sfn build.sh link"),
        ("readlink link > out", "ln -sfn src/b link"),
        ("cat link > out", "echo 2 > src/a"),
    ],
)
def test_a_change_to_what_the_build_saw_misses(bench, script, change):
    project = scripted(bench, script, {"src/a": "1\n"})
    (project / "link").symlink_to("src/a")
    project.build(*SCRIPT, expect="miss")
    before = out(project)
    project.run("sh", "-c", change)
    assert project.build(*SCRIPT, expect="miss")["cache"]["reason"] == "input_changed"
    assert before != out(project) == plain_out(project)


@pytest.mark.parametrize(
    ("script", "change"),
    [
        ("echo SDK/* > out", "touch new"),
        ("[ -x SDK/value.h ]; echo $? > out", "chmod +x value.h"),
        ("cat SDK/current/a > out", "ln -sfn two current"),
        ("cat SDK/one/a > out || echo gone > out", "rm -r one"),
        ("cat SDK/current/a > out", "mv one old; mv two one"),
    ],
)
def test_a_change_to_what_the_build_saw_of_a_mount_misses(bench, sdk, script, change):
    sdk.write({"one/a": "1", "two/a": "2"})
    (sdk / "current").symlink_to("one")
    project = scripted(bench, script.replace("SDK", str(sdk.path)))
    project.build("--mount", sdk.path, *SCRIPT, expect="miss")
    before = out(project)
    sdk.run("sh", "-c", change)
    assert cause(project.build("--mount", sdk.path, *SCRIPT, expect="miss"))[0] == "outside_changed"
    assert before != out(project) == plain_out(project)


def test_the_interpreter_of_a_script_is_observed(bench, sdk):
    project = bench.project({"build.sh": f"#!{sdk / 'interpreter'}\n"})
    for value in "12":
        sdk.write({"interpreter": f"#!/bin/sh\necho {value} > out\n"})
        project.build("--mount", sdk.path, *SCRIPT, expect="miss")
        assert out(project) == value


@pytest.fixture
def server(bench, monkeypatch):
    for name, value in bench.env.items():
        monkeypatch.setenv(name, value)
    service = Service.open(resident=True)
    yield service
    service.close()


def test_a_running_server_sees_the_tool_behind_a_wrapper_change(bench, sdk, server):
    tool = '#!/bin/sh\n[ "$1" = --version ] && echo 1.0 || echo {} > out\n'
    sdk.write({"wrapper": f'#!/bin/sh\nexec {sdk / "real"} "$@"\n', "real": tool.format("A")})
    project = scripted(bench, sdk / "wrapper")
    request = Request(str(project.path), (("./build.sh",),), mounts=(str(sdk.path),))
    assert [server.build(request).cache.outcome for _ in range(2)] == ["miss", "hit"]
    rewrite_unnoticeably(sdk / "real", tool.format("B"))
    assert server.build(request).cache[:3] == ("miss", "outside_changed", (str(sdk / "real"),))
    assert out(project) == "B"


def test_each_of_200_edits_gets_its_own_answer_at_once(bench, server):
    project = scripted(bench, "cat in > out", {"in": "0"})
    request = Request(str(project.path), (("./build.sh",),))
    outcomes = []
    for turn in range(200):
        rewrite_unnoticeably(project / "in", str(turn % 3))
        outcomes.append(server.build(request).cache.outcome)
        assert out(project) == str(turn % 3)
    assert outcomes == ["miss"] * 3 + ["hit"] * 197


def test_a_rewrite_of_equal_length_with_the_old_time_misses(bench):
    project = scripted(bench, "cat in > out", {"in": "1"})
    project.build(*SCRIPT, expect="miss")
    project.build(*SCRIPT, expect="hit")
    rewrite_unnoticeably(project / "in", "2")
    assert cause(project.build(*SCRIPT, expect="miss")) == ("input_changed", ["in"])
    assert out(project) == "2"


def test_an_edit_during_the_build_reaches_only_the_next_one(bench, sdk):
    project = scripted(bench, f"{pause(sdk)}; cat in > out", {"in": "1"})
    with paused(project, sdk) as process:
        project.write({"in": "2"})
        sdk.write({"go": ""})
        process.communicate()
    assert out(project) == "1"
    for value in "121":
        project.write({"in": value})
        result = project.build("--mount", sdk.path, *SCRIPT)
        assert out(project) == value
    assert result["cache"]["outcome"] == "hit"


@pytest.mark.parametrize("trace", ["true", "false"])
@pytest.mark.parametrize("change", ["echo new > deep/a", "rm deep/a", "echo new > deep/b"])
def test_nothing_is_stored_if_an_outside_file_changes_during_the_build(bench, sdk, change, trace):
    bench.config.write_text(f"trace = {trace}\n")
    sdk.write({"deep/a": "old"})
    gate = bench.project({}, "gate")
    # The gate is a pipe, so opening it changes nothing that the build has observed.
    os.mkfifo(gate / "pipe", 0o666)
    (gate / "pipe").chmod(0o666)
    script = f"cat {sdk / 'deep/a'} {sdk / 'deep/b'} > out; echo waiting; cat {gate / 'pipe'}"
    project = scripted(bench, script)
    with paused(project, gate, "--mount", sdk.path) as process:
        sdk.run("sh", "-c", change)
        (gate / "pipe").write_text("")
        result = json.loads(process.communicate()[0])
    assert (result["status"], out(project)) == ("success", "old")
    assert noted(result, "Nothing was cached", str(sdk / "deep"))
    assert project.json("stats")["entries"] == 0


def test_a_git_ignored_file_counts_once_it_is_included(bench):
    files = {".gitignore": "config.h\n", "config.h": "1", "cachesvc.toml": 'include = ["config.h"]'}
    project = scripted(bench, "cat config.h > out", files)
    project.commit()
    project.build(*SCRIPT, expect="miss")
    project.write({"config.h": "2"})
    assert cause(project.build(*SCRIPT, expect="miss")) == ("input_changed", ["config.h"])
    assert out(project) == "2"


def test_an_edit_in_a_submodule_misses(bench):
    library = bench.project({"in": "1"}, "library")
    library.commit()
    project = scripted(bench, "cat lib/in > out")
    project.commit()
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "../library", "lib")
    project.commit()
    project.build(*SCRIPT, expect="miss")
    project.write({"lib/in": "2"})
    assert cause(project.build(*SCRIPT, expect="miss")) == ("input_changed", ["lib/in"])
    assert out(project) == "2"


def test_a_variable_is_keyed_or_never_seen(bench):
    project = bench.project({"Makefile": "out:\n\techo '[$(MODE)][$(CFLAGS)]' > out\n"})
    project.build(env={"MODE": "a"}, expect="miss")
    project.build(env={"MODE": "b"}, expect="hit")
    assert out(project) == "[][]"
    project.build("-e", "MODE", env={"MODE": "b"}, expect="miss")
    assert out(project) == "[b][]"
    project.build(env={"CFLAGS": "-O1"}, expect="miss")
    assert out(project) == "[][-O1]"


@pytest.mark.parametrize(("flag", "outcome"), [("-mcpu=native", "miss"), ("-O1", "hit")])
def test_code_for_this_cpu_does_not_hit_on_another(bench, flag, outcome):
    if os.uname().machine == "x86_64":
        flag = flag.replace("cpu", "arch")
    project = bench.project({"Makefile": f"out:\n\tcc {flag} -S -o out a.c\n", "a.c": "int a;\n"})
    project.build(expect="miss")
    project.build(expect="hit")
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    other = [f"{line}0" if line.startswith(("model", "CPU part")) else line for line in lines]
    (bench.path / "cpuinfo").write_text("\n".join(other) + "\n")
    script = 'mount --bind ../cpuinfo /proc/cpuinfo && exec "$0" build --dry-run --json'
    result = json.loads(project.run("unshare", "-rm", "sh", "-c", script, CACHESVC))
    assert result["cache"]["outcome"] == outcome
    assert result["cache"]["changed"] == (["the CPU model"] if outcome == "miss" else [])


@pytest.mark.parametrize("target", ["nowhere", "link", "../secret", "{}/secret"])
def test_a_link_that_leads_nowhere_in_the_tree_gives_no_old_output(bench, target):
    (bench.path / "secret").write_text("secret")
    project = scripted(bench, "cat link > out || echo unreadable > out", {"a": "1"})
    (project / "link").symlink_to("a")
    project.build(*SCRIPT, expect="miss")
    (project / "link").unlink()
    (project / "link").symlink_to(target.format(bench.path))
    assert cause(project.build(*SCRIPT, expect="miss")) == ("input_changed", ["link"])
    assert out(project) == "unreadable"


DESCRIBE = "git describe --tags > out || echo unknown > out"


def test_git_describe_never_gives_an_old_tag(bench):
    project = scripted(bench, DESCRIBE, {".gitignore": "out\n"})
    for tag in ("v1", "v2"):
        project.write({"tag": tag})
        project.commit()
        project.git("tag", tag)
        project.build(*SCRIPT, expect="miss")
        assert out(project) == tag


def test_a_new_tag_misses_when_git_data_is_included(bench):
    files = {".gitignore": "out\n", "cachesvc.toml": 'include = [".git"]\n'}
    project = scripted(bench, DESCRIBE, files)
    project.commit()
    project.git("tag", "v1")
    assert not noted(project.build(*SCRIPT, expect="miss"), ".git")
    assert out(project) == "v1"
    project.git("tag", "-a", "-m", "release", "v2")
    project.build(*SCRIPT, expect="miss")
    assert out(project) == project.git("describe", "--tags") == "v2"


def test_a_cancelled_script_that_exits_0_stores_nothing(bench, sdk):
    project = scripted(
        bench, f"trap 'exit 0' INT TERM; echo half > out; {pause(sdk)}; echo all>out"
    )
    with paused(project, sdk) as process:
        process.send_signal(signal.SIGTERM)
        assert json.loads(process.communicate()[0])["status"] == "cancelled"
    assert project.json("stats")["entries"] == 0
    sdk.write({"go": ""})
    project.build("--mount", sdk.path, *SCRIPT, expect="miss")
    assert out(project) == "all"


def test_a_misspelt_output_is_an_error_each_time(bench):
    project = scripted(bench, "echo 1 > out")
    for _ in range(2):
        error = project.build("-o", "uot", *SCRIPT)["error"]
        assert (error["code"], error["hint"]) == ("output_missing", "It made: out.")
    assert project.json("stats")["entries"] == 0


def test_a_build_that_rewrites_a_source_leaves_the_checkout_alone(bench):
    project = scripted(bench, "echo new > in; cat in > out", {"in": "old"})
    for outcome in ("miss", "hit"):
        assert noted(project.build(*SCRIPT, expect=outcome), "its own sources: in")
        assert ((project / "in").read_text(), out(project)) == ("old", "new")


def test_leftovers_of_a_plain_make_do_not_hide_a_backdated_edit(bench):
    project = bench.project()
    project.run("make")
    project.write({"main.c": HELLO["main.c"].replace("VALUE", "7")})
    os.utime(project / "main.c", (1000, 1000))
    project.build(expect="miss")
    assert project.run("./app") == "7"


def test_an_incomplete_trace_falls_back_to_the_untraced_rule(bench, sdk):
    # A system call that the tracer does not know could have opened anything.
    sdk.write({"new.c": "#include <unistd.h>\nint main(void) { syscall(600); }\n"})
    sdk.run("cc", "new.c", "-o", "new")
    script = f"{sdk / 'new'}; cat {sdk / 'value.h'} > out"
    project = scripted(bench, script, {"README": "1"})
    args = ("--mount", sdk.path, *SCRIPT)
    for outcome in ("miss", "hit"):
        assert noted(project.build(*args, expect=outcome), "not traced", "600")
    project.write({"README": "2"})
    assert cause(project.build(*args, expect="miss")) == ("input_changed", ["README"])
    rewrite_unnoticeably(sdk / "value.h", "#define VALUE 2\n")
    assert cause(project.build(*args, expect="miss")) == ("outside_changed", [str(sdk.path)])
    assert out(project) == "#define VALUE 2"
