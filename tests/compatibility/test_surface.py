"""A program written against a release keeps working: today's may add, but not remove or change."""

import json

import pytest

from tests.compatibility import surface
from tests.compatibility.comparison import assert_none, lost_arguments, lost_fields, lost_values
from tests.compatibility.programs import TODAY, machine


@pytest.fixture
def pinned(release):
    return json.loads((release / "surface.json").read_text())


def test_every_released_command_has_its_flags(pinned, tmp_path):
    assert_none(lost_values(pinned["flags"], surface.flags(TODAY, tmp_path)))


@pytest.mark.parametrize("kind", ["config", "project"])
def test_every_released_setting_is_accepted(pinned, tmp_path, kind):
    assert surface.refusal_of(machine(tmp_path), kind, pinned["settings"][kind]) is None


def test_commands_keep_their_exit_statuses_and_json_fields(pinned, tmp_path):
    released, today = pinned["commands"], surface.commands(TODAY, tmp_path)
    assert_none(lost_values(released["endings"], today["endings"]))
    assert_none(lost_fields(released["fields"], today["fields"]))


def test_the_server_keeps_its_routes_metrics_and_audit_fields(pinned, tmp_path):
    released, today = pinned["server"], surface.server(TODAY, tmp_path)
    assert_none(lost_values(released["routes"], today["routes"]))
    assert_none(lost_values(released["metrics"], today["metrics"]))
    assert_none(lost_fields(released["fields"], today["fields"]))


def test_mcp_keeps_its_tools_prompts_and_resources(pinned, tmp_path):
    released, today = pinned["mcp"], surface.mcp(TODAY, tmp_path)
    assert_none(lost_arguments(released["arguments"], today["arguments"]))
    assert_none(lost_values(released["outputs"], today["outputs"]))
    assert_none(lost_values(released["endings"], today["endings"]))
    assert_none(lost_fields(released["fields"], today["fields"]))
    assert_none(lost_arguments(released["prompts"], today["prompts"]))
    assert set(released["resources"]) <= set(today["resources"])
