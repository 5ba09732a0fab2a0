"""Other tools' real clients. One machine builds and writes; a second, which only reads, hits."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.node_projects import install
from tests.toolchains.java.projects import gradle_folder
from tests.workbench import SYSTEM_PATH
from toolchains.java.tools import QUICK_START

pytestmark = pytest.mark.heavy

CONDA = Path(sys.prefix, "conda").resolve()  # filled by scripts/test-heavy
UNITS = {f"unit{n}.c": f"int unit{n}(void) {{ return {n}; }}\n" for n in range(8)}
C_PROJECT = UNITS | {"Makefile": f"all: {' '.join(name[:-1] + 'o' for name in UNITS)}\n"}
# Bazel's own rules and platforms would be downloaded, so this project brings its own.
BAZEL_PROJECT = {
    "MODULE.bazel": "",
    "tools/MODULE.bazel": "module(name = 'bazel_tools')",
    "in": "one",
    "rules.bzl": """
def _made(ctx):
    file, folder = ctx.actions.declare_file("file"), ctx.actions.declare_directory("folder")
    command = "(cat in; echo $$ $RANDOM) > %s; echo inner > %s/inner" % (file.path, folder.path)
    ctx.actions.run_shell(
        inputs = ctx.files.srcs, outputs = [file, folder], command = command,
        use_default_shell_env = True)
    return DefaultInfo(files = depset([file, folder]))

made = rule(_made, attrs = {"srcs": attr.label_list(allow_files = True)})
""",
    "BUILD": """
