"""Docker and Podman: what they know of an image, and the commands that run a job in one."""

import contextlib
import csv
import io
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from typing import NamedTuple

from cachesvc.model.errors import CachesvcError
from cachesvc.sandbox import layout
from cachesvc.sandbox.bubblewrap import HOST_NAME, made_up_files
from cachesvc.sandbox.job import Job
from cachesvc.sandbox.spec import ENGINES, HOME, WORKSPACE, Mount
from cachesvc.sandbox.view import build_owner

# Choices, long enough for a busy engine and for a large image on a slow line. They only end a hang.
_ASK_SECONDS = 60
_PULL_SECONDS = 3600
_POLL_SECONDS = 0.1  # a choice: how late a pull may notice that it was cancelled
_LONGEST_REASON = 500  # characters; a choice, to keep an error message readable
# Both engines only warn of a limit that they cannot keep, as when rootless on cgroup v1.
_LIMIT_IGNORED = re.compile(
    r"limit.*(ignored|discarded)|not support.*(memory limit|pids|cpu)", re.I
)


class Image(NamedTuple):
    digest: str  # of its configuration, which names every layer
    environment: dict[str, str]


def installed() -> str:
    """The engine to use when the user has named none."""
    return next((name for name in ENGINES if _which(name)), ENGINES[0])


def image(
    engine: str, reference: str, on_pull: Callable[[], None], check_cancelled: Callable[[], None]
) -> Image:
    """Pulls it if the engine lacks it. A tag means whatever it names on this machine now.

    `check_cancelled` is called throughout a pull, and ends it by raising.
    """
    inspect = ("image", "inspect", "--", reference)
    found = _ask(engine, *inspect)
    if found.returncode:
        if (alive := _ask(engine, "version")).returncode:
            raise unavailable(engine, alive.stderr)
        on_pull()
        pull = ("pull", "--quiet", "--", reference)
        pulled = _ask(engine, *pull, seconds=_PULL_SECONDS, check_cancelled=check_cancelled)
        found = pulled if pulled.returncode else _ask(engine, *inspect)
    if found.returncode:
        raise CachesvcError(
            "image_unavailable",
            f"{engine} cannot get the image {reference}: {_last_line(found.stderr)}",
            field="image",
            hint=f"Check its name, and that `{engine} pull` can reach its registry.",
        )
    described = json.loads(found.stdout)[0]
    variables = (each.partition("=") for each in described["Config"].get("Env") or ())
    digest = "sha256:" + described["Id"].removeprefix("sha256:")
    return Image(digest, {name: value for name, _, value in variables})


