"""The system calls that are traced: their numbers on each CPU, and where their arguments are."""

# The numbers are those of the kernel's asm/unistd_64.h (x86-64) and asm-generic/unistd.h (aarch64).

TYPE_CHECKING = False  # the supervisor does without the import of typing
if TYPE_CHECKING:
    from typing import Literal

    Effect = Literal[
        "open", "create", "look", "list", "make", "unlink", "rmdir", "truncate", "modify"
    ]

PATH_MAX = 4096  # linux/limits.h
MOST_LINKS = 40  # MAXSYMLINKS of the kernel, given in path_resolution(7)
INT = 0xFFFFFFFF  # the part of a register that an `int` argument has
# AT_FDCWD as that part holds it, AT_REMOVEDIR and AT_SYMLINK_FOLLOW, from linux/fcntl.h.
CWD, AT_REMOVEDIR, AT_FOLLOW = -100 & INT, 0x200, 0x400

# A later call might take a path, so it ends the trace. This is file_setattr, of Linux 6.17.
NEWEST = 469

# By uname's name: the column in the tables, the AUDIT_ARCH value, and the number of seccomp.
MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}

# How a link at the end of a path is treated. NAME ignores a trailing slash too, as mkdir does.
FOLLOW, NOFOLLOW, NAME = range(3)
NO = -1  # no such argument, or no such call

# name: (x86-64, aarch64, effect, descriptor's argument, path's, flags', last link)
ONE_PATH: "dict[str, tuple[int, int, Effect, int, int, int, int]]" = {
    "open": (2, NO, "open", NO, 0, 1, FOLLOW),
    "openat": (257, 56, "open", 0, 1, 2, FOLLOW),
    "creat": (85, NO, "create", NO, 0, NO, FOLLOW),
    "stat": (4, NO, "look", NO, 0, NO, FOLLOW),
    "lstat": (6, NO, "look", NO, 0, NO, NOFOLLOW),
    "newfstatat": (262, 79, "look", 0, 1, 3, FOLLOW),
    "statx": (332, 291, "look", 0, 1, 2, FOLLOW),
    "statfs": (137, 43, "look", NO, 0, NO, FOLLOW),
    "access": (21, NO, "look", NO, 0, NO, FOLLOW),
    "faccessat": (269, 48, "look", 0, 1, NO, FOLLOW),
    "faccessat2": (439, 439, "look", 0, 1, 3, FOLLOW),
    "readlink": (89, NO, "look", NO, 0, NO, NOFOLLOW),
    "readlinkat": (267, 78, "look", 0, 1, NO, NOFOLLOW),
    "chdir": (80, 49, "look", NO, 0, NO, FOLLOW),
    "getxattr": (191, 8, "look", NO, 0, NO, FOLLOW),
    "lgetxattr": (192, 9, "look", NO, 0, NO, NOFOLLOW),
    "getxattrat": (464, 464, "look", 0, 1, 2, FOLLOW),
    "listxattr": (194, 11, "look", NO, 0, NO, FOLLOW),
    "llistxattr": (195, 12, "look", NO, 0, NO, NOFOLLOW),
    "listxattrat": (465, 465, "look", 0, 1, 2, FOLLOW),
    "file_getattr": (468, 468, "look", 0, 1, 4, FOLLOW),
    # These have flags of their own for links. Following one records both it and its target.
    "inotify_add_watch": (254, 27, "look", NO, 1, NO, FOLLOW),
    "fanotify_mark": (301, 263, "look", 3, 4, NO, FOLLOW),
    "name_to_handle_at": (303, 264, "look", 0, 1, NO, FOLLOW),
    "getdents": (78, NO, "list", 0, NO, NO, FOLLOW),
    "getdents64": (217, 61, "list", 0, NO, NO, FOLLOW),
    "mkdir": (83, NO, "make", NO, 0, NO, NAME),
    "mkdirat": (258, 34, "make", 0, 1, NO, NAME),
    "mknod": (133, NO, "make", NO, 0, NO, NAME),
    "mknodat": (259, 33, "make", 0, 1, NO, NAME),
    "symlink": (88, NO, "make", NO, 1, NO, NAME),
    "symlinkat": (266, 36, "make", 1, 2, NO, NAME),
    "unlink": (87, NO, "unlink", NO, 0, NO, NAME),
    "unlinkat": (263, 35, "unlink", 0, 1, 2, NAME),
    "rmdir": (84, NO, "rmdir", NO, 0, NO, NAME),
    "truncate": (76, 45, "truncate", NO, 0, NO, FOLLOW),
    "chmod": (90, NO, "modify", NO, 0, NO, FOLLOW),
    "fchmod": (91, 52, "modify", 0, NO, NO, FOLLOW),
    "fchmodat": (268, 53, "modify", 0, 1, NO, FOLLOW),
    "fchmodat2": (452, 452, "modify", 0, 1, 3, FOLLOW),
    "chown": (92, NO, "modify", NO, 0, NO, FOLLOW),
    "fchown": (93, 55, "modify", 0, NO, NO, FOLLOW),
    "lchown": (94, NO, "modify", NO, 0, NO, NOFOLLOW),
    "fchownat": (260, 54, "modify", 0, 1, 4, FOLLOW),
    "utime": (132, NO, "modify", NO, 0, NO, FOLLOW),
    "utimes": (235, NO, "modify", NO, 0, NO, FOLLOW),
    "futimesat": (261, NO, "modify", 0, 1, NO, FOLLOW),
    "utimensat": (280, 88, "modify", 0, 1, 3, FOLLOW),
    "setxattr": (188, 5, "modify", NO, 0, NO, FOLLOW),
    "lsetxattr": (189, 6, "modify", NO, 0, NO, NOFOLLOW),
    "fsetxattr": (190, 7, "modify", 0, NO, NO, FOLLOW),
    "setxattrat": (463, 463, "modify", 0, 1, 2, FOLLOW),
    "removexattr": (197, 14, "modify", NO, 0, NO, FOLLOW),
    "lremovexattr": (198, 15, "modify", NO, 0, NO, NOFOLLOW),
    "fremovexattr": (199, 16, "modify", 0, NO, NO, FOLLOW),
    "removexattrat": (466, 466, "modify", 0, 1, 2, FOLLOW),
    "file_setattr": (469, 469, "modify", 0, 1, 4, FOLLOW),
}

