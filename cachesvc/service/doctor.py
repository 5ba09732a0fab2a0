"""Check the store, the container and the tools, and give the cure for each fault."""

import shutil

from cachesvc.model.errors import CachesvcError, Check
from cachesvc.pipeline.context import Context
from cachesvc.sandbox import health
from cachesvc.service import workers
from cachesvc.store.health import store_checks


def checks(context: Context) -> list[Check]:
    try:
        context.store.prepare()
        found = store_checks(context.store)
    except CachesvcError as error:
        found = [Check("store", "fault", str(error), error.problem.hint)]
    except OSError as error:
        cure = "Point CACHESVC_DIR at a folder that you can write, on a local disk."
        found = [Check("store", "fault", f"{error.filename}: {error.strerror}", cure)]
    if context.settings.remote.url:
        from cachesvc.service.remote import check

        found.append(check(context))
    if context.settings.temporal:
        found += workers.checks(context.settings)
    own, store = context.settings, context.store.folder
    sandbox = health.checks(
        own.limits, own.sandbox, may_fall_back=not own.names_sandbox, store=store
    )
    return [*found, *sandbox, _compiler()]


def _compiler() -> Check:
    if path := next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None):
        return Check("compiler", "ok", path)
    cure = "On Debian and Ubuntu: sudo apt install build-essential"
    return Check("compiler", "warning", "No C compiler is on PATH.", cure)
