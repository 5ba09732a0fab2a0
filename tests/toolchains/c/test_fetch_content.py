"""CMake's FetchContent, with real servers on the loopback address."""

import base64
import json
import os
import sys

import pytest

import toolchains
from tests.server.site import Site
from tests.toolchains import mirrors
from tests.toolchains.c.upstream import serving
from tests.workbench import SYSTEM_PATH
from toolchains.c.downloads import fetch_for

CONDA = f"{sys.prefix}/conda/bin"
VERSION = "cmake_minimum_required(VERSION 3.16...4.0)\n"
TOP = VERSION + "project(app NONE)\ninclude(FetchContent)\n"
REPORT = 'file(WRITE ${CMAKE_BINARY_DIR}/out.txt "$CACHE{GOT}")\n'
TOKEN = "planted-n3trc-t0ken"


@pytest.fixture
def upstream(bench):
    with serving(bench) as upstream:
        yield upstream


@pytest.fixture(params=["system", "conda"])
def each_cmake(request, bench):
    if request.param == "conda":
        if not os.path.exists(f"{CONDA}/cmake"):
            pytest.skip("no CMake from conda-forge")
        (bench.path / "bin").mkdir()
        (bench.path / "bin/cmake").symlink_to(f"{CONDA}/cmake")
        bench.env["PATH"] = f"{bench.path}/bin:{SYSTEM_PATH}"


def library(word, more=""):
    return {"CMakeLists.txt": f'set(GOT "$CACHE{{GOT}}{word} " CACHE INTERNAL "")\n{more}'}


def wants(name, arguments):
    return f"FetchContent_Declare({name} {arguments})\nFetchContent_MakeAvailable({name})\n"


def app(text):
    return {"CMakeLists.txt": TOP + text + REPORT}


def got(project, *args, expect="miss"):
    project.build(*args, expect=expect)
    return (project / "build/out.txt").read_text().split()


@pytest.mark.heavy
def test_archives_and_clones_are_fetched_with_what_they_declare(bench, upstream, each_cmake):
    url, digest = upstream.archive("leaf", library("leaf") | {"leaf.h": "#define LEAF 7\n"})
    leaf = wants("leaf", f"URL {upstream.http}/gone.tgz {url} URL_HASH SHA256={digest}")
    upstream.repository("inner", library("submodule"))
    middle = upstream.repository("middle", library("unpatched", f"add_subdirectory(inner)\n{leaf}"))
    middle.git("submodule", "add", f"{upstream.git}/inner")
    middle.commit()
    middle.git("tag", "V1_0")
    middle.write(library("later"))
    middle.commit()
    patch = "PATCH_COMMAND sed -i s/unpatched/patched/ CMakeLists.txt COMMAND git describe --tags"
    lists = (
        f"{VERSION}project(app C)\nset(CMAKE_MODULE_PATH ${{CMAKE_SOURCE_DIR}}/cmake)\n"
        "set(TAG V1_0)\ninclude(Wanted)\nadd_executable(app main.c)\n"
        f"target_include_directories(app PRIVATE ${{CMAKE_BINARY_DIR}}/_deps/leaf-src)\n{REPORT}"
    )
    main = '#include <stdio.h>\n#include "leaf.h"\nint main(void) { printf("%d", LEAF); }\n'
    wanted = wants("middle", f"GIT_REPOSITORY {middle.url} GIT_TAG ${{TAG}} GIT_SHALLOW ON {patch}")
    files = {"CMakeLists.txt": lists, "cmake/Wanted.cmake": f"include(FetchContent)\n{wanted}"}
    project = bench.project(files | {"main.c": main})
    assert got(project) == ["patched", "submodule", "leaf"]
    assert project.run(project / "build/app") == "7"
    upstream.asked.clear()
    paths = [each["path"] for each in project.build(expect="hit")["artifacts"]]
    assert sorted(paths) == ["build/app", "build/compile_commands.json", "build/out.txt"]
    for edit in ({"main.c": main.replace("LEAF)", "LEAF + 1)")}, {"CMakeLists.txt": lists + "\n"}):
        project.write(edit)
        assert project.build(expect="miss")["cache"]["reason"] == "input_changed"
        assert project.run(project / "build/app") == "8"
    assert upstream.asked == []


