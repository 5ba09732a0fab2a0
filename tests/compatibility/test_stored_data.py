"""What a release stored opens, whole, in today's program, and its Entries still hit.

Nothing here builds. A miss means that the Key or the Observations of a released Entry no longer
fit, which only a correction may cause. stored.py says how one Entry can fit every machine.
"""

import json
import os
import shutil
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.compatibility.comparison import assert_none, lost_values
from tests.compatibility.programs import request, serving
from tests.compatibility.stored import FIRST_NOTES, ORIGIN, PATCH, PRODUCER, SECOND_NOTES, Copy
from tests.overview import sample


@pytest.fixture
def copy(release, tmp_path):
    return Copy(release, tmp_path)


@pytest.fixture
def developer(copy):
    return copy.reader("developer")


def without(document, *names):
    return {name: value for name, value in document.items() if name not in names}


def assert_hit(checkout, notes, *flags):
    result = checkout.build(*flags, expect="hit")
    assert (checkout / "notes.out").read_text() == notes
    assert (checkout / "app").read_bytes() == (checkout / "copy").read_bytes()
    assert os.access(checkout / "app", os.X_OK)
    return result["cache"]


def with_old_store(copy):
    """A checkout with no outputs yet, the release's store, and no remote."""
    checkout = copy.machine("other", CACHESVC_DIR=f"{ORIGIN}/developer/store")
    checkout.write({"notes.txt": SECOND_NOTES})
    return checkout


def test_the_history_is_whole(copy, developer):
    assert len(copy.facts["history"]["builds"]) == 4
    assert_none(lost_values(copy.facts["history"], developer.json("history")))


@pytest.mark.parametrize("build", ["pulled", "failed"])
def test_a_build_has_its_result_and_its_log(copy, developer, build):
    build_id = copy.facts["ids"][build]
    assert_none(lost_values(copy.facts["results"][build], developer.json("show", build_id)))
    assert_none(lost_values(copy.facts["logs"][build], developer.json("log", build_id)))


def test_a_build_has_its_report(copy, developer):
    def measured(report):  # a later analyzer may advise otherwise, or divide the padding better
        return {
            each["path"]: (
                [each[name] for name in ("format", "size", "size_delta", "damaged")],
                [row["size"] for row in each["rows"] if row["name"] == ".text"],
                sum(row["size"] for row in each["rows"]),
            )
            for each in report["artifacts"]
        }

    today = developer.json("report", copy.facts["ids"]["built"], "--limit=0")
    assert measured(today) == measured(copy.facts["report"])


def test_the_statistics_are_whole(copy, developer):
    # No build or gc comes first, since either may drop counts that are over 400 days old.
    counts = without(copy.facts["stats"], "store", "size_bytes", "max_size_bytes")
    assert_none(lost_values(counts, developer.json("stats")))


def test_the_page_shows_the_builds_with_their_costs_sizes_and_logs(copy, developer):
    builds, data = copy.facts["history"]["builds"], sample.written(developer, "--since=400d")
    shown = data["overview"]["builds"]
    assert [each["build_id"] for each in shown] == [each["build_id"] for each in builds]
    failed = next(each for each in shown if each["build_id"] == copy.facts["ids"]["failed"])
    assert failed["opened"]["log"] == copy.facts["logs"]["failed"]["log"].rstrip()
    # Of the figures, the page has only the last 400 days.
    recent = [b["result"] for b in builds if time.time() - b["started"] < 399 * 86400]
    missed = [each for each in recent if each["cache"]["reason"] == "input_changed"]
    uses = data["overview"]["projects"]
    files = {cost["name"] for use in uses for cost in use["files"]}
    assert files >= {path for each in missed for path in each["cache"]["changed"]}
    sized = {series["path"] for use in uses for series in use["sizes"]}
    assert sized >= {artifact["path"] for each in recent for artifact in each["artifacts"]}


def test_an_entry_hits_under_its_released_key(copy):
    cache = assert_hit(with_old_store(copy), SECOND_NOTES)
    assert cache["key"] == copy.facts["results"]["built"]["cache"]["key"]


def test_an_entry_holds_as_far_as_its_observations_do(copy):
    checkout = with_old_store(copy)
    checkout.write({"README": "The build never read this."})
    assert_hit(checkout, SECOND_NOTES)
    checkout.write({"notes.txt": "It did read this."})
    cache = checkout.build("--dry-run")["cache"]
    assert (cache["reason"], cache["changed"]) == ("input_changed", ["notes.txt"])


def test_gc_keeps_the_entries_the_logs_and_a_saved_file(copy):
    checkout = with_old_store(copy)
    assert checkout.json("gc")["entries"] == 0
    assert_hit(checkout, SECOND_NOTES)
    log = checkout.json("log", copy.facts["ids"]["failed"])
    assert_none(lost_values(copy.facts["logs"]["failed"], log))
    (saved,) = (copy.path / "developer/store").rglob("saved/*/app")
    assert saved.read_bytes().endswith(PATCH)


def test_what_the_release_restored_is_known_as_an_output(copy, developer):
    key = copy.facts["results"]["built"]["cache"]["key"]
    # At any other path no ledger applies, so the same files are sources and give another Key.
    shutil.copytree(developer.path, developer.path.with_name("moved"))
    assert developer.build("--dry-run", "-C", "../moved")["cache"]["key"] != key
    assert developer.build("--dry-run")["cache"]["key"] == key
    developer.write({"notes.txt": FIRST_NOTES})
    assert_hit(developer, FIRST_NOTES)  # a source would not have been replaced