# Each has a method of its name in calls.py.
SPECIAL = {
    "openat2": (437, 437),
    "execve": (59, 221),
    "execveat": (322, 281),
    "link": (86, NO),
    "linkat": (265, 37),
    "rename": (82, NO),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "bind": (49, 200),
    "connect": (42, 203),
    "exit": (60, 93),
    "exit_group": (231, 94),
    "kill": (62, 129),
    "rt_sigqueueinfo": (129, 138),
    "pidfd_send_signal": (424, 424),
    "clone3": (435, 435),
    "rt_sigaction": (13, 134),  # for SIGCHLD only
}

# After one of these, paths may be reached unseen, or mean something else.
UNTRACEABLE = {
    "io_uring_enter": (426, 426),
    "io_uring_register": (427, 427),
    "open_by_handle_at": (304, 265),
    "uselib": (134, NO),
    "chroot": (161, 51),
    "pivot_root": (155, 41),
    "setns": (308, 268),
    "mount": (165, 40),
    "umount2": (166, 39),
    "open_tree": (428, 428),
    "open_tree_attr": (467, 467),
    "move_mount": (429, 429),
    "fsopen": (430, 430),
    "fsconfig": (431, 431),
    "fsmount": (432, 432),
    "fspick": (433, 433),
    "mount_setattr": (442, 442),
    "clone": (56, 220),  # with CLONE_NEWNS only
    "unshare": (272, 97),  # likewise
}
CLONE_NEWNS = 0x20000  # linux/sched.h

# The filter answers ENOSYS, as an older kernel would, and programs then use ordinary calls.
REFUSED = {"io_uring_setup": (425, 425)}

# The calls that the library may mark. Each has its path as the second argument.
MARKABLE = ("openat", "newfstatat", "readlinkat", "faccessat", "faccessat2", "statx")


def numbers(machine: str) -> dict[str, int]:
    """The number of each traced call that the machine has."""
    column = MACHINES[machine][0]
    rows = {name: row[:2] for name, row in ONE_PATH.items()} | SPECIAL | UNTRACEABLE | REFUSED
    return {name: row[column] for name, row in rows.items() if row[column] != NO}
