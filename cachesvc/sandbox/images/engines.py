"""Docker and Podman: what they know of an image, and the commands that run a job in one."""

import contextlib
import csv
import io
import json
import os
import re
import select
import subprocess
import time
from collections.abc import Callable

from cachesvc.model.errors import CachesvcError
from cachesvc.sandbox.images import too_large
from cachesvc.sandbox.images.tags import Image, which
from cachesvc.sandbox.job import Job
from cachesvc.sandbox.spec import HOME, WORKSPACE, Mount
from cachesvc.sandbox.view import HOST_NAME, build_owner, made_up_files

# Choices, long enough for a busy engine and for a large image on a slow line. They only end a hang.
_ASK_SECONDS = 60
_PULL_SECONDS = 3600
_POLL_SECONDS = 0.1  # a choice: how late a pull may notice that it was cancelled
_CHUNK = 1 << 16  # the default capacity of a pipe, given in pipe(7)
_LONGEST_REASON = 500  # characters; a choice, to keep an error message readable
# Both engines only warn of a limit that they cannot keep, as when rootless on cgroup v1.
_LIMIT_IGNORED = re.compile(
    r"limit.*(ignored|discarded)|not support.*(memory limit|pids|cpu)", re.I
)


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
    return Image.described_by(json.loads(found.stdout)[0])


def keeper_of_names(engine: str) -> str:
    """Docker's socket, or the file with Podman's names. Empty unless that alone has the answers."""
    with contextlib.suppress(ValueError, LookupError, TypeError):
        if engine == "docker":
            (context,) = json.loads(_ask(engine, "context", "inspect").stdout)
            address = str(context["Endpoints"]["docker"]["Host"])
            is_used = address == (os.environ.get("DOCKER_HOST") or address)
            scheme, _, path = address.partition("://")
            return path if scheme == "unix" and is_used else ""
        info = json.loads(_ask(engine, "info", "--format=json").stdout)
        store = info["store"]
        has_others = any("store" in option.lower() for option in store["graphOptions"] or ())
        if not (info["host"]["serviceIsRemote"] or has_others):
            return f"{store['graphRoot']}/{store['graphDriverName']}-images/images.json"
    return ""


def save(
    engine: str, digest: str, path: str, most_bytes: int, check_cancelled: Callable[[], None]
) -> None:
    """Writes the image's archive. It comes through a pipe, so the client ends if we are killed."""
    environment = dict(os.environ)
    # Podman leaves a copy of a layer behind if it is stopped. Rootless and with no runtime folder
    # of its own, it would also look for its state under TMPDIR.
    if os.geteuid() == 0 or os.environ.get("XDG_RUNTIME_DIR"):
        environment["TMPDIR"] = os.path.dirname(path)
    with (
        open(path, "xb") as archive,
        open(f"{path}.log", "x+", errors="replace") as log,
        subprocess.Popen(
            [_path(engine), "save", digest],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            env=environment,
            cwd="/",
        ) as client,
    ):
        assert client.stdout
        poll, deadline = select.poll(), time.monotonic() + _PULL_SECONDS
        poll.register(client.stdout, select.POLLIN)
        try:
            while time.monotonic() < deadline:
                check_cancelled()
                if not poll.poll(_POLL_SECONDS * 1000):
                    continue
                if not archive.write(os.read(client.stdout.fileno(), _CHUNK)):
                    if client.wait() == 0:
                        return
                    break
                if archive.tell() > most_bytes:
                    raise too_large(most_bytes)
        finally:
            client.kill()
        log.seek(0)
        raise CachesvcError(
            "image_unavailable",
            f"{engine} cannot hand over the image {digest[:19]}: {_last_line(log.read())}",
            field="image",
            hint=f"Check that `{engine} save` works. Or let it run the build, with "
            f"`--sandbox {engine}`, or with `engine` in the user's config.",
        )


def command(job: Job, name: str, variables: list[str], hidden: dict[str, bool]) -> list[str]:
    """The words that, put before a program, run it in a new container of that name.

    `hidden` has the places in its mounts to cover, with True for a folder.
    """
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
    return [*words, *_mounts(job, hidden), job.image]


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


def _mounts(job: Job, hidden: dict[str, bool]) -> list[str]:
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
    if found := which(engine):
        return found
    raise CachesvcError(
        "sandbox_unavailable",
        f"Building in an image needs {engine}, which is not on PATH.",
        hint="Install Podman or Docker (Debian and Ubuntu: sudo apt install podman).",
        fixable=False,
    )


def _last_line(output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip() and "--help" not in line]
    return lines[-1][:_LONGEST_REASON] if lines else "it gave no reason"
