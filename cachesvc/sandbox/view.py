"""What a container shows of the host, and who owns the files that it works on."""

import os
from functools import lru_cache

from cachesvc.sandbox.spec import HOME, WORKSPACE, Mount

# The build's uid and gid inside every container, whoever started it. It is the id of `nobody`.
BUILD_ID = 65534
# From linux/capability.h: CHOWN, DAC_OVERRIDE and FOWNER; then SETGID, SETUID, SETPCAP, NET_ADMIN,
# SYS_PTRACE and SYS_ADMIN.
_TO_GIVE_FILES = (0, 1, 3)
_TO_LEAVE_ROOT = (*_TO_GIVE_FILES, 6, 7, 8, 12, 19, 21)
HOST_NAME = "cachesvc"

# Those that a host lacks are left out. Maven's settings.xml is not here: it may hold passwords.
SYSTEM_PATHS = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/os-release",
    "/etc/maven/m2.conf",
    "/etc/maven/logging",
    *(f"/etc/java-{release}-openjdk" for release in (8, 11, 17, 21, 25)),
)

# Data and software that the machine offers to all its users. A build of the machine's own user is
# shown those that exist. None of them holds passwords.
DATA_PATHS = (
    *("/opt", "/nix/store", "/gnu/store", "/home/linuxbrew/.linuxbrew"),
    *("/etc/xml", "/etc/sgml", "/var/lib/xml-core", "/var/lib/sgml-base", "/etc/asciidoc"),
    *("/etc/fonts", "/etc/texmf", "/var/lib/texmf", "/etc/groff", "/etc/mime.types"),
    *("/etc/debian_version", "/etc/lsb-release", "/etc/redhat-release"),
    *("/etc/R", "/etc/mono", "/etc/ocamlfind.conf", "/var/lib/ghc"),
)

# What a job with the network is shown as well.
CERTIFICATES = (
    *("/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/ca-certificates"),
    *("/etc/pki/tls/certs", "/etc/pki/ca-trust"),
)
NAME_FILES = ("/etc/resolv.conf", "/etc/hosts")  # an image has its own of the others
NETWORK_FILES = (*NAME_FILES, "/etc/nsswitch.conf", *CERTIFICATES)

# The container has its own version of each of these.
PRIVATE_PATHS = (WORKSPACE, HOME, "/tmp", "/proc", "/dev")


def build_owner(kind: str) -> tuple[int, int] | None:
    """The uid and gid to give to staged files, or None if the build runs as the caller."""
    if kind in ("none", "landlock") or os.geteuid() != 0:
        return None
    needed = _TO_LEAVE_ROOT if kind == "bubblewrap" else _TO_GIVE_FILES
    return (BUILD_ID, BUILD_ID) if _can_use_build_id(needed) else None


@lru_cache
def _can_use_build_id(capabilities: tuple[int, ...]) -> bool:
    """Root of a container may lack some, and root of a user namespace may have no other id."""
    with open("/proc/self/status", "rb") as file:
        held = int(file.read().partition(b"\nCapEff:")[2].split()[0], 16)
    return all(held >> each & 1 for each in capabilities) and _maps("uid") and _maps("gid")


def _maps(kind: str) -> bool:
    if not os.path.exists(table := f"/proc/self/{kind}_map"):
        return True  # the kernel has no user namespaces
    with open(table, "rb") as file:
        ranges = (map(int, line.split()) for line in file)
        return any(first <= BUILD_ID < first + count for first, _, count in ranges)


def made_up_files(
    uid: int = BUILD_ID, gid: int = BUILD_ID, host: str = HOST_NAME, home: str = HOME
) -> dict[str, str]:
    """The supervisor offers these texts on descriptors 3, 4, ... in this order."""
    users = "root:x:0:0::/root:/bin/sh\n", f"build:x:{uid}:{gid}::{home}:/bin/sh\n"
    groups = "root:x:0:\n", f"build:x:{gid}:\n"
    return {
        "/etc/passwd": "".join(users if uid else users[::-1]),
        "/etc/group": "".join(groups if gid else groups[::-1]),
        "/etc/hosts": f"127.0.0.1 localhost {host}\n::1 localhost\n",
    }


def within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it. Both are absolute and normalised."""
    return path.startswith(folder) and (path[len(folder) :][:1] in ("", os.sep) or folder == "/")


def shows(
    path: str, mounts: tuple[Mount, ...], hidden: tuple[str, ...], in_image: bool = False
) -> bool:
    """Whether a canonical host path appears in the container at its own path.

    The deepest rule that covers the path decides. A path that is both mounted and hidden is
    hidden, but no system path can be hidden whole. An image stands in for all system paths.
    """
    below = path + "/"
    rules = _rules(mounts, hidden, in_image)
    return next((shown for top, shown in rules if below.startswith(top)), False)


@lru_cache(maxsize=16)  # a choice: a request asks about few sets of mounts, each many times
def _rules(
    mounts: tuple[Mount, ...], hidden: tuple[str, ...], in_image: bool
) -> list[tuple[str, bool]]:
    """Deepest first."""
    rules = dict.fromkeys(SYSTEM_PATHS, not in_image)
    rules |= {mount.target: mount.source == mount.target for mount in mounts}
    rules |= {mask: False for mask in (*hidden, *PRIVATE_PATHS) if mask not in SYSTEM_PATHS}
    return sorted(((top.rstrip("/") + "/", shown) for top, shown in rules.items()), reverse=True)
