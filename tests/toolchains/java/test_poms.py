"""A POM or a settings.xml means the same however it is saved, and a broken one is named."""

import codecs
import posixpath
from xml.etree import ElementTree

import pytest

import toolchains
from toolchains import ToolchainError

POM = """<?xml version="1.0"?>
<project
    child.project.url.inherit.append.path="false">
  <name>Søren's app</name>
  <packaging>bundle</packaging>
  <modules><module>app</module></modules>
  <repositories>
    <repository><id>private</id><url>http://127.0.0.1/own</url></repository>
  </repositories>
  <profiles><profile><pluginRepositories/></profile></profiles>
  <version>7</version>
</project>
"""
NAMESPACE = 'xmlns="http://maven.apache.org/POM/4.0.0"'
PLAIN = "<project><packaging>jar</packaging></project>"
BROKEN = "<project>\n<name>a</project>"
MAVEN = toolchains.detect(["pom.xml"], lambda _: True)


def declared(encoding):
    return POM.replace("?>", f' encoding="{encoding}"?>')


SPELLINGS = {
    "utf-8": POM,
    "bom": codecs.BOM_UTF8 + POM.encode(),
    "utf-16-le": codecs.BOM_UTF16_LE + declared("UTF-16").encode("utf-16-le"),
    "utf-16-be": codecs.BOM_UTF16_BE + declared("UTF-16").encode("utf-16-be"),
    "utf-16 with no bom": declared("UTF-16BE").encode("utf-16-be"),
    "windows-1252": declared("windows-1252").encode("cp1252"),
    "gb18030": declared("GB18030").encode("gb18030"),
    "crlf": POM.replace("\n", "\r\n"),
    "comments": POM.replace("<packaging>", "<!-- <packaging>jar</packaging> --><packaging>")
    .replace("app</module>", "app<!-- the program --></module>")
    .replace("<repository>", "<!-- </repositories> --><repository>"),
    "cdata": POM.replace("bundle", "<![CDATA[bundle]]>")
    .replace(">app<", "><![CDATA[app]]><")
    .replace("<id>", "<name><![CDATA[</repositories> <!--]]></name><id>"),
    "namespace": POM.replace("<project", f"<project {NAMESPACE}"),
    "prefix": POM.replace("repositories>", "m:repositories>").replace(
        "<project", f"<project {NAMESPACE.replace('=', ':m=')}"
    ),
    "spaces": POM.replace("bundle<", " bundle <").replace(">app</module>", "> ./app/ </module >"),
    "html entity": POM.replace("ø", "&oslash;"),
    "declared entity": POM.replace("ø", "&oslash;").replace(
        "?>", '?><!DOCTYPE project [<!ENTITY oslash "&#248;">]>'
    ),
}


def sources_of(files):
    data = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
    return toolchains.Sources(
        names=lambda top: [posixpath.basename(p) for p in data if posixpath.dirname(p) == top],
        read=lambda path: data.get(path, b""),
        shallow=lambda _names, _depth: [],
        named=lambda name, _top: [path for path in data if posixpath.basename(path) == name],
        files=lambda _top: list(data),
    )


def fetch_of(files, directory=""):
    (fetch,) = toolchains.uses(MAVEN.steps, directory, {}, sources_of(files))["java"].fetches
    return fetch


def as_fetched(files, path="pom.xml"):
    return fetch_of(files).made_up(sources_of(files))[path].decode()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_pom_means_the_same(spelling):
    files = {"pom.xml": SPELLINGS[spelling], "app/pom.xml": PLAIN, "pp/pom.xml": PLAIN}
    assert fetch_of(files).runs_project_code
    assert toolchains.is_fragment("app", MAVEN, sources_of(files))
    assert not toolchains.is_fragment("pp", MAVEN, sources_of(files))

    text = as_fetched(files)
    assert "epositor" not in text
    assert ElementTree.fromstring(text).findtext("{*}name") == "Søren's app"
    assert text.split("\n")[10].strip() == "<version>7</version>"


