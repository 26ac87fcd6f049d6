"""A path's Progress. It works in the Watchdog's threads, and each step is a sign of life."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from iobench.errors import Stopped
from iobench.targets.progress import Progress, Step
from iobench.watchdog import Watchdog


class PathProgress(Progress):
    def __init__(self, shared: Progress, path: Path, name: str, timeout: float) -> None:
        super().__init__(shared.listener)
        self.watchdog = Watchdog(path, name, timeout, lambda: shared.stopping)

    def note(self, text: str) -> None:
        with self.watchdog.lock:
            self.listener.noted(text)

    def raise_if_stopped(self, title: str) -> None:
        with self.watchdog.lock:
            self.watchdog.tick()
            if self.listener.stop_requested:
                raise Stopped(f"stopped while {title}")

    @contextmanager
    def counting(
        self, title: str, total: int | None = None, *, stoppable: bool = True
    ) -> Iterator[Step]:
        lock, tick = self.watchdog.lock, self.watchdog.tick
        with super().counting(title, total, stoppable=stoppable) as report:

            def step(count: int = 1) -> None:
                with lock:
                    tick()
                    report(count)

            yield step
