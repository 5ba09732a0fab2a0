"""What a user's project can reach of the server's machine and its network."""

import json
import os
import re
import socket
import subprocess
import sys

import pytest

from cachesvc.sandbox import proxy
from tests import node_projects
from tests.server.site import Site
from tests.toolchains.node import npm_registry
from tests.workbench import HELLO, SYSTEM_PATH

pytestmark = pytest.mark.heavy

BUILD_JS = 'require("fs").writeFileSync("out.txt", String(require("leaf")));\n'


def node_user(site, registry, dependency="1.0.0", name="leaf"):
    manifest = {"name": "app", "version": "1.0.0", "dependencies": {name: dependency}}
    manifest["scripts"] = {"build": "node build.js"}
    user = site.user(files={"package.json": json.dumps(manifest), "build.js": BUILD_JS})
    (user.bench.path / "home/.npmrc").write_text(npmrc(registry))
    user.laptop.run(*node_projects.LOCK["npm"])
    registry.asked.clear()
    return user


def npmrc(registry):
    return (
        f"registry=http://{registry.address}/\nupdate-notifier=false\n"
        f"//{registry.address}/:_authToken={npm_registry.TOKEN}\n"
    )


@pytest.fixture(scope="module")
def registry():
    with npm_registry.serving() as server:
        yield server


@pytest.fixture(scope="module")
def fetching(registry, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"), f'[server]\nregistries = ["{registry.address}"]\n')
    (site.bench.path / "home/.npmrc").write_text(npmrc(registry))
    with site.serving():
        yield site


def test_nothing_is_fetched_by_default(site, registry):
    assert node_user(site, registry).build()["error"]["code"] == "fetch_not_allowed"
    assert not registry.asked


def test_a_fetch_reaches_a_listed_registry_and_no_other_port(fetching, registry):
    user = node_user(fetching, registry)
    user.build(expect="miss")
    assert (user.laptop / "out.txt").read_text() == "1"
    assert "/leaf/-/leaf-1.0.0.tgz" in registry.asked
    with npm_registry.serving() as other:
        user = node_user(fetching, other, f"http://{other.address}/leaf/-/leaf-1.0.0.tgz")
        error = user.build()["error"]
        assert (error["code"], other.asked) == ("fetch_failed", [])
        assert re.search(rf"do not list \S+:{other.server_port}", error["message"])


def test_the_proxy_tunnels_only_to_listed_registries(registry, tmp_path):
    def tunnelled(place, address):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(place)
            client.sendall(f"CONNECT {address} HTTP/1.1\r\n\r\nGET /leaf HTTP/1.0\r\n\r\n".encode())
            lines = iter(client.makefile("rb"))
            first = next(lines).split()[1]
            return first, first == b"200" and b"HTTP/1.0 401" in b"".join(lines)

    listed = (registry.address, "127.0.0.1")  # a bare host stands for ports 80 and 443
    with npm_registry.serving() as other, proxy.serving(str(tmp_path), listed) as (place, refused):
        assert tunnelled(place, registry.address) == (b"200", True)
        assert tunnelled(place, other.address) == (b"403", False)
        assert (refused, other.asked) == ({other.address}, [])


def test_a_link_that_an_install_script_leaves_is_not_followed(fetching, registry, tmp_path):
    (tmp_path / ".modules.yaml").write_text("the host's")
    script = f"cd /workspace; mkdir -p {tmp_path}; mv node_modules a; ln -s {tmp_path} node_modules"
    package = {("linker", "1.0.0"): ({"scripts": {"postinstall": script}}, {})}
    registry.pages |= npm_registry.pages_of(f"http://{registry.address}", package)
    result = node_user(fetching, registry, name="linker").build()
    assert (tmp_path / ".modules.yaml").read_text() == "the host's"
    assert result["status"] == "failed", result  # past the fetch, for want of `leaf`


def test_no_path_tells_whether_the_host_has_it(site, tmp_path):
    (tmp_path / "there").mkdir()
    (tmp_path / "there/file").write_text("x")
    (tmp_path / "there/link").symlink_to("/usr/bin")
    user = site.user()
    with user.agent() as agent:
        agent.build("miss")

        def told(folder):
            back = "/.." * folder.count("/")
            answers = [
                agent.call("size_report", against=f"{folder}/file")["error"],
                agent.call("describe_workspace", cwd=way_back(folder))["error"],
                tools_of(f"{folder}{back}/usr/bin/gcc"),
            ]
            return json.dumps(answers).replace(folder, "FOLDER")

        def way_back(folder):
            return f"{folder}/link/{os.path.relpath(user.root.path, f'{folder}/link')}"

        def tools_of(compiler):
            text = f'[targets.default]\ncommand = "make"\nenv = {{CC = "{compiler}"}}\n'
            user.root.write({"cachesvc.toml": text})
            return agent.call("describe_workspace")["tools"]

        assert told(str(tmp_path / "there")) == told(str(tmp_path / "absent"))


def test_pins_choose_only_among_installed_tools_and_reveal_no_file(tmp_path):
    site, ran = Site(tmp_path), tmp_path / "ran"
    planted = f"#!/bin/sh\ntouch {ran}\n"
    host = site.bench.project(
        {"secret": "hunter2", "bin/cargo": planted, "bin/node": planted, "bin/python3": planted}
        | {f"cargo/bin/{name}": "#!/bin/sh\n" for name in ("rustup", "cargo", "rustc")}
        | {"pyenv/shims/python3": "#!/bin/sh\n", "pyenv/versions/3.0/x": ""}
        | {"nvm/versions/node/v1.0.0/x": ""},
        "host",
    )
    site.bench.env |= {
        "PATH": f"{host / 'cargo/bin'}:{host / 'pyenv/shims'}:{SYSTEM_PATH}",
        "NVM_DIR": str(host / "nvm"),
    }
    pins = {
        "rust-toolchain.toml": f'[toolchain]\npath = "{host.path}"\n',
        ".python-version": "../..\n",
        ".nvmrc": "../../..\n",
        "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n',
        "package.json": '{"scripts": {"build": "true"}}',
    }
    with site.serving():
        user = site.user(files=HELLO | pins)
        assert user.build("--dry-run", "--", "cargo", "build")["error"]["code"] == "tool_missing"
        for command in (("npm", "run", "build"), ("make", "CC=python3")):
            assert user.build("--dry-run", "--", *command)["error"] is None
        for project in (user.root, user.laptop):
            (project / "rust-toolchain.toml").unlink()
            (project / "rust-toolchain").symlink_to(host / "secret")
        with user.agent() as agent:
            told = [
                agent.call("compile", command="cargo build"),
                user.build("--", "cargo", "build"),
            ]
        assert "hunter2" not in json.dumps(told)
    assert not ran.exists()


def test_no_text_makes_the_search_for_credentials_quadratic():
    """At this length a quadratic search takes many minutes, and a linear one under a second."""
    script = """
from cachesvc.model.credentials import is_credential, without_credentials
from cachesvc.pipeline.execute.redaction import redacted
for piece in ("eyJ-", "-eyJaaaaaaaa", "sk-", "://a:", "bearer ", "-----BEGIN ", "token='", "a+"):
    text = piece * (100_000 // len(piece)) * (10 if piece in ("eyJ-", "a+") else 1)
    is_credential(text, text), without_credentials(text), redacted(text, {}, ())
assert is_credential("X", "a=eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.")
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0
