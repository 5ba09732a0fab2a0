"""A file that is open is read and written by calls that do not name it."""

import pytest

from tests.pipeline.reuse.steps.projects import comment, recipe, script
from tests.pipeline.reuse.steps.series import COMMENT, outs
from tests.rebuilds import built, rebuild

GENERATE = recipe("python3 gen.py")
FLUSHES_LAST = """import subprocess
with open("out", "w") as file:
    file.write("text")
    subprocess.run(["chmod", "+x", "out"])
"""
READS_BACK = """import subprocess, tempfile
with tempfile.NamedTemporaryFile() as file:
    subprocess.run(["cat", "in"], stdout=file)
    file.seek(0)
    open("out", "wb").write(file.read())
"""
PASSES_THE_NAME = """import subprocess, tempfile
with tempfile.NamedTemporaryFile(dir=".") as file:
    subprocess.run(["sort", "-o", file.name, "in"])
    open("out", "wb").write(file.read())
"""
ASKS_THE_OFFSET = """import subprocess
with open("list", "w") as file:
    subprocess.run(["cat", "in"], stdout=file)
    size = file.tell()
open("out", "w").write(str(size))
"""


def test_what_a_parent_writes_after_its_child_changed_the_mode_is_kept(bench):
    assert outs(bench, GENERATE | {"gen.py": FLUSHES_LAST}, COMMENT) == ["text", "text"]


@pytest.mark.parametrize(
    ("parent", "expected"),
    [
        pytest.param(READS_BACK, ["1", "222"], id="reads it back"),
        pytest.param(PASSES_THE_NAME, ["1", "222"], id="passes its name", marks=pytest.mark.heavy),
        pytest.param(ASKS_THE_OFFSET, ["2", "4"], id="asks its offset", marks=pytest.mark.heavy),
    ],
)
def test_a_parent_sees_what_its_child_now_writes_to_its_open_file(bench, parent, expected):
    files = GENERATE | {"gen.py": parent, "in": "1\n"}
    assert outs(bench, files, {"in": "222\n"}) == expected


@pytest.mark.heavy
def test_a_file_opened_twice_differs_from_one_descriptor_duplicated(bench):
    files = {"gen.py": 'import os\nos.write(1, b"first\\n")\nos.write(2, b"second\\n")\n'}
    twice, once = recipe("python3 gen.py >out 2>out"), recipe("python3 gen.py >out 2>&1")
    assert outs(bench, files | twice, once) == ["second", "first second"]


def test_what_another_job_appends_meanwhile_is_no_part_of_a_steps_output(bench):
    makefile = "out: a b\n\tsort log > out\na:\n\t./slow >> log\nb:\n\tsleep .5; cat in >> log\n"
    files = {"Makefile": makefile, "slow": script("sleep 1; echo slow"), "in": "1\n"}
    project = built(bench, files, "--", "make -j2")
    rebuild(project, comment(project) | {"in": "2\n"}, "-o", "out", "--", "make -j2")
    assert (project / "out").read_text() == "2\nslow\n"
