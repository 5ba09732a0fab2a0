import pytest

from cachesvc.mcp.reply import MAX_CHARACTERS, json_size, reply
from cachesvc.mcp.sizes import size_report
from cachesvc.model.findings import ReportAdvice, ReportDependency, ReportRequest, ReportVersion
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