@pytest.mark.heavy
def test_every_way_to_populate_is_fetched(bench, upstream, each_cmake):
    early, _ = upstream.archive("early", library("early"))
    (upstream.folder / "plain.cmake").write_text(library("plain")["CMakeLists.txt"])
    pinned = upstream.repository("pinned", {"sub/CMakeLists.txt": library("pin")["CMakeLists.txt"]})
    commit = pinned.git("rev-parse", "HEAD")
    pinned.write({"sub/CMakeLists.txt": "wrong("})
    pinned.commit()
    lists = (
        f"{VERSION}include(FetchContent)\n{wants('early', f'URL {early}')}project(app NONE)\n"
        f"FetchContent_Populate(plain URL {upstream.http}/plain.cmake DOWNLOAD_NO_EXTRACT ON)\n"
        "include(${plain_SOURCE_DIR}/plain.cmake)\n"
        + wants(
            "pin",
            f'GIT_REPOSITORY {pinned.url} GIT_TAG {commit} GIT_SUBMODULES "" SOURCE_SUBDIR sub',
        )
        + 'set(GOT "$CACHE{GOT} ${OWN} ${CMAKE_MODULE_PATH}" CACHE INTERNAL "")\n'
    )
    own = 'set(OWN preloaded CACHE STRING "")'
    project = bench.project({"src/CMakeLists.txt": lists + REPORT, "src/PreLoad.cmake": own})
    command = ("--", "cmake", "-Ssrc", "-B", "build")
    assert got(project, *command) == ["early", "plain", "pin", "preloaded"]


@pytest.mark.heavy
def test_a_version_in_any_file_is_followed_and_a_branch_is_keyed_by_content(bench, upstream):
    repository = upstream.repository("lib", library("one"))
    repository.git("tag", "v1")
    repository.write(library("two"))
    repository.commit()
    text = wants("lib", f"GIT_REPOSITORY {repository.url} GIT_TAG ${{tag}}")
    project = bench.project(app(f"file(READ tag.txt tag)\n{text}") | {"tag.txt": "v1"})
    assert got(project) == ["one"]
    project.write({"tag.txt": "main"})
    assert got(project) == ["two"]

    def key_elsewhere(store):
        env = {"CACHESVC_DIR": str(bench.path / store)}
        return project.build("--no-restore", env=env, expect="miss")["cache"]["key"]

    key = project.build(expect="hit")["cache"]["key"]
    project.run("rm", "-r", "build")
    repository.git("branch", "unrelated")
    assert key_elsewhere("same") == key
    repository.write(library("three"))
    repository.commit()
    assert key_elsewhere("moved") != key
    assert got(project, expect="hit") == ["two"]


@pytest.mark.heavy
def test_content_behind_an_option_is_fetched_only_when_it_is_on(bench):
    with mirrors.closed_port() as address:
        text = f"FetchContent_Declare(extra URL {address}/extra.zip)\n"
        project = bench.project(app(text + "if(ON_)\nFetchContent_MakeAvailable(extra)\nendif()\n"))
        assert got(project) == []
        error = project.build("--", "cmake", "-B", "build", "-DON_=1")["error"]
    assert error["code"] == "fetch_failed"
    assert "extra" in error["hint"]


