"""A store that was filled while a container's image was built, and now lies in a lower layer."""

import json

import pytest

from tests.workbench import CACHESVC, HELLO

# With its own user namespace, overlayfs renames no folder of a lower layer, as under Docker.
IN_A_CONTAINER = """set -e; mkdir "$1/upper" "$1/work" "$CACHESVC_DIR"
layers="lowerdir=$1/lower,upperdir=$1/upper,workdir=$1/work"
mount -t overlay -o "userxattr,$layers" none "$CACHESVC_DIR"
"$0" $2 --json; "$0" $3 --json
"""


@pytest.mark.parametrize("sandbox", ["landlock", "bubblewrap"])
@pytest.mark.parametrize("collects_first", [False, True])
def test_it_builds_and_is_collected(bench, sandbox, collects_first):
    project = bench.project(HELLO | {"docs/deep/page": "text"})
    project.build("--sandbox", sandbox, expect="miss")
    project.run("chown", "-hR", "--reference=.", str(bench.store))
    bench.store.rename(bench.path / "lower")
    project.write({"value.h": "#define VALUE 2\n"})
    commands = [f"build --sandbox {sandbox}", "gc --max-size 0"][:: -1 if collects_first else 1]
    words = ("sh", "-c", IN_A_CONTAINER, CACHESVC, str(bench.path), *commands)
    said = project.run("unshare", "-rm", *words)
    first, end = json.JSONDecoder().raw_decode(said)
    assert not first.get("error") and not json.loads(said[end:]).get("error")
    assert project.run("./app") == "2"
