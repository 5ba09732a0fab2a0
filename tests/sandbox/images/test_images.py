"""Builds in an image, under real Podman and Docker."""

import json
import signal

import pytest

from tests.workbench import wait_until

pytestmark = pytest.mark.heavy

IMAGE = "localhost/tools:1"
PROGRAM = {
    "Makefile": "app: main.c\n\tgcc -DVALUE=$(VALUE) -o app main.c\n",
    "main.c": 'int printf(const char *, ...);\nint main(void) { printf("%d\\n", VALUE); }\n',
}


@pytest.fixture
def bench(bench, engine):
    bench.env |= engine.env
    bench.config.write_text(f'engine = "{engine.name}"\n')
    yield bench
    assert engine("ps", "--all", "--quiet") == ""


def configure(bench, text):
    bench.config.write_text(bench.config.read_text() + text)


def test_the_key_follows_the_digest_and_not_the_tag(bench, engine):
    project = bench.project(PROGRAM, 'a, "quoted" place')
    bench.env["CACHESVC_DIR"] = str(bench.path / 'odd, "store"')
    engine("tag", IMAGE, "localhost/moving")
    built = project.build("--image", IMAGE, expect="miss")
    assert (project.run("./app"), built["notes"]) == ("1", [])
    assert built["limits"] == ["time", "memory", "cpu", "processes", "log"]
    project.build("--image", "localhost/moving", env={"CFLAGS": "-for-the-host"}, expect="hit")

    engine.make_image("localhost/moving", 2)
    cache = project.build("--image", "localhost/moving", expect="miss")["cache"]
    assert (cache["reason"], cache["changed"]) == ("toolchain_changed", ["the image"])
    assert project.run("./app") == "2"

    project.write({"main.c": "int main(void) { return missing; }\n"})
    (error,) = project.build("--image", IMAGE)["errors"]
    assert (error["file"], error["line"]) == ("main.c", 1)


def test_the_configs_engine_runs_the_image_unless_it_also_names_bubblewrap(bench, engine):
    project = bench.project(PROGRAM)
    assert project.build("--image", IMAGE, expect="miss")["cache"]["sandbox"] == engine.name
    configure(bench, 'sandbox = "bubblewrap"\n')
    project.build("--image", IMAGE, expect="hit")
    assert project.build("--image", IMAGE, "--clean")["cache"]["sandbox"] == "bubblewrap"


def test_a_project_names_only_images_that_the_user_allows(bench):
    toml = f'[targets.default]\nimage = "{IMAGE}"\nsmoke = "app"\n'
    project = bench.project(PROGRAM | {"cachesvc.toml": toml})
    error = project.build()["error"]
    assert (error["code"], error["fixable"]) == ("image_not_allowed", False)
    configure(bench, 'allowed_images = ["localhost/tools:*"]\n')
    assert project.build(expect="miss")["smoke"]["tail_log"] == "1\n"
    assert project.build("--sandbox", "none")["error"]["code"] == "bad_sandbox"
    for name in ("--privileged", "docker-archive:image.tar", "a b"):
        assert project.build(f"--image={name}")["error"]["code"] == "bad_image"


def test_the_build_is_isolated(bench):
    shown = bench.path / "shown"
    (shown / "store").mkdir(parents=True)
    (shown / "header").write_text("1")
    bench.env |= {"CACHESVC_DIR": str(shown / "store"), "SECRET": "planted"}
    script = f"""#!/bin/sh
id -u > user; env > variables; ls /sys/class/net > networks; cat {shown}/header > header
grep -E 'CapBnd|NoNewPrivs' /proc/self/status > rights
for place in /usr /var/tmp {shown} /tmp $HOME; do touch $place/x && echo $place; done > writable
ls {bench.path}/home {shown}/store/v1 > seen; true
"""
    project = bench.project({"look.sh": script})
    arguments = ("--image", IMAGE, "--mount", shown, "--", "./look.sh")
    project.build(*arguments, expect="miss")
    said = {name: data.decode().split() for name, (data, _) in project.snapshot().items()}
    assert (said["user"], said["networks"], said["seen"]) == (["65534"], ["lo"], [])
    assert said["rights"] == ["CapBnd:", "0" * 16, "NoNewPrivs:", "1"]
    assert said["writable"] == ["/tmp", "/home/build"]
    assert "planted" not in "".join(said["variables"])

    (shown / "header").write_text("2")
    assert project.build(*arguments, expect="miss")["cache"]["reason"] == "outside_changed"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ending_cachesvc_removes_the_container(bench, engine, number):
    project = bench.project({"Makefile": "all:\n\t@echo begun; sleep 600\n"})
    process = project.start("build", "--json", "--image", IMAGE)
    wait_until(lambda: "begun" in project.cachesvc("log").stdout)
    process.send_signal(number)
    out, _ = process.communicate(timeout=60)
    if number == signal.SIGINT:
        assert (json.loads(out)["status"], engine("ps", "-aq")) == ("cancelled", "")
    wait_until(lambda: not engine("ps", "-aq"))


def test_limits_hold(bench):
    configure(bench, '[limits]\nmemory = "64 MiB"\nprocesses = 40\n')
    forks = "#!/bin/sh\nn=0; while [ $n -lt 60 ]; do sleep 60 & n=$((n + 1)); done\n"
    project = bench.project({"forks.sh": forks})
    assert project.build("--image", IMAGE, "--timeout=2", "--", "sleep", "60")["exit_code"] == 124
    assert "fork" in project.build("--image", IMAGE, "--", "./forks.sh")["tail_log"]
    greedy = project.build("--image", IMAGE, "--", "tail", "/dev/zero")
    assert "memory limit" in greedy["notes"][0]


def test_an_image_that_cannot_be_had_is_named(bench):
    error = bench.project(PROGRAM).build("--image", "127.0.0.1:1/absent")["error"]
    assert error["code"] == "image_unavailable"
    assert "127.0.0.1:1/absent" in error["message"]
