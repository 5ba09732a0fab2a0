"""A move in which CI pushes the checkout, so that later answers rest on shared Steps."""

import contextlib
import shutil

from cachesvc.model.errors import CachesvcError
from cachesvc.remote.keys import generate
from tests.differential.world import arguments_of


def through(remote, subject, weight=20):
    """The Subject with a remote in that folder."""
    secret, public = generate()

    def push_and_forget(world, random):
        """CI reuses its earlier pushes. Its Entries are withheld, or they would answer."""
        ci = {"CACHESVC_DIR": str(world.store.with_name("ci")), "CACHESVC_SIGNING_KEY": secret}
        words = "prewarm", "--push", "--trust-ref=HEAD", *arguments_of(world)
        world.checkout.project.cachesvc(*words, env=ci)
        shutil.rmtree(remote / "v1", ignore_errors=True)
        with contextlib.suppress(CachesvcError):  # there may be no Entry
            world.server.evict_planned(world.server.plan_eviction(None))
            world.has_only_shared_steps = True
        random.choice(list(subject.mutations))(world.checkout, world.mount, random)

    remote.mkdir()
    config = f'remote = "{remote.as_uri()}"\ntrusted_keys = ["{public}"]\nremote_timeout = 60\n'
    return subject._replace(config=config, moves={push_and_forget: weight})
