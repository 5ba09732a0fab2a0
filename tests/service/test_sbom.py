"""`report --sbom`. Every document is held to CycloneDX's schema."""

import hashlib
import io
import json
import os
import random
import subprocess
import zipfile

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from analyzers.archives.declared import declared
from tests import node_projects
from tests.analyzers.archives.packing import pack
from tests.analyzers.garbling import garbled
from tests.toolchains.node import npm_registry
from tests.workbench import SYSTEM_PATH

VALIDATOR = JsonStrictValidator(SchemaVersion.V1_6)


class Sbom:
    def __init__(self, project, *args):
        done = project.cachesvc("report", "--sbom", *args)
        assert done.returncode == 0, done.stderr
        assert VALIDATOR.validate_str(done.stdout) is None
        self.text, self.notes, document = done.stdout, done.stderr, json.loads(done.stdout)
        listed = [document["metadata"]["component"], *document["components"]]
        self.components = {each["bom-ref"]: each for each in listed}
        self.needs = {each["ref"]: each["dependsOn"] for each in document["dependencies"]}
        self.scopes = {each["purl"]: each["scope"] for each in listed if "purl" in each}
        assert len(self.components) == len(listed)
        assert {*self.needs}.union(*self.needs.values()) <= self.components.keys()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def pom(name, version):
    text = f"#Generated\r\ngroupId=org.x\r\nartifactId={name}\r\nversion={version}\r\n"
    return {f"META-INF/maven/org.x/{name}/pom.properties": text}


def test_a_build_lists_its_artifacts_and_the_packages_of_their_libraries(bench):
    project = bench.project(
        {
            "Makefile": "app: ; cc -shared -o libown.so.1 -Wl,-soname,libown.so.1 own.c && "
            "ln -s libown.so.1 libown.so && cc -o app main.c -L. -lown -Wl,-rpath,'$$ORIGIN'\n",
            "own.c": "int own(void) { return 0; }\n",
            "main.c": "int own(void); int main(void) { return own(); }\n",
        }
    )
    project.build(expect="miss")
    sbom = Sbom(project)
    own, libc = sbom.needs["file:app"]
    version = project.run("sh", "-c", "dpkg-query -W -f '${Version}\n' libc6 | head -1")
    assert (own, sbom.components[libc]["version"]) == ("file:libown.so.1", version)
    assert libc.startswith("pkg:deb/") and "/libc6@" in libc and "upstream=glibc" in libc
    digest = hashlib.sha256((project / "app").read_bytes()).hexdigest()
    assert sbom.components["file:app"]["hashes"] == [{"alg": "SHA-256", "content": digest}]
    project.build(expect="hit")
    assert (Sbom(project).text, sbom.notes) == (sbom.text, "")
    assert "--sbom and --by" in project.cachesvc("report", "--sbom", "--by", "units").stderr


def test_a_jar_lists_what_it_is_holds_and_needs(bench):
    inner = zipped(pom("inner", "2.0") | {"lib/deep-3.1.jar": zipped({"A.class": ""})})
    needs = "".join(
        f"<dependency><groupId>org.x</groupId><artifactId>{name}</artifactId>{more}</dependency>"
        for name, more in [
            ("inner", ""),
            ("outside", "<version>${v}</version>"),
            ("tester", "<scope>test</scope>"),
        ]
    )
    xml = (
        '<project xmlns="http://maven.apache.org/POM/4.0.0"><properties><v>5</v></properties>'
        f"<dependencies>{needs}</dependencies></project>"
    )
    held = {"lib/inner-2.0.jar": inner, "lib/cut.jar": inner[:99]}
    files = pom("app", "1.0") | pom("shaded", "4") | {"META-INF/maven/org.x/app/pom.xml": xml}
    sbom = Sbom(bench.project({"app-1.0.jar": zipped(files | held)}), "app-1.0.jar")
    names = ("app@1.0", "inner@2.0", "shaded@4", "outside@5")
    assert sbom.scopes == {f"pkg:maven/org.x/{name}": "required" for name in names}
    held_at = "file:app-1.0.jar/lib/inner-2.0.jar"
    (hashed,) = sbom.components[held_at]["hashes"]
    assert hashed["content"] == hashlib.sha256(inner).hexdigest()
    (deep,) = (sbom.components[ref] for ref in sbom.needs[held_at])
    assert (deep["name"], deep["version"]) == ("deep", "3.1")
    assert "app-1.0.jar/lib/cut.jar holds and needs is not listed" in sbom.notes


def test_a_garbled_jar_is_read_or_refused_with_a_reason(tmp_path):
    others = {"META-INF/maven/org.x/a/pom.xml": "<project/>", "a.dist-info/METADATA": "Name: a\n"}
    original, path, outcomes = zipped(pom("a", "1") | others), tmp_path / "a.jar", set()
    for seed in range(500):
        path.write_bytes(garbled(original, [(0, len(original))], random.Random(seed)))
        try:
            outcomes.add(declared(str(path), "a.jar").name)
        except OSError:
            outcomes.add("refused")
    assert outcomes >= {"org.x/a", "refused"}


