"""Know whether the server's builds can reach a worker, and tell the operator and the users."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator

from cachesvc.config.settings import Settings
from cachesvc.model.answers import Worker
from cachesvc.model.errors import CachesvcError
from cachesvc.service import workers

_CENSUS_SECONDS = 10  # a choice: the default period of a Kubernetes probe
# The cause names the operator's machines, so only the log has it.
_NO_TEMPORAL = "The server cannot reach Temporal, which hands builds to its workers."
_log = logging.getLogger(__name__)


class Workers:
    """With no Temporal, the server builds by itself and nothing is ever wrong."""

    def __init__(self, settings: Settings) -> None:
        self.alive: tuple[Worker, ...] = ()  # at the last census
        self._settings, self._fault = settings, ""
        self._counted = asyncio.Event()

    async def fault(self) -> str:
        """The code of the error that a miss would end in, or ""."""
        await self._counted.wait()
        return self._fault

    async def watch(self) -> None:
        while self._settings.temporal:
            try:
                self.alive = await asyncio.to_thread(workers.alive, self._settings)
                fault, why = "" if self.alive else "no_worker", "No worker answers."
            except CachesvcError as error:
                self.alive, fault, why = (), error.problem.code, str(error)
            if fault != self._fault:
                _log.error(f"Misses cannot be built. {why}" if fault else "Workers answer again.")
            self._fault = fault
            self._counted.set()
            await asyncio.sleep(_CENSUS_SECONDS)
        self._counted.set()


@contextlib.contextmanager
def outages_explained() -> Iterator[None]:
    """Around a user's build."""
    try:
        yield
    except CachesvcError as error:
        code = error.problem.code
        if code not in ("temporal_unreachable", "no_worker"):
            raise
        _log.error("A build was not run. %s", error)
        message = str(error) if code == "no_worker" else _NO_TEMPORAL
        hint = "Tell the server's operator. What is cached still hits."
        raise CachesvcError(code, message, hint=hint, fixable=False) from error
