import json
import os
import re
import signal
import subprocess

import pytest

from tests.cli.terminal import on_terminal, visible
from tests.workbench import CACHESVC, HELLO

TIMED_IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}
HEAVY = {"rich", "lief", "mcp", "pydantic", "shutil", "subprocess", "dataclasses", "tempfile"}

# Each module or record that a hit loads adds about 0.25% to it.
NOT_FOR_A_HIT = {
    *("locale", "shlex", "signal"),
    *("cachesvc.model.answers", "cachesvc.model.findings", "cachesvc.sandbox.tracing"),
    *("cachesvc.pipeline.execute", "cachesvc.pipeline.reuse", "cachesvc.pipeline.sharing"),
    *("cachesvc.pipeline.deliver.growth", "cachesvc.pipeline.notes.logs"),
    *("cachesvc.pipeline.built", "cachesvc.pipeline.notes.repeats", "cachesvc.sandbox.job"),
    *("toolchains.log_parser", "toolchains.tool_identity", "toolchains.c.makefiles"),
}


def imported(text):
    return set(re.findall(r"import time:.*\| +(\w+)", text))


def test_a_piped_miss_is_plain_with_the_log_on_stderr(bench):
    done = bench.project().cachesvc("build", env=TIMED_IMPORTS)
    assert done.returncode == 0
    assert "-o app main.o" in done.stderr
    assert "-o app main.o" not in done.stdout
    assert done.stdout.startswith("miss: ")
    assert re.search(r"^  app +[\d.]+ KiB +elf +libc.so.6$", done.stdout, re.MULTILINE)
    assert "\x1b" not in done.stdout + done.stderr
    assert imported(done.stderr) & {"rich", "argparse"} == {"argparse"}


def test_a_miss_on_a_terminal_shows_the_log_and_a_table_and_gives_the_cursor_back(bench):
    screen = on_terminal(bench.project(), "build")
    assert re.search(r"-o app main.o\n.*miss: .*Artifact.*─.*libc.so.6", visible(screen), re.DOTALL)
    assert screen.rindex("\x1b[?25h") > screen.rindex("\x1b[?25l")


def test_a_hit_is_a_few_lines_and_imports_nothing_heavy(bench):
    project = bench.project()
    project.build(expect="miss")
    done = project.cachesvc("build")
    assert done.stdout.startswith("hit: ")
    assert (len(done.stdout.splitlines()), done.stderr) == (1, "")
    screen = on_terminal(project, "build", env=TIMED_IMPORTS)
    assert "\x1b[32mhit" in screen
    for text in (screen, project.cachesvc("build", "--json", env=TIMED_IMPORTS).stderr):
        assert imported(text) & (HEAVY | {"lmdb"}) == {"lmdb"}
    assert "\x1b" not in on_terminal(project, "build", env={"NO_COLOR": "1"})


def test_a_hit_loads_nothing_that_only_a_miss_or_another_ecosystem_needs(bench):
    project = bench.project()
    project.build(expect="miss")
    done = project.cachesvc("build", env=TIMED_IMPORTS)
    assert done.stdout.startswith("hit: ")
    loaded = set(re.findall(r"import time:.*\| +([\w.]+)", done.stderr))
    assert "toolchains.c.compilers" in loaded
    assert loaded & NOT_FOR_A_HIT == set()
    assert [name for name in loaded if re.match(r"toolchains\.(?!c\.)\w+\.", name)] == []


def test_a_failure_gives_file_line_and_column_and_the_builds_exit_status(bench):
    project = bench.project(HELLO | {"main.c": "int main(void) {\n  return nope;\n}\n"})
    done = project.cachesvc("build")
    assert done.returncode == 2
    assert re.search(r"^main.c:2:10: error: .*nope", done.stdout, re.MULTILINE)


def test_a_timeout_exits_124(bench):
    done = bench.project().cachesvc("build", "--timeout", "0.2", "--", "sleep", "60")
    assert done.returncode == 124
    assert "timeout: " in done.stdout


def test_a_variable_without_a_value_takes_the_callers(bench):
    project = bench.project({"build.sh": '#!/bin/sh\necho "$A,$B,${C-unset},${D-unset}" > out\n'})
    flags = ("-e", "A", "-e", "B=x=y", "-e", "C")
    project.build(*flags, "--", "./build.sh", env={"A": "a", "B": "b", "D": "d"}, expect="miss")
    assert (project / "out").read_text() == "a,x=y,unset,unset\n"


def test_flags_reach_the_build_with_paths_taken_from_the_directory(bench):
    project, vendor = bench.project(), bench.project({"data": "mounted"}, name="vendor")
    elsewhere = bench.project({}, name="far/away")
    flags = ("-C", "../../project", "--mount", "../vendor", "-o", "copy")
    steps = ("--", "cp", vendor / "data", "copy", "&&", "touch", "other")
    result = elsewhere.build(*flags, "--no-restore", *steps, expect="miss")
    assert [artifact["path"] for artifact in result["artifacts"]] == ["copy"]
    assert not (project / "copy").exists()
    elsewhere.build(*flags, "--clean", *steps, expect="bypass")
    assert (project / "copy").read_text() == "mounted"


def test_several_targets_are_offered_as_commands(bench):
    targets = '[targets.debug]\ncommand = "make"\n[targets.small]\ncommand = "make CFLAGS=-Os"\n'
    done = bench.project(HELLO | {"cachesvc.toml": targets}).cachesvc("build")
    assert done.returncode == 125
    assert "cachesvc build -t debug" in done.stderr
    assert "cachesvc build -t small" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_cancels_the_build_and_keeps_the_partial_log(bench, number):
    project = bench.project({"build.sh": "#!/bin/sh\necho begun\nsleep 60\n"})
    process = project.start(
        "build", "--", "./build.sh", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    assert "begun\n" in process.stderr
    process.send_signal(number)
    out, err = process.communicate(timeout=50)
    assert process.returncode == 130
    assert out.startswith("cancelled: ")
    assert "Traceback" not in err
    assert "begun" in project.json("log")["log"]


def test_a_build_finishes_when_nobody_reads_its_output(bench):
    project = bench.project()
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [CACHESVC, "build"], cwd=project.path, env=bench.env, stdout=writer, stderr=writer
    )
    os.close(writer)
    assert done.returncode == 0
    assert project.run("./app") == "1"


def test_names_and_logs_stay_text_in_every_command(bench):
    script = r"""#!/bin/sh
printf '[bold]said[/] \033]0;title\007 \377\n'
touch "$(printf '[red]a\033]0;x\007\377:smile:')"
"""
    project = bench.project({"build.sh": script})
    name = r"[red]a\x1b]0;x\x07\xff:smile:"
    miss, hit = (on_terminal(project, "build", "--", "./build.sh") for _ in range(2))
    log = on_terminal(project, "log")
    listings = [miss, hit, on_terminal(project, "show"), on_terminal(project, "report")]
    listings += [project.cachesvc(command).stdout for command in ("show", "report")]
    assert all(name in text for text in listings), listings
    assert all("[bold]said[/]" in text for text in (miss, log))
    assert not any("\x1b]" in text or "\a" in text for text in (*listings, log))
    (artifact,) = json.loads(project.cachesvc("show", "--json").stdout)["artifacts"]
    assert os.fsencode(artifact["path"]) == b"[red]a\x1b]0;x\x07\xff:smile:"
