"""Hash many files on all cores.

Threads do not help: for a small file most of the time goes to Python, under the GIL.
"""

import os
import stat
import sys
from collections.abc import Sequence

from cachesvc.source.digest import read_file
from cachesvc.source.tree import EXECUTABLE, LINK, Node, decode_listing, encode_listing, file_node

# A choice: BLAKE3 hashes this much in about 70 ms (at 3 GB/s), which repays the start of a Python.
_BYTES_PER_WORKER = 200 << 20
_FILE_COST = 64 << 10  # an estimate: opening a file takes about as long as hashing this much
_MOST_WORKERS = 16  # a choice, so that a host with many cores does not start a Python on each
_BOOT = "import sys; sys.path += sys.argv[1:]; from cachesvc.source.hashing import serve; serve()"


def nodes_of(files: Sequence[tuple[str, int]]) -> dict[str, Node]:
    """By path, for files and links given with their sizes. One that has vanished is left out."""
    work = sum(size + _FILE_COST for _, size in files)
    count = min(_cpus(), _MOST_WORKERS, len(files), work // _BYTES_PER_WORKER)
    if count < 2:
        return _read_all([path for path, _ in files])
    import subprocess
    from concurrent.futures import ThreadPoolExecutor

    def delegate(share: list[str]) -> dict[str, Node]:
        folders = [os.path.dirname(os.path.dirname(os.path.dirname(__file__)))]
        folders += (each for each in sys.path if os.path.isabs(each) and each.endswith("-packages"))
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _BOOT, *folders],
            input=os.fsencode("\0".join(share)),
            capture_output=True,
        )
        # Reading them here gives the error that stopped the worker.
        return _read_all(share) if done.returncode else decode_listing(done.stdout)

    ordered = [path for path, _ in sorted(files, key=lambda file: -file[1])]
    with ThreadPoolExecutor(count) as pool:
        shares = pool.map(delegate, (ordered[n::count] for n in range(count)))
        return {path: node for share in shares for path, node in share.items()}


def serve() -> None:
    paths = os.fsdecode(sys.stdin.buffer.read()).split("\0")
    sys.stdout.buffer.write(encode_listing(_read_all(paths).items()))


def _read_all(paths: list[str]) -> dict[str, Node]:
    nodes = {}
    for path in paths:
        try:
            mode = os.lstat(path).st_mode
            is_link = stat.S_ISLNK(mode)
            nodes[path] = (
                Node(LINK, os.readlink(path)) if is_link else file_node(read_file(path), mode)
            )
            if sys.platform == "win32":
                nodes[path] = _as_on_linux(path, nodes[path])
        except (FileNotFoundError, NotADirectoryError):
            continue
    return nodes


def _as_on_linux(path: str, node: Node) -> Node:
    """Windows has no execute bit, so scripts and compiled files are given one."""
    if node.kind == LINK:
        return Node(LINK, node.content.replace(os.sep, "/"))
    with open(path, "rb") as file:
        return node._replace(kind=EXECUTABLE) if node.compiled or file.read(2) == b"#!" else node


def _cpus() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
