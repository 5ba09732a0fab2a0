"""Whoever can write to the remote can cause a miss, and nothing worse."""

import json
import os

import pytest
from blake3 import blake3

from cachesvc.remote import keys
from cachesvc.remote.blobs import zstd
from tests.remote.team import FILES, pulled, push, said


def built_here(team, files=FILES, **variables):
    reader = team.member(files, **variables)
    result = reader.build(expect="miss")
    assert (reader / "out").read_text() == files["in"]
    return said(result)


def test_an_entry_is_stored_as_version_1_describes(team):
    (result,) = push(team.ci())
    (path,) = team.objects.glob("entries/*")
    envelope = json.loads(path.read_text())
    assert (" ".join(envelope), envelope["signer"]) == ("record signature signer", team.public)
    record = json.loads(envelope["record"])
    assert " ".join(record) == (
        "action build_ms commit details inside key log outside producer project sizes traced tree"
    )
    assert (team.objects / f"lists/key-{result['cache']['key']}").read_text() == path.name
    for digest, size in record["sizes"].items():
        data = zstd.decompress((team.objects / f"blobs/{digest}-0").read_bytes())
        assert (blake3(data).hexdigest(), len(data)) == (digest, size)
    stored = b"".join(path.read_bytes() for path in team.objects.glob("*/*"))
    assert str(team.path).encode() not in stored


@pytest.mark.parametrize("field", ["details", "inside", "outside", "commit"])
def test_a_tampered_entry_is_passed_over(team, field):
    push(team.ci())
    (path,) = team.objects.glob("entries/*")
    envelope = json.loads(path.read_text())
    envelope["record"] = json.dumps(json.loads(envelope["record"]) | {field: "0" * 64})
    path.write_text(json.dumps(envelope))
    assert "does not match its signature" in built_here(team)


@pytest.mark.parametrize(
    "junk", ["", "[]", '{"signer": 1, "record": 2}', "[" * 60_000, "x" * 70_000], ids=len
)
def test_junk_in_place_of_an_entry_is_passed_over(team, junk):
    push(team.ci())
    next(team.objects.glob("entries/*")).write_text(junk)
    assert "passed over" in built_here(team)


@pytest.mark.parametrize("other", [(), ("-e", "MORE=Makefile")], ids=["tree", "action"])
def test_a_valid_entry_under_another_key_or_name_does_not_count(team, other):
    push(team.ci(FILES if other else FILES | {"in": "two"}), *other)
    (wrong,) = team.objects.glob("entries/*")
    push(team.ci())
    (right,) = set(team.objects.glob("entries/*")) - {wrong}
    right.write_bytes(wrong.read_bytes())
    assert "another's name" in built_here(team)
    for each in team.objects.glob("lists/*"):
        each.write_text(wrong.name)
    built_here(team)


def test_only_trusted_keys_count_and_they_can_be_rotated(team):
    pair = team.member().json("keygen")
    push(team.ci(CACHESVC_SIGNING_KEY=f" {pair['signing_key']}\r\n"))
    assert f"{pair['public_key']}, is not among your trusted keys" in built_here(team)
    reader = team.member(CACHESVC_TRUSTED_KEYS=f"{team.public}, {pair['public_key'].upper()}")
    pulled(reader)
    reader.build(env={"CACHESVC_TRUSTED_KEYS": team.public}, expect="miss")
    assert push(team.ci())[0]["cache"]["outcome"] == "bypass"
    pulled(team.member())


def test_a_secret_in_the_wrong_place_is_never_shown(team):
    for trusted in (team.secret, ""):
        note = built_here(team, CACHESVC_TRUSTED_KEYS=trusted)
        assert "The remote was not used" in note
        assert team.secret[-64:] not in note
    error = team.ci(CACHESVC_SIGNING_KEY=team.public).json("prewarm", "--push")["error"]
    assert error["code"] == "bad_key"


@pytest.mark.parametrize(
    "packed",
    [None, b"junk", zstd.compress(b"two"), zstd.compress(bytes(1 << 28))],
    ids=["missing", "junk", "other", "bomb"],
)
def test_a_bad_blob_is_a_miss_and_a_pause_until_a_push_heals_it(team, packed):
    push(team.ci())
    path = team.objects / f"blobs/{blake3(b'one').hexdigest()}-0"
    path.write_bytes(packed) if packed else path.unlink()
    reader = team.member()
    assert ("altered" if packed else "missing") in said(reader.build(expect="miss"))
    assert (reader / "out").read_text() == "one"
    reader.write({"in": "three"})
    assert "is skipped for" in said(reader.build(expect="miss"))
    push(team.ci(), *["--clean"] * bool(packed))
    pulled(team.member())


