"""The workers that are alive, for `stats` and `doctor`."""

from cachesvc.cluster import require_temporal
from cachesvc.config.settings import Settings
from cachesvc.model.answers import Worker
from cachesvc.model.errors import CachesvcError, Check


def alive(settings: Settings) -> tuple[Worker, ...]:
    require_temporal()
    from cachesvc.cluster.caller import workers

    return tuple(
        Worker(each.name, each.platform, tuple(each.toolchains), each.running, each.builds)
        for each in workers(settings.temporal or "")
    )


def checks(settings: Settings) -> list[Check]:
    if not settings.remote.url:
        return [Check("workers", "fault", "They need a remote.", "Set CACHESVC_REMOTE too.")]
    try:
        found = alive(settings)
    except CachesvcError as error:
        return [Check("workers", "fault", str(error), error.problem.hint)]
    return [
        Check("worker", "ok", f"{w.name} ({w.platform}): {', '.join(w.toolchains)}") for w in found
    ] or [Check("workers", "fault", "None answers.", "Start `cachesvc worker` on a build machine.")]