@pytest.mark.heavy
def test_only_the_download_has_the_password_and_a_wrong_hash_is_refused(bench, upstream):
    url, digest = upstream.archive("lib", library("lib"))
    login = "Basic " + base64.b64encode(f"user:{TOKEN}".encode()).decode()
    upstream.admits = lambda headers: headers["Authorization"] == login
    (bench.path / "home/.netrc").write_text(f"machine 127.0.0.1 login user password {TOKEN}\n")
    spy = f"file(DOWNLOAD {upstream.http}/spy STATUS ignored)\n"
    project = bench.project(app(spy + wants("lib", f"URL {url} URL_HASH SHA256={digest[::-1]}")))
    error = project.build()["error"]
    assert digest in error["message"]
    project.write(app(spy + wants("lib", f"URL {url} URL_HASH SHA256={digest}")))
    assert got(project) == ["lib"]
    assert "/spy" not in upstream.asked
    assert TOKEN not in json.dumps(error)
    assert mirrors.files_holding(bench.store, TOKEN) == []


@pytest.mark.heavy
def test_a_server_fetches_only_from_its_registries(bench, upstream, tmp_path_factory):
    url, _ = upstream.archive("lib", library("lib"))
    listed = upstream.http.removeprefix("http://")
    site = Site(tmp_path_factory.mktemp("site"), f'[server]\nregistries = ["{listed}"]\n')
    with site.serving(), mirrors.closed_port() as other:
        user = site.user(files=app(wants("lib", f"URL {url}")))
        user.build(expect="miss")
        assert (user.laptop / "build/out.txt").read_text() == "lib "
        user.laptop.write(app(wants("lib", f"GIT_REPOSITORY {other}/lib")))
        assert "do not list" in user.build()["error"]["message"]


@pytest.mark.heavy
def test_a_declaration_in_a_generated_script_is_fetched(bench, upstream, each_cmake):
    def script(word):
        url = upstream.repository(word, library(word)).url
        wanted = wants("lib", f"GIT_REPOSITORY {url} GIT_TAG main")
        return {"deps.in": f"include(FetchContent)\n{wanted}"}

    lists = "project(app NONE)\nconfigure_file(deps.in deps)\ninclude(${CMAKE_BINARY_DIR}/deps)\n"
    project = bench.project({"CMakeLists.txt": VERSION + lists + REPORT} | script("one"))
    assert got(project) == got(project, expect="hit") == ["one"]
    project.write(script("two"))
    assert got(project) == ["two"]


@pytest.mark.heavy
def test_https_needs_a_certificate_that_the_user_trusts(bench, upstream):
    upstream.archive("archive", library("archive"))
    upstream.repository("clone", library("clone")).git("update-server-info")
    certificate = bench.path / "server.pem"
    with mirrors.served(upstream.folder, lambda *_: True, certificate) as https:
        clone = wants("b", f"GIT_REPOSITORY {https}/clone/.git GIT_TAG main")
        project = bench.project(app(wants("a", f"URL {https}/archive.tar.gz") + clone))
        for variable in ("SSL_CERT_FILE", "GIT_SSL_CAINFO"):
            error = project.build()["error"]
            assert error["code"] == "fetch_failed" and "certificate" in error["message"]
            bench.env[variable] = str(certificate)
        assert got(project) == ["archive", "clone"]


@pytest.mark.heavy
def test_a_project_that_declares_nothing_has_no_dependencies_in_its_action(bench):
    lists = f"{VERSION}project(app NONE)\nfile(GLOB GOT RELATIVE ${{CMAKE_SOURCE_DIR}} *.cmake)\n"
    project = bench.project({"CMakeLists.txt": lists + REPORT.replace("$CACHE", "$")})
    assert got(project) == []
    assert mirrors.files_holding(bench.store, '"dependencies":{}')
    assert mirrors.files_holding(bench.store, '"dependencies":{"') == []


@pytest.mark.parametrize(
    "line",
    [
        "git ext::sh -c id",
        "git --upload-pack=id:x",
        "git file:///etc",
        "url file:///etc/hostname",
        "revision --upload-pack=id",
        "config core.sshCommand=id",
        "hash READ=00",
        "url http://example.org/\0",
        "unknown key",
    ],
)
def test_a_request_can_name_no_program_option_or_file_of_the_host(line):
    with pytest.raises(toolchains.ToolchainError, match="lib cannot be fetched"):
        fetch_for("cmake", f"name lib\n{line}\n".encode())
