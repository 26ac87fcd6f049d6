"""Results as CSV, with a row for each run. Names and units are those of result.json."""

import csv
import io
from collections.abc import Sequence

from iobench.analysis.doubt import doubt_of
from iobench.reporting.document import one_line
from iobench.results.model import Result, Run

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
_CHECKPOINT_KEYS = ("ranks", "total_bytes", "training_lost")
_LATENCIES = ("min", "mean", "p50", "p90", "p99", "p999", "max")
_HEADERS = [
    *("result", "label", "host", "targets", "run", *_RUN_KEYS),
    *_REQUESTED_KEYS,
    *("offered_bytes_per_second", "offered_requests_per_second"),
    *(f"latency_{name}_ns" for name in _LATENCIES),
    *("ttfb_p50_ns", "ttfb_p99_ns", "doubt", "warnings"),
    *_TRAINING_KEYS,
    *(f"checkpoint_{name}" for name in _CHECKPOINT_KEYS),
]


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = one_line(value)
    # A spreadsheet would run it as a formula, quoted or not.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _figures(run: Run) -> list[object]:
    return [
        *(getattr(run, key) for key in _RUN_KEYS),
        *(getattr(run.requested, key) for key in _REQUESTED_KEYS),
        run.rate and run.rate.bytes_per_second,
        run.rate and run.rate.requests_per_second,
        *(getattr(run.latency_ns, name) for name in _LATENCIES),
        run.ttfb_ns and run.ttfb_ns.p50,
        run.ttfb_ns and run.ttfb_ns.p99,
        doubt_of(run),
        " ".join(warning.code for warning in run.warnings),
        *(run.training and getattr(run.training, key) for key in _TRAINING_KEYS),
        *(run.checkpoint and getattr(run.checkpoint, key) for key in _CHECKPOINT_KEYS),
    ]


def to_csv(results: Sequence[Result]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(_HEADERS)
    # Text is always quoted, so that a spreadsheet that splits at semicolons keeps it whole.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for index, result in enumerate(results, start=1):
        for number, run in enumerate(result.runs, start=1):
            source = [index, result.label, result.system.host, " ".join(run.targets), number]
            writer.writerow(map(_cell, [*source, *_figures(run)]))
    return text.getvalue()
