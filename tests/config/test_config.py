"""cachesvc.toml, the user's config, and how the root is found."""

import json

import pytest

MAKEFILE = "all:\n\techo $(MODE) > one\n\techo two > two\n"
TARGETS = """
[targets.debug]
command = "make && cp one copy"
env = { MODE = "debug" }
outputs = ["copy"]

[targets.release]
env = { MODE = "release" }
"""
LISTING = {"Makefile": "all:\n\tfind . -type f ! -name seen | sort > seen\n"}


def seen(project):
    return {line[2:] for line in (project / "seen").read_text().splitlines()} - {"Makefile"}


def test_several_targets_need_input(bench):
    result = bench.project({"Makefile": MAKEFILE, "cachesvc.toml": TARGETS}).build()
    assert result["status"] == "need_input"
    assert [each["target"] for each in result["candidates"]] == ["debug", "release"]


def test_a_target_gives_command_variables_and_outputs_and_flags_beat_it(bench):
    project = bench.project({"Makefile": MAKEFILE, "cachesvc.toml": TARGETS})
    (artifact,) = project.build("-t", "debug", expect="miss")["artifacts"]
    assert (artifact["path"], project.run("cat", "copy")) == ("copy", "debug")
    project.build("-t", "release", expect="miss")
    assert project.run("cat", "one", "two") == "release\ntwo"
    project.build("-t", "debug", "-e", "MODE=mine", expect="miss")
    assert project.run("cat", "copy") == "mine"


@pytest.mark.parametrize(
    "config",
    [TARGETS.replace("release]", "default]"), '[targets.lone]\nenv.MODE = "release"\n'],
    ids=["named", "lone"],
)
def test_the_default_target_runs_at_the_root_from_any_folder(bench, config):
    project = bench.project({"Makefile": MAKEFILE, "cachesvc.toml": config, "src/x": ""})
    project.build("-C", "src", expect="miss")
    assert project.run("cat", "one") == "release"


def test_an_unknown_target_is_told_the_known_ones(bench):
    error = bench.project({"cachesvc.toml": TARGETS}).build("-t", "relase")["error"]
    assert error["code"] == "unknown_target"
    assert "debug, release" in error["hint"]


def test_a_misspelt_output_is_an_error_and_stores_nothing(bench):
    project = bench.project({"Makefile": MAKEFILE})
    error = project.build("-o", "tow")["error"]
    assert "tow" in error["message"]
    assert "two" in error["hint"]
    assert project.json("stats")["entries"] == 0


def test_include_and_exclude_decide_what_the_build_sees(bench):
    config = 'include = ["./config.h", "gen/**/*.h"]\nexclude = ["docs/"]\n'
    names = ("config.h", "secret", "gen/a/b.h", "gen/a/b.c", "docs/guide")
    files = {"cachesvc.toml": config, ".gitignore": "config.h\nsecret\ngen/\n"}
    project = bench.project(LISTING | files | dict.fromkeys(names, ""))
    project.commit()
    project.build(expect="miss")
    assert seen(project) == {*files, "config.h", "gen/a/b.h"}


def test_only_a_pattern_that_names_a_native_build_folder_includes_its_files(bench):
    config = {"cachesvc.toml": 'include = ["config.h", "build/**/wanted.h"]'}
    names = ("build/CMakeCache.txt", "build/config.h", "build/gen/wanted.h")
    project = bench.project(LISTING | config | dict.fromkeys(names, ""))
    project.build(expect="miss")
    assert seen(project) == {"cachesvc.toml", "build/gen/wanted.h"}


def test_the_root_is_the_nearest_config_and_never_above_the_git_top_level(bench):
    outer = bench.project({"cachesvc.toml": "broken", "beside": ""}, "outer")
    top = bench.project({"top.txt": ""}, "outer/top")
    top.write({"part/cachesvc.toml": "", "part/Makefile": LISTING["Makefile"]} | LISTING)
    top.commit()
    outer.build("-C", "top/part", expect="miss")
    assert (top / "part/seen").read_text() == "./Makefile\n./cachesvc.toml\n"
    top.build(expect="miss")
    assert "top.txt" in seen(top)


def test_the_home_folder_is_never_a_root(bench):
    error = bench.project().build("-C", bench.env["HOME"])["error"]
    assert error["code"] == "not_a_project"