def command(job: Job, name: str, variables: list[str]) -> list[str]:
    """The words that, put before a program, run it in a new container of that name."""
    limits = job.limits
    words = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', job.scratch, _path(job.kind), "run"]
    words += [f"--name={name}", "--label=cachesvc", "--pull=never"]
    words += ["--entrypoint=", "--workdir=/", "--log-driver=none", "--no-healthcheck"]
    words += ["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
    words += ["--security-opt=label=disable", *_user(job.kind)]
    words += ["--network=host"] if job.network else ["--network=none", f"--hostname={HOST_NAME}"]
    words += [f"--memory={limits.memory_bytes}", f"--memory-swap={limits.memory_bytes}"]
    words += [f"--cpus={limits.cpus}", f"--pids-limit={limits.processes}"]
    if job.kind == "podman":
        words += ["--read-only-tmpfs=false", "--http-proxy=false", "--image-volume=ignore"]
    words += [f"--env={variable}" for variable in variables]
    return [*words, *_mounts(job), job.image]


def removal(job: Job, name: str) -> list[str]:
    """Removes the container, which outlives its client. Prints `true` if it ran out of memory."""
    now = "--time=0" if job.kind == "podman" else ""
    # Podman 4 knows of that only through a file that its monitor leaves in the client's folder.
    script = f"""rm "$2/oom" && echo true || "$0" inspect -f '{{{{.State.OOMKilled}}}}' "$1"
"$0" rm --force --volumes {now} "$1" >&2"""
    return ["/bin/sh", "-c", script, _path(job.kind), name, job.scratch]


def keeps_limits(warnings: str) -> bool:
    return not _LIMIT_IGNORED.search(warnings)


def unavailable(engine: str, output: str) -> CachesvcError:
    return CachesvcError(
        "sandbox_unavailable",
        f"{engine} cannot start the build container: {_last_line(output)}",
        hint=f"Check that `{engine} run` works for your user. The image needs /bin/sh and "
        "/usr/bin/env.",
        fixable=False,
    )


def _user(engine: str) -> list[str]:
    """The build's files must belong to the caller, unless that is root."""
    uid, gid = _identity(engine)
    if os.geteuid() and engine == "podman":
        return ["--userns=keep-id", f"--user={uid}:{gid}"]
    if os.geteuid() and "rootless" in _ask(engine, "info", "-f", "{{.SecurityOptions}}").stdout:
        return ["--user=0:0"]  # which is the caller, in that daemon's user namespace
    return [f"--user={uid}:{gid}"]


def _identity(engine: str) -> tuple[int, int]:
    return build_owner(engine) or (os.geteuid(), os.getegid())


def _mounts(job: Job) -> list[str]:
    own = [
        Mount(job.workspace, WORKSPACE, True),
        Mount(f"{job.scratch}/tmp", "/tmp", True),
        Mount(f"{job.scratch}/home", HOME, True),
    ]
    for target, text in made_up_files(*_identity(job.kind)).items():
        if not (job.network and target == "/etc/hosts"):
            own.append(Mount(f"{job.scratch}/{os.path.basename(target)}", target))
            with open(own[-1].source, "w") as file:
                file.write(text)
                os.fchmod(file.fileno(), 0o644)
    hidden = layout.covered(job)
    own += (Mount(os.devnull, path) for path, is_folder in hidden.items() if not is_folder)
    rows = [
        ("type=bind", f"source={os.path.realpath(source)}", f"target={target}")
        + (() if writable else ("readonly",))
        for source, target, writable in {each.target: each for each in (*job.mounts, *own)}.values()
    ]
    empty = ("ro=true", "notmpcopyup") if job.kind == "podman" else ("ro=true",)
    rows += (("type=tmpfs", f"target={p}", *empty) for p, is_folder in hidden.items() if is_folder)
    return [f"--mount={_csv(row)}" for row in rows]


def _csv(fields: tuple[str, ...]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(fields)
    return text.getvalue().removesuffix("\r\n")


def _ask(
    engine: str,
    *words: str,
    seconds: int = _ASK_SECONDS,
    check_cancelled: Callable[[], None] = lambda: None,
) -> subprocess.CompletedProcess[str]:
    deadline = time.monotonic() + seconds
    with subprocess.Popen(
        [_path(engine), *words],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        cwd="/",
    ) as client:
        try:
            while time.monotonic() < deadline:
                check_cancelled()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output = client.communicate(timeout=_POLL_SECONDS)
                    return subprocess.CompletedProcess(client.args, client.returncode, *output)
        finally:
            client.kill()
    raise unavailable(engine, f"`{words[0]}` gave no answer in {seconds} s")


def _path(engine: str) -> str:
    if found := _which(engine):
        return found
    raise CachesvcError(
        "sandbox_unavailable",
        f"Building in an image needs {engine}, which is not on PATH.",
        hint="Install Podman or Docker (Debian and Ubuntu: sudo apt install podman).",
        fixable=False,
    )


def _which(engine: str) -> str | None:
    # A relative entry would find a program in the checkout, which is untrusted.
    return shutil.which(engine, path=os.pathsep.join(filter(os.path.isabs, os.get_exec_path())))


def _last_line(output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip() and "--help" not in line]
    return lines[-1][:_LONGEST_REASON] if lines else "it gave no reason"
