"""Made-up reports for the tests of their three forms."""

from cachesvc.model.findings import (
    ArtifactReport,
    ReportAdvice,
    ReportDependency,
    ReportFact,
    ReportRequirement,
    ReportRow,
    ReportRunsOn,
    ReportVersion,
    ReportWhy,
)

LIKE_MARKUP = (
    "</script><img src=x onerror=alert(1)>",
    "<!-- <script> $data &amp;",
    "[bold red]a[/] [link](x.md) :smile:",
    "operator|| *a* \\| `b`` @someone #1 www.example.org",
    "`",
    "__proto__",
    "a\x1b[2J\nb\u202e\udcff",
)


def report(rows, path="app", **fields):
    """`rows` holds a name, a size and a change for each."""
    rows = tuple(ReportRow(name, size, size, delta) for name, size, delta in rows)
    size = sum(row.size for row in rows)
    deltas = [row.size_delta for row in rows if row.size_delta is not None]
    made = ArtifactReport(
        path, "elf", "pie", "x86_64", size, sum(deltas) if deltas else None, size, None, (), rows
    )
    return made._replace(**{"by": "symbols", **fields})


def named(text):
    """With `text` in every place that a user's text can reach."""
    return report(
        [(text, 5000, 100), ("other", 10, -5)],
        text,
        against=text,
        damaged=text,
        dependencies=(ReportDependency(text, "needed", text),),
        dependencies_gained=(text,),
        dependencies_lost=(text,),
        requires=(ReportRequirement(text, "1"),),
        modules=(ReportVersion(text, "1"),),
        advice=(ReportAdvice("strip", 10, "exact", text),),
        why=(ReportWhy(text, 10, (text,), origins=(text,), notes=(text,)),),
        causes=(text,),
        runs_on=ReportRunsOn(text, False, (text,)),
        metadata=(ReportFact("signed_by", text),),
        warnings=(text,),
        notes=(text,),
    )


FULL = report(
    [
        ("std::vector<a::b>::push_back(a::b const&)", 6000, 2000),
        ("void std::vector<a::b>::swap<c::d>()", 3000, 0),
        ("std::terminate()", 1000, 0),
        ("main", 2288, 0),
        ("gone", 0, -976),
    ],
    against="v1",
    compressed_size=3072,
    dependencies=(
        ReportDependency("liba.so", "needed", "/lib/liba.so", unused=True),
        ReportDependency("libb.so", "delay_import", None, "missing"),
        ReportDependency("libdeep.so", "needed", "/lib/libdeep.so", needed_by="liba.so"),
    ),
    dependencies_gained=("libb.so",),
    dependencies_lost=("libold.so",),
    requires=(ReportRequirement("glibc", "2.34"),),
    modules=(ReportVersion("example.org/m", "v1.2.3"),),
    hardening=("pie", "nx"),
    advice=(
        ReportAdvice("strip", 2048, "exact", "Run strip app."),
        ReportAdvice("lto", -16, "measured", "Add -flto."),
    ),
)

WORRYING = FULL._replace(
    warnings=("Missing library: libb.so.",),
    causes=("+1.0 KiB from libstdc++, through `label` in util.cc",),
    why=(
        ReportWhy(
            "locale", 6144, ("main", "label(int)", "locale()"), "", 9, ("main.cc", "util.cc")
        ),
    ),
    runs_on=ReportRunsOn("old", False, ("Needs `f`.",)),
    flash_size=31 << 10,
    flash_delta=30 << 10,
    ram_size=100,
    ram_delta=0,
    compressed_delta=-10,
)
