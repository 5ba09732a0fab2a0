"""`share_builds`: users with an equal Key share one build, and nothing else."""

import itertools
import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest

from cachesvc.config import settings
from cachesvc.remote.keys import generate
from cachesvc.server.tokens import Tokens, User
from tests.mcp.client import Sleeper
from tests.overview import sample
from tests.remote.team import push
from tests.server.cache.shared import Shared
from tests.server.site import Site, connected, http
from tests.toolchains import mirrors
from tests.toolchains.rust.test_rust import WITH_CRATE, with_crate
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

    page = http(site, second.token, "GET", "/").text
    assert (first.name in page, built["build_id"] in page) == (False, False)
    for user, counts in ((first, [0, 1]), (second, [1, 0])):
        data = sample.data_in(http(site, user.token, "GET", "/").text)
        assert [sample.total(data, each) for each in ("hits", "misses")] == counts

    # For the first user, a file that the build never reads would still be a hit.
    near = Colleague(site, files | {"README": "x"}).build()["cache"]
    assert (near["outcome"], near["reason"], near["changed"]) == ("miss", "new", [])
    assert Colleague(site, files).outcome(environment={"MODE": "other"}) == "miss"


def commits(count):
    """Of a C project in which each changes one file of two."""
    salt = f"// {next(NUMBERS)}\n"
    files = {
        "Makefile": "out: a.o b.o\n\t$(CC) -o out $^\n",
        "a.c": salt + '#include <stdio.h>\nint b(void);\nint main(void) { printf("%d", b()); }\n',
    }
    return [files | {"b.c": f"{salt}int b(void) {{ return {n}; }}\n"} for n in range(count)]


def pull(users, files):
    """What came of each one's build, in turn: "hit", or the state of its workspace."""
    for user in users:
        user.root.write(files)
    caches = [user.build()["cache"] for user in users]
    return [each["workspace"] if each["outcome"] == "miss" else each["outcome"] for each in caches]


def test_a_team_that_follows_three_commits_builds_each_once(site):
    history, team = commits(4), [Colleague(site, {}) for _ in range(4)]
    for number, state in enumerate(("empty", "warm", "warm")):
        assert pull(team, history[number]) == [state, "hit", "hit", "hit"]
        assert [user.root.run("./out") for user in team] == [str(number)] * 4
    # A newcomer has built none of what that rests on. Whoever comes next can have theirs.
    assert pull([Colleague(site, {}), Colleague(site, {})], history[2]) == ["empty", "hit"]
    assert pull(team[::-1], history[3]) == ["empty", "hit", "hit", "hit"]


def test_users_who_all_have_a_workspace_wait_for_one_rebuild_but_for_no_slower_build(site):
    sleeper = Sleeper()
    files = sources(f"[ ! -e hold ] || sleep {sleeper.seconds}; true")
    team = [Colleague(site, files) for _ in range(3)]
    assert [user.outcome(clean=True) for user in team] == ["bypass"] * 3
    for user in team:
        user.root.write({"hold": "1"})
    with team[0].building() as lines:
        wait_until(sleeper.is_running)
        with team[1].building() as one, team[2].building() as two:
            for each in (one, two):
                hear(each, "Waiting for an equal build")
            release(sleeper)
            outcomes = [result_of(each)["cache"]["outcome"] for each in (lines, one, two)]
    assert (outcomes, len({user.out for user in team})) == (["miss", "hit", "hit"], 1)

    files |= {"hold": "1", "in": "later"}  # a rebuild only runs `cat` again
    team[0].root.write(files)
    with Colleague(site, files).building() as cold:
        wait_until(sleeper.is_running)
        assert team[0].outcome() == "miss"
        assert sleeper.is_running()
        release(sleeper)
        assert result_of(cold)["cache"]["outcome"] == "miss"


@pytest.mark.parametrize("through", ["workspace", "steps"])
def test_nothing_is_shared_that_rests_on_other_sources(site, through):
    common, private, second, third = commits(4)
    author, other, stranger = (Colleague(site, {}) for _ in range(3))
    assert pull([other], common) + pull([author], private) == ["empty", "empty"]
    assert pull([author], common) == ["hit"]
    for files in (second, third):  # the third rests on them only by way of the second
        if through == "steps":
            shutil.rmtree(site.bench.store / f"server/users/{author.name}/v1/workspaces")
            (site.bench.store / f"server/users/{author.name}/v1/workspaces").mkdir()
        assert pull([author, other], files) == ["warm", "warm"]
    assert pull([stranger], third) == ["empty"]
    later = third | {"b.c": third["b.c"] + "int c;\n"}
    author.root.write(later)
    assert (author.outcome(clean=True), Colleague(site, later).outcome()) == ("bypass", "hit")


def test_nobody_waits_for_a_build_that_they_may_not_take(site):
    sleeper = Sleeper()
    author, files = Colleague(site, sources()), held(sleeper)
    author.build()
    author.root.write(files)
    second, third = Colleague(site, files), Colleague(site, files)
    with author.building() as private:
        wait_until(sleeper.is_running)
        with second.building() as one:
            wait_until(lambda: len(sleeper.ids()) == 2)
            with third.building() as two:
                hear(two, "Waiting for an equal build")
                release(sleeper, 2)
                outcomes = [result_of(each)["cache"]["outcome"] for each in (private, one, two)]
    assert outcomes == ["miss", "miss", "hit"]
    assert author.out != second.out == third.out


