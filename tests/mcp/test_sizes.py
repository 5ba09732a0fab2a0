import pytest

from cachesvc.mcp.reply import MAX_CHARACTERS, json_size, reply
from cachesvc.mcp.sizes import size_report
from cachesvc.model.findings import (
    ReportAdvice,
    ReportDependency,
    ReportRequest,
    ReportRunsOn,
    ReportVersion,
    ReportWhy,
)
from cachesvc.model.result import Build, Result
from tests.cli.reports import report

ADVICE = tuple(ReportAdvice(f"a{n}", 99 - n, "exact", f"{'Add a flag. ' * 30}") for n in range(9))
LIBRARIES = (
    *(ReportDependency(f"lib{n}.so", "needed", f"/usr/lib/lib{n}.so") for n in range(200)),
    ReportDependency("libgone.so", "needed", None, "missing", "lib7.so"),
)
MODULES = tuple(ReportVersion(f"example.org/m{n}", "v1.0.0") for n in range(200))


def crowded(request):
    rows = [(f"{n}{'x' * 900}", 10, 1) for n in range(request.limit)]
    rows.append(("[others]", 5000 - 10 * request.limit, 0))
    lists = {"advice": ADVICE, "dependencies": LIBRARIES, "modules": MODULES}
    return [report(rows, f"app{n}", **lists) for n in range(request.most_artifacts)]


@pytest.mark.parametrize("limit", [1, 10, 100])
def test_a_crowded_reply_keeps_whole_advice_and_the_missing_library(limit):
    build = Build("abc", 0, "", "/", "make", None, None, Result("success", "", artifact_count=50))
    answer = reply(size_report(crowded, build, ReportRequest("/", limit=limit)))
    data = answer.structured_content
    assert max(json_size(data), len(answer.content[0].text)) <= MAX_CHARACTERS
    first = data["artifacts"][0]
    assert [each["how"] for each in first["advice"][:4]] == [each.how for each in ADVICE[:4]]
    assert [first["dependencies"][n]["name"] for n in (0, -1)] == ["lib0.so", "libgone.so"]
    assert sum(row["size"] for row in first["rows"]) == 5000
    assert len(first["rows"]) > min(limit, 5)
    notes = " ".join(data["notes"])
    assert "app1, app2" in notes
    assert f"{len(LIBRARIES) - len(first['dependencies'])} of `dependencies`" in notes


def test_a_crowded_reply_keeps_the_verdict_and_both_ends_of_a_chain():
    names = tuple(f"{n}{'y' * 900}" for n in range(60))
    found = {
        "why": (ReportWhy("z" * 900, 7, names, "z" * 900, 1, names, names),),
        "runs_on": ReportRunsOn("rhel-8", False, names, names),
        "warnings": names,
        "causes": names,
        "notes": names,
    }

    def reports(request):
        return [each._replace(**found) for each in crowded(request)]

    build = Build("abc", 0, "", "/", "make", None, None, Result("success", "", artifact_count=50))
    answer = reply(size_report(reports, build, ReportRequest("/", limit=10)))
    data = answer.structured_content
    assert max(json_size(data), len(answer.content[0].text)) <= MAX_CHARACTERS
    first = data["artifacts"][0]
    chain = first["why"][0]["chain"]
    assert (chain[0][:2], chain[5], chain[-1][:3]) == ("0y", "[50 more]", "59y")
    assert (first["runs_on"]["ok"], first["runs_on"]["reasons"][-1]) == (False, "And 57 more.")
    assert first["warnings"][0].startswith("0y")
    assert sum(row["size"] for row in first["rows"]) == 5000


def test_an_agent_asks_why_filters_and_gets_a_verdict(agent, new_project):
    source = """
        const char table[40000] = {1};
        int pick(int n) { return table[n]; }
        int main(int n, char **words) { return pick(n); }
    """
    project = new_project({"main.c": source, "Makefile": "app: main.c\n\tcc -o app main.c\n"})
    asked = {"build_id": project.build(expect="miss")["build_id"], "by": "symbols"}
    answer = agent.call("size_report", **asked, why="table", filter="pick", runs_on="Alpine")
    (found,) = answer["artifacts"]
    assert found["why"][0]["chain"][-2:] == ["pick", "table"]
    assert 40000 <= found["why"][0]["retained"] < 41000
    assert [row["name"] for row in found["rows"] if row["name"][0] != "["] == ["pick"]
    assert found["runs_on"]["ok"] is False
    outside = agent.call("size_report", **asked, runs_on="/")
    assert (outside["error"]["code"], outside["error"]["field"]) == ("outside_root", "runs_on")
