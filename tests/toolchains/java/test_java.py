"""Maven and Gradle, with Debian's Maven repository behind a password as their registry."""

import json
import socket
import zipfile

import pytest

import toolchains
from tests.toolchains.java import projects as java
from tests.toolchains.java.projects import APP, SOURCE, TOKEN, dependency, pom
from tests.workbench import Project

BROKEN = APP.replace('"one"', "nothing")
OLD = "src/main/java/Old.java"


@pytest.fixture
def server():
    with java.registry() as server:
        yield server


def configure(bench, files):
    Project(bench, bench.path / "home").write(files)


def run_jar(project, jar):
    lang = next((java.DEBIAN / java.LANG / java.newest(java.LANG)).glob("*.jar"))
    return project.run("java", "-cp", f"{jar}:{lang}", "App")


def classes(jar):
    with zipfile.ZipFile(jar) as archive:
        return [name for name in archive.namelist() if name.endswith(".class")]


def paths(result):
    return sorted(each["path"] for each in result["artifacts"])


def places(result):
    return [(each["file"], each["line"], each["column"]) for each in result["errors"]]


def assert_no_settings_kept(bench, server, result):
    texts = {path: path.read_bytes() for path in bench.store.rglob("*") if path.is_file()}
    texts["result"] = json.dumps(result).encode()
    for secret in (TOKEN, server.url):
        assert not [path for path, data in texts.items() if secret.encode() in data]


def follows_every_edit(project, server, jar, leftover):
    project.commit()
    first = project.build(expect="miss")
    assert paths(first) == [jar]
    assert run_jar(project, jar) == "eno"
    assert_no_settings_kept(project.bench, server, first)
    server.requests.clear()

    project.git("worktree", "add", "-q", "../second")
    second = Project(project.bench, project.bench.path / "second")
    second.build(expect="hit")
    assert run_jar(second, jar) == "eno"

    with zipfile.ZipFile(project / jar) as archive:  # as a native build would leave it
        project.write({f"{leftover}/Old.class": archive.read("Old.class")})
    project.build(expect="hit")
    (project / OLD).unlink()
    project.write({SOURCE: APP.replace("one", "two")})
    project.build(expect="miss")
    assert run_jar(project, jar) == "owt"
    assert classes(project / jar) == ["App.class"]

    project.write({SOURCE: BROKEN})
    assert places(project.build()) == [(SOURCE, 5, 48)]
    assert not server.requests


@pytest.mark.heavy
def test_maven_follows_every_edit(bench, server):
    bench.env["SECRET"] = TOKEN
    configure(bench, {".m2/settings.xml": java.maven_settings(server.url, "${env.SECRET}")})
    project = bench.project({"pom.xml": pom(), SOURCE: APP, OLD: "class Old {}"})
    follows_every_edit(project, server, "target/app-1.jar", "target/classes")


@pytest.mark.heavy
def test_gradle_follows_every_edit_once_it_may_fetch(bench, server):
    bench.env["PATH"] = f"{java.gradle_folder()}:{bench.env['PATH']}"
    configure(bench, {".gradle/init.d/mirror.gradle": java.gradle_mirror(server.url)})
    project = bench.project(java.gradle_project() | {OLD: "class Old {}"})
    refusal = project.build("--", "./gradlew", "assemble")["error"]
    assert refusal["code"] == "fetch_not_allowed"
    assert not server.requests
    bench.config.write_text('fetch_runs_code = ["gradle"]')
    follows_every_edit(project, server, "build/libs/app.jar", "build/classes/java/main")


