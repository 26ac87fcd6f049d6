"""Saves checkpoints during a training run. Each save is a load of its own, beside the reads."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

from iobench.analysis.saves import Cycle, Reading
from iobench.engine.plan import Counts, Plan
from iobench.listener import Advanced, Event, Listener, Sample
from iobench.node.config import SaveJob
from iobench.node.consecutive import joined, part_of
from iobench.node.execute import Execution, Outcome

_POLL_SECONDS = 0.1
_SHORTEST_POLL_SECONDS = 0.001
_PREPARED_AHEAD = 2  # so that a save can begin as soon as the one before it has ended


class _SavesListener(Listener):
    """Keeps the saves' progress for the main thread, since a Listener has no locks."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.finished = self.progress = Advanced(0, 0)
        self.samples: deque[Sample] = deque()

    @property
    def stop_requested(self) -> bool:
        return self.stop.is_set()

    def handle(self, event: Event) -> None:
        if isinstance(event, Advanced):
            self.progress = self.finished + event
        elif isinstance(event, Sample):
            self.samples.append(event)

    def pass_samples_to(self, listener: Listener) -> None:
        while self.samples:
            listener.handle(self.samples.popleft())


class _ReadsListener(Listener):
    def __init__(self, listener: Listener, saves: _SavesListener) -> None:
        self._listener, self._saves, self.progress = listener, saves, Advanced(0, 0)

    @property
    def stop_requested(self) -> bool:
        if requested := self._listener.stop_requested:
            self._saves.stop.set()
        return requested

    def handle(self, event: Event) -> None:
        if isinstance(event, Advanced):
            self.progress = event
            self._listener.advanced(event + self._saves.progress)
            self._saves.pass_samples_to(self._listener)
        else:
            self._listener.handle(event)