def test_even_a_signed_entry_cannot_write_outside_the_checkout(team):
    push(team.ci())
    (path,) = team.objects.glob("entries/*")
    record = json.loads(json.loads(path.read_text())["record"])
    details = zstd.decompress((team.objects / f"blobs/{record['details']}-0").read_bytes())
    details = details.replace(b'["out",', b'["../escaped",')
    record["details"] = digest = blake3(details).hexdigest()
    record["sizes"][digest] = len(details)
    (team.objects / f"blobs/{digest}-0").write_bytes(zstd.compress(details))
    path.write_bytes(keys.sign(team.secret, record))
    assert "cannot be an output" in built_here(team)
    assert not list(team.path.rglob("escaped"))


def test_only_clean_sandboxed_traced_successes_are_pushed_and_only_with_the_key(team):
    def refusal(project, *arguments):
        answer = project.json("prewarm", "--push", *arguments)
        result = answer["builds"][0]["result"] if "builds" in answer else answer
        assert not list(team.objects.glob("entries/*"))
        return result["error"]["code"] if result["error"] else result["status"]

    ci = team.ci(FILES | {"Makefile": "out: in\n\tenv > out; cat /proc/*/environ >> out; true\n"})
    ci.build(expect="miss")
    assert refusal(team.member()) == "cannot_push"
    assert refusal(ci, "--sandbox=none") == "not_shareable"
    assert refusal(ci, "--", "make", "absent") == "failed"
    untraced = team.ci()
    untraced.bench.config.write_text("trace = false\n")
    assert refusal(untraced) == "not_shareable"

    cache = push(ci)[0]["cache"]
    assert (cache["outcome"], cache["workspace"]) == ("bypass", "empty")
    ci.build(expect="hit")
    assert b"PATH=" in (ci / "out").read_bytes()
    assert team.secret.encode() not in (ci / "out").read_bytes()


def test_a_link_in_a_shared_folder_does_not_make_the_pusher_copy_its_key_there(team):
    ci = team.ci()
    ci.bench.config.write_text(f'signing_key = "{team.secret}"\n')
    push(ci)
    for each in team.objects.glob("lists/*"):
        each.unlink()
        each.symlink_to(ci.bench.config)
    ci.write({"in": "two"})
    push(ci)
    written = "".join(p.read_text() for p in team.objects.glob("lists/*") if not p.is_symlink())
    assert written
    assert team.secret[-32:] not in written
    pulled(team.member(FILES | {"in": "two"}))


@pytest.mark.parametrize("folder", ["entries", "lists", "blobs", "."])
def test_a_link_in_a_shared_folder_does_not_lead_gc_or_a_push_elsewhere(team, folder):
    ci = team.ci()
    push(ci)
    private = team.path / "private"
    (team.objects / folder).rename(private)
    (team.objects / folder).symlink_to(private)
    (private / "thesis").write_text("the only copy")
    os.utime(private / "thesis", (0, 0))
    before = set(private.rglob("*"))
    ci.write({"in": "two"})
    for command in (("gc", "--remote", "--max-size=1KB"), ("prewarm", "--push")):
        done = ci.cachesvc(*command)
        assert set(private.rglob("*")) == before
        assert "is a link" in done.stdout + done.stderr


@pytest.mark.parametrize("fault", ["infinite", "deep", "path"])
def test_a_strangers_entry_does_not_stop_gc(team, fault):
    ci = team.ci()
    push(ci)
    (path,) = team.objects.glob("entries/*")
    record = json.loads(json.loads(path.read_text())["record"])
    details = b"[" * 100_000
    record["details"] = digest = "../x" if fault == "path" else blake3(details).hexdigest()
    record["sizes"][digest] = float("inf") if fault == "infinite" else len(details)
    (team.objects / f"blobs/{blake3(details).hexdigest()}-0").write_bytes(zstd.compress(details))
    path.write_bytes(keys.sign(keys.generate()[0], record))
    assert ci.json("gc", "--remote", "--max-age=1d")["entries"] == 1


def test_a_faulty_line_of_the_config_is_quoted_without_its_secret(team):
    member = team.member()
    for line in (f"signing_key = {team.secret}", f"remote = http://ci:{team.secret[-64:]}@cache"):
        member.bench.config.write_text(line + "\n")
        hint = member.build()["error"]["hint"]
        assert line[:12] in hint
        assert team.secret[-64:] not in hint
