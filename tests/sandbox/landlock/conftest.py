import pytest

from tests import ordinary_user
from tests.sandbox.conftest import Sandbox

# Version 1 is that of Linux 5.13 to 5.18, where the Gate has the most to do.
CALLERS = [("root", ""), ("ordinary", "1")] if ordinary_user.IS_ROOT else [("", ""), ("", "1")]


class Fenced(Sandbox):
    def job(self, *steps, **changes):
        fixed = {"kind": "landlock", "steady": str(self.top / "store/at0"), "trace": True}
        return super().job(*steps, **fixed | changes)

    def trace(self, *steps, **changes):
        outcome = self.run(*steps, **changes)
        assert (outcome.exit_code, outcome.untraced) == (0, None), self.log
        return outcome.trace

    def python(self, script, *words, **changes):
        """Each line is tried apart. Gives `ok` or the error's name for each."""
        self.write("workspace/try.py", TRY)
        self.outcome = self.run(("python3", "-S", "try.py", script, *map(str, words)), **changes)
        assert self.outcome.exit_code == 0, self.log
        return self.log.split()


TRY = """import ctypes, errno, fcntl, os, resource, socket, sys
from socket import AF_INET, AF_UNIX, SOCK_DGRAM
a = sys.argv[2:]
for line in sys.argv[1].strip().splitlines():
    try:
        exec(line.strip())
        print("ok")
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


@pytest.fixture(params=CALLERS, ids="-".join)
def fenced(request, tmp_path):
    user, version = request.param
    sandbox = Fenced(tmp_path, user != "root")
    sandbox.caller_env["LANDLOCK_VERSION"] = version
    yield sandbox
    for caller in sandbox.started:
        with caller:
            caller.kill()