load(":rules.bzl", "made")
platform(name = "here")
made(name = "made", srcs = ["in"])
""",
}
GRADLE_SETTINGS = """
rootProject.name = 'app'
buildCache {
    local { enabled = false }
    remote(HttpBuildCache) {
        url = System.getenv('URL')
        push = System.getenv('CI') != null
        credentials {
            username = 'gradle'
            password = System.getenv('CACHESVC_TOKEN')
        }
    }
}
"""


def run(machine, *argv, **variables):
    done = subprocess.run(
        argv,
        cwd=machine.path,
        env=machine.bench.env | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def objects_of(machine):
    return [(machine / name).with_suffix(".o").read_bytes() for name in UNITS]


def assert_counted(shared, protocol):
    def count(outcome):
        return shared.metric("requests_total", protocol=protocol, outcome=outcome)

    assert min(map(count, ("hit", "miss", "write"))) > 0
    assert count("error") == 0


def test_ccache(shared):
    def build(storage):
        machine = shared.machine(C_PROJECT, CCACHE_REMOTE_STORAGE=storage)
        run(machine, "make", "-j8", "CC=ccache gcc")
        lines = run(machine, "ccache", "--print-stats").splitlines()
        counts = {name: int(count) for name, count in map(str.split, lines)}
        assert counts["remote_storage_error"] == counts["remote_storage_timeout"] == 0
        return counts["cache_miss"], objects_of(machine)

    patience = "|connect-timeout=60000|operation-timeout=60000"
    with_password = shared.url.replace("//", f"//ccache:{shared.writer}@")
    misses, built = build(f"{with_password}/cache/ccache{patience}")
    assert misses == len(UNITS)
    reading = f"{shared.url}/cache/ccache|bearer-token={shared.reader}|read-only{patience}"
    assert build(reading) == (0, built)
    assert_counted(shared, "ccache")


def test_sccache(shared):
    def build(token):
        program, machine = CONDA / "bin/sccache", shared.machine(C_PROJECT)
        machine.bench.env |= {
            "SCCACHE_WEBDAV_ENDPOINT": f"{shared.url}/cache/sccache",
            "SCCACHE_WEBDAV_TOKEN": token,
            "SCCACHE_SERVER_UDS": f"\\x00cachesvc-test-{os.urandom(8).hex()}",
        }
        run(machine, program, "--start-server")
        try:
            run(machine, "make", "-j8", f"CC={program} gcc")
            counts = json.loads(run(machine, program, "-s", "--stats-format=json"))["stats"]
        finally:
            run(machine, program, "--stop-server")
        assert counts["cache_write_errors"] == counts["cache_read_errors"] == 0
        return sum(counts["cache_hits"]["counts"].values()), objects_of(machine)

    hits, built = build(shared.writer)
    assert hits == 0
    assert build(shared.reader) == (len(UNITS), built)
    assert_counted(shared, "sccache")


def test_gradle(shared, tmp_path):
    """The machines share compiled build scripts, to save time, but have no local build cache."""
    jvm = f"-Xms256m -Xmx1g -Dfile.encoding=UTF-8 {QUICK_START}"
    files = {
        "settings.gradle": GRADLE_SETTINGS,
        "build.gradle": "plugins { id 'java' }\n",
        "src/main/java/App.java": "class App {}\n",
    }

    def build(token, **variables):
        machine = shared.machine(files, URL=f"{shared.url}/cache/gradle/", CACHESVC_TOKEN=token)
        flags = "--build-cache", "--no-daemon", "--console=plain", "--no-watch-fs"
        variables["GRADLE_USER_HOME"] = str(tmp_path)
        variables["GRADLE_OPTS"] = f"{jvm} '-Dorg.gradle.jvmargs={jvm}'"  # so that one JVM will do
        said = run(machine, gradle_folder() / "gradle", "compileJava", *flags, **variables)
        return "FROM-CACHE" in said, (machine / "build/classes/java/main/App.class").read_bytes()

    is_hit, built = build(shared.writer, CI="1")
    assert not is_hit
    assert build(shared.reader) == (True, built)
    assert_counted(shared, "gradle")


def test_bazel(shared, tmp_path):
    def build(*flags):
        machine = shared.machine(BAZEL_PROJECT)
        start = "--batch", "--ignore_all_rc_files", f"--server_javabase={CONDA}/lib/jvm"
        start += tuple(f"--host_jvm_args={each}" for each in QUICK_START.split()[::2])
        places = f"--install_base={tmp_path}/install", f"--output_user_root={machine.bench.path}/b"
        flags += "--host_platform=//:here", "--platforms=//:here", "--spawn_strategy=local"
        flags += "--registry=file:///nonexistent", "--repository_disable_download"
        flags += f"--override_repository=bazel_tools={machine / 'tools'}", "--lockfile_mode=off"
        # conda's build finds its helpers' libraries only when it is unpacked inside conda's folder.
        flags += "--incompatible_autoload_externally=", f"--action_env=LD_LIBRARY_PATH={CONDA}/lib"
        said = run(machine, CONDA / "bin/bazel-real", *start, *places, "build", ":made", *flags)
        made = [(machine / "bazel-bin" / name).read_text() for name in ("file", "folder/inner")]
        return "1 remote cache hit" in said, made

    with_password = shared.url.replace("//", f"//bazel:{shared.writer}@")
    is_hit, built = build(f"--remote_cache={with_password}/cache/bazel")
    assert not is_hit
    reading = (
        f"--remote_cache={shared.url}/cache/bazel",
        f"--remote_header=Authorization=Bearer {shared.reader}",
        "--remote_upload_local_results=false",
    )
    assert build(*reading) == (True, built)
    assert_counted(shared, "bazel")
    before, inner = shared.metric("objects"), hashlib.sha256(b"inner\n").hexdigest()
    shared.ask("DELETE", f"/cache/bazel/cas/{inner}")
    assert shared.metric("objects") == before - 2  # its action went with it


def test_turborepo(shared, tmp_path):
    install(tmp_path, "turbo@2.11.14")
    (program,) = tmp_path.glob("node_modules/@turbo/*/bin/turbo")
    script = "mkdir -p dist && head -c 3000000 /dev/urandom > dist/out"
    package = {"name": "app", "packageManager": "npm@10.0.0", "scripts": {"build": script}}
    tasks = {"build": {"outputs": ["dist/**"]}}
    files = {
        "package.json": json.dumps(package),
        ".npmrc": "update-notifier=false\n",
        "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": {"": {}}}),
        "turbo.json": json.dumps({"tasks": tasks, "remoteCache": {"signature": True}}),
    }
    quiet = ("TURBO_TELEMETRY_DISABLED", "DO_NOT_TRACK", "TURBO_NO_UPDATE_NOTIFIER")
    quiet += ("TURBO_GLOBAL_WARNING_DISABLED",)
    variables = dict.fromkeys(quiet, "1") | {
        "PATH": f"{SYSTEM_PATH}:{os.environ['PATH']}",
        "TURBO_API": shared.url,
        "TURBO_TEAM": "web",
        "TURBO_REMOTE_CACHE_SIGNATURE_KEY": "k" * 32,
    }

    def build(token, *flags):
        machine = shared.machine(files, TURBO_TOKEN=token, **variables)
        said = run(machine, program, "run", "build", *flags)
        assert "WARNING" not in said, said
        return "cache hit" in said, (machine / "dist/out").read_bytes()

    is_hit, built = build(shared.writer)
    assert not is_hit
    assert build(shared.reader, "--cache=local:rw,remote:r") == (True, built)
    assert_counted(shared, "turborepo")
