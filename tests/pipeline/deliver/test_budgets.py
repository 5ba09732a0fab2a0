"""Budgets and comparisons in every measure, and across hashed names."""

import gzip
import random

import pytest

from tests.analyzers import firmware

pytestmark = pytest.mark.heavy

# What a bundler does: the name holds a hash of the content.
BUNDLER = """all:
\tmkdir dist
\tfor f in *.src; do cp $$f dist/$${f%.src}-$$(md5sum < $$f | cut -c1-8).js; done
\tcp logo dist/logo.png
"""
BUFFER = "char buf[%d];\nint main(int n, char **v) { return buf[n]; }\n"


def text(size, seed=0):
    return random.Random(seed).randbytes(size // 2).hex()


def budget(project, lines):
    config = f'[targets.default]\noutputs = ["dist/**"]\n[targets.default.budget]\n{lines}\n'
    project.write({"cachesvc.toml": config})


def committed(bench, files):
    project = bench.project({".gitignore": "dist\n", **files})
    budget(project, "")
    project.commit()
    project.build(expect="miss")
    return project


def compiled(bench, command, files):
    return committed(bench, {"Makefile": f"all:\n\tmkdir dist\n\t{command}\n", **files})


def excess(project, lines):
    budget(project, lines)
    result = project.build()
    assert (result["status"], result["exit_code"]) == ("over_budget", 123), result["summary"]
    return result["summary"].removeprefix("Over budget: ")


def test_a_hashed_bundle_is_followed_through_budgets_summaries_and_comparisons(bench):
    sources = {"index.src": text(1000), "vendor.src": text(9000), "logo": text(500)}
    project = committed(bench, {"Makefile": BUNDLER, **sources})
    (old,) = (path.name for path in (project / "dist").glob("index-*"))
    project.write({"index.src": text(5960)})

    said = excess(project, '"dist/*.js" = { growth = "2%", against = "main" }')

    (new,) = (project / "dist").glob("index-*")
    assert said.startswith(f"dist/{new.name} is +4.8 KiB from main, where 20 B is allowed.")
    assert f"dist/{new.name}: 5.8 KiB, +4.8 KiB" in said and "KiB with gzip (+2." in said
    packed = [len(gzip.compress(text(size).encode(), 6)) for size in (1000, 5960)]
    for base, name in (((), None), (("--against", "main"), f"dist/{old}")):
        artifacts = project.json("report", *base)["artifacts"]
        (changed,) = (each for each in artifacts if each["size_delta"])
        assert (len(artifacts), changed["size_delta"], changed["previous_path"]) == (3, 4960, name)
        assert changed["compressed_delta"] == packed[1] - packed[0]

    total = excess(project, '"dist/*.js" = { total = true, size = 14959 }')
    assert total.startswith("the total of dist/*.js is 1 B over its 14.6 KiB.")
    assert "Cache hit" in total
    total = excess(project, '"dist/*" = { total = true, growth = "40%", against = "main" }')
    assert total.startswith("the total of dist/* is +4.8 KiB from main, where 4.1 KiB")
    limit = len(gzip.compress(text(500).encode(), 6)) - 1
    assert f"1 B over its {limit} B with gzip" in excess(project, f'"dist/*.png".gzip = {limit}')

    budget(project, '"dist/*.js" = { growth = "2%", against = "main" }')
    project.write({"index.src": text(1000), "extra.src": "1"})
    result = project.build(expect="miss")
    assert ", -4.8 KiB" in result["summary"]  # from the last build, though its name is an old one
    (note,) = result["notes"]
    assert note.startswith("Growth was not checked for dist/extra-")


def test_prewarm_and_matrix_gate_growth_in_a_clone_as_ci_has_it(bench):
    command = "cp data dist/app-`cat name`.bin"
    project = compiled(bench, command, {"data": text(3000), "name": "old"})
    budget(project, '"dist/app-*.bin" = { growth = "2%", against = "main" }')
    project.commit()
    project.run("git", "tag", "v1")
    project.write({"data": text(1000)})
    project.commit()
    project.run("git", "update-ref", "refs/remotes/origin/main", "HEAD")
    project.run("git", "branch", "-m", "feature")
    project.write({"data": text(2000), "name": "new"})
    project.commit()

    assert project.cachesvc("prewarm").returncode == 123
    old, new = (b["result"] for b in project.json("prewarm", "--ref=v1", "--ref=feature")["builds"])
    assert old["status"] == "success" and "not on top of origin/main" in old["notes"][0]
    assert new["summary"].startswith("Over budget: dist/app-new.bin is +1000 B from main")
    assert project.json("matrix", "--toolchain=gcc")["cells"][0]["status"] == "over_budget"

    project.run("git", "update-ref", "-d", "refs/remotes/origin/main")  # as in a shallow clone
    result = project.json("prewarm")["builds"][0]["result"]
    assert result["status"] == "success" and "Cannot find the git ref main" in result["notes"][0]


def test_the_ref_is_measured_again_when_the_host_changes(bench):
    (library := bench.path / "sdk" / "library").parent.mkdir()
    library.write_text(text(9000))
    project = bench.project({".gitignore": "dist\n", "data": text(1000)})
    project.write({"Makefile": f"all:\n\tmkdir dist\n\tcat data {library} > dist/app\n"})
    budget(project, '"dist/app" = { growth = 100, against = "main" }')
    project.commit()
    assert project.build("--mount", library.parent)["status"] == "success"

    library.write_text(text(2000))
    project.write({"data": text(5000)})

    assert "is +3.9 KiB from main" in project.build("--mount", library.parent)["summary"]


def test_debug_data_does_not_water_a_percentage_down(bench):
    command = "cc main.c -o app; objcopy --add-section .debug_x=data app dist/app"
    table = "const char t[%d] = {1};\nint main(int n, char **v) { return t[n]; }\n"
    project = compiled(bench, command, {"main.c": table % 100_000, "data": text(2_000_000)})
    project.write({"main.c": table % 150_000})
    said = excess(project, '"dist/app" = { growth = "5%", against = "main" }')
    assert said.startswith("dist/app is +48.8 KiB in memory from main")


def test_firmware_that_grows_inside_its_padding_is_caught(bench):
    command = f"{firmware.COMPILER} {firmware.FLAGS} -Tfw.ld fw.c -o dist/fw.elf"
    project = compiled(bench, command, {"fw.ld": firmware.SCRIPT, "fw.c": firmware.source()})
    project.write({"fw.c": firmware.source(table=96 + 30720)})

    said = excess(project, '"dist/fw.elf" = { growth = "5%", against = "main" }')

    assert said.startswith("dist/fw.elf is +30.0 KiB of flash from main")
    assert said.endswith("of flash (+30.0 KiB).")
    (artifact,) = project.json("report", "--against", "main")["artifacts"]
    assert [artifact[f"{name}_delta"] for name in ("size", "flash", "ram")] == [0, 30720, 0]
    shown = project.cachesvc("report", "--against", "main").stdout
    assert "of flash (+30.0 KiB)" in shown and "no change" not in shown
    flash, ram = artifact["flash_size"], artifact["ram_size"]
    said = excess(project, f'"dist/*" = {{ flash = {flash - 2}, ram = {ram - 1} }}')
    assert "2 B over its 30.2 KiB of flash; dist/fw.elf is 1 B over its 2.0 KiB of RAM" in said
    budget(project, f'"dist/*" = {{ flash = {flash}, ram = {ram} }}')
    project.build(expect="hit")


def test_memory_is_gated_and_what_has_none_is_named(bench):
    command = "cc main.c -o dist/app -Wl,-Map=dist/app.map"
    project = compiled(bench, command, {"main.c": BUFFER % 1000})
    project.write({"main.c": BUFFER % 100_001_000})

    said = excess(project, '"dist/app" = { growth = "1 MB", against = "main" }')

    assert said.startswith("dist/app is +95.4 MiB in memory from main")
    assert said.endswith("dist/app takes 95.4 MiB in memory (+95.4 MiB).")
    assert project.json("report")["artifacts"][0]["memory_delta"] == 100_000_000
    assert "over its 20.0 MiB in memory" in excess(project, '"dist/*".memory = "20 MiB"')
    assert "not checked for dist/app.map" in project.json("show")["notes"][0]
    assert "does not run on debian-9: " in excess(project, '"dist/*".runs_on = "Debian:9"')
    assert "not checked for dist/app.map" in project.json("show")["notes"][0]
    budget(project, '"dist/app".runs_on = "ubuntu-26.04"')
    project.build(expect="hit")
    for line in ('"dist/app".flash = "1 GB"', '"dist/*.map".runs_on = "alpine"'):
        budget(project, line)
        error = project.build()["error"]
        assert error["code"] == "bad_budget" and "that cannot be" in error["message"]


def test_a_comparison_leads_with_what_was_lost(bench):
    command = "cc main.c -o dist/app `cat flags`"
    hardened = "-fPIE -pie -Wl,-z,relro,-z,now"
    project = compiled(bench, command, {"main.c": BUFFER % 1, "flags": hardened})
    newer = "unsigned arc4random(void);\nint main(void) { return arc4random(); }\n"
    has_it = "arc4random" in project.run("sh", "-c", "nm -D `cc -print-file-name=libc.so.6`")
    weak = "-no-pie -Wl,-z,norelro,-z,execstack"
    project.write({"flags": weak, "main.c": newer if has_it else BUFFER % 1})
    project.commit()
    project.build(expect="miss")

    lost, *floor = project.json("report")["artifacts"][0]["warnings"]

    assert lost == "Lost hardening: PIE, NX, full RELRO."
    assert floor == ["Needs a newer system: glibc 2.36 (was 2.34)."] * has_it
    shown = project.cachesvc("report", "--against", "HEAD~").stdout
    assert shown.startswith(f"warning: dist/app: {lost}\n")
    summary = bench.path / "summary.md"
    project.cachesvc("prewarm", "--ref", "HEAD", "--base", "HEAD~", "--summary", summary)
    assert "PIE, NX, full RELRO" in summary.read_text()
