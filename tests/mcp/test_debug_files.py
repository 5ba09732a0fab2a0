import pytest

from tests.analyzers.debug import pairs


@pytest.mark.heavy
def test_an_agent_gets_no_names_from_an_ignored_file_or_one_outside(agent, new_project, tmp_path):
    program, debug = pairs.elf(tmp_path)
    files = {"Makefile": "app: prebuilt\n\tcp prebuilt app\n", "prebuilt": program.read_bytes()}
    project = new_project(files | {".gitignore": "*.sym\n"})
    build_id = project.build("-o", "app", expect="miss")["build_id"]

    def names():
        (report,) = agent.call("size_report", build_id=build_id, by="symbols")["artifacts"]
        return {row["name"] for row in report["rows"]}

    (project / debug.name).symlink_to(debug)
    assert "big" not in names()
    (project / debug.name).unlink()
    project.write({debug.name: debug.read_bytes()})
    assert "big" not in names()
    project.write({f".debug/{debug.name}": debug.read_bytes(), ".gitignore": "/*.sym\n"})
    assert "big" in names()  # the ignored one, which comes first, does not stand in its way
