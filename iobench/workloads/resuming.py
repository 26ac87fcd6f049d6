"""`--resume`: carries an earlier result on, or refuses to before anything is measured."""

import os
import shlex
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from iobench import __version__, units
from iobench.analysis import completion
from iobench.coordinator.cluster import Cluster
from iobench.coordinator.dataset import remove_abandoned
from iobench.errors import IobenchError, printable
from iobench.listener import Listener
from iobench.results import files
from iobench.results.model import Result
from iobench.results.resuming import Resumption
from iobench.spec import command_lines
from iobench.spec.model import Spec
from iobench.watchdog import Watchdog
from iobench.workloads.base import Workload
from iobench.workloads.earlier_runs import EarlierRuns

_AFRESH = "To measure everything anew, name another --output."


def _refusal(spec: Spec, cause: str, remedy: str = "") -> IobenchError:
    return IobenchError(
        f"cannot resume the result in {printable(spec.results.output or '')}: {printable(cause)}",
        f"{remedy}\n  {_AFRESH}" if remedy else _AFRESH,
    )


def earlier_result(spec: Spec, listener: Listener) -> Result | None:
    """Return the result that the command is to resume, if it is to and there is one."""
    if not (spec.results.resume and (folder := spec.results.output)):
        return None
    path = Path(folder, files.RESULT_NAME)
    watchdog = Watchdog(path, printable(folder), spec.connection.timeout)
    if not watchdog.call(lambda: os.path.lexists(path)):
        listener.noted(f"There is no result in {printable(folder)} yet, so all will be measured.")
        return None
    earlier = watchdog.call(lambda: files.read_result(path))
    if not earlier.resume_state:
        raise _refusal(spec, "it is from a version of iobench that had no --resume")
    if earlier.iobench != __version__:
        raise _refusal(spec, f"it is from iobench {earlier.iobench}, and this is {__version__}")
    if changed := list(command_lines.differences(earlier.command, spec.command_line)):
        command = f"{earlier.command} --output {shlex.quote(str(folder))} --resume"
        remedy = f"Repeat its command: {printable(command)}"
        raise _refusal(spec, "; ".join(changed), remedy)
    return earlier


def prepare(cluster: Cluster, earlier: Result | None) -> None:
    """Check the system, recall the earlier command's choices, and free the space that it took."""
    spec, clients = cluster.spec, [node.system for node in cluster.nodes]
    if earlier and (change := completion.change_of_system(earlier, clients)):
        raise _refusal(spec, change, "A result describes one system, so resume it on that one.")
    if earlier and earlier.resume_state:
        cluster.earlier_state = earlier.resume_state
    if not (spec.data.existing or spec.command.copies or (earlier and earlier.complete)):
        remove_abandoned(cluster, cluster.earlier_state.datasets, mention_others=True)


def carry_on(cluster: Cluster, workload: Workload, earlier: Result, fresh: Result) -> Result:
    """Take the finished measurements out of the workload, and return the result with their runs."""
    runs, dry_run = EarlierRuns(earlier.runs), cluster.spec.results.dry_run
    workload.resume(runs)
    if lost := runs.unplanned:
        raise _refusal(
            cluster.spec,
            f"the data or the memory paths have changed since its {lost[0].title} was measured",
        )
    try:
        if not dry_run and not workload.is_finished:
            workload.require_room()
    except IobenchError as error:
        if error.is_failure:
            raise
        raise _refusal(cluster.spec, error.cause, "Free some space.") from None
    finished, planned = runs.counts
    of_all = f"{finished:,} of {units.counted(planned, 'measurement')}"
    line = f"Resuming: {of_all} in this plan had finished before the command was resumed."
    resumption = Resumption(
        started=datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
        kept_runs=len(runs.kept),
        earlier_failures=completion.failures_in(earlier),
    )
    cluster.state.datasets += cluster.earlier_state.datasets
    return replace(
        fresh,
        plan=[*fresh.plan, line],
        runs=[] if dry_run else runs.kept,
        resumed=[] if dry_run else [*earlier.resumed, resumption],
    )
