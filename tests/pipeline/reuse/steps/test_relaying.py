"""A pipe whose text is recorded on its way behaves as a plain pipe does.

A clean build relays too, so it is no reference here.
"""

import pytest

from tests.pipeline.reuse.steps.projects import recipe
from tests.pipeline.reuse.steps.series import outs

pytestmark = pytest.mark.heavy

SURVIVES_ITS_READER = """import os
try:
    for number in range(100000):
        os.write(1, b"%d\\n" % number)
except BrokenPipeError:
    pass
"""
CLOSES_THE_READER = """import os, subprocess
reader, writer = os.pipe()
os.close(reader)
code = subprocess.run(["echo", "x"], stdout=writer).returncode
open("out", "w").write(str(code))
"""
WAITS_THEN_READS = """import subprocess
lines = "i=0; while [ $i -lt 2000 ]; do echo 12345678901234567890123456789; i=$((i + 1)); done"
with open("out", "w") as out:
    for _ in range(5):
        child = subprocess.Popen(["sh", "-c", lines], stdout=subprocess.PIPE)
        child.wait(timeout=30)
        print(len(child.stdout.read()), file=out)
"""
HEADERS = "#include <stdlib.h>\n#include <unistd.h>\n"
ABORTS = HEADERS + 'int main(void) { write(1, "a", 1); abort(); }\n'
ALTERNATES = (
    HEADERS
    + 'int main(void) { for (int i = 0; i < 200; i++) write(1, "a", 1), write(2, "b", 1); }\n'
)


def test_text_that_its_reader_cut_short_is_not_replayed(bench):
    files = {"gen.py": SURVIVES_ITS_READER} | recipe("python3 gen.py | head -1 > out")
    assert outs(bench, files, recipe("python3 gen.py | wc -l > out")) == ["0", "100000"]


def test_the_first_write_to_a_pipe_without_a_reader_raises_sigpipe(bench):
    assert outs(bench, {"gen.py": CLOSES_THE_READER} | recipe("python3 gen.py")) == ["-13"]


def test_a_writer_that_polls_learns_that_its_reader_has_gone(bench):
    follow = "{ timeout 30 tail -f log; echo $$? > out; } | grep -q ready"
    assert outs(bench, recipe("echo ready > log", follow)) == ["141"]


def test_a_child_can_end_unread_if_its_text_fits_in_the_pipe(bench):
    files = {"gen.py": WAITS_THEN_READS} | recipe("python3 gen.py")
    assert outs(bench, files) == ["60000 60000 60000 60000 60000"]


def test_the_text_of_a_killed_child_comes_before_what_its_parent_writes_next(bench):
    # One round seldom shows a wrong order.
    rounds = "ulimit -c 0; for i in $(seq 300); do { ./t; echo b; } 2>/dev/null | cat; done\n"
    files = {"t.c": ABORTS, "rounds": rounds} | recipe("cc -o t t.c", "sh rounds | sort -u > out")
    assert outs(bench, files) == ["ab"]


def test_writes_to_a_pipe_that_is_opened_twice_keep_their_order(bench):
    files = {"t.c": ALTERNATES} | recipe("cc -o t t.c", "./t 2>>/dev/stdout | cat > out")
    assert outs(bench, files) == ["ab" * 200]
