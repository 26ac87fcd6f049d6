"""The public functions."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from iobench import __version__
from iobench.diagnose import diagnose
from iobench.errors import IobenchError, printable
from iobench.memory import cuda, gpu_survey
from iobench.memory.arrays import destination_in
from iobench.report.output import Output
from iobench.results import acceptance, files
from iobench.results.diagnosis import Diagnosis
from iobench.results.model import Result, Run
from iobench.spec.model import ConnectionOptions, Options, Spec, Target
from iobench.spec.parse import make_spec
from iobench.system.facts import describe_system
from iobench.targets import clean as cleaning
from iobench.targets.resolve import open_targets
from iobench.workloads import read_into as reading
from iobench.workloads.bench import Bench
from iobench.workloads.choose import plan_workload
from iobench.workloads.describe import describe_pairing
from iobench.workloads.stations import Topology
from iobench.workloads.watcher import Watcher

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Diagnosis", "Result", "Run", "clean", "doctor", "get", "load", "put", "read_into"]


def get(*targets: Target | Sequence[Target], **options: Unpack[Options]) -> Result:
    """Measures reading: of a dataset that it writes first, or of what exists (`existing=True`).

    The options are those of `iobench get`, with underscores for dashes. Each takes the text that
    the command line takes, or a number (of bytes, or seconds), or a list where lists are allowed.
    Nothing is printed, and nothing is saved unless `output` names a folder.
    """
    return _measure_quietly(make_spec("get", targets, options))


def put(*targets: Target | Sequence[Target], **options: Unpack[Options]) -> Result:
    """Measures writing. The options are those of `get`."""
    return _measure_quietly(make_spec("put", targets, options))


def clean(
    *targets: Target | Sequence[Target],
    dataset: str | None = None,
    dry_run: bool = False,
    **connection: Unpack[ConnectionOptions],
) -> list[cleaning.Cleaned]:
    """Removes abandoned temporary datasets, or the kept one named by `dataset`.

    Returns an entry for each dataset that it looked at, with `path`, `action`, `objects`, `bytes`
    and `reason`. S3 is reached with the same options as for `get`.
    """
    _check_connection("clean", connection)
    spec = make_spec(
        "get", targets, {"dataset": dataset, "dry_run": dry_run, "existing": True, **connection}
    )
    with open_targets(spec) as opened:
        return list(cleaning.clean(opened, spec.dataset, spec.dry_run))


def read_into(array: object, source: Target, **connection: Unpack[ConnectionOptions]) -> int:
    """Reads a file, or s3://bucket/key, into the start of a NumPy or CuPy array. Returns its size.

    The array may have any type and alignment. It must be writable, contiguous and large enough.
    Nothing beyond the object's size is written. S3 is reached with the same options as for `get`.
    """
    _check_connection("read_into", connection)
    (destination, device), spec = (
        destination_in(array),
        make_spec("get", [[source]], {"existing": True, **connection}),
    )
    with open_targets(spec) as (target,):
        return reading.read_into(destination, device, target, spec)


def _check_connection(function: str, connection: ConnectionOptions) -> None:
    if unknown := connection.keys() - ConnectionOptions.__annotations__.keys():
        raise IobenchError(f"{function} has no option named {printable(min(unknown))}")


def doctor(
    *targets: Target | Sequence[Target], **connection: Unpack[ConnectionOptions]
) -> Diagnosis:
    """Describes this machine and the targets, with `system`, `ceilings` and `lacks`.

    It copies memory for about a second, and writes nothing. S3 is reached as for `get`.
    """
    _check_connection("doctor", connection)
    return diagnose(targets, connection)


def load(path: str | os.PathLike[str]) -> Result:
    """Reads a saved result.json, given its path or its folder."""
    return files.read_result(Path(path))


def _measure_quietly(spec: Spec) -> Result:
    return measure(
        spec, Output(spec.output, spec.op) if spec.output and not spec.dry_run else None, Watcher()
    )


def _conclude(result: Result, output: Output | None, watcher: Watcher) -> None:
    saved_in = None
    try:
        if output and result.runs:
            output.save(result)
            saved_in = printable(output.folder)
    finally:
        watcher.concluded(result, saved_in)


def measure(spec: Spec, output: Output | None, watcher: Watcher) -> Result:
    """What the public functions and the command line share."""
    with open_targets(spec) as targets:
        workload = plan_workload(spec, targets)
        groups = list(map(cuda.devices_named, spec.device))
        system = describe_system([target.facts() for target in targets])
        if gpus := list(dict.fromkeys(gpu for group in groups for gpu in group)):
            system = replace(system, cuda_gpus=gpu_survey.facts_of(gpus))
        topology = Topology.of(system)
        sites = dict.fromkeys(site for group in groups if group for site in topology.pair(group))
        plan = [
            *workload.lines,
            *workload.skipped,
            *(describe_pairing(site, targets) for site in sites),
            *(line for target in targets for line in target.notices),
        ]
        result = Result(
            iobench=__version__,
            command=spec.command,
            label=spec.label,
            notes=dict(spec.note),
            system=system,
            plan=plan,
        )
        watcher.planned(plan)

        def keep(run: Run) -> None:
            result.runs.append(run)
            # If our own data has filled the disk, the last save comes after it is removed.
            with suppress(IobenchError):
                if output:
                    output.save(result)

        try:
            try:
                if not spec.dry_run:
                    workload.run(Bench(targets, topology, watcher, keep, plan.append))
                    result.requirements = acceptance.judge(result.runs, spec.require, spec.fail_on)
            finally:
                _conclude(result, output, watcher)
            if missed := [verdict for verdict in result.requirements if not verdict.met]:
                details = "; ".join(f"{v.requirement} ({v.detail})" for v in missed)
                raise IobenchError(f"not met: {details}")
        except IobenchError as error:
            error.result = result if result.runs else None
            raise
    return result
