"""`report --history`, through the installed command."""

import json
import signal

import pytest

from tests.workbench import Workbench

pytestmark = pytest.mark.heavy

MAKEFILE = """all:
\tmkdir dist
\tcc main.c -o dist/app
\tcp page dist/index-$$(md5sum < page | cut -c1-8).js
"""
CONFIG = '[targets.default]\noutputs = ["dist/**"]\n'
MAIN = "char big_table[%d] = {1};\nint main(int n, char **v) { return big_table[n]; }\n"
SUBJECTS = ["Grow the page", "Break it", "Merge | <b>@table</b> `é`"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    files = {"Makefile": MAKEFILE, "cachesvc.toml": CONFIG, "main.c": MAIN % 8, "page": "1" * 100}
    project = Workbench(tmp_path_factory.mktemp("history")).project(files)
    project.commit()
    changes = {"page": "2" * 600}, {"main.c": "syntax error"}, {"main.c": MAIN % 40008}
    for subject, change in zip(SUBJECTS, changes, strict=True):
        project.write(change)
        if subject.startswith("Merge"):
            project.git("checkout", "-qb", "side")
            project.git("commit", "-qam", "On a branch")
            project.git("checkout", "-q", "main")
            project.git("merge", "-q", "--no-ff", "-m", subject, "side")
        else:
            project.git("commit", "-qam", subject)
    project.write({"main.c": "not committed"})
    return project


def test_each_commit_is_measured_and_the_jumps_are_explained(project):
    before = project.snapshot()

    history = project.json("report", "--history", "HEAD~3..HEAD")

    assert project.snapshot() == before
    page, broken, merge = commits = history["commits"]
    ids = project.git("rev-list", "--first-parent", "--reverse", "HEAD~3..HEAD").split()
    assert [(c["commit"], c["subject"]) for c in commits] == [*zip(ids, SUBJECTS, strict=True)]
    assert broken["artifacts"] == [] and "main.c:1" in broken["failure"]
    assert [(a["series"], a["size_delta"]) for a in page["artifacts"]] == [
        ("dist/app", 0),
        ("dist/index-*.js", 500),
    ]
    table, bundle = history["jumps"]
    assert (table["commit"], table["path"]) == (merge["commit"], "dist/app")
    assert table["size_delta"] == merge["artifacts"][0]["size"] - page["artifacts"][0]["size"]
    assert "big_table" in table["cause"] and f"since {ids[0][:10]}" in table["cause"]
    assert (bundle["commit"], bundle["size_delta"]) == (page["commit"], 500)
    assert "merge" in history["notes"][0]


def test_it_is_a_table_a_comment_or_a_page_and_can_follow_one_artifact(project, tmp_path):
    shown = project.cachesvc("report", "--history", "HEAD").stdout
    assert all(word in shown for word in (*SUBJECTS, "failed", "big_table"))
    comment = project.cachesvc("report", "--history", "HEAD~..", "--markdown").stdout
    assert "| `` Merge \\| <b>@table</b> `é` `` |" in comment
    project.cachesvc("report", "--history", "HEAD~..", "--html", tmp_path / "sizes.html")
    assert project.git("rev-parse", "HEAD") in (tmp_path / "sizes.html").read_text()
    commits = project.json("report", "index-*.js", "--history", "HEAD~2")["commits"]
    assert [[a["size"] for a in each["artifacts"]] for each in commits] == [[100], [600]]


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["HEAD..HEAD~"], "bad_range"),
        (["main...side"], "bad_range"),
        ([""], "bad_range"),
        (["nowhere..HEAD"], "unknown_ref"),
        (["HEAD~2..HEAD~"], "base_failed"),
        (["HEAD", "--against", "main"], "usage"),
    ],
)
def test_a_range_that_gives_nothing_is_an_error(project, words, code):
    assert project.json("report", "--history", *words)["error"]["code"] == code


def test_a_range_past_the_limit_is_refused_before_any_build(bench):
    project = bench.project()
    project.commit()
    commit = "commit refs/heads/long\ncommitter a <a@example.org> 1 +0000\ndata 0\n\n"
    (bench.path / "stream").write_text(commit * 1001)
    project.run("sh", "-c", "git fast-import --quiet < ../stream")
    assert "1,000" in project.json("report", "--history", "long")["error"]["message"]


def test_ctrl_c_shows_the_commits_that_were_built(bench):
    project = bench.project({"Makefile": "all:\n\tcc main.c\n", "main.c": MAIN % 8})
    project.commit()
    project.write({"Makefile": "all:\n\tsleep 600\n"})
    project.commit()
    with project.start("report", "--history", "HEAD", "--json") as process:
        next(line for line in process.stderr if "(2 of 2)" in line)
        process.send_signal(signal.SIGINT)
        history = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, len(history["commits"]), history["cancelled"]) == (130, 1, True)
