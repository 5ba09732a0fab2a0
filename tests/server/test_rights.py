"""Tokens, roles, the audit, and what one user can learn of another."""

import json
import time

import pytest
from mcp import MCPError

from tests.server.site import TRANSPORTS, http
from tests.workbench import HELLO

VIEWER = {"describe_workspace", "get_build", "read_log", "size_report", "cache_stats"}
BUILDER = VIEWER | {"compile", "run_tests", "cancel_build", "smoke_test", "build_matrix"}


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_user_sees_and_may_call_only_the_tools_of_their_role(site, transport):
    with site.user("builder").agent(transport) as agent:
        assert agent.tools.keys() == BUILDER
        agent.build("miss")
        agent.build("hit")
    viewer = site.user("viewer")
    with viewer.agent(transport) as agent:
        assert agent.tools.keys() == VIEWER
        assert agent.call("describe_workspace")["command"] == "make"
        assert agent.start("compile").result(60).structured_content["error"]["code"] == "forbidden"
    assert viewer.build()["error"]["code"] == "forbidden"


def test_only_health_is_open_and_metrics_need_an_admin(site):
    assert http(site, None, "GET", "/health").json() == {"status": "ok"}
    for path in ("/mcp", "/sse", "/messages", "/metrics", "/v1/trees", "/other"):
        for token in (None, "cachesvc-token-wrong", "a.b.c"):
            answer = http(site, token, "POST", path)
            assert (answer.status_code, answer.headers["www-authenticate"][:6]) == (401, "Bearer")
    assert http(site, site.user().token, "GET", "/metrics").status_code == 403
    admin = site.user("admin").token
    assert 'cachesvc_calls_total{outcome="forbidden"' in http(site, admin, "GET", "/metrics").text
    assert http(site, admin, "GET", "/metrics", {"Host": "example.org"}).status_code == 421


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_revoking_stops_a_session_that_is_open(site, transport):
    user = site.user()
    with user.agent(transport) as agent:
        agent.call("cache_stats")
        assert site.operator.json("token", "revoke", user.name.upper()) == {"revoked": 1}
        with pytest.raises((MCPError, TimeoutError)):
            agent.start("cache_stats").result(3)
    assert len(site.audit("--user", user.name)["calls"]) == 1


def test_tokens_are_stored_hashed_and_expire(site):
    user = site.user("builder", HELLO, "--expires", "1s")
    (listed,) = (t for t in site.operator.json("token", "list")["tokens"] if t["user"] == user.name)
    time.sleep(max(0, listed["expires"] - time.time()))
    assert user.build()["error"]["code"] == "unauthorized"
    stored = b"".join(path.read_bytes() for path in site.bench.store.glob("server/*.db*"))
    assert user.name.encode() in stored
    assert user.token[-32:].encode() not in stored


def test_roots_cannot_overlap(site):
    taken = site.user().root.path
    (taken / "inner").mkdir()
    for root in (taken, taken / "inner", taken.parent, site.bench.store, "/usr/share"):
        made = site.operator.json("token", "create", "other", "--role=viewer", "--root", root)
        assert made["error"]["code"] == "bad_root"


