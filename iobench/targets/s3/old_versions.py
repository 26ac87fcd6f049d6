"""Deletes the versions that overwriting leaves, while a run goes on."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from iobench.errors import IobenchError
from iobench.targets.base import OldVersions
from iobench.targets.s3.bucket_api import Entry
from iobench.targets.s3.retries import cancelled_by

PAUSE_SECONDS = 2.0


@contextmanager
def removing(
    delete: Callable[[threading.Event], Iterator[Entry]], tally: OldVersions
) -> Iterator[None]:
    """Call `delete` again and again until the block ends, which sets the event that it is given."""
    ending = threading.Event()

    def keep_removing() -> None:
        while not ending.wait(PAUSE_SECONDS):
            tally.removed = tally.removed or 0
            # The removal after the run meets the same trouble, and reports it.
            with suppress(IobenchError), cancelled_by(ending):
                for _ in delete(ending):
                    tally.removed += 1

    thread = threading.Thread(target=keep_removing, name="iobench-old-versions", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ending.set()
        thread.join()
