"""A build gets the programs, folders and variables that the caller's own command would."""

import socket
import subprocess

import pytest

from tests.pipeline.admit.projects import (
    committed,
    first_on_path,
    said,
    text,
    tool,
    worktree,
    writing,
)
from tests.rebuilds import compiled, last_build
from tests.workbench import HELLO

pytestmark = pytest.mark.heavy


def venv(place, module):
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", place], check=True)
    (packages,) = place.glob("lib/python3*/site-packages")
    (packages / "gen.py").write_text(module)
    return first_on_path(place / "bin")


def test_a_program_is_keyed_by_its_content_and_not_by_the_path(bench):
    project, own = committed(bench, writing("generate")), bench.path / "home/.local/bin"
    tool(own, "generate", "one")
    project.build(env=first_on_path(own), expect="miss")
    assert text(project) == "one"
    tool(bench.path / "unused", "other", "")
    worktree(project).build(env=first_on_path(bench.path / "unused", own), expect="hit")
    tool(own, "generate", "two")
    project.build(env=first_on_path(own), expect="miss")
    assert text(project) == "two"
    assert project.build()["status"] == "failed"


def test_only_the_program_that_was_asked_for_is_shown_of_the_home_folder(bench):
    home = bench.path / "home/.local"
    tool(home / "bin", "generate", "one")
    tool(home / "share/keyrings", "secret", "")
    project = bench.project(writing(f"generate; find {home} -type f"))
    project.build(env=first_on_path(home / "bin"), expect="miss")
    assert text(project).split() == ["one", str(home / "bin/generate")]


def test_a_program_that_comes_to_hide_the_systems_is_a_miss(bench):
    project = bench.project(writing("uname"))
    project.build(expect="miss")
    tool(bench.path / "bin", "uname", "mine")
    result = project.build(env=first_on_path(bench.path / "bin"), expect="miss")
    assert (text(project), result["cache"]["changed"]) == ("mine", ["uname on PATH"])
    project.build(expect="hit")
    assert text(project) == "Linux"


def test_the_order_of_the_callers_path_decides(bench):
    for folder in "ab":
        tool(bench.path / folder / "bin", "both", folder)
    tool(bench.path / "b/bin", "late", "late")
    tool(bench.path / "b/bin", "uname", "hidden")
    project = bench.project(writing("late; both; uname"))
    project.build(env=first_on_path(bench.path / "a/bin", "/usr/bin", bench.path / "b/bin"))
    assert text(project).split() == ["late", "a", "Linux"]


def test_what_ran_before_a_program_was_asked_for_does_not_run_again(bench):
    makefile = "out: app\n\tgenerate > out\n" + HELLO["Makefile"]
    project = bench.project(HELLO | {"Makefile": makefile})
    tool(bench.path / "bin", "generate", "one")
    project.build(env=first_on_path(bench.path / "bin"), expect="miss")
    assert (text(project), compiled(last_build(project))) == ("one", set())


def test_an_active_venv_is_used_even_inside_the_checkout(bench):
    project = committed(bench, writing("python3 -c 'import gen; print(gen.V)'"))
    project.build(env=venv(bench.path / "env", "V = 1"), expect="miss")
    assert text(project) == "1"
    inside = venv(project / ".venv", "V = 2")
    project.build(env=inside, expect="miss")
    assert text(project) == "2"
    project.build(env=inside, expect="hit")


def test_a_venv_of_the_checkout_cannot_lead_to_other_files(bench):
    tool(bench.path / "private/bin", "python", "secret")
    project = bench.project(writing("python || echo refused") | {".venv/pyvenv.cfg": ""})
    (project / ".venv/bin").mkdir()
    (project / ".venv/bin/python").symlink_to(bench.path / "private/bin/python")
    project.build(env=first_on_path(project / ".venv/bin"), expect="miss")
    assert "secret" not in text(project)


def test_a_folder_of_the_project_on_the_path_is_its_copy_in_the_workspace(bench):
    project = bench.project(writing("uname") | {"bin/uname": "#!/bin/sh\necho own\n"})
    project.build(env=first_on_path(project / "bin"), expect="miss")
    assert text(project) == "own"
    project.build(env=first_on_path("bin"), expect="hit")
    project.build(expect="miss")
    assert text(project) == "Linux"


