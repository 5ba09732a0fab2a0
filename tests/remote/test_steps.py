"""A miss replays the Steps that CI has pushed for a trusted ref, and no others."""

import json
import os
import shutil
import socket
from types import SimpleNamespace

import pytest

from cachesvc.pipeline.resolve import trust
from cachesvc.pipeline.resolve.origins import Checkout
from cachesvc.pipeline.rights import Rights
from cachesvc.remote.blobs import zstd
from cachesvc.remote.keys import generate
from tests import ordinary_user
from tests.compatibility.programs import Checkout as Operator
from tests.compatibility.programs import serving
from tests.remote import servers
from tests.remote.team import Team, pulled, push, said
from tests.workbench import CACHESVC

FILES = {
    "Makefile": "app: main.o a.o b.o\n\t$(CC) -o $@ $^\n",
    "main.c": "#include <stdio.h>\nint a(void), b(void);\n"
    'int main(void) { printf("%d %d\\n", a(), b()); }\n',
    "a.c": "int a(void) { return 1; }\n",
    "b.c": "int b(void) { return 1; }\n",
    ".gitignore": "app\n*.o\n",
}


def edit(name, value):
    return {f"{name}.c": f"int {name}(void) {{ return {value}; }}\n"}


def compiled(project, result):
    """The sources whose compiles really ran."""
    steps = project.json("show", result["build_id"], "--steps")["steps"]
    ran = (each["command"].split() for each in steps if each["outcome"] == "ran")
    return {words[-1] for words in ran if words[0] == "cc" and "-c" in words}


def built(project, printed, **options):
    result = project.build(expect="miss", **options)
    assert project.run("./app") == printed
    return compiled(project, result)


def records(team):
    return sorted(team.steps.glob("records/*"))


def pushed_main(team, files=FILES):
    ci = team.ci(files)
    ci.commit()
    return ci, push(ci)[0]


@pytest.fixture(scope="module")
def seed(tmp_path_factory):
    path = tmp_path_factory.mktemp("seed")
    team = Team(path, servers.Server(path.as_uri(), {}))
    pushed_main(team)
    return team


@pytest.fixture
def seeded(team, seed):
    """A remote that has main, with its Steps."""
    team.secret, team.public = seed.secret, seed.public
    shutil.copytree(seed.url.removeprefix("file://"), team.objects.parent)
    return team


ALL = {"main.c", "a.c", "b.c"}


def test_another_user_compiles_only_the_edit(any_team):
    assert "Pushed, with 4 Steps." in pushed_main(any_team)[1]["summary"]
    reader = any_team.member(FILES | edit("a", 2))
    shared = any_team.url.removeprefix("file://")
    done = ordinary_user.run(
        [CACHESVC, "build", "--json"],
        cwd=reader.path,
        env=reader.bench.env,
        own=[reader.bench.path, *([shared] if shared != any_team.url else [])],
        capture_output=True,
    )
    result = json.loads(done.stdout)
    assert (result["cache"]["steps"], result["notes"]) == ({"reused": 2, "ran": 2}, [])
    assert reader.run("./app") == "2 1"


def test_pulled_steps_stay_until_their_key_is_dropped_and_so_does_all_that_rests_on_them(seeded):
    reader = seeded.member(FILES | edit("a", 2))
    assert built(reader, "2 1") == {"a.c"}
    reader.bench.env["CACHESVC_REMOTE"] = ""
    reader.write({"Makefile": f"{FILES['Makefile']}# so that it is no Patch\n"})
    assert built(reader, "2 1") == set()
    reader.build(expect="hit")
    reader.bench.env["CACHESVC_TRUSTED_KEYS"] = generate()[1]
    result = reader.build(expect="miss")
    assert result["cache"]["changed"] == [f"your trust in {seeded.public}"]
    assert compiled(reader, result) == {"main.c", "b.c"}


def test_a_patch_takes_what_ci_has_compiled_since(seeded):
    reader = seeded.member(FILES | edit("a", 2) | edit("b", 2))
    assert built(reader, "2 2") == {"a.c", "b.c"}
    reader.write(edit("b", 1))
    assert built(reader, "2 1") == set()


def test_steps_of_an_unknown_key_or_a_clean_build_are_not_used(seeded):
    stranger = seeded.member(FILES | edit("a", 2), CACHESVC_TRUSTED_KEYS=generate()[1])
    assert built(stranger, "2 1") == ALL
    reader = seeded.member(FILES)
    assert compiled(reader, reader.build("--clean", expect="bypass")) == ALL


@pytest.mark.parametrize("part", ["record", "contents", "every pack"])
def test_damage_costs_the_steps_and_a_push_heals_it(seeded, part):
    (record,) = records(seeded)
    for path in seeded.steps.glob("blobs/*"):
        data = zstd.decompress(path.read_bytes())
        if part == "contents" and data.startswith(b"\x7fELF"):
            path.write_bytes(zstd.compress(data[::-1]))
        elif part == "every pack" and not data.startswith(b"[["):
            path.unlink()
    if part == "record":
        record.write_text(record.read_text().replace("main.c", "mean.c"))
    reader = seeded.member(FILES | edit("a", 2))
    result = reader.build(expect="miss")
    assert (reader.run("./app"), compiled(reader, result)) == ("2 1", ALL)
    assert "Some shared Steps were passed over" in said(result)
    if part == "every pack":
        pushed_main(seeded)
        assert built(seeded.member(FILES | edit("a", 2)), "2 1") == {"a.c"}


