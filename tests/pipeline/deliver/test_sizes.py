"""Differences, budgets and trials, through the installed command and an MCP client."""

import pytest

from tests.mcp.client import connect

pytestmark = pytest.mark.heavy

MAKEFILE = "CFLAGS = -O0\napp: main.c\n\t$(CC) $(CFLAGS) -o app main.c $(LIBS)\n"
SMALL = "int main(void) { return 0; }\n"
LARGE = "char big_table[40000] = {1};\nint main(int n, char **v) { return big_table[n]; }\n"
USES_LIBM = "double cos(double);\nint main(int n, char **v) { return cos(n); }\n"


@pytest.fixture
def project(bench):
    project = bench.project({"Makefile": MAKEFILE, "main.c": SMALL, ".gitignore": "app\n"})
    project.commit()
    return project


def budget(project, text):
    project.write({"cachesvc.toml": f"[targets.default]\nbudget = {{ {text} }}\n"})


def only(project, *args):
    (artifact,) = project.json("report", *args)["artifacts"]
    assert sum(row["size"] for row in artifact["rows"]) == artifact["size"]
    if artifact["size_delta"] is not None:
        assert sum(row["size_delta"] for row in artifact["rows"]) == artifact["size_delta"]
    return artifact


def test_the_summary_names_the_symbol_that_grew(project):
    project.build(expect="miss")
    project.write({"main.c": LARGE})
    assert "largest change: big_table, +39." in project.build(expect="miss")["summary"]
    project.write({"main.c": SMALL})
    assert "largest change: big_table, -39." in project.build(expect="hit")["summary"]


@pytest.mark.parametrize("kind", ["file", "build", "ref"])
def test_a_build_is_compared_with_a_file_a_build_or_a_ref(bench, project, kind):
    first = project.build(expect="miss")
    old = bench.path / "old"
    old.write_bytes((project / "app").read_bytes())
    project.write({"main.c": LARGE})
    latest = project.build(expect="miss")
    before = project.snapshot()

    against = {"file": old, "build": first["build_id"], "ref": "main"}[kind]
    artifact = only(project, "--by", "symbols", "--against", against, "--limit", "3")

    assert artifact["size_delta"] == (project / "app").stat().st_size - old.stat().st_size
    assert artifact["rows"][0]["name"] == "big_table"
    assert 40000 <= artifact["rows"][0]["size_delta"] < 40100
    assert project.snapshot() == before
    assert project.json("show")["build_id"] == latest["build_id"]


def test_a_ref_is_built_as_the_build_was_and_dependencies_are_compared(project):
    project.write({"main.c": USES_LIBM})
    project.build("--", "make", "LIBS=-Wl,--as-needed -lm", expect="miss")
    artifact = only(project, "--against", "main")
    assert (artifact["dependencies_gained"], artifact["dependencies_lost"]) == (["libm.so.6"], [])
    commands = {build["command"] for build in project.json("history")["builds"]}
    assert commands == {"make 'LIBS=-Wl,--as-needed -lm'"}


def test_artifacts_that_came_and_went_are_both_shown(project):
    project.write({"Makefile": "other: main.c\n\t$(CC) -o other main.c\n"})
    project.build(expect="miss")
    artifacts = project.json("report", "--against", "main")["artifacts"]
    size = (project / "other").stat().st_size
    assert [(a["path"], a["size"], a["size_delta"]) for a in artifacts] == [
        ("other", size, size),
        ("app", 0, -size),
    ]


def test_half_of_a_binary_is_never_a_saving(project):
    project.build(expect="miss")
    project.write({"half": (project / "app").read_bytes()[:7000]})
    artifact = only(project, "half", "--against", "app")
    assert artifact["damaged"] and artifact["size_delta"] is None
    for form in ((), ("--markdown",)):
        assert "not compared" in project.cachesvc("report", "--against", "half", *form).stdout


