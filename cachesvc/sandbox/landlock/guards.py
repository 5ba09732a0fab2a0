"""The system calls that only the Gate needs, and the lines of the filter that bring them to it."""

import errno

from cachesvc.sandbox.landlock.kernel import GUARDS_SIGNALS
from cachesvc.sandbox.tracing import seccomp, syscalls
from cachesvc.sandbox.tracing.seccomp import ARGUMENTS, IF_EQUAL, LOAD, RETURN, Line

# Each row begins with the numbers on x86-64 and aarch64, as in tracing/syscalls.py.
SOCKETS = {"socket": (41, 198), "socketpair": (53, 199)}
# Then comes the argument that names a process. The calls with 1 there say first what kind of id.
AIMED = {
    "prlimit64": (302, 261, 0),
    "sched_setaffinity": (203, 122, 0),
    "sched_setscheduler": (144, 119, 0),
    "sched_setparam": (142, 118, 0),
    "sched_setattr": (314, 274, 0),
    "pidfd_open": (434, 434, 0),
    "setpriority": (141, 140, 1),
    "ioprio_set": (251, 30, 1),
}
SIGNALS = {"tkill": (200, 130, 0), "tgkill": (234, 131, 0), "rt_tgsigqueueinfo": (297, 240, 0)}
# What all processes of a user share, where a container would have its own.
SHARED = {
    "shmget": (29, 194),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "semget": (64, 190),
    "semop": (65, 193),
    "semctl": (66, 191),
    "semtimedop": (220, 192),
    "msgget": (68, 186),
    "msgsnd": (69, 189),
    "msgrcv": (70, 188),
    "msgctl": (71, 187),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
}
KEYRINGS = {"add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219)}
BY_ARGUMENT = {"ioctl": (16, 29), "fcntl": (72, 25), "setsockopt": (54, 208)}

# FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR and FS_IOC_SETVERSION of linux/fs.h need no right to write.
_FILE_ATTRIBUTES = (0x40086602, 0x401C5820, 0x40087602)
_SIGNAL_OWNERS = (8, 15)  # F_SETOWN and F_SETOWN_EX of asm-generic/fcntl.h
_SOCKET_OWNERS = (0x8901, 0x8902)  # FIOSETOWN and SIOCSPGRP of asm-generic/sockios.h
_INTERNET_LEVELS = (0, 6, 41)  # IPPROTO_IP, IPPROTO_TCP and IPPROTO_IPV6


def numbers(machine: str) -> dict[str, int]:
    column = syscalls.MACHINES[machine][0]
    tables = (SOCKETS, AIMED, SIGNALS, SHARED, KEYRINGS, BY_ARGUMENT)
    return {name: row[column] for table in tables for name, row in table.items()}


def lines(machine: str, version: int, *, network: bool) -> list[Line]:
    """With the call's number loaded. A call that they do not decide goes on below them."""
    known, found = numbers(machine) | syscalls.numbers(machine), list[Line]()
    guards_signals = version >= GUARDS_SIGNALS

    def always(name: str, answer: int) -> None:
        found.extend([(IF_EQUAL, 0, 1, known[name]), (RETURN, 0, 0, answer)])

    def by_argument(name: str, at: int, values: tuple[int, ...], answer: int, other: int) -> None:
        found.extend([(IF_EQUAL, 0, len(values) + 3, known[name]), (LOAD, 0, 0, ARGUMENTS[at])])
        found.extend((IF_EQUAL, len(values) - n, 0, value) for n, value in enumerate(values))
        found.extend([(RETURN, 0, 0, other), (RETURN, 0, 0, answer)])

    refused = seccomp.FAIL | errno.EPERM
    for name in (*SOCKETS, *SHARED, *(() if guards_signals else SIGNALS)):
        always(name, seccomp.NOTIFY)
    # openat2 keeps its flags in memory. Programs fall back on openat.
    for name in (*KEYRINGS, "openat2", *(() if guards_signals else ["pidfd_send_signal"])):
        always(name, seccomp.FAIL | errno.ENOSYS)
    for name, (_, _, at) in AIMED.items():
        by_argument(name, 0, () if at else (0,), seccomp.ALLOW, seccomp.NOTIFY)
    requests = _FILE_ATTRIBUTES + (() if guards_signals else _SOCKET_OWNERS)
    by_argument("ioctl", 1, requests, refused, seccomp.ALLOW)
    if not guards_signals:
        by_argument("fcntl", 1, _SIGNAL_OWNERS, refused, seccomp.ALLOW)
    if not network:  # the socket is a stand-in, so its options only seem to be set
        by_argument("setsockopt", 1, _INTERNET_LEVELS, seccomp.FAIL | 0, seccomp.ALLOW)
    return found