@pytest.mark.parametrize("ignore", ["*\n", "*\n!*/\n"])
def test_a_repository_of_dotfiles_in_the_home_folder_hides_no_project(bench, ignore):
    home = bench.project({".gitignore": ignore}, "home/user")
    home.git("init", "-q")
    project = bench.project(LISTING | {"a.c": ""}, "home/user/code/project")
    project.build(env={"HOME": str(home.path)}, expect="miss")
    assert seen(project) == {"a.c"}


@pytest.mark.parametrize(
    ("text", "key", "advice"),
    [
        ('inclde = ["a"]', "inclde", "`include`"),
        ('mounts = ["/opt"]', "mounts", "user's config"),
        ('command = "make"', "command", "[targets."),
        ('include = "a"', "include", "list of strings"),
        ('include = ["../a"]', "include", "inside the project"),
        ("[[targets]]", "targets", "table"),
        ('[targets]\nfast = "make"', "targets.fast", "table"),
        ('[targets.a]\nexclude = ["x"]', "targets.a.exclude", "above"),
        ('[targets.a]\ncomand = "make"', "targets.a.comand", "`command`"),
        ('[targets.a]\ncommand = "make | tee log"', "targets.a.command", "No shell"),
        ("[targets.a]\nenv = { DEBUG = 1 }", "targets.a.env.DEBUG", "quotes"),
        ('[targets.a]\nenv = { "C FLAGS" = "" }', "targets.a.env.C FLAGS", "name"),
        ('[targets.a]\noutputs = ["../x"]', "targets.a.outputs", "inside the project"),
        ("[targets.a]\ntimeout = -1", "targets.a.timeout", "above zero"),
        ('[targets.a]\ntimeout = "soon"', "targets.a.timeout", "duration"),
    ],
)
def test_a_fault_in_the_projects_config_names_file_and_key(bench, text, key, advice):
    project = bench.project({"Makefile": MAKEFILE, "cachesvc.toml": text})
    done = project.cachesvc("build", "--json")
    error = json.loads(done.stdout)["error"]
    assert (done.returncode, error["code"], error["field"]) == (125, "bad_config", key)
    assert f"{project / 'cachesvc.toml'}: `{key}`" in error["message"]
    assert advice in f"{error['message']} {error['hint']}"


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('max_size = "lots"', "max_size"),
        ('sandbox = "jail"', "sandbox"),
        ("[limits]\nmemory = 8", "limits.memory"),
        ('mounts = ["relative"]', "mounts"),
        ('extra_commands = "just"', "extra_commands"),
        ('[limits]\nmemroy = "1G"', "limits.memroy"),
        ('[limits]\ncpus = "many"', "limits.cpus"),
    ],
)
def test_a_fault_in_the_users_config_names_file_and_key(bench, text, key):
    bench.config.write_text(text)
    done = bench.project().cachesvc("build")
    assert done.returncode == 125
    assert f"{bench.config}: `{key}`" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (b"\n\nexclude = [docs]", "line 3"),
        ("exclude =\u00a0[]", r"=\xa0["),
        ("# é".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_file_that_is_not_toml_is_named(bench, data, advice):
    error = bench.project({"cachesvc.toml": data}).build()["error"]
    assert "cachesvc.toml" in error["message"]
    assert advice in f"{error['message']} {error['hint']}"


def test_a_config_saved_on_windows_is_read(bench):
    config = "\ufeff" + TARGETS.replace("\n", "\r\n")
    project = bench.project({"Makefile": MAKEFILE, "cachesvc.toml": config})
    project.build("-t", "debug", expect="miss")
    assert project.run("cat", "copy") == "debug"


def test_the_users_config_gives_mounts_and_caps_the_timeout(bench):
    kit = bench.project({"data": "mounted"}, "kit")
    bench.config.write_text(f'mounts = ["{kit.path}"]\nmax_size = "1 GiB"\n')
    project = bench.project({"Makefile": f"out:\n\tcp {kit / 'data'} out\n"})
    project.build(expect="miss")
    assert project.run("cat", "out") == "mounted"
    assert project.json("stats")["max_size_bytes"] == 1 << 30

    bench.config.write_text("[limits]\ntimeout = 0.5\n")
    project.write({"cachesvc.toml": '[targets.slow]\ncommand = "sleep 60"\ntimeout = "1h"\n'})
    assert project.build()["status"] == "timeout"
