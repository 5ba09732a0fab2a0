"""The changes that suit any Subject. Each gets the World and its only source of choices."""

import os

from cachesvc.model.errors import CachesvcError
from cachesvc.pipeline.resolve.scan import looks_compiled


def edit_readme(world, random):
    world.checkout.write("README", f"Edition {random.randrange(1000)}\n")


def touch(world, random):
    time = random.choice([1, 2_000_000_000])
    os.utime(world.checkout.path / random.choice(sorted(world.checkout.files)), (time, time))


def revert(world, random):
    _go_back(world, random.choice(world.passed[-12:]), random)


def revert_one_file(world, random):
    earlier = random.choice(world.passed[-12:]).sources - set(world.checkout.files.items())
    if earlier:
        files = world.checkout.files | dict([random.choice(sorted(earlier))])
        world.checkout.become(files, keep_time=random.random() < 0.5)


def change_flags(world, random):
    world.invocation = random.choice(
        [i for i in world.subject.invocations if i != world.invocation]
    )


def switch_checkout(world, random):
    world.checkout, world.other = world.other, world.checkout
    if random.random() < 0.5:
        world.checkout.become(world.other.files)


def switch_branch(world, random):
    """Commits what there is, and has git check out an earlier branch."""
    checkout, branch = world.checkout, f"branch{len(world.branches)}"
    checkout.project.git("add", "-A")
    checkout.project.git("commit", "-q", "--allow-empty", "-m", branch)
    checkout.project.git("branch", branch)
    earlier = random.choice(list(world.branches))
    world.branches[branch] = dict(checkout.files)
    checkout.project.git("checkout", "-q", "--detach", earlier)
    checkout.files = dict(world.branches[earlier])


def stage_in_git(world, random):
    world.checkout.project.git("add", "--", *world.checkout.files)


def delete_output(world, random):
    if name := _an_output(world, random):
        (world.checkout.path / name).unlink()


def alter_output(world, random):
    """Only a compiled one, since an edited text is the user's own."""
    name = _an_output(world, random)
    if name and looks_compiled(str(path := world.checkout.path / name)):
        before = path.stat()
        path.write_bytes(path.read_bytes()[:-1] + b"?")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        world.checkout.placed[name] = None


def evict(world, random):
    if world.build_ids:
        try:
            world.server.evict(random.choice(world.build_ids[-3:]))
        except CachesvcError as error:
            assert error.problem.code == "unknown_build"


def collect_garbage(world, random):
    size = world.server.gc(None).size_bytes
    world.server.gc(int(size * random.choice([0.3, 0.7, 0.9, 1])))


def recover(world, random):
    """Follows a failure, so that a project does not stay broken for most of a run."""
    if world.failures_in_a_row > 1:
        _go_back(world, world.passed[-1], random)
    elif random.random() < 0.7:
        world.subject.fix(world.checkout, world.mount, random)


def _go_back(world, inputs, random):
    keep_time = random.random() < 0.5
    world.checkout.become(dict(inputs.sources), keep_time=keep_time)
    world.mount.become(dict(inputs.mounted), keep_time=keep_time)
    world.invocation = inputs.invocation


def _an_output(world, random):
    paths = {name: world.checkout.path / name for name in sorted(world.checkout.placed)}
    names = [name for name, path in paths.items() if path.exists() and not path.is_symlink()]
    return random.choice(names) if names else None


MOVES = {
    edit_readme: 2,
    touch: 1,
    revert: 4,
    revert_one_file: 2,
    change_flags: 1,
    switch_checkout: 2,
    switch_branch: 2,
    stage_in_git: 1,
    delete_output: 1,
    alter_output: 2,
    evict: 1,
    collect_garbage: 1,
}