def test_a_push_reuses_only_signed_steps_and_passes_them_on(seeded):
    ci = seeded.ci(FILES | edit("a", 2))
    ci.commit()
    ci.build(expect="miss", env={"CACHESVC_REMOTE": ""})
    (first,) = records(seeded)
    assert compiled(ci, *push(ci)) == {"a.c"}
    first.unlink()
    assert built(seeded.member(FILES | edit("a", 2) | edit("b", 2)), "2 2") == {"b.c"}


def test_another_ref_gets_no_library_and_leaves_nothing_until_it_is_merged(team):
    count = "all: app maps\nmaps:\n\tgrep -c memfd: /proc/self/maps > maps || true\n"
    ci = team.ci(FILES | {"Makefile": count + FILES["Makefile"]})
    ci.commit()
    ci.git("checkout", "-qb", "topic")
    ci.write(edit("a", 2))
    ci.commit()
    ci.git("tag", "master")
    assert "Steps were not pushed" in said(*push(ci, "--ref=topic"))
    assert not records(team)
    assert not list(ci.bench.store.glob("workspaces/*/work"))
    ci.build(expect="hit")
    assert (ci / "maps").read_text() == "0\n"
    ci.write(edit("b", 2))
    assert built(ci, "2 2") == ALL
    assert (ci / "maps").read_text() != "0\n"

    ci.git("branch", "-f", "main", "topic")
    assert "Pushed, with" in push(ci, "--ref=topic")[0]["summary"]
    assert push(ci, "--ref=main")[0]["summary"] == "The remote has it."


def test_trust_goes_by_the_commits_that_the_named_refs_point_at(bench):
    project = bench.project({"in": ""})
    project.commit()
    names = (
        "heads/topic heads/release/1 tags/v1 tags/trunk remotes/fork/trunk remotes/origin/master"
    )
    names += " remotes/origin/trunk remotes/origin/origin/trunk"
    tips = {project.git("rev-parse", "HEAD"): "heads/main", None: "the checkout"}
    for name in names.split():
        tips[commit := project.git("commit-tree", "-m", name, "HEAD^{tree}")] = name
        project.git("update-ref", f"refs/{name}", commit)

    def trusted(*patterns):
        context = SimpleNamespace(rights=Rights(), origin=Checkout())
        return {tips[each] for each in trust.commits(context, str(project.path), patterns)}

    assert trusted() == trusted("main") == {"heads/main", "the checkout"}
    assert trusted("release/*", "v*") == {"heads/release/1", "tags/v1"}
    assert trusted("trunk") == trusted("origin/trunk") == {"remotes/origin/trunk"}
    assert trusted("absent") == set()
    project.write({"in": "edited"})
    assert trusted() == {"heads/main"}
    assert trusted("HEAD") == {"heads/main", "the checkout"}
    project.git("checkout", "-q", "--detach")
    assert trusted() == set()  # main or master?
    project.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk")
    assert trusted() == {"remotes/origin/trunk"}
    assert project.json("prewarm", "--trust-ref=main")["error"]["code"] == "bad_argument"


def test_nothing_is_pushed_that_rests_on_an_ignored_file(team):
    ci = team.ci(FILES | {".gitignore": "own.h\n", "own.h": "#define OWN 1\n"})
    ci.write({"a.c": '#include "own.h"\nint a(void) { return OWN; }\n'})
    ci.commit()
    assert "which git ignores" in ci.cachesvc("prewarm", "--push", "--json").stdout
    assert not team.steps.exists()


def test_evict_withdraws_the_steps_also_from_later_pushes(seeded):
    ci = seeded.ci(FILES | edit("a", 2))
    push(ci, "--trust-ref=HEAD")
    assert len(records(seeded)) == 2
    reader = seeded.member(FILES)
    assert reader.json("evict", "--remote", pulled(reader)["build_id"])["entries"] == 1
    assert built(reader, "1 1") == ALL


@pytest.mark.heavy
def test_gc_drops_steps_with_their_entry_or_for_room_and_keeps_those_in_use(seeded):
    def total():
        return sum(p.stat().st_size for p in seeded.objects.parent.rglob("*") if p.is_file())

    for path in seeded.objects.parent.rglob("*"):
        os.utime(path, (moment := path.stat().st_mtime - 9 * 86400, moment))
    ci, old = seeded.ci(FILES | edit("a", 2)), {*seeded.steps.glob("*/*")}
    push(ci, "--trust-ref=HEAD")
    assert ci.json("gc", "--remote", "--max-age=7d")["size_bytes"] == total()
    assert len(records(seeded)) == 1
    assert any(not path.exists() for path in old if path.parent.name == "blobs")
    assert built(seeded.member(FILES | edit("a", 2) | edit("b", 2)), "2 2") == {"b.c"}
    assert ci.json("gc", "--remote", f"--max-size={total() - 100}")["entries"] == 0
    assert not list(seeded.steps.glob("*/*"))