def test_a_wheel_lists_what_it_is_and_needs(bench):
    metadata = (
        "Name: My_App\nVersion: 1.0+x\nLicense-Expression: MIT\nRequires-Dist: a (>=1)\n"
        "Requires-Dist: b[c]==2.0\nRequires-Dist: d; extra == 'more'\n\nRequires-Dist: prose\n"
    )
    name = "my_app-1.0-py3-none-any.whl"
    vendored = {"my_app/_vendor/a-0.5.dist-info/METADATA": "Name: a\nVersion: 0.5\n"}
    wheel = zipped({"my_app-1.0.dist-info/METADATA": metadata} | vendored)
    sbom = Sbom(bench.project({name: wheel}), name)
    required = dict.fromkeys(("my-app@1.0%2Bx", "a", "a@0.5", "b@2.0"), "required")
    assert sbom.scopes == {f"pkg:pypi/{k}": v for k, v in (required | {"d": "optional"}).items()}
    assert sbom.components[f"file:{name}"]["licenses"] == [{"expression": "MIT"}]


def test_a_tarball_of_npm_lists_what_it_is_and_needs(bench):
    needs = {"dependencies": {"a": "^1", "b": "npm:@s/c@2.0.0"}, "peerDependencies": {"d": "*"}}
    manifest = json.dumps({"name": "@s/app", "version": "1.0.0", **needs}).encode()
    project = bench.project({"a.txt": ""})
    pack(project / "a.tgz", {"package/package.json": manifest})
    pack(project / "b.tgz", {"package/package.json": manifest[:-1]})
    sbom = Sbom(project, "a.tgz", "b.tgz")
    scopes = dict.fromkeys(("%40s/app@1.0.0", "a", "%40s/c@2.0.0"), "required") | {"d": "optional"}
    assert sbom.scopes == {f"pkg:npm/{name}": scope for name, scope in scopes.items()}
    assert "What b.tgz holds and needs is not listed: Expecting" in sbom.notes


@pytest.mark.heavy
def test_a_go_program_lists_the_modules_that_are_linked_in(bench):
    project = bench.project(
        {
            "go.mod": "module x.org/app\ngo 1.18\nrequire x.org/Used v1.2.3\n"
            "require x.org/t v1.0.0\n",
            "vendor/modules.txt": "# x.org/Used v1.2.3\n## explicit\nx.org/Used\n"
            "# x.org/t v1.0.0\n## explicit\n",
            "vendor/x.org/Used/used.go": "package used\nconst One = 1\n",
            "main.go": 'package main\nimport "x.org/Used"\nfunc main() { println(used.One) }\n',
        }
    )
    project.build(expect="miss")
    sbom, version = Sbom(project), project.run("go", "env", "GOVERSION").removeprefix("go")
    assert sbom.scopes == {
        "pkg:golang/x.org/app": "required",
        "pkg:golang/x.org/Used@v1.2.3": "required",
        "pkg:golang/x.org/t@v1.0.0": "excluded",
        f"pkg:golang/stdlib@{version}": "required",
    }


@pytest.fixture(scope="module")
def managers(tmp_path_factory):
    return node_projects.install(tmp_path_factory.mktemp("tools"), "pnpm@10.18.0", "yarn@1.22.22")


@pytest.mark.heavy
@pytest.mark.parametrize("manager", ["pnpm", "yarn"])  # test_bundles.py has npm
def test_a_build_lists_the_packages_of_the_lockfile_that_it_had(bench, managers, manager):
    manifest = {
        "scripts": {"build": "echo made > out.txt"},
        "dependencies": {"leaf": "1.0.0"},
        "devDependencies": {"alias": "npm:leaf@2.0.0"},
    }
    project = bench.project({"package.json": json.dumps(manifest), ".gitignore": "out.txt\n"})
    with npm_registry.serving() as server:
        bench.env["PATH"] = f"{managers}:{SYSTEM_PATH}"
        (bench.path / "home/.npmrc").write_text(
            f"registry=http://{server.address}/\nalways-auth=true\nupdate-notifier=false\n"
            f"//{server.address}/:_authToken={npm_registry.TOKEN}\n"
        )
        subprocess.run(node_projects.LOCK[manager], cwd=project.path, env=bench.env, check=True)
        project.commit()
        project.build(expect="miss")
        tarball = server.pages["/leaf/-/leaf-1.0.0.tgz"]
    for name in os.listdir(project.path):
        if "lock" in name:
            (project / name).write_text("changed since")
    assert project.cachesvc("gc").returncode == 0
    sbom = Sbom(project)
    assert sbom.scopes == {"pkg:npm/leaf@1.0.0": "required", "pkg:npm/leaf@2.0.0": "excluded"}
    hashed = {"alg": "SHA-512", "content": hashlib.sha512(tarball).hexdigest()}
    assert hashed in sbom.components["pkg:npm/leaf@1.0.0"]["hashes"]
    assert server.address not in sbom.text
