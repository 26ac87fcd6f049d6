"""The public functions, and the classes that `iobench` exports with them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from iobench.cleaning import clean_targets
from iobench.cluster import job
from iobench.diagnose import diagnose
from iobench.errors import IobenchError, printable
from iobench.listener import Listener
from iobench.loading.empty import empty as empty
from iobench.loading.reader import Reader as Reader
from iobench.loading.reader import shared_reader
from iobench.measuring import measure
from iobench.results import files
from iobench.results.diagnosis import Diagnosis as Diagnosis
from iobench.results.model import Result as Result
from iobench.results.model import Run as Run
from iobench.spec.keywords import (
    CheckpointOptions,
    ColdStartOptions,
    ConnectionOptions,
    KvCacheOptions,
    MetadataOptions,
    MixedOptions,
    Options,
    PathName,
    StageOptions,
    SuiteOptions,
    Time,
    TrainOptions,
)
from iobench.spec.parse import TargetNames, make_spec, parse_option
from iobench.targets.clean import Cleaned

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from iobench.analysis.comparison import Comparison
    from iobench.results.sources import Source

_CONNECTION_NAMES = frozenset(ConnectionOptions.__annotations__)


def get(*targets: PathName | Sequence[PathName], **options: Unpack[Options]) -> Result:
    """Measure reading: of a dataset that it writes first, or of what exists (`existing=True`).

    The options are those of `iobench get`, with underscores for dashes. Each takes the text that
    the command line takes, or a number (of bytes, or seconds), or a list where lists are allowed.
    Nothing is printed, and nothing is saved unless `output` names a folder.
    """
    return _measure("get", targets, options)


def put(*targets: PathName | Sequence[PathName], **options: Unpack[Options]) -> Result:
    """Measure writing. The options are those of `get`."""
    return _measure("put", targets, options)


def mixed(*targets: PathName | Sequence[PathName], **options: Unpack[MixedOptions]) -> Result:
    """Read and write at once, by `reads` or by `mix`. Each operation has a run of its own."""
    return _measure("mixed", targets, options)


def metadata(*targets: PathName | Sequence[PathName], **options: Unpack[MetadataOptions]) -> Result:
    """Measure stat, list and delete, as a run for each of `ops`. It deletes only what it wrote."""
    return _measure("metadata", targets, options)


def train(*targets: PathName | Sequence[PathName], **options: Unpack[TrainOptions]) -> Result:
    """Feed emulated GPUs with real reads. Its runs have `gpu_utilization` and `training`."""
    return _measure("train", targets, options)


def checkpoint(
    *targets: PathName | Sequence[PathName], **options: Unpack[CheckpointOptions]
) -> Result:
    """Time a checkpoint of a `model`, or of `size`, as a save run and a restore run."""
    return _measure("checkpoint", targets, options)


def coldstart(
    *targets: PathName | Sequence[PathName], **options: Unpack[ColdStartOptions]
) -> Result:
    """Read a model's weights on every node at once. A run's `seconds` is the time to ready."""
    return _measure("coldstart", targets, options)


def kvcache(*targets: PathName | Sequence[PathName], **options: Unpack[KvCacheOptions]) -> Result:
    """Restore and store the contexts of a KV cache. Its runs have `kvcache`."""
    return _measure("kvcache", targets, options)


def stage(source: PathName, dest: PathName, **options: Unpack[StageOptions]) -> Result:
    """Copy what is under `source` to `dest`, where it stays. Nothing is overwritten."""
    return _measure("stage", [[source, dest]], options)


def suite(*targets: PathName | Sequence[PathName], **options: Unpack[SuiteOptions]) -> Result:
    """Measure all that a report on a storage system needs. Options override its choices."""
    return _measure("suite", targets, options)


def clean(
    *targets: PathName | Sequence[PathName],
    dataset: str | None = None,
    dry_run: bool = False,
    timeout: Time | None = None,
    **connection: Unpack[ConnectionOptions],
) -> list[Cleaned]:
    """Remove abandoned temporary datasets, or the kept one named by `dataset`.

    Return an entry for each dataset that it looked at, with `path`, `action`, `objects`, `bytes`
    and `reason`. S3 is reached with the same options as for `get`.
    """
    _check_connection("clean", connection)
    options = {"dataset": dataset, "dry_run": dry_run, "timeout": timeout, **connection}
    return list(clean_targets(targets, options, Listener()))


def read_into(
    array: object,
    source: PathName,
    offset: int = 0,
    size: int | None = None,
    **connection: Unpack[ConnectionOptions],
) -> int:
    """Read a file, or s3://bucket/key, into the start of an array. Return the number of bytes.

    It reads `size` bytes from `offset`, or all from there to the end. The array may be anything
    with the buffer protocol, DLPack or the CUDA array interface, of any type and alignment. It must
    be writable, contiguous and large enough, and nothing beyond the count is written. S3 is reached
    with the same options as for `get`. Threads and connections are kept for later calls.
    """
    if not _CONNECTION_NAMES.issuperset(connection):
        _check_connection("read_into", connection)
    return shared_reader(connection).read_into(array, source, offset, size)


def _check_connection(function: str, connection: ConnectionOptions) -> None:
    if unknown := connection.keys() - _CONNECTION_NAMES:
        raise IobenchError(f"{function} has no option named {printable(min(unknown))}")


def doctor(
    *targets: PathName | Sequence[PathName],
    timeout: Time | None = None,
    **connection: Unpack[ConnectionOptions],
) -> Diagnosis:
    """Describe this machine and the targets, with `system`, `ceilings` and `lacks`.

    It copies memory for about a second, and writes nothing. S3 is reached as for `get`.
    """
    _check_connection("doctor", connection)
    return diagnose(targets, {"timeout": timeout, **connection})


def load(path: str | os.PathLike[str]) -> Result:
    """Read a saved result.json, given its path or its folder."""
    return files.read_result(Path(path))


def compare(
    *results: Source | Iterable[Source],
    threshold: float | str | None = None,
    latency_threshold: float | str | None = None,
    cpu_threshold: float | str | None = None,
    ignore: str | Iterable[str] = (),
    redact: bool = False,
) -> Comparison:
    """Judge the last result against the others, as `iobench compare` does.

    Each is a Result or the path of one. A threshold is a percentage, such as 5 or "5%". A
    regression raises nothing: `outcome` is "pass", "fail" or "cannot tell". The comparison has the
    keys of `--json` as attributes, and shows as a table.
    """
    from iobench.comparing import compare_results

    return compare_results(
        results,
        {"throughput": threshold, "p99": latency_threshold, "cpu": cpu_threshold},
        ignore=ignore or (),
        redact=redact,
    )


def report(
    *results: Source | Iterable[Source],
    format: str = "markdown",
    output: PathName | None = None,
    trend: bool = False,
    ignore: str | Iterable[str] = (),
    redact: bool = False,
    compare_gpus: bool = False,
) -> str:
    """Return the report that `iobench report` makes, as "markdown", "html" or "csv".

    Each result is a Result or the path of one. Nothing is saved unless `output` names a folder,
    which is also where the charts of a markdown report go.
    """
    from iobench.reporting import publish
    from iobench.reporting.output import ReportFolder

    folder = None if output is None else ReportFolder(parse_option("output", output), "report")
    made = publish.prepare(
        results,
        format=format,
        trend=trend,
        ignore=ignore or (),
        redact=redact,
        compare_gpus=compare_gpus,
    )
    return made.save(folder) if folder else made.text()


def _measure(command: str, targets: TargetNames, options: Mapping[str, object]) -> Result:
    return measure(make_spec(command, targets, options, job.membership().size), Listener())
