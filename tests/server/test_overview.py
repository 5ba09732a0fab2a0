"""The page at a team server's `/`, and what /metrics says of builds."""

import shutil

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.cli.browser import chromium
from tests.overview import sample
from tests.server.site import Site, http
from tests.workbench import wait_until

pytestmark = pytest.mark.heavy

BROWSING = {"Accept": "text/html"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its own, since the page and the metrics sum over all users."""
    with Site(tmp_path_factory.mktemp("site")).serving() as running:
        yield running


@pytest.fixture(scope="module")
def admin(site):
    return site.user("admin")


@pytest.fixture(scope="module")
def builder(site):
    user = site.user(files=sample.FILES)
    user.results = sample.build(user.laptop, "--server", site.url)
    return user


def page_of(user, path="/"):
    return sample.data_in(http(user.site, user.token, "GET", path).text)


def clear(user):
    store = user.site.bench.store / "server/users" / user.name
    user.site.operator.json("clear", env={"CACHESVC_DIR": str(store)})


def signed_in(site, token):
    response = http(site, None, "POST", "/sign-in", data={"token": f" {token}\r\n"})
    assert (response.status_code, response.headers["location"]) == (303, "./")
    return {"Cookie": response.headers["set-cookie"].partition(";")[0]}


def test_an_admin_sees_the_team_and_a_user_their_own(site, admin, builder):
    other = site.user("viewer")
    ids = [each["build_id"] for each in builder.results]
    for reader in (admin, builder):
        data = page_of(reader, f"/?user={builder.name}")
        assert [each["build_id"] for each in data["overview"]["builds"]] == ids
        assert [each["name"] for each in data["overview"]["projects"]] == ["project"]
        assert (sample.total(data, "hits"), sample.total(data, "misses")) == (2, 3)
    text = http(site, other.token, "GET", "/").text
    assert builder.name not in text and sample.data_in(text)["overview"]["builds"] == []
    team = page_of(admin)
    assert {each["name"]: each["hits"] for each in team["overview"]["users"]}[builder.name] == 2
    assert set(ids) <= {each["build_id"] for each in team["overview"]["builds"]}
    assert builder.name in [each["name"] for each in team["disk"]["users"] if each["size"]]
    assert page_of(admin, f"/?user={other.name}")["overview"]["projects"] == []


@pytest.mark.parametrize(
    ("route", "text"), [("build", '"start_ms"'), ("log", "cc -o app"), ("report", '"table"')]
)
def test_a_build_opens_to_its_user_and_to_an_admin_only(site, admin, builder, route, text):
    other, build_id = site.user("viewer"), builder.results[2]["build_id"]
    path = f"/page/{route}?id={build_id}&user={builder.name}"
    for reader in (builder, admin):
        answer = http(site, reader.token, "GET", path).text
        assert text in answer and str(site.bench.store) not in answer
    assert http(site, other.token, "GET", path).status_code == 403
    assert http(site, other.token, "GET", f"/page/{route}?id={build_id}").status_code == 404
    assert http(site, None, "GET", path).status_code == 401


def test_a_token_for_metrics_reads_them_and_nothing_of_the_team(site, builder):
    made = site.operator.json("token", "create", "prometheus", "--metrics")
    assert (made["role"], made["metrics"], made["cache_writer"]) == ("viewer", True, False)
    paths = "/metrics", f"/?user={builder.name}"
    assert [http(site, made["token"], "GET", path).status_code for path in paths] == [200, 403]


def test_a_line_of_sizes_never_joins_two_users_folders_of_one_name(site, admin):
    def making(size):
        user = site.user()
        folder = user.bench.project({"Makefile": f"out:\n\thead -c {size} /dev/zero >out\n"}, "app")
        folder.build("--server", site.url, expect="miss")
        return user.name, [size]

    made = dict(map(making, (10, 5000)))
    (app,) = (each for each in page_of(admin)["overview"]["projects"] if each["name"] == "app")
    assert {each["user"]: [size for _, size in each["points"]] for each in app["sizes"]} == made
    assert sum(day["misses"] for day in app["days"]) == 2


def test_a_token_does_not_show_the_root_of_another_of_the_same_user(site, builder):
    user = site.user()
    with user.agent() as agent:
        agent.call("compile")
    rootless = site.operator.json("token", "create", user.name, "--role", "viewer")["token"]
    (own,) = page_of(user)["overview"]["builds"]
    figures = sample.data_in(http(site, rootless, "GET", "/").text)["overview"]
    assert figures["builds"] == figures["projects"] == []
    assert http(site, rootless, "GET", f"/page/log?id={own['build_id']}").status_code == 404


@pytest.mark.parametrize(
    ("path", "status"),
    [("/?days=x", 400), ("/?user=../..", 404), ("/page/build", 404), ("/page/log?id=%00%ff", 404)],
)
def test_a_bad_query_gets_a_clear_error(site, admin, path, status):
    response = http(site, admin.token, "GET", path)
    assert response.status_code == status and response.json()["error"]["message"]


def test_a_cookie_holds_no_token_opens_only_the_page_and_dies_with_the_token(site):
    user = site.user("admin")
    cookie = signed_in(site, user.token)
    assert user.token[-20:] not in cookie["Cookie"]
    assert http(site, None, "GET", "/", cookie).status_code == 200
    for method, path in (("GET", "/metrics"), ("POST", "/mcp"), ("POST", "/v1/builds")):
        assert http(site, None, method, path, cookie).status_code == 401
    site.operator.json("token", "revoke", user.name)
    response = http(site, None, "GET", "/", cookie | BROWSING)
    assert response.status_code == 401
    assert sample.data_in(response.text)["problem"] == "Your session has ended."


def test_signing_in_takes_a_good_token_from_the_servers_own_form(site, admin):
    def sign_in(token, headers):
        return http(site, None, "POST", "/sign-in", BROWSING | headers, data={"token": token})

    for token in ("", "cachesvc-token-0", "é" * 100_000):
        assert "wrong, expired or revoked" in sign_in(token, {}).text
    assert sign_in(admin.token, {"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert http(site, None, "GET", f"/?token={admin.token}").status_code == 401
    behind_tls = sign_in(admin.token, {"Origin": site.url.replace("http", "https")})
    assert {"HttpOnly", "Secure"} <= set(behind_tls.headers["set-cookie"].split("; "))
    cookie = signed_in(site, admin.token)
    http(site, None, "POST", "/sign-out", cookie)
    assert http(site, None, "GET", "/", cookie).status_code == 401
    assert admin.token not in str(site.audit())


def test_one_broken_store_does_not_hide_the_team(site, admin, builder):
    user = site.user()
    page_of(user)
    folder = site.bench.store / "server/users" / user.name / "v1"
    shutil.rmtree(folder)
    folder.touch()
    figures = page_of(admin)["overview"]
    folder.unlink()
    assert figures["notes"] == [f"The store of {user.name} cannot be read, so it is left out."]
    assert [each["user"] for each in figures["builds"]].count(builder.name) == 5


def test_metrics_count_what_builds_saved_and_clearing_a_store_lowers_nothing(site, admin, builder):
    def scrape():
        families = text_string_to_metric_families(http(site, admin.token, "GET", "/metrics").text)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    before, user = scrape(), site.user()
    miss, hit = user.build(expect="miss"), user.build(expect="hit")
    clear(user)
    assert page_of(user)["overview"]["builds"] == []
    after = scrape()
    grown = {key: after[key] - before[key] for key in before}
    assert grown["cachesvc_hits_total",] == grown["cachesvc_misses_total", "new"] == 1
    saved = grown["cachesvc_saved_seconds_total", "hit"]
    assert saved == pytest.approx(hit["cache"]["saved_ms"] / 1000)
    assert grown["cachesvc_build_seconds_total",] == pytest.approx(miss["duration_ms"] / 1000)
    assert after["cachesvc_misses_total", "input_changed"] == 2
    assert after["cachesvc_saved_seconds_total", "steps"] > 0
    assert after["cachesvc_disk_bytes", "stores"] > sample.GROWTH


def test_a_browser_signs_in_opens_a_build_and_is_put_out_by_a_revoke(site, builder, tmp_path):
    user = site.user("admin")
    with chromium(tmp_path) as browser:
        sample.sign_in(browser, user)
        browser.events.clear()
        browser.click(f"#team a[href$='={builder.name}']")
        browser.await_load()
        assert browser.each("summary .tag") == ["Hit", "Failed", "Miss", "Hit", "Miss"]
        browser.click(".build:nth-child(2) summary")
        assert sample.MARKUP in wait_until(lambda: browser.each(".messages li"))[0]
        assert browser.faults() == []
        urls = [each["request"]["url"] for each in browser.heard("Network.requestWillBeSent")]
        assert all(url.startswith(site.url) and user.token not in url for url in urls)
        assert browser.value("document.cookie") == ""
        site.operator.json("token", "revoke", user.name)
        browser.events.clear()
        browser.click("summary")
        browser.await_load()
        assert browser.each("#problem") == ["Your session has ended."]


def test_the_page_has_the_queue_a_running_builds_log_and_the_shared_caches_traffic(site, admin):
    user = site.user("builder", {"Makefile": "all:\n\techo begun; sleep 100\n"}, "--cache-writer")
    for method, key in (("PUT", "a"), ("GET", "a"), ("GET", "b")):
        headers = {"User-Agent": "ccache/4.10"}
        http(
            site,
            user.token,
            method,
            f"/cache/c/{key}",
            headers,
            content=b"12345" * (method == "PUT"),
        )
    process = user.laptop.start("build", "--server", site.url)
    try:
        (live,) = wait_until(lambda: page_of(user)["overview"]["builds"])
        path = f"/page/build?id={live['build_id']}"
        wait_until(lambda: "begun" in http(site, user.token, "GET", path).json()["log"])
        team, other = page_of(admin)["served"], page_of(site.user("viewer"))["served"]
    finally:
        process.terminate()
        process.communicate()
    assert live["status"] == "running"
    assert team["queue"]["users"] == [{"name": user.name, "running": 1, "waiting": 0}]
    assert (other["queue"]["running"], other["queue"]["users"], other["cache"]) == (1, [], None)
    traffic = {"name": "ccache", "hits": 1, "misses": 1, "sent": 5, "received": 5}
    assert team["cache"]["protocols"] == [traffic]


def test_the_report_of_a_build_over_its_budget_says_so(site):
    files = {
        "Makefile": "out:\n\techo many bytes > out\n",
        "cachesvc.toml": "[targets.default.budget]\nout = '2 B'\n",
    }
    user = site.user(files=files)
    build_id = user.laptop.build("--server", site.url)["build_id"]
    (alert,) = page_of(user, f"/page/report?id={build_id}")["alerts"]
    assert alert["label"] == "Over budget" and alert["text"].startswith("out is 9 B over its 2 B.")