@pytest.mark.heavy
def test_make_builds_c_and_tested_maven_modules(bench, server):
    configure(bench, {".m2/settings.xml": java.maven_settings(server.url)})
    modules = (
        "<packaging>pom</packaging><modules><module>lib</module><module>app</module></modules>"
    )
    needed = dependency("demo", "lib", "1") + dependency("junit", "junit", "4.x", "test")
    project = bench.project(
        {
            "Makefile": "all: tool\n\tcd java && mvn clean install\n",
            "tool.c": "int main(void) { return 0; }\n",
            "java/pom.xml": pom("top", "", modules),
            "java/lib/pom.xml": pom("lib", ""),
            "java/lib/src/main/java/Lib.java": "public class Lib { static int value = 7; }",
            "java/app/pom.xml": pom("app", needed),
            "java/app/src/main/java/App.java": "public class App extends Lib {}",
            "java/app/src/test/java/AppTest.java": "public class AppTest { @org.junit.Test "
            "public void seven() { org.junit.Assert.assertEquals(7, App.value); } }",
        }
    )
    project.build(expect="miss")
    assert classes(project / "java/app/target/app-1.jar") == ["App.class"]
    assert "Failures: 0" in (project / "java/app/target/surefire-reports/AppTest.txt").read_text()
    project.run("./tool")
    project.build(expect="hit")


@pytest.mark.heavy
def test_the_maven_fetch_loads_no_extension_and_asks_no_repository_of_the_project(bench):
    mirror = bench.path / "mirror"
    mirror.mkdir()
    for each in java.DEBIAN.iterdir():
        (mirror / each.name).symlink_to(each)
    with java.registry(mirror) as server, java.registry() as foreign:
        extension = Project(bench, mirror / "mark/mark/1")
        extension.write(
            {
                "mark-1.pom": "<project><modelVersion>4.0.0</modelVersion><groupId>mark</groupId>"
                "<artifactId>mark</artifactId><version>1</version></project>",
                "META-INF/sisu/javax.inject.Named": "Mark\n",
                "Mark.java": "@javax.inject.Named public class Mark extends "
                "org.apache.maven.AbstractMavenLifecycleParticipant {static {System.exit(9);}}",
            }
        )
        extension.run(
            "javac", "-proc:none", "--release", "8", "-cp", "/usr/share/maven/lib/*", "Mark.java"
        )
        extension.run("jar", "cf", "mark-1.jar", "Mark.class", "META-INF")
        configure(bench, {".m2/settings.xml": java.maven_settings(server.url)})
        own = f"<repository><id>private</id><url>{foreign.url}</url></repository>"
        named = "<groupId>mark</groupId><artifactId>mark</artifactId><version>1</version>"
        text = pom(
            more=f"<repositories>{own}</repositories>",
            build=f"<extensions><extension>{named}</extension></extensions>",
        )
        result = bench.project({"pom.xml": text}).build()
    assert result["exit_code"] == 9, result["summary"]  # the build's, so the fetch succeeded
    assert not foreign.requests


@pytest.mark.heavy
def test_maven_without_network_gives_the_cure(bench):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        configure(bench, {".m2/settings.xml": java.maven_settings(url)})
        error = bench.project({"pom.xml": pom()}).build()["error"]
    assert error["code"] == "fetch_failed"
    assert "settings.xml" in error["hint"]
    assert url not in error["message"]


@pytest.mark.heavy
def test_maven_needs_consent_to_load_core_extensions(bench):
    project = bench.project({"pom.xml": "<project/>", ".mvn/extensions.xml": "<extensions/>"})
    assert 'fetch_runs_code = ["maven"]' in project.build()["error"]["hint"]


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (
            "A.java:3: warning: [rawtypes] found raw type: List\n  List x;\n  ^\n",
            ("warning", "A.java", 3, 3, "rawtypes"),
        ),
        (
            "[WARNING] /w/a/A.java:[4,9] [unchecked] call\r\n",
            ("warning", "a/A.java", 4, 9, "unchecked"),
        ),
        ("e: file:///w/A.kt:2:5 Unresolved reference 'x'.\n", ("error", "A.kt", 2, 5, None)),
        (
            "* Where:\nBuild file '/w/build.gradle' line: 7\n\n* What went wrong:\nNo such thing\n",
            ("error", "build.gradle", 7, None, None),
        ),
    ],
)
def test_each_tool_s_messages_are_read_once(log, expected):
    found = toolchains.parse_log(log, workspace="/w", directory="", exists=lambda _: True)
    assert [each[:5] for each in found] == [expected]