def test_only_the_usual_parts_of_a_venv_in_the_checkout_are_shown(bench):
    project = bench.project({".gitignore": "out\n", "env/private": "secret"})
    project.write(writing(f"python3 -c 'import gen'; cat {project / 'env/private'} || echo none"))
    project.build(env=venv(project / "env", ""), expect="miss")
    assert text(project) == "none"


def test_a_library_on_a_search_path_is_found_with_its_prefix(bench):
    prefix = bench.project({"include/v.h": "#define V 5\n"}, "prefix")
    flags = f"Cflags: -I{prefix / 'include'}\n"
    prefix.write({"lib/pkgconfig/v.pc": f"Name: v\nDescription:\nVersion: 1\n{flags}"})
    project = bench.project(writing("echo V | cc -E -P $(pkg-config --cflags v) -include v.h -"))
    own = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    project.build(env=own, expect="miss")
    assert text(project) == "5"
    # The checkout is untrusted, so its own variables show nothing.
    target = f"[targets.a.env]\nPKG_CONFIG_PATH = '{own['PKG_CONFIG_PATH']}'\n"
    project.write({"cachesvc.toml": target})
    assert project.build()["status"] == "failed"


@pytest.mark.parametrize(
    ("variable", "name", "module", "command"),
    [
        ("PYTHONPATH", "gen.py", "print({})", "python3 -c 'import gen'"),
        ("PERL5LIB", "Gen.pm", "print {};", "perl -MGen -e1"),
        ("NODE_PATH", "gen.js", "console.log({})", "node -e 'require(\"gen\")'"),
        ("M4PATH", "gen.m4", "{}", "echo 'include(gen.m4)' | m4"),
    ],
)
def test_an_interpreter_gets_its_search_path(bench, variable, name, module, command):
    project = committed(bench, writing(f"{command} || echo none"))
    project.build(expect="miss")
    library = bench.project({name: module.format(1)}, "library")
    own = {variable: str(library.path)}
    assert (project.build(env=own, expect="miss")["notes"], text(project)) == ([], "1")
    worktree(project).build(env=own | {"RUBYLIB": "/unused"}, expect="hit")
    library.write({name: module.format(2)})
    project.build(env=own, expect="miss")
    assert text(project) == "2"
    project.build(expect="hit")
    assert text(project) == "none"


def test_a_class_path_may_have_a_wildcard(bench):
    source = 'class Gen { public static void main(String[] a) { System.out.print("jar"); } }'
    library = bench.project({"Gen.java": source}, "library")
    library.run("sh", "-c", "javac Gen.java && jar cf gen.jar Gen.class")
    project = bench.project(writing("java Gen"))
    project.build(env={"CLASSPATH": f"{library.path}/*"}, expect="miss")
    assert text(project) == "jar"


@pytest.mark.parametrize(
    ("setting", "args"), [("", ()), ("trace = false", ()), ("", ("--sandbox", "none"))]
)
def test_a_search_path_may_lead_into_the_checkout(bench, setting, args):
    bench.config.write_text(setting)
    project = committed(bench, writing("python3 -Bc 'import gen'") | {"lib/gen.py": "print(1)"})
    for each, expect in ((project, "miss"), (worktree(project), "hit")):
        each.build(*args, env={"PYTHONPATH": str(each / "lib")}, expect=expect)
        assert text(each) == "1"


def test_a_build_that_runs_no_interpreter_hits_whatever_their_search_paths(bench):
    project = bench.project()
    project.build(env={"PYTHONPATH": "/one", "PERL5LIB": "/one"}, expect="miss")
    project.build(env={"PYTHONPATH": "/two", "CLASSPATH": "/two"}, expect="hit")


def test_a_search_path_of_the_checkouts_own_shows_no_folder(bench):
    library = bench.project({"gen.py": "print(1)"}, "library")
    target = f"[targets.a.env]\nPYTHONPATH = '{library.path}'\n"
    project = bench.project(writing("python3 -c 'import gen'") | {"cachesvc.toml": target})
    assert project.build(env={"PYTHONPATH": "/other"})["status"] == "failed"