def test_a_signed_entry_is_pulled_only_under_its_key(copy):
    reader, pushed = copy.reader(), copy.facts["pushed"]
    stranger = {"CACHESVC_TRUSTED_KEYS": reader.json("keygen")["public_key"]}
    assert reader.build("--dry-run", env=stranger)["cache"]["outcome"] == "miss"
    cache = assert_hit(reader, FIRST_NOTES)
    assert (cache["tier"], cache["key"]) == ("remote", pushed["result"]["cache"]["key"])
    assert (cache["producer"], cache["commit"]) == (PRODUCER, pushed["commit"])
    assert reader.json("log")["log"] == copy.facts["logs"]["pulled"]["log"]


def test_an_entry_that_the_release_pulled_keeps_its_producer(copy):
    checkout = with_old_store(copy)
    checkout.write({"notes.txt": FIRST_NOTES})
    checkout.bench.env["CACHESVC_TRUSTED_KEYS"] = copy.facts["public_key"]
    cache = assert_hit(checkout, FIRST_NOTES)
    assert (cache["tier"], cache["producer"]) == ("local", PRODUCER)


def test_gc_of_the_remote_keeps_a_signed_entry(copy):
    two_days_ago = time.time() - 2 * 86400  # past the grace for Blobs that no Entry names
    for path in (copy.path / "remote").rglob("*"):
        os.utime(path, (two_days_ago, two_days_ago))
    reader = copy.reader()
    freed = reader.json("gc", "--remote", "--max-age=30d")
    assert (freed["entries"], freed["freed_bytes"]) == (0, 0)
    assert assert_hit(reader, FIRST_NOTES)["tier"] == "remote"


def test_a_released_signing_key_finds_what_it_pushed(copy):
    ci = copy.reader()
    signing = {"CACHESVC_SIGNING_KEY": copy.facts["signing_key"]}
    (pushed,) = ci.json("prewarm", "--push", env=signing)["builds"]
    assert pushed["result"]["cache"]["outcome"] == "hit", pushed


def test_the_tokens_and_the_audit_are_whole(copy):
    operator = copy.machine("operator")
    assert_none(lost_values(copy.facts["token_list"], operator.json("token", "list")))
    assert_none(lost_values(copy.facts["audit"], operator.json("audit", "--limit=0")))


def test_a_server_goes_on_with_its_users_their_entries_and_its_audit(copy):
    operator, tokens = copy.machine("operator"), copy.facts["tokens"]
    new = operator.json("token", "create", "admin", "--role=admin")["token"]
    with oauth_issuer(operator) as issue, serving(operator) as url:
        laptop = copy.machine("laptop", CACHESVC_TOKEN=tokens["builder"])
        cache = assert_hit(laptop, FIRST_NOTES, "--server", url)
        tokens |= {
            name: issue(name.removeprefix("oauth:")) for name in ("oauth:revoked", "oauth:b")
        }
        statuses = {user: request(url, "GET /metrics", token)[0] for user, token in tokens.items()}
        team, own = (
            sample.data_in(request(url, "GET /", token)[1])["overview"]
            for token in (new, tokens["admin"])
        )
        log = f"GET /page/log?user={team['builds'][0]['user']}&id={team['builds'][0]['build_id']}"
        # A released admin's token may be Prometheus's, and gains nothing by the upgrade.
        assert [request(url, log, token)[0] for token in (new, tokens["admin"])] == [200, 403]
    assert own["builds"] == [] and "token create admin --role admin" in own["notes"][0]
    assert copy.facts["served"]["build_id"] in [each["build_id"] for each in team["builds"]]
    assert cache["key"] == copy.facts["served"]["cache"]["key"]
    assert statuses == {
        "admin": 200,
        "builder": 403,
        "viewer": 403,
        "revoked": 401,
        "expired": 401,
        "oauth:b": 200,
        "oauth:revoked": 401,
    }
    old, calls = copy.facts["audit"]["calls"], operator.json("audit", "--limit=0")["calls"]
    assert len(calls) > len(old)
    assert_none(lost_values(old, calls[-len(old) :]))


@contextmanager
def oauth_issuer(operator):
    """Gives a function that makes an admin's JWT, issued before any release revoked anyone."""
    key, issuer = ec.generate_private_key(ec.SECP256R1()), "https://login.example.org"
    public = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "one"}
    claims = {"iss": issuer, "aud": "builds", "scope": "cachesvc:admin", "iat": 1_000_000_000}
    claims["exp"] = int(time.time()) + 3600

    class Keys(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": [public]}).encode())

    with HTTPServer(("127.0.0.1", 0), Keys) as web:
        threading.Thread(target=web.serve_forever, args=(0.05,), daemon=True).start()
        operator.bench.config.write_text(
            f'[server]\nurl = "http://127.0.0.1"\n[server.oauth]\nissuer = "{issuer}"\n'
            f'audience = "builds"\njwks_url = "http://127.0.0.1:{web.server_port}/keys"\n'
        )
        try:
            yield lambda name: jwt.encode(claims | {"sub": name}, key, "ES256", {"kid": "one"})
        finally:
            web.shutdown()
