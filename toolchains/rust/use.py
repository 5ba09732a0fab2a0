"""Works out what a build needs of Rust: a toolchain, variables and a fetch."""

import posixpath

from toolchains.interface import Task
from toolchains.records import Need, Use
from toolchains.rust.crates import CARGO_HOME, fetch_for, locked_folder, package_folders
from toolchains.rust.rustup import pinned_folders, toolchain_argument


def use(task: Task) -> Use:
    pinned = pinned_folders(task)
    steps = tuple((s[0], *s[2:]) if pinned and toolchain_argument(s) else s for s in task.steps)
    base = Use(
        needs=(Need("cargo"), Need("rustc")),
        environment={"CARGO_NET_OFFLINE": "true"},
        steps=steps if steps != task.steps else (),
        path_first=pinned,
    )
    if task.is_direct and not any(posixpath.basename(step[0]) == "cargo" for step in steps):
        return base._replace(needs=())
    folders = (locked_folder(task.sources, folder) for folder in package_folders(task))
    locked = sorted({folder for folder in folders if folder is not None})
    if not locked:
        return base
    # The variable overrides a mirror that the project's own settings name.
    home = {"CARGO_HOME": CARGO_HOME, "CARGO_SOURCE_CRATES_IO_REPLACE_WITH": "fetched"}
    return base._replace(
        environment={**base.environment, **home}, fetches=(fetch_for(task.sources, locked),)
    )