def test_another_users_id_digest_or_path_gives_nothing(site):
    library = {"x.c": "int x;\n", "Makefile": "libx.so:\n\tcc -shared -o libx.so x.c\n"}
    owner, other = site.user(files=library), site.user("admin", library)
    with owner.agent() as agent:
        built = agent.build("miss")
    owner.build(expect="hit")

    with other.agent() as agent:

        def told(build_id, root):
            tools = ("get_build", "cancel_build", "read_log", "size_report", "smoke_test")
            answers = [agent.call(tool, build_id=build_id) for tool in (*tools, "evict_cache")]
            answers += [agent.call("describe_workspace", cwd=root)]
            for uri in (f"cachesvc://builds/{build_id}/log", f"workspace://file/{root}/x.c"):
                with pytest.raises(MCPError) as refused:
                    agent.read(uri)
                answers.append(refused.value.message)
            answers.append(other.post("outputs", json={"build_id": build_id}).json())
            return json.dumps(answers).replace(build_id, "ID").replace(root, "ROOT")

        theirs, absent = str(owner.root.path), f"{owner.root.path}-absent"
        assert told(built["build_id"], theirs) == told("0123456789ab", absent)
        assert agent.call("cache_stats")["entries"] == 0
        own = agent.build("miss")

        digest = built["artifacts"][0]["digest"]
        assert other.build(expect="hit")["artifacts"][0]["digest"] == digest  # their own build's
        assert site.audit("--user", other.name, "--tool=/v1/blobs")["calls"]
        asked = {"build_id": own["build_id"], "digests": ["0" * 64]}
        assert other.post("download", json=asked).status_code == 400

        other.root.write({"Makefile": f"a:\n\tcat {theirs}/x.c\n"})
        failed = agent.call("compile")
        assert (failed["status"], failed["notes"]) == ("failed", [])
        link = f"cc -shared -o a x.c -Wl,--no-as-needed,-rpath,{theirs} -L. -lx"
        other.root.write({"Makefile": f"a:\n\tcc -shared -o libx.so x.c; {link}; rm libx.so\n"})
        agent.build("miss")
        needs = agent.call("size_report")["artifacts"][0]["dependencies"]
        assert [each["path"] for each in needs if each["name"] == "libx.so"] == [None]


def test_evicting_takes_a_plan_and_removes_only_what_it_named(site):
    user = site.user("admin")
    with user.agent() as agent:
        agent.build("miss")
        plan = agent.call("evict_cache")
        assert (plan["status"], plan["entries"]) == ("planned", 1)
        agent.build("hit")
        agent.build("miss", environment={"N": "2"})
        assert agent.call("evict_cache", plan_id="guess")["error"]["code"] == "unknown_plan"
        assert agent.call("evict_cache", plan_id=plan["plan_id"])["status"] == "evicted"
        assert agent.call("evict_cache", plan_id=plan["plan_id"])["error"]["code"] == "unknown_plan"
        agent.build("hit", environment={"N": "2"})
        agent.build("miss")


def test_every_call_is_audited_without_its_secrets_and_survives_clear(site):
    user, planted = site.user(), "ghp_" + "a1" * 18
    with user.agent() as agent:
        for variables in ({"X": planted}, {"DB_PASSWORD": "hunter2hunter2"}):
            error = agent.call("compile", environment=variables)["error"]
            assert (error["code"], bool(error["hint"])) == ("looks_like_credential", True)
        agent.call("compile", command=f"curl {user.token} --password=hunter2hunter2")
        agent.build("miss", environment={"MAX_TOKENS": "hunter2hunter2"})
        agent.start("evict_cache", secret="hunter2hunter2").result(60)
        agent.read("workspace://file/main.c")
    site.operator.json("clear")
    audit = site.audit("--user", user.name)
    assert [(c["tool"], c["outcome"], c["refused"]) for c in audit["calls"][::-1]] == [
        *[("compile", "looks_like_credential", True)] * 2,
        ("compile", "command_not_allowed", True),
        ("compile", "miss", False),
        ("evict_cache", "forbidden", True),
        ("resources/read", "ok", False),
    ]
    built = audit["calls"][2]
    assert (built["arguments"], built["project"]) == ({"environment": ["MAX_TOKENS"]}, ".")
    assert built["client"] and built["duration_ms"] > 0 and built["response_bytes"] > 500
    assert [audit["tools"][0][name] for name in ("tool", "calls", "refused")] == ["compile", 4, 3]
    assert len(site.audit("--user", user.name, "--outcome=refused")["calls"]) == 4
    assert "looks_like_credential" in site.operator.cachesvc("audit", "--user", user.name).stdout
    stored = b"".join(path.read_bytes() for path in site.bench.store.glob("server/audit.db*"))
    assert b"MAX_TOKENS" in stored
    assert not [text for text in (planted, user.token, "hunter2") if text.encode() in stored]


def test_a_token_with_no_role_named_is_a_viewers(site):
    made = site.operator.cachesvc("token", "create", "--json", "plain")
    assert (made.returncode, '"role": "viewer"' in made.stdout) == (0, True)
