"""Runs a measuring command: here, on nodes that it starts, or in the MPI job that it is part of."""

import threading
from contextlib import closing, suppress
from typing import Any

import msgspec

from iobench.analysis import acceptance
from iobench.cluster import job
from iobench.cluster.rpc import Rpc
from iobench.errors import IobenchError, NodeLost, printable
from iobench.listener import Activity, Listener
from iobench.node.node import Node
from iobench.reporting.output import Output
from iobench.results.model import Result, Run
from iobench.spec.model import Spec
from iobench.workloads.command import run_command


class _Saver(Listener):
    """Builds the result as runs come in, and saves it after each."""

    def __init__(self, spec: Spec, listener: Listener) -> None:
        self._spec, self._listener = spec, listener
        self._output = None
        if (spec.results.output or listener.always_saves) and not spec.results.dry_run:
            self._output = Output(spec.results.output, spec.command.name)
        self.result: Result | None = None

        self.noted, self.began = listener.noted, listener.began  # type: ignore[method-assign]
        self.advanced, self.ended = listener.advanced, listener.ended  # type: ignore[method-assign]

    @property
    def stop_requested(self) -> bool:  # type: ignore[override]
        return self._listener.stop_requested

    def result_opened(self, result: Result) -> None:
        self.result = result
        self._listener.planned(result.plan)

    def plan_extended(self, line: str) -> None:
        assert self.result
        self.result.plan.append(line)

    def run_kept(self, run: Run) -> None:
        assert self.result
        self.result.runs.append(run)
        # If our own data has filled the disk, the last save comes after it is removed.
        with suppress(IobenchError):
            if self._output:
                self._output.save(self.result)

    def _conclude(self, result: Result) -> None:
        saved_in = None
        try:
            if self._output and result.runs:
                self._output.save(result, final=True)
                saved_in = printable(self._output.folder)
                saved_in += f" on {job.host_name()}" if job.membership().size > 1 else ""
        finally:
            self._listener.concluded(result, saved_in)

    def settle(self, rpc: Rpc[Node] | None) -> Result:
        """Measures with this rpc, or else with one that it launches."""
        spec = self._spec
        try:
            try:
                if rpc:
                    run_command(spec, rpc, self)
                else:
                    _launch(spec, self._listener, self)
                result = self.result
                assert result
                if not spec.results.dry_run:
                    result.requirements = acceptance.judge(
                        result.runs, spec.results.require, spec.results.fail_on
                    )
            finally:
                if self.result:
                    self._conclude(self.result)
            if missed := [verdict for verdict in result.requirements if not verdict.met]:
                details = "; ".join(f"{v.requirement} ({v.detail})" for v in missed)
                raise IobenchError(f"not met: {details}")
        except IobenchError as error:
            error.result = self.result if self.result and self.result.runs else None
            raise
        return result


def _launch(spec: Spec, listener: Listener, ledger: Listener) -> None:
    from iobench.cluster.launch import Launch

    def handle(event: str, content: Any) -> None:
        if event == "open":
            launch.has_begun = True
            ledger.result_opened(msgspec.convert(content, Result))
        elif event == "keep":
            ledger.run_kept(msgspec.convert(content, Run))
        elif event == "add_to_plan":
            ledger.plan_extended(content)
        elif event == "began":
            listener.began(Activity(**content))
        elif event == "advanced":
            listener.advanced(*content)
        elif event == "rested":
            listener.ended()
        elif event == "noted":
            listener.noted(content)

    launch = Launch(
        "iobench.rank", spec.load.nodes[-1], spec.load.hosts, spec.connection.timeout, spec.folder
    )
    ending = None
    try:
        ending = launch.follow(spec, handle, lambda: listener.stop_requested)
    finally:
        listener.ended()
        launch.close(orderly=bool(ending and not ending["failure"]))
    if ending["interrupted"]:
        raise KeyboardInterrupt
    if ending["cause"]:
        raise (NodeLost if ending["failure"] else IobenchError)(ending["cause"], ending["remedy"])


def _in_job(spec: Spec, listener: Listener, size: int) -> Result:
    """Rank 0 decides, prints and saves. Every rank returns its result, or raises its error."""
    from iobench.rank import take_part

    if threading.current_thread() is not threading.main_thread():
        raise IobenchError("MPI can be used only from the main thread", "Call iobench from there.")
    return take_part(
        size, spec.connection.timeout, listener, lambda rpc: _Saver(spec, listener).settle(rpc)
    )


def measure(spec: Spec, listener: Listener) -> Result:
    """What the public functions and the command line share."""
    if (size := job.membership().size) > 1:
        return _in_job(spec, listener, size)
    saver = _Saver(spec, listener)
    if spec.load.hosts or spec.load.nodes[-1] > 1:
        return saver.settle(None)
    with closing(Node(listener)) as node:
        return saver.settle(Rpc(node))
