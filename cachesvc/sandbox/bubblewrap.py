"""The command that starts a bubblewrap container, and the hints for one that does not start."""

import os
import re
import resource
import shutil

from cachesvc.model.errors import CachesvcError
from cachesvc.sandbox import layout
from cachesvc.sandbox.images import entry
from cachesvc.sandbox.job import Job
from cachesvc.sandbox.spec import SYSTEM_PATH, Mount
from cachesvc.sandbox.view import (
    BUILD_ID,
    HOST_NAME,
    NAME_FILES,
    NETWORK_FILES,
    build_owner,
    made_up_files,
)

_USER_NAMESPACE = ("--unshare-user", "--uid", str(BUILD_ID), "--gid", str(BUILD_ID), "--")
_OPT_OUT = (
    " Or give up isolation, with `--sandbox none`, or with "
    '`sandbox = "none"` in the user\'s config.'
)
_APPARMOR = (
    "AppArmor keeps bwrap from using user namespaces. Run `sudo apt install apparmor-profiles && "
    "sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/"
    " && sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`."
)
_NAMESPACES = (
    "Allow namespaces: `sudo sysctl user.max_user_namespaces=15000`, and where that setting exists "
    "`sudo sysctl kernel.unprivileged_userns_clone=1`. Inside Docker or Podman, give the outer "
    "container more rights, as `docker run --privileged` does."
)
_HINTS = (
    ("RTM_NEWADDR|RTM_NEWLINK|uid map: Permission denied", _APPARMOR),
    ("Unknown option", "Install bubblewrap 0.6.1 or later."),
    ("namespace|Operation not permitted|make / slave|uid map", _NAMESPACES),
    ("chown", f"Root builds as uid {BUILD_ID}, so the store's file system must keep owners."),
)


def command(job: Job) -> list[str]:
    """The words that, put before a program, run it unprivileged in the job's container."""
    words = [*_namespaces(network=job.network), "--perms", "0755", "--dir", "/etc"]
    for descriptor, path in enumerate(made_up_files(), 3):
        words += ["--perms", "0644", "--file", str(descriptor), path]
    if job.network:
        wanted = NAME_FILES if job.root else NETWORK_FILES
        shown = [Mount(path, path) for path in wanted if os.path.exists(path)]
        job = job._replace(mounts=(*job.mounts, *shown))
    words += layout.options(job)
    if build_owner(job.kind):
        return words + _leave_root(in_image=bool(job.root))
    return [*words, *_USER_NAMESPACE, *_process_limit(job)]


def trial() -> list[str]:
    """A command that needs all the rights that a job's container does, and does nothing."""
    words = [*_namespaces(network=False), "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
    words += ["--perms", "1777", "--tmpfs", "/dev/shm"]
    return [*words, *(_leave_root() if build_owner("bubblewrap") else _USER_NAMESPACE), "/bin/true"]


def _namespaces(*, network: bool) -> list[str]:
    words = [find_bwrap(), "--die-with-parent", "--cap-drop", "ALL", "--chdir", "/"]
    words += [f"--unshare-{name}" for name in ("ipc", "pid", "uts", "cgroup-try")]
    return [*words, *([] if network else ["--unshare-net"]), "--hostname", HOST_NAME]


def _leave_root(*, in_image: bool = False) -> list[str]:
    # In a user namespace made by root, the build would still be root to the host's files.
    kept = ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    if in_image:
        return [*kept, "--", *entry.leaving_root()]
    return [
        *(*kept, "--cap-add", "CAP_SETPCAP", "--"),
        *(_util_linux("setpriv"), f"--reuid={BUILD_ID}", f"--regid={BUILD_ID}", "--clear-groups"),
        *("--inh-caps=-all", "--bounding-set=-all", "--no-new-privs", "--"),
    ]


def _process_limit(job: Job) -> list[str]:
    if not limits_processes(job.kind):
        return []
    # Set outside the namespace, the limit would count all of the user's processes.
    _, ceiling = resource.getrlimit(resource.RLIMIT_NPROC)
    most = job.limits.processes
    if ceiling != resource.RLIM_INFINITY:
        most = min(most, ceiling)
    if job.root:
        return entry.limiting_processes(most)
    return [_util_linux("prlimit"), f"--nproc={most}", "--"]


def limits_processes(kind: str) -> bool:
    """Whether RLIMIT_NPROC can count one container alone: in a user namespace, from Linux 5.14.

    It does not bind root.
    """
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return kind == "bubblewrap" and os.geteuid() != 0 and release >= (5, 14)


def find_bwrap() -> str:
    """The bwrap on the caller's PATH, else the system's."""
    # A relative entry would find a program in the checkout, which is untrusted.
    folders = (*filter(os.path.isabs, os.get_exec_path()), *SYSTEM_PATH)
    return _find("bwrap", folders, "bubblewrap")


def _util_linux(name: str) -> str:
    return _find(name, SYSTEM_PATH, "util-linux")


def _find(name: str, folders: tuple[str, ...], package: str) -> str:
    found = shutil.which(name, path=os.pathsep.join(folders))
    if found is None:
        raise unavailable(f"{name} is not installed", f"Run `sudo apt install {package}`.")
    return found


def unavailable(reason: str, hint: str | None = None) -> CachesvcError:
    """The error for a container that did not start. The hint follows from what bwrap said."""
    known = (hint for symptom, hint in _HINTS if re.search(symptom, reason))
    hint = hint or next(known, "Check the mounts, and run `cachesvc doctor`.")
    return CachesvcError(
        "sandbox_unavailable",
        f"The build container cannot start: {reason.rstrip('.')}.",
        hint=hint + _OPT_OUT,
        fixable=False,
    )
