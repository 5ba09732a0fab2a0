"""Makes a job's control groups, v1 or v2, below those of the calling process.

A group's folder is locked while its job lives, so one that can be locked is stale.
"""

import fcntl
import os

_PREFIX = "cachesvc-"
_PERIOD = 100_000  # microseconds; the kernel's default for a CPU quota
# Another job may take a group for stale in the instant before it is locked. A choice: that is too
# rare to happen three times running.
_MAKE_TRIES = 3
_SWAP_FILES = ("memory.memsw.limit_in_bytes", "memory.swap.max")  # absent without swap accounting


class Group:
    """One new cgroup. Raises OSError if it cannot be made with these settings."""

    def __init__(self, parent: str, version: int, settings: dict[str, str]) -> None:
        self._version = version
        self._path = f"{parent}/{_PREFIX}{os.urandom(8).hex()}"
        os.mkdir(self._path, 0o755)
        self._lock = os.open(self._path, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for name, value in settings.items():
                if name not in _SWAP_FILES or os.path.exists(f"{self._path}/{name}"):
                    self._write(name, value)
        except OSError:
            self.remove()
            raise

    def join(self) -> None:
        # Moving just the calling thread spares v1 a lock that can cost an RCU grace period.
        self._write("tasks" if self._version == 1 else "cgroup.procs", "0")

    def ran_out_of_memory(self) -> bool:
        name = "memory.oom_control" if self._version == 1 else "memory.events"
        lines = _lines(f"{self._path}/{name}")
        return any(line.startswith("oom_kill ") and line != "oom_kill 0" for line in lines)

    def remove(self) -> None:
        os.close(self._lock)
        _remove_if_stale(self._path)

    def _write(self, name: str, value: str) -> None:
        with open(f"{self._path}/{name}", "r+b", buffering=0) as file:
            file.write(value.encode())


class Groups:
    """All the groups of one job. `controllers` names those of memory, pids and cpu that we got."""

    def __init__(self, memory_bytes: int, processes: int, cpus: int | None) -> None:
        self.controllers: set[str] = set()
        self._groups: list[Group] = []
        for parent, version, offered in _own_groups():
            wanted = _settings(version, memory_bytes, processes, cpus)
            usable = offered & wanted.keys()
            settings = {name: value for each in usable for name, value in wanted[each].items()}
            if usable and (group := _make(parent, version, settings)):
                self._groups.append(group)
                self.controllers |= usable

    def join(self) -> bool:
        """Moves the calling process, which has one thread, into the groups."""
        try:
            for group in self._groups:
                group.join()
        except OSError:
            return False
        return True

    def ran_out_of_memory(self) -> bool:
        return any(group.ran_out_of_memory() for group in self._groups)

    def remove(self) -> None:
        self.controllers.clear()
        while self._groups:
            self._groups.pop().remove()


def _settings(
    version: int, memory_bytes: int, processes: int, cpus: int | None
) -> dict[str, dict[str, str]]:
    """For each controller, the files to write, in order."""
    size, quota = str(memory_bytes), (cpus or 0) * _PERIOD
    if version == 1:
        memory = {"memory.limit_in_bytes": size, "memory.memsw.limit_in_bytes": size}
        cpu = {"cpu.cfs_quota_us": str(quota)}
    else:
        memory = {"memory.max": size, "memory.swap.max": "0"}
        cpu = {"cpu.max": f"{quota} {_PERIOD}"}
    return {"memory": memory, "pids": {"pids.max": str(processes)}} | ({"cpu": cpu} if cpus else {})


def _own_groups() -> list[tuple[str, int, set[str]]]:
    """Each writable group of this process: its folder, version, and controllers for children."""
    mounts = [line.split() for line in _lines("/proc/self/mountinfo") if " - cgroup" in line]
    found = []
    for line in _lines("/proc/self/cgroup"):
        _, names, path = line.split(":", 2)
        folder = _folder(mounts, names, path)
        if folder and os.access(folder, os.W_OK):
            if names:
                found.append((folder, 1, set(names.split(","))))
            else:
                # The caller's group is not ours to reconfigure, so take what it hands down.
                offered = " ".join(_lines(f"{folder}/cgroup.subtree_control")).split()
                found.append((folder, 2, set(offered)))
    return found


def _folder(mounts: list[list[str]], names: str, path: str) -> str | None:
    for mount in mounts:
        root, point, kind, options = mount[3].rstrip("/"), mount[4], mount[-3], mount[-1]
        same = names.split(",")[0] in options.split(",") if names else kind == "cgroup2"
        if same and f"{path}/".startswith(f"{root}/") and "/.." not in path:
            return point + path[len(root) :].rstrip("/")
    return None


def _make(parent: str, version: int, settings: dict[str, str]) -> Group | None:
    for _ in range(_MAKE_TRIES):
        try:
            for name in os.listdir(parent):
                if name.startswith(_PREFIX):
                    _remove_if_stale(f"{parent}/{name}")
            return Group(parent, version, settings)
        except OSError:
            continue
    return None


def _remove_if_stale(path: str) -> None:
    try:
        lock = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.rmdir(path)
        finally:
            os.close(lock)
    except OSError:
        return  # it is in use, or already gone


def _lines(path: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            return [os.fsdecode(line) for line in file.read().splitlines()]
    except OSError:
        return []
