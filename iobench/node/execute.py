"""Runs one Plan to its end, and reads the kernel's counters around it."""

import errno
import math
import resource
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone

from iobench import watchdog
from iobench.engine import _core
from iobench.engine.plan import Action, Counts, Plan, ThreadFacts
from iobench.errors import IobenchError, remedy_for
from iobench.listener import Advanced, Listener
from iobench.memory import cufile
from iobench.memory.gpu_errors import explain_gpu_error
from iobench.node.sampling import Sampler
from iobench.system import counters, machine, network
from iobench.system.filesystems import Filesystem

_POLL_SECONDS = 0.1
# How long to wait for I/O in flight, which cannot be cancelled, before leaving it behind.
_GRACE_AFTER_SIGNAL_SECONDS = 1.0
_GRACE_AFTER_FAILURE_SECONDS = 5.0


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    started: datetime
    seconds: float
    finished: bool
    interrupted: bool
    blocked: bool  # the kernel held a thread for a whole timeout
    counts: Counts
    threads: list[ThreadFacts]
    kernel: dict[str, float]
    huge_page_bytes: int
    stalled_seconds: float

    @property
    def failed(self) -> bool:
        return self.blocked or any(fault.halts for fault in self.counts.faults)


def _read_counters(plan: Plan, filesystems: Sequence[Filesystem]) -> counters.Counters:
    of_cufile = cufile.counters(write=plan.write) if plan.by_cufile else {}
    traffic = network.traffic([name for each in plan.placements for name in set(each.interfaces)])
    return counters.Counters(counters.read_counters(filesystems).values | of_cufile | traffic)


def _create_load(plan: Plan) -> _core.Load:
    machine.raise_limit(resource.RLIMIT_MEMLOCK)
    machine.raise_limit(resource.RLIMIT_NOFILE)
    if plan.by_cufile:
        cufile.open_driver(compat=plan.gpu_path == "compat")
    try:
        return _core.Load(plan)
    except OSError as error:
        if (error.errno or 0) > _core.CUDA_ERROR_BASE:
            cause, remedy = explain_gpu_error(error.errno or 0)
            kind = (
                cufile.CufileRefusal
                if (error.errno or 0) > _core.CUFILE_ERROR_BASE
                else IobenchError
            )
            raise kind(f"cannot set up the {plan.gpu_path} path: {cause}", remedy) from None
        remedy = remedy_for(error.errno)
        if error.errno == errno.EAGAIN:
            remedy = "Lower --concurrency or --threads, or raise ulimit -u or fs.aio-max-nr."
        action = f"set up {plan.engine} for {plan.concurrency:,} requests"
        raise IobenchError(f"cannot {action}: {error.strerror or error}", remedy) from error


def _follow(
    load: _core.Load, listener: Listener, timeout: float, sampler: Sampler | None
) -> tuple[bool, bool, bool]:
    """Wait for the load. Return whether it finished, was interrupted, and had a thread blocked."""
    interrupted, blocked, give_up_at = False, False, math.inf
    tick_ns, polls = 0, 0  # polls are counted, so that a pause of this process is not
    while True:
        try:
            if interrupted:
                load.halt()
                give_up_at = min(give_up_at, time.monotonic() + _GRACE_AFTER_SIGNAL_SECONDS)
            elif load.halted():
                give_up_at = min(give_up_at, time.monotonic() + _GRACE_AFTER_FAILURE_SECONDS)
            if (finished := load.wait(_POLL_SECONDS)) or time.monotonic() > give_up_at:
                return finished, interrupted, blocked
            earlier_ns, tick_ns = tick_ns, load.oldest_tick_ns()
            polls = polls + 1 if tick_ns == earlier_ns else 0
            if polls * _POLL_SECONDS > max(timeout, watchdog.LEAST_SECONDS) and not load.halted():
                blocked = True
                load.halt()
            if not (interrupted := interrupted or listener.stop_requested):
                listener.advanced(Advanced(*load.progress(), load.errors()))
            if sampler:
                sampler.report_if_due(listener)
        except KeyboardInterrupt:
            interrupted = True


class Execution:
    """A Plan whose threads and buffers are ready, and only wait for `run`."""

    def __init__(
        self, plan: Plan, filesystems: Sequence[Filesystem], *, sampled: bool = False
    ) -> None:
        self.plan, self._filesystems = plan, filesystems
        self.load = _create_load(plan)
        self._sampler = Sampler(self.load, plan) if sampled else None
        addresses = [thread.buffer_address for thread in self.load.threads()]
        self._huge_bytes = counters.huge_page_bytes(addresses)

    def __enter__(self) -> "Execution":
        return self

    def __exit__(self, *exception: object) -> None:
        self.load.__exit__(*exception)

    def run(self, listener: Listener) -> list[Outcome]:
        """Return one outcome, or for a mix one for each of its actions."""
        load, plan, filesystems = self.load, self.plan, self._filesystems
        sides: dict[Action | None, Plan] = {None: plan}
        if plan.actions[1:] or plan.kv_cache:
            sides = {action: plan.only(action) for action in plan.actions}
        try:
            started = datetime.now(timezone.utc)
            before = {key: _read_counters(side, filesystems) for key, side in sides.items()}
            start = time.monotonic()
            load.start()
            finished, interrupted, blocked = _follow(
                load, listener, plan.timeout_ns / 1e9, self._sampler
            )
            waited = time.monotonic() - start
            if not finished:
                watchdog.note_stall()
            after = {key: _read_counters(side, filesystems) for key, side in sides.items()}
        finally:
            load.halt()
            load.wait(_POLL_SECONDS)
        if self._sampler:
            self._sampler.report(listener)
        counts = {key: load.counts(key) for key in sides}
        if plan.copies and not counts[None].servers:
            counts[None] = replace(counts[None], servers=load.counts("read").servers)
        elapsed_ns = max(
            share.elapsed_ns for each in counts.values() for share in each.target_totals
        )
        # A run that is stuck has not had its last completion: the time spent waiting counts.
        seconds = elapsed_ns / 1e9 if finished else waited
        return [
            Outcome(
                plan=side,
                started=started,
                seconds=seconds,
                finished=finished,
                interrupted=interrupted,
                blocked=blocked and key == next(iter(sides)),  # a mix counts it once
                counts=counts[key],
                threads=load.threads(),
                kernel=after[key].since(before[key]),
                huge_page_bytes=self._huge_bytes,
                stalled_seconds=load.stalled_ns() / 1e9,
            )
            for key, side in sides.items()
        ]
