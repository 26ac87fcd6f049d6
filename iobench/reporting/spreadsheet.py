"""Results as CSV, with a row for each run. Names and units are those of result.json."""

import csv
import io
import re
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter

from iobench.analysis.doubt import doubt_of
from iobench.analysis.figures import hot_share
from iobench.reporting import systems
from iobench.reporting.document import one_line
from iobench.results.model import Result, Run
from iobench.results.sources import started_at

CSV_NAME = "runs.csv"
_RUN_KEYS = (
    *("op", "phase", "status", "started", "repeat", "size", "request_size", "concurrency"),
    *("threads", "nodes", "device", "memory_path", "engine", "order", "fsync", "tls"),
    *("working_set", "objects", "requests", "bytes", "seconds", "bytes_per_second"),
    *("requests_per_second", "cpu_seconds", "errors", "retries", "scaling_efficiency"),
    *("gpus", "gpu_utilization", "samples_per_second"),
)
_REQUESTED_KEYS = ("reads", "workload", "gpu_model", "batch", "prefetch", "model", "tier")
_TRAINING_KEYS = (
    *("step_seconds", "stall_seconds", "needed_bytes_per_second", "delivered_bytes_per_second"),
    *("memory_bandwidth_share", "idle_cost_per_month"),
)
_LATENCIES = ("min", "mean", "p50", "p90", "p99", "p999", "max")
_Columns = dict[str, Callable[[Run], object]]


def _nested(part: str, keys: Sequence[str], header: str = "{}") -> _Columns:
    """Return a column for each key of a part of the run. It is empty where a run lacks the part."""

    def column(key: str) -> Callable[[Run], object]:
        return lambda run: getattr(run, part) and getattr(getattr(run, part), key)

    return {header.format(key): column(key) for key in keys}


_COLUMNS: _Columns = {
    **{key: attrgetter(key) for key in _RUN_KEYS},
    **_nested("requested", _REQUESTED_KEYS),
    **_nested("rate", ("bytes_per_second", "requests_per_second"), "offered_{}"),
    **_nested("latency_ns", _LATENCIES, "latency_{}_ns"),
    **_nested("ttfb_ns", ("p50", "p99"), "ttfb_{}_ns"),
    "doubt": doubt_of,
    "warnings": lambda run: " ".join(warning.code for warning in run.warnings),
    **_nested("training", _TRAINING_KEYS),
    **_nested("checkpoint", ("ranks", "total_bytes", "training_lost"), "checkpoint_{}"),
    "steady_bytes_per_second": attrgetter("steady_bytes_per_second"),
    "bytes_per_second_low": lambda run: (run.bytes_per_second_interval or [None])[0],
    "bytes_per_second_high": lambda run: (run.bytes_per_second_interval or [None])[-1],
    **_nested("bottleneck", ("kind",), "bottleneck"),
    **_nested("requested", ("size_mix", "compress_ratio", "dedupe_ratio")),
    "hot_share": hot_share,
    "checksum": attrgetter("checksum"),
    **_nested("requested", ("delete_batch",)),
    **_nested("evidence", ("client_cache",)),
    "mix_share": lambda run: run.mix.get(run.op),
}
_INFERENCE_COLUMNS: _Columns = {
    **_nested("coldstart", ("model_bytes", "tensor_parallel", "cost_per_start")),
    **_nested("kvcache", ("bytes_per_token", "context_tokens", "sessions", "hits", "misses")),
    "restore_p50_ns": lambda run: run.kvcache and run.kvcache.restore_ns.p50,
    "restore_p99_ns": lambda run: run.kvcache and run.kvcache.restore_ns.p99,
    **_nested("kvcache", ("tokens_per_second",)),
}
_HEADERS = ["result", "label", "host", "targets", "run", *_COLUMNS, "complete", "date", "notes"]
_HEADERS += _INFERENCE_COLUMNS


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = one_line(value)
    # A spreadsheet would run it as a formula, quoted or not.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def table(
    results: Sequence[Result], *, with_each_note: bool = False
) -> tuple[list[str], list[list[object]]]:
    """Return the headers and the rows. The headers are fixed, unless `with_each_note`."""
    keys = sorted({key for result in results for key in result.notes}) if with_each_note else []
    rows: list[list[object]] = []
    for index, result in enumerate(results, start=1):
        date = (moment := started_at(result)) and moment.date().isoformat()
        notes = "; ".join(f"{key}={text}" for key, text in systems.notes(result))
        about, each_note = [result.complete, date, notes], list(map(result.notes.get, keys))
        for number, run in enumerate(result.runs, start=1):
            source = [index, result.label, result.system.host, " ".join(run.targets), number]
            cells, later = (
                [cell(run) for cell in c.values()] for c in (_COLUMNS, _INFERENCE_COLUMNS)
            )
            rows.append([*source, *cells, *about, *later, *each_note])
    return [*_HEADERS, *(f"note_{key}" for key in keys)], rows


def to_csv(
    results: Sequence[Result], level_changes: Mapping[tuple[int, int], str] | None = None
) -> str:
    """Return the CSV. That of a trend has `level_changes`, by the numbers of a result and a run."""
    headers, rows = table(results, with_each_note=level_changes is not None)
    if level_changes is not None:
        headers.insert(len(_HEADERS), "level_change")
        numbers = ((n, m + 1) for n, each in enumerate(results, 1) for m in range(len(each.runs)))
        for row, key in zip(rows, numbers, strict=True):
            row.insert(len(_HEADERS), level_changes.get(key))
    text = io.StringIO()
    # The key of a note may hold anything, so only letters and digits reach a header.
    csv.writer(text, lineterminator="\n").writerow(re.sub(r"\W", "_", each) for each in headers)
    # Text is always quoted, so that a spreadsheet that splits at semicolons keeps it whole.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()
