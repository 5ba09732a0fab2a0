"""A build gets the same bytes whatever the caller's locale."""

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_a_config_is_utf8_under_any_locale(bench):
    target = '[targets.default]\ncommand = "sh bâtir.sh"\nenv = { WORD = "héllo" }\n'
    project = bench.project({"cachesvc.toml": target, "bâtir.sh": "echo $WORD > été\n"})
    project.build(env=ASCII, expect="miss")
    assert (project / "été").read_bytes() == "héllo\n".encode()
    project.build(expect="hit")
    assert project.cachesvc("build", env=ASCII).stdout.isascii()