def test_only_the_gems_are_shown_of_their_folder(bench):
    home = bench.project({"gems/a/a.rb": "", "credentials": ""}, "home/.gem")
    project = bench.project(writing(f"find {home.path} -type f"))
    project.build("-e", f"GEM_HOME={home.path}", expect="miss")
    assert text(project) == str(home / "gems/a/a.rb")


def test_fc_may_name_a_compiler_in_any_prefix(bench):
    compiler = '#!/bin/sh\nexec "$(dirname "$0")/../libexec/f951" "$@"\n'
    proper = '#!/bin/sh\nexec cc -x c -DVALUE=%d "$@"\n'
    prefix = bench.project({"bin/gfortran": compiler, "libexec/f951": proper % 1}, "conda")
    files = {"Makefile": "app: main.f\n\t$(FC) main.f -o $@\n", "main.f": HELLO["main.c"]}
    project, own = bench.project(files | {"value.h": ""}), {"FC": str(prefix / "bin/gfortran")}
    for number in (1, 2):
        prefix.write({"libexec/f951": proper % number})
        assert project.build(env=own, expect="miss")["notes"] == []
        assert project.run("./app") == str(number)
    project.build(env=own, expect="hit")


def test_a_socket_in_a_shown_folder_is_out_of_reach(bench, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    folder.chmod(0o755)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(folder / "s"))
        (folder / "s").chmod(0o777)
        server.listen()
        project = bench.project(writing(f"socat -u /dev/null UNIX:{folder}/s || echo refused"))
        project.build(env={"CPATH": str(folder)}, expect="miss")
    assert text(project) == "refused"


@pytest.mark.parametrize("path", ["/etc/debian_version", "/etc/xml/catalog"])
def test_system_data_is_visible(bench, path):
    project = bench.project(writing(f"cat {path}"))
    project.build(expect="miss")
    assert text(project) == project.run("cat", path)


def test_a_hidden_file_is_named_on_success_and_its_cure_works(bench):
    data = bench.project({"share/extra.txt": "extra"}, "sdk")
    project = bench.project(writing(f"cat {data / 'share/extra.txt'} || true"))
    project.build(expect="miss")
    cure = said(project.build(expect="hit")).partition("Admit it with ")[2].partition(",")[0]
    assert (project.build(*cure.split(), expect="miss")["notes"], text(project)) == ([], "extra")


def test_a_variable_that_a_makefile_reads_is_named_and_its_cure_works(bench):
    makefile = "MODE ?= slow\nFIXED = 1\nout:\n\techo $(MODE) $(FIXED) > $@\n"
    project, own = bench.project({"Makefile": makefile}), {"MODE": "fast", "FIXED": "2"}
    assert project.build(expect="miss")["notes"] == []
    assert "reads MODE, which" in said(project.build(env=own, expect="hit"))
    assert project.build("-e", "MODE", env=own, expect="miss")["notes"] == []
    assert text(project) == "fast 1"


def test_a_build_that_tries_the_network_is_told_that_there_is_none(bench):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/x"
        project = bench.project(writing(f"git ls-remote {url} || echo none"))
        assert "Builds have no network" in said(project.build(expect="miss"))


def test_an_ignored_script_of_the_checkout_is_found_on_path(bench):
    project = committed(bench, writing("uname") | {".gitignore": "out\n.tools\n"})
    env = first_on_path(project / ".tools")
    project.build(env=env, expect="miss")
    for says in ("one", "two"):
        tool(project / ".tools", "uname", says)
        assert not project.build(env=env, expect="miss")["notes"]
        assert text(project) == says


def test_an_ignored_compiled_program_on_path_gets_a_note_whose_cure_works(bench):
    project = committed(bench, writing("basename 7") | {".gitignore": "out\n.tools\n"})
    (project / ".tools").mkdir()
    project.run("cp", "/usr/bin/factor", ".tools/basename")
    env = first_on_path(project / ".tools")
    for outcome in ("miss", "hit"):
        assert 'include = ["/.tools/basename"]' in said(project.build(env=env, expect=outcome))
    project.write({"cachesvc.toml": 'include = ["/.tools/basename"]\n'})
    assert not project.build(env=env, expect="miss")["notes"]
    assert text(project) == "7: 7"
