"""The detected command runs the tests of what was built, and all of them."""

import json

import pytest

from tests.testing.projects import CMAKE, WRONG_SUM, run_tests
from toolchains.ecosystems import ECOSYSTEMS
from toolchains.records import ToolchainError
from toolchains.testing.records import Folder

PRESETS = {
    "version": 3,
    "configurePresets": [
        {"name": "base", "hidden": True, "binaryDir": "${sourceDir}/out/${presetName}"},
        {"name": "dev", "inherits": "base"},
        {"name": "ci", "inherits": ["base"]},
        {"name": "odd", "binaryDir": "$env{OUT}"},
    ],
    "buildPresets": [{"name": "all", "configurePreset": "dev"}],
    "testPresets": [{"name": "quick", "configurePreset": "ci"}],
}
PRESET_FILE = {"CMakePresets.json": json.dumps(PRESETS)}


def detected(build, files):
    folder = Folder(files, lambda name: files.get(name, "").encode(), lambda: list(files))
    found = (each.testing().detect((tuple(build.split()),), folder) for each in ECOSYSTEMS)
    return " ".join(next(filter(None, found)))


@pytest.mark.parametrize(
    ("build", "files", "command"),
    [
        ("make", {"Makefile": "check:\n\tlint\ntest: all\n\t./t\n"}, "make -j1 test"),
        ("make", {"Makefile": ".PHONY: a \\\n test\ncheck:\ntest: $(T)\n"}, "make -j1 test"),
        ("make", {"Makefile": "test: test.o\ncheck: test\n\t./test\n"}, "make -j1 check"),
        ("make", {"Makefile": "include t/r.mk\n", "t/r.mk": "check:\n"}, "make -j1 check"),
        ("make", {"Makefile": "-include $(wildcard *.mk)\n", "r.mk": "test:\n"}, "make -j1 test"),
        (
            "mvn -fn -Pci -f app/pom.xml -D skipTests package",
            {"app/pom.xml": ""},
            "mvn --batch-mode --fail-at-end -Pci -f app/pom.xml test",
        ),
        ("gradle -Pa=1 -x test jar", {"build.gradle": ""}, "gradle --continue -Pa=1 test"),
        ("cmake --preset ci", PRESET_FILE, "ctest --preset quick"),
        ("cargo build --bin a -r --lib", {"Cargo.toml": ""}, "cargo test --no-fail-fast -r"),
        ("go build -tags a,b .", {"go.mod": ""}, "go test -tags=a,b ./..."),
        ("go build -tags=a", {"go.mod": ""}, "go test -tags=a ./..."),
    ],
)
def test_the_command_follows_the_build(build, files, command):
    assert detected(build, files) == command


def test_a_preset_whose_folder_is_unknown_asks_for_the_command():
    with pytest.raises(ToolchainError):
        detected("cmake --preset odd", PRESET_FILE)


def test_a_preset_is_tested_in_its_folder(bench):
    project = bench.project(CMAKE | WRONG_SUM | PRESET_FILE)
    build = "cmake --preset dev && cmake --build --preset all"
    run_tests(project, "--build-command", build, counts=(1, 1, 0))
