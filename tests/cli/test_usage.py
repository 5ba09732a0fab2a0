import json
import subprocess
import sys

import pytest

from cachesvc import __version__
from cachesvc.cli import arguments
from cachesvc.model.result import Result
from tests.workbench import CACHESVC


def test_version_is_printed_by_the_script_and_by_the_module(bench):
    project = bench.project()
    assert project.cachesvc("--version").stdout == f"cachesvc {__version__}\n"
    assert project.run(sys.executable, "-m", "cachesvc", "--version") == f"cachesvc {__version__}"


@pytest.mark.parametrize("name", arguments.COMMANDS)
def test_every_command_is_in_the_help_and_has_its_own(name, capsys):
    for words, expected in (([], f"\n  {name} "), ([name], f"usage: cachesvc {name}")):
        with pytest.raises(SystemExit, match="0"):
            arguments.parse([*words, "--help"])
        assert expected in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["biuld"], "'biuld' is not a command"),
        (["build", "make"], "goes after --"),
        (["build", "--cle"], "--cle"),
        (["build", "--timeout", "soon"], "'soon' is not a duration"),
        (["build", "--timeout", "0"], "more than zero"),
        (["build", "-e", "=1"], "NAME=VALUE"),
        (["build", "--", "make | tee log"], "shell operator |"),
        (["history", "--limit", "-1"], "'-1' is not a whole number"),
        (["report", "--by", "colour"], "sections"),
        (["report", "main.c", "--artifact", "app"], "main.c names a file"),
    ],
)
def test_wrong_usage_exits_125_with_a_hint_in_text_and_in_json(bench, words, said):
    project = bench.project()
    text = project.cachesvc(*words)
    assert (text.returncode, text.stdout) == (125, "")
    assert said in text.stderr
    assert "\nhint: " in text.stderr
    data = project.cachesvc(words[0], "--json", *words[1:])
    result = json.loads(data.stdout)
    assert (data.returncode, data.stderr, result["status"]) == (125, "", "error")
    assert tuple(result) == Result._fields
    assert said in result["error"]["message"] + result["error"]["hint"]


def test_no_command_lists_the_commands(bench):
    done = bench.project().cachesvc()
    assert done.returncode == 125
    assert all(name in done.stderr for name in ("build", "report", "doctor"))


def test_words_after_the_dashes_belong_to_the_build():
    words = ["build", "--clean", "--", "tool", "--json", "--", "-t", "&&", "make"]
    _, options = arguments.parse(words)
    assert options.steps == (("tool", "--json", "--", "-t"), ("make",))
    assert (options.clean, options.target, arguments.wants_json(words)) == (True, None, False)


def test_a_broken_config_is_an_error_that_names_it(bench):
    bench.config.write_text("[")
    done = bench.project().cachesvc("stats")
    assert done.returncode == 125
    assert str(bench.config) in done.stderr


def test_a_deleted_working_folder_is_an_error(bench):
    script = 'mkdir gone && cd gone && rmdir ../gone && "$0" history --json; test $? = 125'
    assert json.loads(bench.project().run("sh", "-c", script, CACHESVC))["status"] == "error"


def test_an_answer_that_cannot_be_written_is_an_error(bench):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [CACHESVC, "stats"], env=bench.env, stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 125
    assert done.stderr == "error: Cannot write the answer: No space left on device.\n"


@pytest.mark.parametrize(
    ("mixed", "usual"),
    [
        ("token create --json ada --role viewer", "token create ada --role viewer --json"),
        ("token --role viewer create --json ada", "token create ada --role viewer --json"),
        ("--json token revoke ada", "token revoke ada --json"),
        ("-C test --clean build -- make -C x", "build -C test --clean -- make -C x"),
        ("-Ctest --timeout=5 test", "test -C test --timeout 5"),
        ("--user build audit", "audit --user build"),
        ("report --by sections app --json", "report app --by sections --json"),
    ],
)
def test_flags_may_stand_before_between_or_after_other_arguments(mixed, usual):
    assert arguments.parse(mixed.split()) == arguments.parse(usual.split())
