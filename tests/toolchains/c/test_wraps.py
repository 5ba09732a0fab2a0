"""Meson's wraps, with real servers on the loopback address."""

import pytest

from tests.toolchains import mirrors
from tests.toolchains.c.upstream import serving

pytestmark = pytest.mark.heavy

REPORT = "configure_file(output: 'out.txt', command: ['echo', got], capture: true)\n"
DIFF = (
    "--- a/meson.build\n+++ b/meson.build\n@@ -1,2 +1,2 @@\n project('x')\n-got = 'a'\n+got = 'b'\n"
)


@pytest.fixture
def upstream(bench):
    with serving(bench) as upstream:
        yield upstream


def library(expression):
    return {"meson.build": f"project('x')\ngot = {expression}\n"}


def of(name):
    return f"subproject('{name}').get_variable('got')"


def app(expression):
    return {"meson.build": library(expression)["meson.build"] + REPORT}


def archive(part, name, url, digest):
    return f"{part}_url = {url}\n{part}_filename = {name}.tar.gz\n{part}_hash = {digest}\n"


def wrap(upstream, name, files):
    return "[wrap-file]\n" + archive("source", name, *upstream.archive(name, files))


def test_files_patches_clones_and_redirects_are_fetched_and_unneeded_wraps_are_not(bench, upstream):
    overlay = archive("patch", "overlay", *upstream.archive("bare-patch", library("'overlay'")))
    leaf = {"subprojects/leaf.wrap": wrap(upstream, "leaf", library("'leaf'"))}
    cloned = upstream.repository("cloned", library(of("leaf")) | leaf)
    inner = wrap(upstream, "inner", library("'a'")) + "diff_files = b.diff\n"
    project = bench.project(
        app(f"' '.join([{of('bare')}, {of('cloned')}, {of('inner')}])")
        | {
            "subprojects/bare.wrap": wrap(upstream, "bare", {"README": ""}) + overlay,
            "subprojects/cloned.wrap": f"[wrap-git]\nurl = {cloned.url}\nrevision=head\ndepth=1",
            "subprojects/inner.wrap": "[wrap-redirect]\nfilename = own/subprojects/inner.wrap\n",
            "subprojects/own/subprojects/inner.wrap": inner,
            "subprojects/own/subprojects/packagefiles/b.diff": DIFF,
            "subprojects/unneeded.wrap": wrap(upstream, "unneeded", {}),
        }
    )
    result = project.build(expect="miss")
    assert (project / "build/out.txt").read_text() == "overlay leaf b\n"
    paths = {each["path"] for each in result["artifacts"]}
    assert paths == {"build/compile_commands.json", "build/out.txt"}
    assert "/unneeded.tar.gz" not in upstream.asked
    project.build(expect="hit")


def test_a_wrap_comes_over_https(bench, upstream):
    text = wrap(upstream, "lib", library("'secure'"))
    certificate = bench.path / "server.pem"
    with mirrors.served(upstream.folder, lambda *_: True, certificate) as https:
        files = {"subprojects/lib.wrap": text.replace(upstream.http, https)}
        project = bench.project(app(of("lib")) | files)
        assert "CERTIFICATE_VERIFY_FAILED" in " ".join(project.build()["notes"])
        project.build(env={"SSL_CERT_FILE": str(certificate)}, expect="miss")
    assert (project / "build/out.txt").read_text() == "secure\n"


def test_an_optional_wrap_that_fails_is_a_note_and_is_tried_again(bench, upstream):
    found = "subproject('lib', required: false).found().to_string()"
    project = bench.project(
        app(found) | {"subprojects/lib.wrap": wrap(upstream, "lib", library(1))}
    )
    upstream.admits = lambda _: False
    assert "401" in " ".join(project.build(expect="miss")["notes"])
    assert (project / "build/out.txt").read_text() == "false\n"
    upstream.admits = lambda _: True
    project.write(app(found + " + '!'"))
    project.build(expect="miss")
    assert (project / "build/out.txt").read_text() == "true!\n"


def test_a_needed_wrap_that_fails_fails_the_build_with_the_reason(bench):
    with mirrors.closed_port() as address:
        text = "[wrap-file]\n" + archive("source", "lib", f"{address}/lib.tar.gz", "0" * 64)
        result = bench.project(app(of("lib")) | {"subprojects/lib.wrap": text}).build()
    assert result["status"] == "failed"
    assert "refused" in " ".join(result["notes"])
