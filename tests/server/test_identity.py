"""OAuth, TLS, whose a session is, and the stored format."""

import base64
import datetime
import hmac
import ipaddress
import json
import re
import sqlite3
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import jwt
import pytest
from blake3 import blake3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from cachesvc.model.errors import CachesvcError
from cachesvc.server import app
from tests.mcp.client import connect
from tests.server.site import Site, connected, http

pytestmark = pytest.mark.heavy

ISSUER, AUDIENCE = "https://login.example.org", "https://build.example.org"
PEM = serialization.Encoding.PEM
ACCEPT = {"Accept": "application/json, text/event-stream"}
CALL = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "cache_stats"}}
OPENING = {"protocolVersion": "2025-06-18", "capabilities": {}}
OPENING |= {"clientInfo": {"name": "test", "version": "1"}}
INITIALIZE = CALL | {"id": 1, "method": "initialize", "params": OPENING}


@pytest.fixture(scope="module")
def key():
    return rsa.generate_private_key(65537, 2048)


@pytest.fixture(scope="module")
def oauth(key, tmp_path_factory):
    public = jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "one"}

    class Keys(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": [public]}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Keys) as issuer:
        threading.Thread(target=issuer.serve_forever, args=(0.05,), daemon=True).start()
        with Site(tmp_path_factory.mktemp("oauth"), config(issuer.server_port)).serving() as site:
            yield site
        issuer.shutdown()


def config(port, more=""):
    return (
        f'[server]\nurl = "{AUDIENCE}"\n{more}\n[server.oauth]\nissuer = "{ISSUER}"\n'
        f'audience = "{AUDIENCE}"\njwks_url = "http://127.0.0.1:{port}/keys"\n'
    )


def claims(**changed):
    usual = {"iss": ISSUER, "aud": AUDIENCE, "sub": "ada", "scope": "openid cachesvc:builder"}
    usual |= {"iat": int(time.time()), "exp": int(time.time()) + 600}
    return {name: value for name, value in (usual | changed).items() if value is not None}


def signed(key, kid="one", **changed):
    return jwt.encode(claims(**changed), key, "RS256", {"kid": kid})


def status(site, token):
    """400 once the token has passed, since the body is empty."""
    return http(site, token, "POST", "/v1/outputs").status_code


def test_a_jwt_gives_the_role_of_its_scope_and_a_store_of_its_own(oauth, key):
    user = oauth.user()
    for subject, outcome in (("ada", "miss"), ("ada", "hit"), ("../Ada", "miss")):
        user.build(env={"CACHESVC_TOKEN": signed(key, sub=subject)}, expect=outcome)
    assert oauth.audit("--user", "oauth:ada", "--outcome=hit")["calls"]
    with connected(oauth.url, signed(key, scope=None, scp=["cachesvc:viewer"]), "modern") as agent:
        assert ("get_build" in agent.tools, "compile" in agent.tools) == (True, False)
    assert http(oauth, signed(key), "GET", "/metrics").status_code == 403
    assert http(oauth, signed(key, scope="cachesvc:admin"), "GET", "/metrics").status_code == 200
    scraper = signed(key, sub="scraper", scope="cachesvc:viewer cachesvc:metrics")
    assert http(oauth, scraper, "GET", "/metrics").status_code == 200
    readers = scraper, signed(key, scope="cachesvc:admin")
    assert [http(oauth, t, "GET", "/?user=oauth:ada").status_code for t in readers] == [403, 200]


def test_a_jwt_writes_to_the_cache_only_with_the_scope_for_it(oauth, key):
    writer = signed(key, scope="cachesvc:viewer cachesvc:cache-writer")
    answers = [http(oauth, token, "PUT", "/remote/a") for token in (None, signed(key), writer)]
    assert [each.status_code for each in answers] == [401, 403, 201]
    assert answers[0].headers["WWW-Authenticate"].startswith('Bearer realm="cachesvc"')


def test_a_jwt_that_is_wrong_in_any_way_is_refused(oauth, key):
    def unsigned(algorithm):
        parts = ({"alg": algorithm, "kid": "one"}, claims())
        return ".".join(encoded(json.dumps(part).encode()) for part in parts)

    def encoded(data):
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    public = key.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    body, now = unsigned("HS256"), int(time.time())
    tokens = {
        "another key": signed(rsa.generate_private_key(65537, 2048)),
        "unknown key": signed(key, "two"),
        "none": unsigned("none") + ".",
        "HS256": f"{body}.{encoded(hmac.digest(public, body.encode(), 'sha256'))}",
        "a list": unsigned(["RS256"]) + ".",
    }
    wrong = {
        "aud": ("https://other.example.org", f"{AUDIENCE}/other", f"{AUDIENCE}/MCP", [], 5, None),
        "iss": (ISSUER + "/other", None),
        "exp": (now - 60, None, [1]),
        "nbf": (now + 60,),
        "sub": ("", "\udcff", 5, None),
    }
    tokens |= {f"{n}={v!r}": signed(key, **{n: v}) for n, values in wrong.items() for v in values}
    assert status(oauth, signed(key)) == 400
    assert {why: status(oauth, token) for why, token in tokens.items()} == dict.fromkeys(
        tokens, 401
    )


def test_a_jwt_that_lacks_a_scope_is_told_which_one_to_ask_for(oauth, key):
    def asked_for(token, method, path, **options):
        answer = http(oauth, token, method, path, ACCEPT, **options)
        found = dict(re.findall(r'(\w+)="(.*?)"', answer.headers["www-authenticate"]))
        assert (answer.status_code, found["error"]) == (403, "insufficient_scope")
        assert found["resource_metadata"].startswith(AUDIENCE)
        return found["scope"]

    for scope in ("openid", "cachesvc:builders", "", 5, {"cachesvc:admin": False}, None):
        assert asked_for(signed(key, scope=scope), "POST", "/mcp") == "cachesvc:builder"
    viewer = signed(key, scope="cachesvc:viewer")
    for path in ("/mcp", "/messages"):
        for tool, role in (("compile", "builder"), ("evict_cache", "admin")):
            call = CALL | {"params": {"name": tool}}
            assert asked_for(viewer, "POST", path, json=call) == f"cachesvc:{role}"
    assert asked_for(viewer, "POST", "/v1/builds") == "cachesvc:builder"
    assert asked_for(viewer, "GET", "/metrics") == "cachesvc:admin"
    assert oauth.audit("--tool=compile", "--outcome=forbidden")["calls"]
    for transport in ("modern", "sse"):
        with connected(oauth.url, viewer, transport) as agent:
            assert agent.call("cache_stats")["error"] is None


def test_a_jwt_for_any_resource_that_the_server_advertises_is_accepted(oauth, key):
    well_known = "/.well-known/oauth-protected-resource"
    for path in ("", "/mcp", "/sse"):
        resource = http(oauth, None, "GET", well_known + path).json()["resource"]
        for audience in (resource, [ISSUER, resource + "/"], resource.replace("build", "BUILD")):
            assert status(oauth, signed(key, aud=audience)) == 400
    assert http(oauth, None, "GET", well_known + "/other").status_code == 401


def test_revoking_refuses_the_jwts_issued_until_then(oauth, key):
    now = int(time.time())
    tokens = [signed(key, sub="bob", iat=at) for at in (now, now + 4, None)]
    assert [status(oauth, token) for token in tokens] == [400] * 3
    oauth.operator.json("token", "revoke", "oauth:bob")
    assert [status(oauth, token) for token in (*tokens, signed(key))] == [401, 401, 401, 400]
    with closing(sqlite3.connect(oauth.bench.store / "server/tokens.db")) as tokens, tokens:
        tokens.execute("UPDATE revoked SET at = at - 60")  # as if a minute had passed
    assert status(oauth, signed(key, sub="bob")) == 400


def test_a_refusal_leads_a_client_to_the_issuer(oauth):
    path = "/.well-known/oauth-protected-resource"
    assert f'"{AUDIENCE}{path}"' in http(oauth, None, "POST", "/mcp").headers["www-authenticate"]
    for token, error in ((None, ""), ("a.b.c", 'error="invalid_token", ')):
        challenge = http(oauth, token, "POST", "/mcp").headers["www-authenticate"]
        assert challenge.startswith(f'Bearer {error}scope="cachesvc:builder", ')
    found = http(oauth, None, "GET", path).json()
    assert (found["resource"], found["authorization_servers"]) == (AUDIENCE, [ISSUER])


def test_the_operator_hears_of_an_issuer_that_is_down(tmp_path, key):
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as stopped:
        port = stopped.server_port
    with Site(tmp_path, config(port)).serving() as site:
        assert status(site, signed(key)) == 401
        assert "jwks_url" in (tmp_path / "log").read_text()


def test_both_clients_check_the_servers_certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    chain, secret = tmp_path / "chain.pem", tmp_path / "key.pem"
    chain.write_bytes(
        draft.add_extension(names, False).sign(key, hashes.SHA256()).public_bytes(PEM)
    )
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    secret.write_bytes(key.private_bytes(PEM, *plain))

    with Site(tmp_path).serving("--tls-cert", chain, "--tls-key", secret) as site:
        user, flags = site.user(), ("--server", site.url)
        assert "CERTIFICATE_VERIFY_FAILED" in user.build()["error"]["message"]
        with pytest.raises(ExceptionGroup) as refused:  # noqa: SIM117
            with connect(user.bench, user.laptop.path, flags=flags):
                pass
        assert refused.group_contains(Exception, match="Cannot use https://")
        assert not site.audit()["calls"]

        user.bench.env["SSL_CERT_FILE"] = str(chain)
        user.build(expect="miss")
        with connect(user.bench, user.laptop.path, flags=flags) as agent:
            agent.build("hit")
        misnamed = user.laptop.build("--server", site.url.replace("127.0.0.1", "localhost"))
        assert "mismatch" in misnamed["error"]["message"]
    swapped = ("--listen=127.0.0.1:0", "--tls-cert", secret, "--tls-key", chain)
    assert "must be PEM files" in site.operator.cachesvc("serve", *swapped).stderr


def test_an_address_beyond_loopback_is_refused_before_it_is_bound(monkeypatch):
    monkeypatch.setattr(app.socket, "socket", lambda *_: pytest.fail("it made a socket"))
    for address in ("0.0.0.0:8470", "[::]:8470"):
        with pytest.raises(CachesvcError) as refused:
            app._listener(app.Options(address, None, None, False))
        assert refused.value.problem.code == "needs_tls"


def test_a_session_is_of_no_use_with_anothers_token(site):
    owner, other = site.user().token, site.user("admin").token
    opened = http(site, owner, "POST", "/mcp", ACCEPT, json=INITIALIZE)

    def answer(token, method, session=opened.headers["mcp-session-id"]):
        reply = http(site, token, method, "/mcp", ACCEPT | {"Mcp-Session-Id": session}, json=CALL)
        return reply.status_code, reply.text

    for method in ("POST", "GET", "DELETE"):
        assert answer(other, method) == answer(other, method, "0" * 32)
    assert (answer(other, "POST")[0], answer(owner, "POST")[0]) == (404, 200)

    headers = {"Authorization": f"Bearer {owner}"}
    with httpx2.stream("GET", f"{site.url}/sse", headers=headers, trust_env=False) as events:
        lines = events.iter_lines()
        path = next(line[6:] for line in lines if line.startswith("data: "))
        posted = [http(site, token, "POST", path, json=INITIALIZE) for token in (other, owner)]
        assert [each.status_code for each in posted] == [404, 202]


def test_one_user_cannot_open_sessions_without_end(tmp_path):
    with Site(tmp_path, "[server]\ncalls_per_minute = 8\n").serving() as site:
        eager, other = site.user(), site.user()
        users = (eager, eager, eager, other)
        answers = [http(site, u.token, "POST", "/mcp", ACCEPT, json=INITIALIZE) for u in users]
        assert [each.status_code for each in answers] == [200, 200, 429, 200]
        assert http(site, eager.token, "GET", "/sse").headers["retry-after"]
        assert len(site.audit("--user", eager.name, "--outcome=rate_limited")["calls"]) == 2


def test_version_1_of_the_tokens_and_the_audit_is_read_and_written(tmp_path):
    schemas = {
        "tokens": "CREATE TABLE tokens (hash TEXT PRIMARY KEY, user TEXT, role TEXT, root TEXT, "
        "created REAL, expires REAL); CREATE TABLE revoked (user TEXT PRIMARY KEY, at REAL);",
        "audit": "CREATE TABLE calls (time REAL, user TEXT, client TEXT, project TEXT, tool TEXT, "
        "arguments TEXT, outcome TEXT, refused INTEGER, duration_ms REAL, response_bytes INTEGER);",
    }
    token, site = "cachesvc-token-old", Site(tmp_path)
    digest = blake3(token.encode()).hexdigest()
    rows = {
        "tokens": f"tokens VALUES ('{digest}', 'ada', 'admin', NULL, 1, 9e9)",
        "audit": """calls VALUES (5, 'ada', 'c', 'p', 'compile', '{"a": 1}', 'miss', 0, 1.5, 9)""",
    }

    def layout(path):
        query = """SELECT t.name, c.* FROM sqlite_master t, pragma_table_info(t.name) c
            UNION ALL SELECT user_version, 0, 0, 0, 0, 0, 0 FROM pragma_user_version"""
        with closing(sqlite3.connect(path)) as database:
            return database.execute(query).fetchall()

    (folder := site.bench.store / "server").mkdir(parents=True)
    for name, command in (("tokens", ("token", "list")), ("audit", ("audit",))):
        with closing(sqlite3.connect(folder / f"{name}.db")) as database:
            database.executescript(
                f"{schemas[name]} INSERT INTO {rows[name]}; PRAGMA user_version=1"
            )
        site.operator.json(*command, env={"CACHESVC_DIR": str(tmp_path / "new")})
        old = layout(folder / f"{name}.db")
        tables = {row[0] for row in old}  # those added since do not disturb a release
        assert [
            row for row in layout(tmp_path / f"new/server/{name}.db") if row[0] in tables
        ] == old
    with site.serving():
        assert http(site, token, "GET", "/metrics").status_code == 200
    new, old = site.audit("--user=ada")["calls"]
    assert [*old.values()] == [
        5,
        "ada",
        "c",
        "p",
        "compile",
        {"a": 1},
        "miss",
        False,
        1.5,
        9,
    ]
    assert new["tool"] == "/metrics"
    with closing(sqlite3.connect(folder / "tokens.db")) as database:
        database.execute("PRAGMA user_version=2")
    assert "newer cachesvc" in site.operator.json("token", "list")["error"]["message"]


def test_an_oauth_user_signs_in_to_the_page_and_keeps_their_name_past_a_restart(
    oauth, key, tmp_path
):
    def sign_in(site, **changed):
        form = {"token": signed(key, sub="paged", **changed)}
        return http(site, None, "POST", "/sign-in", {"Accept": "text/html"}, data=form)

    site = Site(tmp_path, oauth.bench.config.read_text())
    with site.serving():
        assert "needs the scope" in sign_in(site, scope="openid").text
        cookie = {"Cookie": sign_in(site).headers["set-cookie"].partition(";")[0]}
        assert "The builds of oauth:paged" in http(site, None, "GET", "/", cookie).text
    with site.serving():
        assert http(site, None, "GET", "/", cookie).status_code == 401
        admin = signed(key, scope="cachesvc:admin")
        assert http(site, admin, "GET", "/?user=oauth:paged").status_code == 200
