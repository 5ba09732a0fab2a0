"""What a build asks for is shared with its Entry, unless it is the user's own."""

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
