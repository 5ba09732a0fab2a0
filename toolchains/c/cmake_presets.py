"""Finds the tests of a build that CMake's presets describe."""

import json
import posixpath
from typing import Any

from toolchains.c.systems import value_of
from toolchains.records import Steps, ToolchainError
from toolchains.testing.records import Folder, Step

_Presets = dict[str, dict[str, Any]]


def test_command(build: Steps, step: Step, folder: Folder) -> Step:
    """The test preset of the same configuration, or else all tests in its folder."""
    name = value_of(step, "--preset") or ""
    try:
        files = _files(folder)
        configured = name
        if "--build" in step:
            configured = _field(_presets(files, "build"), name, "configurePreset")
        tests = _presets(files, "test")
        shown = (each for each in tests if not tests[each].get("hidden"))
        if own := [each for each in shown if _field(tests, each, "configurePreset") == configured]:
            return "ctest", "--preset", name if name in own else own[0]
        given = next(filter(None, (value_of(each, "-B") for each in build)), None)
        place = given or _field(_presets(files, "configure"), configured, "binaryDir") or "."
        place = place.replace("${sourceDir}", ".").replace("${presetName}", configured)
        if "$" not in place:
            return "ctest", "--test-dir", posixpath.normpath(place)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise ToolchainError(
        "bad_settings",
        f"cachesvc cannot tell which folder the CMake preset `{name}` builds in.",
        "Give the test command, such as `ctest --test-dir build`.",
    )


def _files(folder: Folder) -> list[dict[str, Any]]:
    paths, files = ["CMakePresets.json", "CMakeUserPresets.json"], []
    for path in paths:
        files.append(json.loads(folder.read(path) or b"{}"))
        here = posixpath.dirname(path)
        named = {posixpath.normpath(posixpath.join(here, p)) for p in files[-1].get("include", ())}
        paths += sorted(named.difference(paths))
    return files


def _presets(files: list[dict[str, Any]], kind: str) -> _Presets:
    return {each["name"]: each for file in files for each in file.get(f"{kind}Presets", ())}


def _field(presets: _Presets, name: str, key: str) -> str:
    """Its own, or that of the first preset that it inherits one from."""
    parents = presets[name].get("inherits", ())
    parents = [parents] if isinstance(parents, str) else parents
    inherited = (_field(presets, each, key) for each in parents)
    return str(presets[name].get(key) or next(filter(None, inherited), ""))
