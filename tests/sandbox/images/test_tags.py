"""What a tag names is known without starting its engine, and is never out of date."""

import re
import shutil
import subprocess

import pytest

from tests.sandbox.images.engines import podman, started
from tests.workbench import CACHESVC

pytestmark = pytest.mark.heavy

TAG = "localhost/moving:1"
ECHO = {"Makefile": "out:\n\techo $(VALUE) > out\n"}


def value(project):
    result = project.build("--image", TAG)
    assert result["status"] == "success", result
    return (project / "out").read_text().strip()


def programs_of_a_hit(project):
    """After two builds, by when the engine's files have settled."""
    value(project), value(project)
    log = project.bench.path / "execs"
    argv = [
        "/usr/bin/strace",
        "-f",
        "-e",
        "trace=execve",
        "-o",
        log,
        CACHESVC,
        "build",
        "--image",
        TAG,
    ]
    subprocess.run(argv, cwd=project.path, env=project.bench.env, check=True, capture_output=True)
    return re.findall(r'execve\("([^"]*)"', log.read_text())[1:]


@pytest.fixture
def project(bench, engine):
    bench.env |= engine.env | {"PATH": engine.alone_in(bench.path / "bin")}
    engine.make_image(TAG, 1)
    return bench.project(ECHO)


def test_a_hit_starts_no_engine_and_yet_follows_the_tag(project, engine):
    assert programs_of_a_hit(project) == []
    engine("tag", TAG, "localhost/first")
    engine.make_image(TAG, 2)
    assert value(project) == "2"
    assert programs_of_a_hit(project) == []
    engine("tag", "localhost/first", TAG)
    assert value(project) == "1"


def test_images_with_the_same_layers_and_variables_are_one(project, engine):
    value(project)
    first = engine("image", "inspect", "--format={{.Id}}", TAG)
    engine.make_image(TAG, 1, None, "--change=LABEL other=1")
    assert engine("image", "inspect", "--format={{.Id}}", TAG) != first
    project.build("--image", TAG, expect="hit")


@pytest.mark.parametrize("change", ["variable", "file"])
def test_podman_is_asked_again_when_its_settings_lead_to_other_storage(
    bench, images, root_file_system, change
):
    images.make_image(TAG, 1)
    settings = bench.path / "storage.conf"
    shutil.copyfile(images.env["CONTAINERS_STORAGE_CONF"], settings)
    bench.env |= images.env | {"CONTAINERS_STORAGE_CONF": str(settings)}
    project = bench.project(ECHO)
    assert programs_of_a_hit(project) == []
    with started(podman, root_file_system) as other:
        other.make_image(TAG, 2)
        if change == "variable":
            bench.env |= other.env
        else:
            shutil.copyfile(other.env["CONTAINERS_STORAGE_CONF"], settings)
        assert value(project) == "2"


def test_a_script_in_an_engines_name_is_always_asked(bench, images):
    images.make_image(TAG, 1)
    tools = bench.project({"podman": '#!/bin/sh\nexec /usr/bin/podman "$@"\n'}, "tools")
    bench.env |= images.env | {"PATH": f"{tools.path}:{bench.env['PATH']}"}
    assert str(tools / "podman") in programs_of_a_hit(bench.project(ECHO))