class Saves:
    """The saves of one run. `plan` has the objects of them all, one save after another."""

    def __init__(
        self, job: SaveJob, plan: Plan, reads: Execution, prepare: Callable[[Plan], Execution]
    ) -> None:
        assert reads.plan.training and reads.plan.training.pauses
        self._job, self._plan, self._reads, self._prepare = job, plan, reads, prepare
        self._pauses, self._step_ns = reads.plan.training.pauses, reads.plan.training.step_ns
        self._listener = _SavesListener()
        # One thread makes every load and outlives it, as the engine reads that thread's CPU clock.
        self._preparer = ThreadPoolExecutor(1)
        self._prepared: deque[Future[Execution]] = deque()
        self._outcomes: list[Outcome] = []
        self.settled: Reading | None = None
        self.cycles: list[Cycle] = []

    def prepare(self) -> None:
        for number in range(_PREPARED_AHEAD):
            self._prepare_later(number)
        for future in self._prepared:
            future.result()

    def close(self) -> None:
        for future in self._prepared:
            if not future.exception():
                future.result().__exit__()
        self._preparer.shutdown()

    def _prepare_later(self, number: int) -> None:
        if number < self._job.count:
            plan = part_of(self._plan, number, self._job.count)
            self._prepared.append(self._preparer.submit(self._prepare, plan))

    def _read_clock(self) -> Reading:
        clock = self._reads.load.step_clock()
        return Reading(
            now=self._reads.load.elapsed_ns() / 1e9,
            steps=clock.steps,
            last_end=clock.last_end_ns / 1e9,
            stall=clock.stall_ns / 1e9,
            bytes=clock.bytes,
            requests=clock.requests,
            latency=clock.latency_ns / 1e9,
        )

    def _await_end_of(self, steps: int) -> Reading | None:
        """Wait until this many steps have ended, where the clock pauses. None means a stop."""
        while not self._listener.stop_requested:
            clock = self._read_clock()
            left = clock.last_end - clock.now
            if clock.steps == steps and left <= 0:
                return clock
            if clock.steps < steps:
                left += (steps - clock.steps) * self._step_ns / 1e9
                left = max(left, _SHORTEST_POLL_SECONDS)
            time.sleep(min(left, _POLL_SECONDS))
        return None

    def _save(self) -> float | None:
        """Make the next save. Return the time at which it was durable, or None if it is not."""
        execution = self._prepared[0].result()
        (outcome,) = execution.run(self._listener)
        began_ns = self._reads.load.elapsed_ns() - execution.load.elapsed_ns()
        self._outcomes.append(outcome)
        counts = outcome.counts
        self._listener.finished += Advanced(*execution.load.progress(), counts.errors)
        if outcome.interrupted or _has_failed(outcome):
            return None
        self._prepared.popleft()
        self._preparer.submit(execution.__exit__)
        self._prepare_later(len(self._outcomes) + _PREPARED_AHEAD - 1)
        return began_ns / 1e9 + outcome.seconds

    def _save_all(self) -> bool:
        """Return whether every save was made."""
        resume, pauses = self._reads.load.resume_steps, self._pauses
        self.settled, durable_at = self._await_end_of(pauses[0]), 0.0
        resume(0, pauses[1])
        due = self._await_end_of(pauses[1])
        for next_pause in pauses[2:]:
            if not due:
                return False
            if not self._job.blocking:
                resume(round(durable_at * 1e9), next_pause)
            if (ended_at := self._save()) is None:
                return False
            ended, durable_at = self._read_clock(), ended_at
            if self._job.blocking:
                resume(round(durable_at * 1e9), next_pause)
            began, due = due, self._await_end_of(next_pause)
            if due:
                self.cycles.append(Cycle(began, ended, durable_at, self._outcomes[-1].seconds, due))
        resume(0, 0)
        return due is not None

    def _save_or_halt(self) -> None:
        completed = False
        try:
            completed = self._save_all()
        finally:
            if not completed:
                self._reads.load.halt()

    def run(self, listener: Listener) -> Sequence[Outcome]:
        """Train and save. Return the outcome of the reads, and one of all the saves together."""
        following, stop = _ReadsListener(listener, self._listener), self._listener.stop
        with ThreadPoolExecutor(1) as pool:
            saving = pool.submit(self._save_or_halt)
            try:
                (reads,) = self._reads.run(following)
                if reads.interrupted or _has_failed(reads):
                    stop.set()
                interrupted = self._await(saving, following) or reads.interrupted
            finally:
                stop.set()
        saving.result()
        self._listener.pass_samples_to(listener)
        if not self._outcomes:  # a load that is halted counts nothing
            (unused := self._prepared[0].result()).load.halt()
            self._outcomes += unused.run(self._listener)
        saves = replace(joined(self._plan, self._outcomes), interrupted=interrupted)
        # The engine counts the CPU time of the whole process.
        counts = replace(reads.counts, cpu_ns=max(0, reads.counts.cpu_ns - saves.counts.cpu_ns))
        return [replace(reads, interrupted=interrupted, counts=self._of_cycles(counts)), saves]

    def _await(self, saving: Future[None], following: _ReadsListener) -> bool:
        """Wait for a save that outlasts the reads. Return whether that was interrupted."""
        interrupted = False
        while True:
            try:
                if wait([saving], _POLL_SECONDS).done:
                    return interrupted
                if not (interrupted := interrupted or following.stop_requested):
                    following.advanced(following.progress)
            except KeyboardInterrupt:
                interrupted = True
                self._listener.stop.set()

    def _of_cycles(self, counts: Counts) -> Counts:
        """Keep the time of whole cycles, so that no share depends on where the run was cut."""
        if not (self.cycles and counts.training):
            return counts
        first, last = self.cycles[0].began, self.cycles[-1].next_due
        compute_ns = (last.steps - first.steps) * self._step_ns
        first_ns = round(first.last_end * 1e9)
        last_ns = round(max(last.last_end, self.cycles[-1].durable_at) * 1e9)
        steps = replace(
            counts.training,
            steps=last.steps,
            compute_ns=compute_ns,
            stall_ns=max(0, last_ns - first_ns - compute_ns),
            first_end_ns=first_ns,
            last_end_ns=last_ns,
        )
        return replace(counts, training=steps)


def _has_failed(outcome: Outcome) -> bool:
    has_broken = any(thread.loop_error for thread in outcome.threads)
    return outcome.failed or has_broken or not outcome.finished
