"""`share_builds`: users with an equal Key share one build, and nothing else."""

import itertools
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest

from cachesvc.config import settings
from cachesvc.server.tokens import Tokens, User
from tests.mcp.client import Sleeper
from tests.server.site import Site, connected, http
from tests.workbench import wait_until

pytestmark = pytest.mark.heavy

NUMBERS = itertools.count()
DICE = "od -An -N16 -tx8 /dev/urandom > out"  # so equal outputs come from one run


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    config = "[server]\nshare_builds = true\nbuilds = 2\ngrace = 0.1\n"
    with Site(tmp_path_factory.mktemp("sharing"), config).serving() as running:
        yield running


class Colleague:
    """Builds in a root on the server, and starts no process to do so."""

    def __init__(self, site, files, role="builder"):
        self.site, self.name = site, f"colleague{next(NUMBERS)}x"
        self.root = site.bench.project(files, f"roots/{self.name}")
        user = User(self.name, role, str(self.root.path))
        own = settings.load()._replace(store=str(site.bench.store))
        self.token = Tokens(f"{site.bench.store}/server").create(own, user, 600)[0]

    @contextmanager
    def building(self, **fields):
        """Its lines. Leaving early hangs up."""
        headers = {"Authorization": f"Bearer {self.token}"}
        options = {"headers": headers, "json": fields, "timeout": 120, "verify": False}
        url = f"{self.site.url}/v1/builds"
        with httpx2.stream("POST", url, trust_env=False, **options) as answer:
            yield answer.iter_lines()

    def build(self, **fields):
        with self.building(**fields) as lines:
            return result_of(lines)

    def outcome(self, **fields):
        return self.build(**fields)["cache"]["outcome"]

    @property
    def out(self):
        return (self.root / "out").read_text()


def result_of(lines):
    return json.loads(list(lines)[-1])["result"]


def hear(lines, text):
    next(line for line in lines if text in line)


def sources(before="true"):
    return {"Makefile": f"out: in\n\t@cat in; {before}\n\t{DICE}\n", "in": str(next(NUMBERS))}


def held(sleeper, then="true"):
    return sources(f"sleep {sleeper.seconds}; {then}")


def release(sleeper, count=1):
    wait_until(lambda: len(sleeper.ids()) == count)
    for each in sleeper.ids():
        os.kill(each, signal.SIGTERM)


def test_25_users_cause_one_build_at_once_and_in_turn(site):
    sleeper = Sleeper()
    files = held(sleeper)
    crowd = [Colleague(site, files) for _ in range(25)]
    waiting = []

    def follow(user):
        with user.building() as lines:
            hear(lines, "Waiting for an equal build")
            waiting.append(user)
            return result_of(lines)

    with crowd[0].building() as lines, ThreadPoolExecutor(24) as pool:
        wait_until(sleeper.is_running)
        results = pool.map(follow, crowd[1:])
        wait_until(lambda: len(waiting) == 24)
        assert Colleague(site, sources()).outcome() == "miss"  # they hold no place
        release(sleeper)
        assert result_of(lines)["cache"]["outcome"] == "miss"
        assert [each["cache"]["outcome"] for each in results] == ["hit"] * 24
    assert len({user.out for user in crowd}) == 1

    files = sources()
    for user in crowd:
        user.root.write(files)
    # The first now has a workspace, and so would rebuild in private.
    assert [user.outcome() for user in crowd[::-1]] == ["miss"] + ["hit"] * 24
    assert len({user.out for user in crowd}) == 1


def test_a_user_learns_nothing_else_of_the_one_who_built(site):
    files = sources()
    first, second = site.user(files=files), site.user(files=files)
    built = first.build(expect="miss")
    assert second.build("--dry-run")["cache"]["outcome"] == "hit"
    taken = second.build(expect="hit")
    assert (second.laptop / "out").read_text() == (first.laptop / "out").read_text()
    said = json.dumps([taken, second.laptop.json("show", "--steps"), second.laptop.json("log")])
    index = (site.bench.store / f"server/users/{second.name}/v1").rglob("*.mdb")
    stored = b"".join(path.read_bytes() for path in index)
    assert second.name.encode() in stored
    for secret in (first.name, built["build_id"]):
        assert (secret in said, secret.encode() in stored) == (False, False)
    with second.agent() as agent:
        assert (
            agent.call("get_build", build_id=built["build_id"])["error"]["code"] == "unknown_build"
        )

    # For the first user, a file that the build never reads would still be a hit.
    near = Colleague(site, files | {"README": "x"}).build()["cache"]
    assert (near["outcome"], near["reason"], near["changed"]) == ("miss", "new", [])
    assert Colleague(site, files).outcome(environment={"MODE": "other"}) == "miss"