def test_a_base_that_is_unknown_or_broken_is_an_error(project):
    project.write({"main.c": "syntax error"})
    project.commit()
    project.write({"main.c": SMALL})
    project.build(expect="miss")
    assert project.json("report", "--against", "nowhere")["error"]["code"] == "unknown_base"
    assert project.json("report", "--against", "main")["error"]["code"] == "base_failed"


def test_a_library_is_found_among_the_outputs_of_its_build(bench):
    makefile = (
        "all:\n\tmkdir lib\n\tcc -shared -Wl,-soname,libf.so.1 -o lib/libf.so.1.0 f.c\n"
        "\tln -s libf.so.1.0 lib/libf.so.1\n"
        "\tcc -o app main.c lib/libf.so.1 '-Wl,-rpath,$$ORIGIN/lib'\n"
    )
    sources = {"f.c": "int f(void) { return 0; }", "main.c": "int f(); int main() { return f(); }"}
    project = bench.project({"Makefile": makefile, **sources})
    project.build("--no-restore", expect="miss")
    library = only(project, "--artifact", "app")["dependencies"][0]
    assert (library["status"], library["path"]) == ("found", str(project / "lib/libf.so.1"))


def test_strip_is_advised_as_a_command_that_runs_in_the_project(bench):
    makefile = "all:\n\tmkdir 'my bin'\n\tcc -o 'my bin/app' main.c\n"
    project = bench.project({"Makefile": makefile, "main.c": SMALL})
    project.commit()
    project.build(expect="miss")
    artifact = only(project, "--artifact", project / "my bin/app")
    assert only(project, "-C", "my bin", "--artifact", "../my bin/app") == artifact
    (advice,) = artifact["advice"]
    project.run("sh", "-c", advice["how"].split("`")[1])
    assert artifact["size"] - (project / "my bin/app").stat().st_size == advice["saves"]


def test_over_budget_is_its_own_status_on_misses_and_hits(project):
    budget(project, 'app = "30 kB"')
    project.build(expect="miss")
    project.write({"main.c": LARGE})
    for outcome in ("miss", "hit"):
        result = project.build()
        assert (result["status"], result["cache"]["outcome"]) == ("over_budget", outcome)
        assert "over its 29.3 KiB" in result["summary"]
    shown = project.cachesvc("build")
    assert shown.returncode == 123 and shown.stdout.startswith("over budget: app is ")
    assert project.json("show")["status"] == "over_budget"
    budget(project, f"app = {(project / 'app').stat().st_size}")
    project.build(expect="hit")


@pytest.mark.parametrize(("tight", "loose"), [("10 KiB", "50KB"), ("100%", "400 %"), ("0", "1M")])
def test_growth_is_measured_from_a_ref(project, tight, loose):
    budget(project, f'"a*" = {{ growth = "{tight}", against = "main" }}')
    project.commit()
    assert project.build()["status"] == "success"
    project.write({"main.c": LARGE})
    assert [project.build()["status"] for _ in range(2)] == ["over_budget"] * 2
    budget(project, f'"a*" = {{ growth = "{loose}", against = "main" }}')
    project.build(expect="hit")
    budget(project, f'"a*" = {{ growth = "{tight}", against = "main" }}')
    project.commit()  # the ref moves
    project.build(expect="hit")


@pytest.mark.parametrize(
    ("text", "code", "says"),
    [
        ('ap = "1 MB"', "bad_budget", "ap"),
        ('app = "big"', "bad_config", "targets.default.budget.app"),
        ('app.exe = "1 MB"', "bad_config", "Quote a path"),
        ('app = { growth = "5%" }', "bad_config", "against"),
        ("app = { total = true }", "bad_config", "needs a limit"),
        ('app = { growth = 0.05, against = "main" }', "bad_config", '"5%"'),
        ('app = { runs_on = "/" }', "bad_config", "debian-8"),
        ('app = { growth = "-5%", against = "main" }', "bad_config", "growth"),
        ('app = { growth = "5%", against = "nowhere" }', "unknown_ref", "nowhere"),
    ],
)
def test_a_budget_that_cannot_apply_is_an_error(project, text, code, says):
    budget(project, text)
    error = project.build()["error"]
    assert error["code"] == code and says in f"{error['message']} {error['hint']}"