@pytest.mark.parametrize(
    ("content", "runs_code"),
    [
        ("<!-- <packaging>bundle</packaging> ${os.detected.name} -->", False),
        ("<description><![CDATA[<packaging>bundle</packaging>]]></description>", False),
        ("<build><configuration><packaging>zip</packaging></configuration></build>", False),
        ("<packaging>${kind}</packaging>", False),
        ("<properties><arch>${os.detected.arch}</arch></properties>", True),
    ],
)
def test_only_what_maven_reads_calls_for_an_extension(content, runs_code):
    assert fetch_of({"pom.xml": f"<project>{content}</project>"}).runs_project_code == runs_code


def test_text_that_looks_like_a_repository_stays():
    content = "<repositories.url>a &amp; b</repositories.url><b><![CDATA[<repositories>]]></b>"
    pom = ElementTree.fromstring(as_fetched({"pom.xml": f"<project>{content}</project>"}))
    assert [each.text for each in pom] == ["a & b", "<repositories>"]


@pytest.mark.parametrize(
    ("pom", "said"),
    [
        (BROKEN, "mismatched tag: line 2"),
        (POM[:-20], "line 11"),
        (POM.encode("latin-1"), "line 4"),
        (declared("no-such-encoding"), "the encoding that it declares"),
        (declared("Shift_JIS").encode() + b"\xff", "the encoding that it declares"),
        ("<project>&unheard;</project>", "undefined entity: line 1"),
        ('<!DOCTYPE p [<!ENTITY a "aa">]><project>&a;</project>', "only one character"),
        ('<!DOCTYPE p [<!ENTITY a SYSTEM "a.xml">]><project>&a;</project>', "only one character"),
    ],
)
def test_a_malformed_pom_is_refused_with_its_fault(bench, pom, said):
    error = bench.project({"pom.xml": pom}).build()["error"]
    assert error["code"] == "bad_manifest"
    assert error["message"].startswith("pom.xml is not valid XML")
    assert said in error["message"]


def test_a_malformed_module_or_parent_is_named():
    with pytest.raises(ToolchainError, match=r"^app/pom\.xml is not valid XML"):
        fetch_of({"pom.xml": POM, "app/pom.xml": BROKEN})
    with pytest.raises(ToolchainError, match=r"^pom\.xml is not valid XML"):
        fetch_of({"pom.xml": BROKEN, "app/pom.xml": "<project><parent/></project>"}, "app")


def test_a_malformed_pom_that_is_not_built_stops_nothing_and_reaches_no_fetch():
    files = {"pom.xml": PLAIN, "src/test/pom.xml": POM[:-20]}
    assert as_fetched(files, "src/test/pom.xml") == ""
    siblings = {
        "pom.xml": POM,
        "app/pom.xml": BROKEN,
        "lib/pom.xml": "<project><parent/></project>",
    }
    assert "lib/pom.xml" in fetch_of(siblings, "lib").files


def settings_as_fetched(home, data):
    (home / ".m2").mkdir()
    (home / ".m2/settings.xml").write_bytes(data)
    return fetch_of({"pom.xml": PLAIN}).user_files(str(home))[".m2/settings.xml"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_get_their_variables_and_lose_their_comments(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("SECRET", "a<&b")
    text = "<settings><!-- old --><a>${env.SECRET}</a><b><![CDATA[<!--${env.SECRET}-->]]></b>"
    data = settings_as_fetched(tmp_path, f"{text}</settings>".encode(encoding))
    assert [each.text for each in ElementTree.fromstring(data)] == ["a<&b", "<!--a<&b-->"]
    assert b"old" not in data


def test_malformed_settings_are_named_but_not_quoted(tmp_path):
    with pytest.raises(ToolchainError, match=r"settings\.xml is not valid XML") as caught:
        settings_as_fetched(tmp_path, b"<settings><password>a&secret;</password></settings>")
    assert caught.value.code == "bad_settings"
    assert "secret" not in str(caught.value)
