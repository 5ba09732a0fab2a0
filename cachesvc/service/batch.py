"""Several builds of one request: in turn on this machine, and side by side on workers."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from cachesvc.model.request import Observer, Stage
from cachesvc.pipeline.context import Context

A = TypeVar("A")
T = TypeVar("T")


class Batch(Observer):
    """Also the observer of its builds. Side by side, their logs are not shown."""

    def __init__(
        self, context: Context, observer: Observer | None, cancel: threading.Event | None
    ) -> None:
        self.cancel = cancel or threading.Event()
        self._observer = observer or Observer()
        self._width = context.settings.dispatch_at_once if context.settings.temporal else 1
        self._lock = threading.Lock()

    def progress(self, stage: Stage, message: str) -> None:
        with self._lock:
            self._observer.progress(stage, message)

    def output(self, data: bytes) -> None:
        if self._width == 1:
            self._observer.output(data)

    def each(self, work: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
        """The outcomes in order. Leaving early cancels the rest."""
        if self._width == 1:
            yield from map(work, items)
            return
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(self._width) as pool:
            try:
                yield from pool.map(work, items)
            except BaseException:
                self.cancel.set()
                raise