def test_try_measures_flags_that_the_makefile_would_override(project):
    unused = "".join(f"int f{n}(int x) {{ return x * {n} + x / 7; }}\n" for n in range(300))
    project.write({"main.c": unused + SMALL})
    built = project.build(expect="miss")
    before = project.snapshot()

    advice = {each["action"]: each for each in only(project, "--try")["advice"]}

    assert project.snapshot() == before
    assert project.json("show")["build_id"] == built["build_id"]
    flags = ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
    for action, added in (("optimize_size", ["-Os"]), ("gc_sections", flags)):
        project.run("cc", "-O0", "-o", "../native", "main.c", *added)
        saved = built["artifacts"][0]["size"] - (project / "../native").stat().st_size
        assert saved > 0
        assert (advice[action]["saves"], advice[action]["basis"]) == (saved, "measured")
    project.write({"main.c": SMALL})
    assert project.json("report", "--try")["error"]["code"] == "sources_changed"


def test_an_agent_compares_with_a_ref_without_running_what_git_config_names(bench, project):
    project.write({".gitattributes": "*.c filter=trap\n"})
    project.commit()
    project.git("config", "filter.trap.smudge", f"touch {bench.path}/ran; cat")
    project.git("config", "filter.trap.required", "true")
    project.write({"main.c": LARGE})
    with connect(bench, project.path) as agent:
        agent.call("compile")
        (artifact,) = agent.call("size_report", by="symbols", against="main")["artifacts"]
        outside = agent.call("size_report", against="/usr/bin/make")
    assert artifact["rows"][0]["name"] == "big_table"
    assert "strip" in [each["action"] for each in artifact["advice"]]
    assert not (bench.path / "ran").exists()
    assert outside["error"]["code"] == "outside_root"


def test_an_agent_learns_no_size_of_an_ignored_file(bench, project):
    project.write({".gitignore": "app\n.env\n", ".env": "secret"})
    (project / "link").symlink_to(".env")
    with connect(bench, project.path) as agent:
        agent.call("compile")
        absent = agent.call("size_report", against=".old")["error"]
        refused = agent.call("size_report", against=".env")["error"]
        assert str(refused) == str(absent).replace(".old", ".env")
        assert "`include`" in refused["hint"]
        assert agent.call("size_report", against="link")["error"]["code"] == refused["code"]
        assert agent.call("size_report", against="app")["artifacts"][0]["size_delta"] == 0
        project.write({"app": "the user's own"})
        assert "error" in agent.call("size_report", against="app")
        project.write({"cachesvc.toml": 'include = ["/.env"]'})
        (artifact,) = agent.call("size_report", against=".env")["artifacts"]
    assert artifact["size"] - artifact["size_delta"] == len("secret")


def test_a_report_says_that_its_build_is_over_budget(project):
    project.build(expect="miss")
    assert "budget" not in project.cachesvc("report", "--markdown").stdout
    budget(project, 'app = "1 kB"')
    project.build()
    assert "**Over budget:** app is " in project.cachesvc("report", "--markdown").stdout
    assert "\nover budget: app is " in project.cachesvc("report").stdout
    assert project.json("report", "app")["over_budget"] is None


def test_units_without_debug_information_ask_for_it(project):
    project.build(expect="miss")
    for form in ((), ("--markdown",), ("--json",)):
        printed = project.cachesvc("report", "--by", "units", *form).stdout
        assert "Build with -g" in printed.replace("`", "")
    assert only(project, "--by", "symbols")["notes"] == []
    project.build("--", "make", "CFLAGS=-g", expect="miss")
    assert only(project, "--by", "units", "--limit", "1")["notes"] == []
