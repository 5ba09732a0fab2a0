"""Reports on bundles, as files and as the outputs of a real bundler."""

import json
import subprocess

import pytest

from tests import node_projects
from tests.analyzers.web import samples


def test_a_bundle_without_a_map_that_fits_gets_a_note_with_a_cure(bench):
    text, fitting = samples.code(), json.dumps(samples.source_map())
    files = {"bare.js": text, "lost.js": text + "//# sourceMappingURL=gone.map"}
    project = bench.project(files | {"stale.js": "\n" + text, "stale.js.map": fitting})
    reports = project.json("report", *files, "stale.js", "--by", "packages")["artifacts"]
    notes = {each["path"]: " ".join(each["notes"]) for each in reports}
    assert "Vite's `build.sourcemap`" in notes["bare.js"]
    assert "gone.map, which was not found. --debug-file" in notes["lost.js"]
    assert "stale.js.map describes other code" in notes["stale.js"]
    assert {row["name"] for each in reports for row in each["rows"]} == {"[file]"}


@pytest.mark.heavy
def test_a_builds_bundles_agree_with_esbuilds_own_count_and_compare_by_package(bench):
    bench.env |= node_projects.machine_settings()
    build = (
        "esbuild src/app.js src/style.css --bundle --minify --charset=utf8 --sourcemap=external"
        " --entry-names=[name]-[hash] --outdir=dist --metafile=dist/meta.json"
    )
    tools = {"esbuild": "0.25.12", "ms": "2.1.3"}
    project = bench.project(
        {
            ".gitignore": "dist/\n",
            "package.json": json.dumps({"scripts": {"build": build}, "devDependencies": tools}),
            "src/app.js": 'import "./text.js"; console.log("first");\n',
            "src/text.js": f'console.log("{"é😀" * 200}");\n',
            "src/style.css": "body { color: red }\n",
        }
    )
    subprocess.run(node_projects.LOCK["npm"], cwd=project.path, env=bench.env, check=True)
    first = project.build(expect="miss")["build_id"]
    project.write({"src/app.js": 'import "./text.js"; import ms from "ms"; console.log(ms(1));\n'})
    project.build(expect="miss")
    counted = json.loads((project / "dist/meta.json").read_text())["outputs"]
    subprocess.run(["rm", "-r", project / "dist"], check=True)  # only the cache has the maps now

    reports = project.json("report", "--by", "units")["artifacts"]
    bundles = [each for each in reports if each["path"].endswith((".js", ".css"))]
    assert len(bundles) == 2
    for report in bundles:
        rows = {row["name"]: row["size"] for row in report["rows"]}
        for name, told in counted[report["path"]]["inputs"].items():
            assert rows[name] == pytest.approx(told["bytesInOutput"], abs=30)

    for base in ([], ["--against", first]):
        reports = project.json("report", "--by", "packages", *base)["artifacts"]
        (script,) = (each for each in reports if each["path"].endswith(".js"))
        changes = {row["name"]: row["size_delta"] for row in script["rows"]}
        assert sum(changes.values()) == script["size_delta"]
        assert abs(changes["[own code]"]) < 50 < 1024 < changes["ms"]
        assert script["causes"][0].endswith(" KiB from ms")

    listed = project.json("report", "--sbom")["components"]
    scopes = {each["purl"]: each["scope"] for each in listed if "purl" in each}
    assert (scopes["pkg:npm/ms@2.1.3"], scopes["pkg:npm/esbuild@0.25.12"]) == (
        "required",
        "excluded",
    )
