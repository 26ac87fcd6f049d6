"""The Loaders that read from one store into one kind of memory."""

from __future__ import annotations

import math
import warnings
from contextlib import suppress

from iobench import units
from iobench.engine import _core
from iobench.engine.loading import LoaderPlan
from iobench.engine.locations import Bucket
from iobench.engine.plan import Fault
from iobench.loading.failures import failed_engine
from iobench.memory import cuda
from iobench.spec.model import Spec
from iobench.spec.names import AUTO
from iobench.system import machine

_FILE_SLOT_BYTES = 4 * units.MIB
_S3_SLOT_BYTES = units.MIB
_S3_REQUESTS_PER_THREAD, _FILE_REQUESTS_PER_THREAD = 4, 8


def _plan(spec: Spec, bucket: Bucket | None, gpu: int | None) -> LoaderPlan:
    engine, concurrency = spec.load.engine[0], int(spec.load.concurrency[0])
    if engine == AUTO:
        engine = "aio" if _core.uring_error() else "io_uring"
    least_depth = _S3_REQUESTS_PER_THREAD if bucket else _FILE_REQUESTS_PER_THREAD
    threads = math.ceil(min(machine.usable_cpus(), concurrency / least_depth))
    return LoaderPlan(
        bucket=bucket,
        gpu=gpu,
        engine=engine,
        threads=min(spec.load.threads[0] or threads, concurrency),
        concurrency=concurrency,
        slot_bytes=_S3_SLOT_BYTES if bucket else _FILE_SLOT_BYTES,
        timeout_ns=round(spec.connection.timeout * 1e9),
        retries=spec.connection.most_retries,
        outwaits_throttling=spec.connection.retries is None,
    )


class LoaderPool:
    """Lends each calling thread its own Loader, so that none waits for another or fails with it.

    Taking from a list and adding to it are atomic, so there is no lock for a fork to copy.
    """

    def __init__(self, spec: Spec, bucket: Bucket | None, gpu: int | None) -> None:
        self.plan = _plan(spec, bucket, gpu)
        self._idle: list[_core.Loader] = []
        self._closed = False

    def _take(self) -> _core.Loader:
        try:
            return self._idle.pop()
        except IndexError:
            pass
        try:
            return _core.Loader(self.plan)
        except OSError as error:
            raise failed_engine(error, self.plan) from None

    def read(self, batch: _core.Batch, counts: list[int]) -> Fault | None:
        loader = self._take()
        try:
            fault, pin_error = loader.read(batch, counts), loader.device_pin_error
        except _core.LoaderError as error:  # any other OSError is a signal handler's
            raise failed_engine(error, self.plan) from None
        finally:
            self._idle.append(loader)
            if self._closed:
                self.close()
        if pin_error:
            warnings.warn(
                f"iobench cannot pin memory for cuda:{self.plan.gpu}, so its copies are slower: "
                f"{cuda.error_name(pin_error)}",
                RuntimeWarning,
                stacklevel=1,
            )
        return fault

    def close(self) -> None:
        """Close the idle Loaders now, and each of the others when it comes back."""
        self._closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().close()