def test_another_project_is_no_obstacle_but_a_workspace_of_unknown_history_is(site):
    first, second, third = commits(3)
    author, other = (
        Colleague(site, {"own/cachesvc.toml": "", "cachesvc.toml": ""}),
        Colleague(site, {}),
    )
    author.root.write({f"own/{name}": text for name, text in sources().items()})
    assert author.outcome(cwd="own") == "miss"
    shutil.rmtree(author.root / "own")
    (author.root / "cachesvc.toml").unlink()
    assert pull([author, other], first) + pull([author, other], second) == [
        *("empty", "hit"),
        *("warm", "hit"),
    ]
    # As after a build while `share_builds` was off.
    for path in (site.bench.store / f"server/users/{author.name}").glob("v1/workspaces/*/state"):
        os.utime(path)
    assert pull([author, other], third) == ["warm", "empty"]


def test_a_root_shows_a_shared_build_nothing_that_its_key_lacks(site):
    recipe = f"{DICE}; pwd >> out; cat local.txt >> out || :; git describe --tags >> out || :"
    files = {
        "Makefile": f"out:\n\t{recipe}\n",
        ".gitignore": "local.txt\n",
        "in": str(next(NUMBERS)),
    }
    team = [Colleague(site, files) for _ in range(2)]
    for user in team:
        user.root.commit()
        user.root.git("tag", f"{user.name}-tag")
        user.root.write({"local.txt": f"{user.name}-local\n"})
    results = [user.build() for user in team]
    assert [each["cache"]["outcome"] for each in results] == ["miss", "hit"]
    assert team[1].out.split()[2:] == [str(team[1].root.path)]
    assert team[0].name not in json.dumps(results[1])
    with connected(site.url, team[1].token, "modern") as agent:
        stats = agent.call("cache_stats")
    assert [stats["hits"], stats["misses"], stats["entries"]] == [1, 0, 1]
    for included, shown in (("local.txt", "local"), (".git", "tag")):
        for user in team:
            user.root.write({"cachesvc.toml": f'include = ["{included}"]\n'})
            assert user.outcome() == "miss"
            assert user.out.split()[3:] == [f"{user.name}-{shown}"]


def test_tests_that_pass_are_shared_and_those_that_fail_are_not(site):
    for verdict, outcomes in (("ok", ["miss", "hit"]), ("not ok", ["miss", "miss"])):
        files = sources()
        files["Makefile"] += f"test: out\n\t@echo 1..1; echo {verdict} 1 - only\n"
        results = []
        for user in (Colleague(site, files), Colleague(site, files)):
            with connected(site.url, user.token, "modern") as agent:
                results.append(agent.call("run_tests"))
        assert [each["cache"]["outcome"] for each in results] == outcomes
        assert [each["tests"]["passed"] for each in results] == [verdict == "ok"] * 2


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


def test_after_an_eviction_its_user_takes_nothing_that_rests_on_earlier_builds(site):
    first, second = commits(2)
    author, admin = Colleague(site, {}), Colleague(site, {}, "admin")
    assert pull([author, admin], first) == ["empty", "hit"]
    with connected(site.url, admin.token, "modern") as agent:
        agent.call("evict_cache", plan_id=agent.call("evict_cache")["plan_id"])
    assert pull([author, admin], second) == ["warm", "empty"]


def test_gos_cache_carries_its_lineage(site):
    def module(number):
        code = f"package main\nfunc main() {{ println({number}) }}\n"
        return {"go.mod": "module out\ngo 1.19\n", "main.go": code}

    author, other = Colleague(site, {}), Colleague(site, {})
    assert pull([author, other], module(1)) == ["empty", "hit"]
    assert pull([author, other], module(2)) == ["warm", "hit"]
    assert pull([author], module(3)) == ["warm"]
    for record in site.bench.store.glob(f"server/users/{author.name}/v1/workspaces/*/work/go.mod"):
        shutil.rmtree(record.parents[1])
    assert pull([author], module(4)) == ["warm"]
    other.root.write(module(4))
    assert other.build(dry_run=True)["cache"]["outcome"] == "miss"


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


def test_signed_steps_add_nothing_to_a_lineage_and_fetched_crates_do(tmp_path):
    more = "share_builds = true\nregistries = ['localhost:1']\n"  # the crates lie in a folder
    site = Shared(tmp_path, keys=generate(), more=more)
    pushed, edited = commits(2)
    site.bench.env["PATH"] = mirrors.tool_path()
    site.operator.path.rmdir()
    cargo = with_crate(site.bench)
    files = {name: (cargo / name).read_text() for name in (*WITH_CRATE, "Cargo.lock")}
    with site.serving():
        push(site.member(site.writer, pushed), "--trust-ref=HEAD")
        author, other = Colleague(site, edited), Colleague(site, edited)
        assert author.build()["cache"]["workspace"] == "warm"
        assert (other.outcome(), other.root.run("./out")) == ("hit", "1")

        author, other = Colleague(site, files | {"private": ""}), Colleague(site, files)
        assert author.build()["status"] == "success"
        (author.root / "private").unlink()
        assert author.outcome(clean=True) == "bypass"
        assert [other.outcome(), Colleague(site, files).outcome()] == ["miss", "hit"]


@pytest.mark.parametrize("where", ["", "> mounts"])
def test_a_build_that_tells_whose_store_it_ran_in_is_not_shared(site, where):
    files = sources(f"cat /proc/self/mountinfo {where}")
    assert [Colleague(site, files).outcome() for _ in range(2)] == ["miss", "miss"]