def test_what_reused_a_users_earlier_work_is_not_shared(site):
    author, later = Colleague(site, sources()), sources()
    author.build()
    author.root.write(later)
    assert author.outcome() == "miss"
    second, third = Colleague(site, later), Colleague(site, later)
    assert (second.outcome(), third.outcome()) == ("miss", "hit")
    assert author.out != second.out == third.out


def test_clean_replaces_the_shared_entry_and_eviction_withdraws_it(site):
    files = sources()
    first, admin, third, fourth = (Colleague(site, files, "admin") for _ in range(4))
    assert [first.outcome(), admin.outcome(clean=True), third.outcome()] == [
        "miss",
        "bypass",
        "hit",
    ]
    assert first.out != admin.out == third.out
    with connected(site.url, third.token, "modern") as agent:
        agent.call("evict_cache", plan_id=agent.call("evict_cache")["plan_id"])
    assert (fourth.outcome(), third.outcome()) == ("miss", "hit")
    assert admin.out != fourth.out == third.out


@pytest.mark.parametrize("spoil", [os.unlink, lambda path: path.write_text("spoilt")])
def test_a_shared_output_that_is_gone_or_spoilt_is_built_again(site, spoil):
    files = sources()
    digest = Colleague(site, files).build()["artifacts"][0]["digest"]
    spoil(site.bench.store / "server/shared/v1/blobs" / digest)
    second, third = Colleague(site, files), Colleague(site, files)
    assert (second.outcome(), third.outcome(), second.out) == ("miss", "hit", third.out)


@pytest.mark.parametrize("ending", ["cancelled", "timeout"])
def test_when_the_first_build_is_cut_short_one_of_those_who_wait_takes_over(site, ending):
    sleeper = Sleeper()
    files = held(sleeper)
    first, second, third = (Colleague(site, files) for _ in range(3))
    with first.building(**({"timeout": 1.5} if ending == "timeout" else {})) as lines:
        before = wait_until(sleeper.ids)
        with second.building() as one, third.building() as two:
            for each in (one, two):
                hear(each, "Waiting for an equal build")
            if ending == "timeout":
                assert result_of(lines)["status"] == "timeout"
            else:
                with connected(site.url, first.token, "modern") as agent:
                    agent.call("cancel_build", build_id=json.loads(next(lines))["build_id"])
            wait_until(lambda: sleeper.ids() not in ([], before))
            release(sleeper)
            assert {result_of(each)["cache"]["outcome"] for each in (one, two)} == {"miss", "hit"}
    assert second.out == third.out


def test_after_a_failure_each_gets_their_own_and_none_waits_for_another(site):
    sleeper = Sleeper()
    files = held(sleeper, "false")
    first, second, third, leaver = (Colleague(site, files) for _ in range(4))
    with first.building() as lines:
        wait_until(sleeper.is_running)
        with leaver.building() as gone:
            hear(gone, "Waiting for an equal build")
        with second.building() as one, third.building() as two:
            for each in (one, two):
                hear(each, "Waiting for an equal build")
            release(sleeper)
            failed = result_of(lines)
            release(sleeper, 2)
            results = [failed, result_of(one), result_of(two)]
    assert [each["status"] for each in results] == ["failed"] * 3
    assert failed["build_id"] not in json.dumps(results[1:])


def test_a_build_that_waits_in_its_users_queue_holds_up_nobody(site):
    sleeper, other, files = Sleeper(), Sleeper(), sources()
    busy = Colleague(site, files | {"slow.mk": sleeper.files["Makefile"]})
    same = [Colleague(site, files | {"slow.mk": sleeper.files["Makefile"]}) for _ in range(2)]
    with busy.building(command="make -f slow.mk"):
        wait_until(sleeper.is_running)
        with busy.building() as queued:
            hear(queued, "Waiting for a place")
            assert same[0].outcome() == "miss"
            assert result_of(queued)["cache"]["outcome"] == "hit"
        with Colleague(site, other.files).building():
            wait_until(other.is_running)  # so every place is taken
            assert same[1].outcome() == "hit"
    admin = Colleague(site, {}, "admin")
    wait_until(lambda: "builds_running 0.0" in http(site, admin.token, "GET", "/metrics").text)
