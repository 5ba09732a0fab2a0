import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.workbench import CACHESVC, HELLO


@pytest.fixture
def driver(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("typescript"), tmp_path / "typescript")
    options = ["--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(["npm", "install", *options], cwd=folder, check=True, timeout=300)
    return folder / "drive.js"


def test_the_typescript_sdk_accepts_every_tool_and_error(bench, driver):
    project = bench.project()
    argv = ["node", driver, CACHESVC, project.path, json.dumps(bench.env)]
    seen = json.loads(subprocess.run(argv, check=True, stdout=subprocess.PIPE, timeout=120).stdout)
    assert list(seen["refused"].values()) == ["unheard_of"] * 10
    assert seen["described"]["file_count"] == 3
    assert (seen["smoke"]["status"], seen["matrix"]["status"]) == ("passed", "success")
    assert seen["failed"]["status"] == "failed"
    assert [seen[name]["cache"]["outcome"] for name in ("miss", "hit")] == ["miss", "hit"]
    assert seen["progress"]
    assert seen["latest"]["build_id"] == seen["cancelled"]["build_id"] == seen["hit"]["build_id"]
    assert "-o app main.o" in seen["log"]["text"]
    assert seen["report"]["artifacts"][0]["format"] == "elf"
    assert seen["stats"]["hits"] == 1
    assert seen["source"] == HELLO["value.h"]
    assert "need_input" in seen["instructions"]
    assert project.run("./app") == "1"
