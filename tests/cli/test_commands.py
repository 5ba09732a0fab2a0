import json
import re
import signal
import subprocess

from tests.cli.terminal import on_terminal, visible
from tests.workbench import CACHESVC


def test_show_log_and_history_find_builds(bench):
    project, other = bench.project(), bench.project(name="other")
    miss, hit = project.build(expect="miss"), project.build(expect="hit")
    elsewhere = other.build(expect="hit")
    assert project.json("show") == hit
    assert project.json("show", miss["build_id"][:8]) == miss
    assert miss["cache"]["key"] in project.cachesvc("show").stdout
    assert "-o app main.o\n" in project.cachesvc("log").stdout

    def listed(*flags):
        return re.findall(r"\b[0-9a-f]{12}\b", project.cachesvc("history", *flags).stdout)

    assert listed() == [hit["build_id"], miss["build_id"]]
    assert listed("--all", "--limit", "2") == [elsewhere["build_id"], hit["build_id"]]
    assert [build["result"] for build in project.json("history")["builds"]] == [hit, miss]


def test_report_takes_a_build_or_a_file(bench):
    project = bench.project()
    build_id = project.build(expect="miss")["build_id"]
    size = (project / "app").stat().st_size
    project.write({"cafe": (project / "app").read_bytes()})
    for subject in ((), (build_id,), ("--artifact", "app"), ("app",), ("cafe",)):
        (report,) = project.json("report", *subject, "--limit", "3")["artifacts"]
        assert sum(row["size"] for row in report["rows"]) == size
        assert report["rows"][-1]["name"].endswith(" others]")
    assert re.search(r"\n  \.text .*%", project.cachesvc("report", "--limit", "0").stdout)
    missing = project.cachesvc("report", "missing.so")
    assert missing.returncode == 125
    assert "missing.so" in missing.stderr


def test_stats_count_builds_and_clear_forgets_entries(bench):
    project = bench.project()
    assert "0 hits, 0 misses" in project.cachesvc("stats").stdout
    for outcome in ("miss", "hit", "hit", "hit"):
        project.build(expect=outcome)
    figures = project.json("stats", "--since", "1h")
    assert (figures["hits"], figures["misses"]) == (3, 1)
    piped = project.cachesvc("stats").stdout
    assert str(project.path) in piped
    for text in (piped, visible(on_terminal(project, "stats"))):
        assert re.search(r"Hit rate +75%.*3 hits, 1 miss", text)
        assert re.search(r"Time saved.*Disk use.*Busiest projects.*By day", text, re.DOTALL)
    assert project.cachesvc("clear").stdout.startswith("Removed 1 entry ")
    project.build(expect="miss")


def test_prewarm_goes_past_a_failure_and_exits_with_it(bench):
    project = bench.project()
    project.commit()
    project.git("switch", "-qc", "broken")
    project.write({"value.h": "#error not yet\n"})
    project.commit()
    project.git("switch", "-q", "main")
    done = project.cachesvc("prewarm", "--ref", "broken", "--ref", "main")
    assert done.returncode == 2
    assert re.search(r"broken .* failed .*\n  main .* miss ", done.stdout)
    assert "value.h:1:2: error: " in done.stdout
    again = project.cachesvc("prewarm", "--json", "--ref", "main")
    (build,) = json.loads(again.stdout)["builds"]
    assert (again.returncode, build["ref"], build["result"]["cache"]["outcome"]) == (
        0,
        "main",
        "hit",
    )


def test_doctor_exits_1_on_a_fault_and_gives_the_cure(bench):
    project = bench.project({"bin/bwrap": "#!/bin/sh\necho 'bwrap: No permissions' >&2\nexit 1\n"})
    assert project.cachesvc("doctor").returncode == 0
    bench.config.write_text('sandbox = "bubblewrap"')
    env = {"PATH": f"{project / 'bin'}:{bench.env['PATH']}"}
    findings, done = project.json("doctor", env=env), project.cachesvc("doctor", env=env)
    (fault,) = [check for check in findings["checks"] if check["status"] == "fault"]
    assert (done.returncode, findings["ok"]) == (1, False)
    assert fault["cure"].splitlines()[0] in done.stdout


def test_mcp_serves_on_stdio_until_a_hang_up(bench):
    with subprocess.Popen(
        [CACHESVC, "mcp", "--root", bench.project().path],
        env=bench.env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["result"] == {}
        server.send_signal(signal.SIGHUP)
        assert server.wait(timeout=60) == -signal.SIGTERM
