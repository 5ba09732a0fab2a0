"""What a build asks for is shared with its Entry, unless it is the user's own."""

import pytest

from cachesvc.remote.blobs import zstd
from tests.pipeline.admit.projects import text, writing
from tests.remote.team import pulled, push, said

pytestmark = pytest.mark.heavy


def test_a_build_that_asks_git_is_pulled_by_a_new_member(team):
    ci = team.ci(writing("git rev-parse HEAD"))
    ci.commit()
    push(ci)
    member = team.member({})
    member.git("clone", "-q", str(ci.path), ".")
    pulled(member)
    assert text(member) == member.git("rev-parse", "HEAD")


def test_a_build_that_reads_an_ignored_file_is_not_pushed(team):
    ci = team.ci(writing("cat .env") | {".gitignore": "out\n.env\n", ".env": "secret"})
    assert "which git ignores" in ci.cachesvc("prewarm", "--push", "--json").stdout
    assert not list(team.objects.glob("blobs/*"))


@pytest.mark.parametrize("options", [("--ref", "HEAD"), ()])
def test_a_pushed_build_sees_only_its_own_history_and_tags(team, options):
    ask = "git for-each-ref; git cat-file --batch-all-objects --batch"
    ci = team.ci(writing(f"({ask}) | grep -ao 'w[a-z]*-[0-9]' | sort -u | xargs"))
    ci.write({"cachesvc.toml": "" if options else 'include = [".git"]\n'})
    ci.commit()
    ci.git("tag", "wanted-3")
    for command, name in (("branch", "withheld-1"), ("tag", "withheld-2")):
        ci.git(command, name, ci.git("commit-tree", "-m", name, "HEAD^{tree}"))
    assert "sees only its own history" in said(*push(ci, *options))
    blobs = [zstd.decompress(path.read_bytes()) for path in team.objects.glob("blobs/*")]
    assert b"wanted-3\n" in blobs
    ci.build(expect="miss")
    assert text(ci) == "wanted-3 withheld-1 withheld-2"


def test_a_pushed_version_is_a_hit_beside_other_tags_and_branches(team):
    ci = team.ci(writing("git describe --tags --dirty"))
    ci.commit()
    ci.git("tag", "v1")
    push(ci, "--ref", "main")
    reader = team.member({})
    reader.git("clone", "-q", str(ci.path), ".")
    reader.git("tag", "v2", reader.git("commit-tree", "-p", "HEAD", "-m", "Next", "HEAD^{tree}"))
    pulled(reader)
    assert text(reader) == "v1"
