"""What a build asks for is shared with its Entry, unless it is the user's own."""

from cachesvc.remote.blobs import zstd
from tests.pipeline.admit.projects import text, writing
from tests.remote.team import pulled, push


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


def test_a_pushed_build_sees_only_its_own_history_and_the_tags(team):
    ask = "git for-each-ref; git cat-file --batch-all-objects --batch"
    ci = team.ci(writing(f"({ask}) | grep -ao 'w[a-z]*-[0-9]' | sort -u | xargs"))
    ci.commit()
    for command, name in (("branch", "withheld-1"), ("tag", "wanted-2")):
        ci.git(command, name, ci.git("commit-tree", "-m", name, "HEAD^{tree}"))
    push(ci, "--ref", "HEAD")
    blobs = [zstd.decompress(path.read_bytes()) for path in team.objects.glob("blobs/*")]
    assert b"wanted-2\n" in blobs
    ci.build(expect="miss")
    assert text(ci) == "wanted-2 withheld-1"
