"""Runs a measuring command on its nodes, and saves the result."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial

from iobench.analysis import acceptance
from iobench.analysis.bottleneck import with_bottlenecks
from iobench.cluster import job, roles
from iobench.cluster.rpc import Rpc
from iobench.errors import IobenchError, printable
from iobench.listener import (
    DatasetNamed,
    Event,
    Listener,
    PartFailed,
    PlanExtended,
    ResultOpened,
    RunKept,
)
from iobench.node.node import Node
from iobench.reporting.output import Output
from iobench.results.model import Result
from iobench.spec.model import Spec
from iobench.workloads import resuming
from iobench.workloads.command import Task, run_command


def measure(spec: Spec, listener: Listener) -> Result:
    """Start or join the nodes, run the command on them, and return the result."""
    ranks, timeout = spec.load.nodes[-1], spec.connection.timeout
    serving: AbstractContextManager[None] = nullcontext()
    if spec.results.metrics and job.membership().rank == 0:
        from iobench.metrics.feed import MetricsFeed

        listener = feed = MetricsFeed(spec, listener)
        serving = feed.serving()

    def record(command: Callable[[Task, Listener], None]) -> Result:
        with serving:
            task = Task(spec, resuming.earlier_result(spec, listener))
            return _Recorder(spec, listener).record(partial(command, task))

    def lead(rpc: Rpc[Node]) -> Result:
        return record(lambda task, recorder: run_command(task, rpc, recorder))

    def launch(task: Task, recorder: Listener) -> None:
        from iobench.cluster.launch import Launch  # one node does without it

        Launch("iobench.rank", ranks, spec.load.hosts, timeout, spec.folder).run(task, recorder)

    if job.membership().size > 1:  # the user's mpiexec or srun has started this on every node
        return roles.run_in_job(Node, lead, listener, timeout)
    if spec.load.hosts or ranks > 1:
        return record(launch)
    return roles.run_alone(Node, lead, listener)


class _Recorder(Listener):
    """Builds the result as runs come in, and saves it after each. It passes each event on."""

    def __init__(self, spec: Spec, listener: Listener) -> None:
        self._spec, self._listener = spec, listener
        self._result: Result | None = None
        saves = (spec.results.output or listener.always_saves) and not spec.results.dry_run
        self._output, self._has_failed = None, False
        if saves:
            timeout = spec.connection.timeout
            self._output = Output(spec.results.output, spec.command.name, timeout, self._is_ending)

    def _is_ending(self) -> bool:
        return self._has_failed or self.stop_requested

    @property
    def stop_requested(self) -> bool:
        return self._listener.stop_requested

    def record(self, command: Callable[[Listener], None]) -> Result:
        """Run `command`, and return its result. An error carries the runs that came before it."""
        spec = self._spec
        try:
            try:
                command(self)
                result = self._result
                assert result
                result.complete = not spec.results.dry_run
            except BaseException as error:
                self._conclude_after(error)
                raise
            self._conclude(result)
            if missed := [verdict for verdict in result.requirements if not verdict.met]:
                details = "; ".join(f"{v.requirement} ({v.detail})" for v in missed)
                raise IobenchError(f"not met: {details}")
        except IobenchError as error:
            error.result = self._result if self._result and self._result.runs else None
            raise
        return result

    def handle(self, event: Event) -> None:
        match event:
            case ResultOpened(result):
                self._result = result
            case PlanExtended(line) if self._result:
                self._result.plan.append(line)
            case RunKept(run) if self._result:
                self._result.runs.append(run)
                self._has_failed = run.status != "ok"
                self._save_so_far(self._result)
            case DatasetNamed(name) if self._result and self._result.resume_state:
                self._result.resume_state.datasets.append(name)
                self._save_so_far(self._result)
            case PartFailed(failure) if self._result:
                self._result.failed_parts.append(failure)
                self._save_so_far(self._result)
        self._listener.handle(event)

    def _judge(self, result: Result) -> None:
        if not (asked := self._spec.results).dry_run:
            result.requirements = acceptance.verdicts_on(result, asked.require, asked.fail_on)

    def _save_so_far(self, result: Result) -> None:
        # If our own data has filled the disk, the last save comes after it is removed.
        with suppress(IobenchError):
            if self._output and result.runs:
                self._judge(result)
                self._output.save(result)

    def _conclude_after(self, earlier: BaseException) -> None:
        """A save that fails must not hide the earlier error, which says what was left behind."""
        self._has_failed = True
        try:
            if self._result:
                self._conclude(self._result)
        except IobenchError as error:
            if isinstance(earlier, IobenchError):
                earlier.remedy += f"\n  Saving failed too: {error}"
            else:
                self._listener.noted(f"Saving failed: {error}")

    def _conclude(self, result: Result) -> None:
        self._judge(result)
        saved_in, result.runs = None, with_bottlenecks(result)
        try:
            if self._output and result.runs:
                self._output.save(result, final=True)
                saved_in = printable(self._output.folder)
                saved_in += f" on {job.host_name()}" if job.membership().size > 1 else ""
        finally:
            self._listener.concluded(result, saved_in)
