import re

import pytest

from tests.analyzers.removals import STREAM

MAKEFILE = """app: main.o util.o
\tg++ -static-libstdc++ -o app $^
\tif grep -q "define CAUSE" util.cc; then sleep 3; fi  # only a slow build pays for a scan
%.o: %.cc
\tg++ -c $<
"""
CAUSE = r"\+1\.\d MiB from libstdc\+\+, through `label` in util\.cc"


@pytest.mark.heavy
def test_a_jump_is_explained_by_the_summary_the_comparison_and_why(bench):
    project = bench.project({**STREAM, "Makefile": MAKEFILE})
    first = project.build(expect="miss")
    project.write({"util.cc": "#define CAUSE\n" + STREAM["util.cc"]})
    assert re.search(CAUSE, project.build(expect="miss")["summary"])
    project.build(expect="hit")
    (app,) = project.json("report", "--against", first["build_id"], "--why", "libstdc++")[
        "artifacts"
    ]
    assert re.fullmatch(CAUSE, app["causes"][0])
    (why,) = app["why"]
    assert (why["name"], why["chain"][0], why["chain"][-1]) == (
        "libstdc++",
        "label(int)",
        "libstdc++.a",
    )
    assert why["retained"] == pytest.approx(app["size_delta"], rel=0.1)


def test_the_summary_of_a_quick_build_leaves_a_large_scan_to_the_report(bench):
    project = bench.project({"a.c": "int main() {}", "Makefile": "app: a.c\n\tgcc a.c -o app\n"})
    project.build(expect="miss")
    project.write({"a.c": "char table[8000000] = {1}; int main(int n) { return table[n]; }"})
    built = project.build(expect="miss")
    assert "`cachesvc report` seeks the cause" in built["summary"] or built["duration_ms"] > 8000


def test_why_prints_a_chain_and_refuses_a_name_that_no_artifact_has(bench):
    project = bench.project({"a.c": "int helper(void) { return 0; } int main() { helper(); }"})
    project.run("gcc", "a.c", "-o", "app")
    printed = project.cachesvc("report", "app", "a.c", "--why", "helper").stdout
    assert "would go with it.\n    main  a.c\n    -> helper  a.c\n" in printed
    refused = project.cachesvc("report", "app", "--why", "helpr")
    assert refused.returncode == 125 and "Did you mean helper?" in refused.stderr