@pytest.mark.heavy
def test_a_shared_step_does_not_hide_that_make_would_regenerate_a_source(team):
    inner = "../b.o: b.c\n\t$(CC) -c -o $@ b.c\n\ttouch ../done\nb.c: b.in\n\tcp b.in b.c\n"
    files = FILES | {"lib/Makefile": inner, "lib/b.c": FILES["b.c"], "lib/b.in": FILES["b.c"]}
    del files["b.c"]
    files["Makefile"] += "b.o:\n\t$(MAKE) -C lib\n"
    pushed_main(team, files)
    reader = team.member(files)
    reader.commit()
    os.utime(reader / "lib/b.c", (1, 1))
    reader.write({"lib/b.in": edit("b", 2)["b.c"]})
    reader.build("--", "make", "app", expect="miss")
    assert reader.run("./app") == "1 2"


@pytest.mark.heavy
def test_many_steps_take_few_gets_and_a_large_output_that_no_longer_fits_stays_there(tmp_path):
    names = [f"f{number}" for number in range(40)]
    files = {"Makefile": f"all: large {'.o '.join(names)}.o\n", "seed": "999999"}
    files["Makefile"] += "large: seed\n\tbash -c 'read n < seed; shuf -n $$n -i 1-999999999' > $@\n"
    for name in names:
        files |= edit(name, 1)
    with servers.nginx(tmp_path) as server:
        team = Team(tmp_path, server)
        pushed_main(team, files)
        (tmp_path / "access").write_text("")
        reader = team.member(files | {"seed": "9"})
        assert reader.build(expect="miss")["cache"]["steps"]["reused"] == len(names)
    requests = [line.split('"')[1] for line in (tmp_path / "access").read_text().splitlines()]
    assert {each.split()[0] for each in requests} == {"GET"}
    assert sum("/steps/" in each for each in requests) <= 10
    assert reader.json("stats")["pulled_bytes"] < 1 << 20


@pytest.mark.heavy
def test_a_remote_that_falls_silent_over_steps_is_left_alone(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        gets = f"if ($request_method = GET) {{ proxy_pass http://127.0.0.1:{port}; }}"
        with servers.nginx(tmp_path, f"location ~ /steps/v1/blobs/ {{ {gets} }}") as server:
            team = Team(tmp_path, server)
            pushed_main(team)
            reader = team.member(FILES | edit("a", 2), patience=2)
            result = reader.build(expect="miss")
    assert (reader.run("./app"), compiled(reader, result)) == ("2 1", ALL)
    assert "is skipped for 300 s: it did not answer in time" in said(result)


@pytest.mark.heavy
def test_a_servers_user_replays_the_steps_of_ci(seeded):
    operator = seeded.member({})
    token = operator.json("token", "create", "ada", "--role=builder")["token"]
    laptop = seeded.member(FILES | edit("a", 2), CACHESVC_REMOTE="", CACHESVC_TOKEN=token)
    with serving(Operator(operator.bench, operator.path)) as url:
        result = laptop.build("--server", url, expect="miss")
    assert (result["cache"]["steps"]["reused"], laptop.run("./app")) == (2, "2 1")


def test_an_unused_program_in_the_users_own_folder_costs_neither_entry_nor_steps(seeded):
    reader = seeded.member(FILES)
    own = reader.bench.project({"pkg-config": "#!/bin/sh\necho 1\n"}, "home/.local/bin")
    reader.bench.env["PATH"] = f"{own.path}:{reader.bench.env['PATH']}"
    pulled(reader)
    reader.write(edit("a", 2))
    assert built(reader, "2 1") == {"a.c"}
    reader.write({"Makefile": "out:\n\tpkg-config --version > out\n"})
    reader.build(expect="miss")
    assert (reader / "out").read_text() == "1\n"


@pytest.mark.heavy
def test_a_changed_header_is_named_and_not_the_file_of_another_branch(team):
    (header := team.path / "system/value.h").parent.mkdir()
    (other := header.with_name("zero.h")).write_text("")
    header.write_text('#include "zero.h"\n#define VALUE 1\n')
    files = FILES | {"a.c": f'#include "{header}"\nint a(void) {{ return VALUE; }}\n'}
    ci, mount = team.ci(files), ("--mount", header.parent)
    ci.commit()
    ci.git("checkout", "-qb", "topic")
    ci.write(edit("b", 2))
    ci.commit()
    ci.git("checkout", "-q", "main")
    push(ci, "--ref=main", "--ref=topic", *mount)
    header.write_text('#include "zero.h"\n#define VALUE 3\n')
    other.write_text("\n")
    for asker in (team.member(files), ci):
        result = asker.build(*mount, expect="miss")
        cache = result["cache"]
        assert (cache["reason"], cache["changed"]) == ("outside_changed", [str(header), str(other)])
        assert (asker.run("./app"), compiled(asker, result)) == ("3 1", {"a.c"})
