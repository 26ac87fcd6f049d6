"""Names for runs, made of the settings that tell them apart."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from iobench import units
from iobench.results.model import Pace, Run
from iobench.spec import sizes
from iobench.spec.names import AUTO
from iobench.spec.s3 import names_bucket

Columns = dict[str, Callable[[Run], str]]  # each header, with the function that writes its cell
_UNITS = dict.fromkeys(["duration", "step_time", "warmup", "checkpoint_every"], " s")
_UNITS["requests_per_second"] = " requests/s"
_FILE_WORDS = {"request": "block size", "in flight": "queue depth", "req/s": "IOPS"}
_Cell = TypeVar("_Cell")


def is_on_files(*runs: Run) -> bool:
    """Return whether to use the words of block and file storage, such as IOPS and queue depth."""
    return not any(names_bucket(target) for run in runs for target in run.targets)


def in_field_words(columns: Mapping[str, _Cell], runs: Sequence[Run]) -> dict[str, _Cell]:
    """Return the columns under the headers that people use for this kind of storage."""
    words = _FILE_WORDS if is_on_files(*runs) else {}
    return {words.get(header, header): cell for header, cell in columns.items()}


def rate_unit(*runs: Run) -> str:
    return "IOPS" if is_on_files(*runs) else "requests/s"


def depth(run: Run, count: int | str) -> str:
    """Return words for so many requests in flight on each node."""
    count = count if isinstance(count, str) else f"{count:,}"
    return f"queue depth {count}" if is_on_files(run) else f"{count} in flight"


def requests_of(run: Run) -> str:
    """Return text such as "4 MiB blocks"."""
    return f"{units.size(run.request_size)} {'blocks' if is_on_files(run) else 'requests'}"


def pace(rate: Pace | None) -> str:
    if rate and rate.bytes_per_second:
        return f"{units.size(rate.bytes_per_second)}/s"
    return f"{rate.requests_per_second:,.10g} req/s" if rate else "-"


def path_name(path: str) -> str:
    return "cuFile compat" if path == "compat" else path


def tokens(count: int) -> str:
    """Write a count of tokens as people do, where 32k is 32,768."""
    return f"{count:,}" if count % 1024 else f"{count // 1024:,}k"


def size_name(run: Run) -> str:
    if run.coldstart:
        return units.size(run.coldstart.model_bytes)
    if isinstance(size := run.object_size, sizes.SizeMix) and size.is_of_shards:
        return units.size(run.working_set)  # the model, as it is written
    return "mixed" if run.object_size is None else sizes.label(run.object_size)


SETTINGS: Columns = {
    "client nodes": lambda run: f"{run.nodes:,}",
    "size": size_name,
    "request": lambda run: "" if run.is_metadata else units.size(run.request_size),
    "in flight": lambda run: f"{run.concurrency:,}",
    "threads": lambda run: str(run.threads),
    "device": lambda run: run.device,
    "path": lambda run: "" if run.is_metadata else path_name(run.memory_path),
    "engine": lambda run: run.engine,
    "offered": lambda run: pace(run.rate),
}
# These are empty for the runs that they do not apply to.
_OTHER_SETTINGS: Columns = {
    "workload": lambda run: run.requested.workload or "",
    "GPUs": lambda run: f"{run.gpus:,}" if run.gpus else "",
    "batch": lambda run: f"{run.training.batch:,}" if run.training else "",
    "prefetch": lambda run: str(run.training.prefetch) if run.training else "",
    "ranks": lambda run: f"{run.coldstart.tensor_parallel:,}" if run.coldstart else "",
    "context": lambda run: tokens(run.kvcache.context_tokens) if run.kvcache else "",
    "sessions": lambda run: f"{run.kvcache.sessions:,}" if run.kvcache else "",
    "delete batch": lambda run: f"{n:,}" if (n := run.requested.delete_batch) else "",
}


def varying_settings(runs: Sequence[Run], without: Collection[str] = ()) -> Columns:
    varying = {
        name: text_of
        for name, text_of in (SETTINGS | _OTHER_SETTINGS).items()
        if name not in without and len(set(map(text_of, runs)) - {""}) > 1
    }
    return in_field_words(varying, runs)


def in_brackets(run: Run, settings: Columns) -> str:
    """Return text such as " (size 4 KiB, threads 2)", which is empty without settings."""
    text = ", ".join(f"{name} {text_of(run)}" for name, text_of in settings.items() if text_of(run))
    return f" ({text})" if text else ""


def titles(runs: Sequence[Run]) -> list[str]:
    """Return a name for each run, with the settings that tell it from the others."""
    varying = varying_settings(runs)
    return [run.title + in_brackets(run, varying) for run in runs]


def objects_of(run: Run) -> str:
    """Return text such as "64 MiB files in 4 MiB blocks"."""
    if start := run.coldstart:
        return f"{units.size(start.model_bytes)} of weights"
    if cache := run.kvcache:
        return f"contexts of {tokens(cache.context_tokens)} tokens in {size_name(run)} chunks"
    size, noun = run.object_size, "files" if is_on_files(run) else "objects"
    text = f"{noun} of mixed sizes" if size is None else f"{sizes.label(size)} {noun}"
    if (batch := run.requested.delete_batch or 1) > 1:
        return f"{text} in batches of {batch:,}"
    if not run.is_metadata and (size is None or run.request_size < sizes.largest(size)):
        return f"{text} in {requests_of(run)}"
    return text


def conditions(run: Run, *, show_auto: bool = False, brief: bool = False) -> str:
    """Describe a run's load. With `show_auto`, what iobench searched for is given as "auto".

    The `brief` form is for a table's cell, which a reader meets with no text before it.
    """
    parts = [objects_of(run)]
    if run.coldstart:
        parts.append(units.counted(run.coldstart.tensor_parallel, "rank"))
    if run.kvcache:
        is_auto = show_auto and run.requested.sessions == AUTO
        parts.append("auto sessions" if is_auto else units.counted(run.kvcache.sessions, "session"))
    if run.hot_set:
        parts.append(f"order {run.order}")
    if run.ratios:
        parts.append(f"data that {run.ratios}")
    searched = show_auto and run.requested.concurrency == AUTO
    parts.append(depth(run, AUTO if searched else run.concurrency))
    if brief and not is_on_files(run):
        parts[-1] = f"{units.counted(run.concurrency, 'request')} in flight"
    if run.nodes > 1:
        parts[-1] += (
            f" x {run.nodes:,} nodes" if brief else f" on each of {run.nodes:,} client nodes"
        )
    if (run.device, run.memory_path) != ("cpu", "direct"):
        parts.append(f"{path_name(run.memory_path)} path on {run.device}")
    if run.training:
        gpus = AUTO if show_auto and run.requested.gpus == AUTO else f"{run.gpus:,}"
        parts.append(f"{gpus} x emulated {run.training.gpu_model or 'GPU'}")
    if run.rate:
        parts.append(f"{pace(run.rate)} offered")
    return ", ".join(parts)


def requested_text(key: str, value: Any) -> str:
    if value is None:
        return "default"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return " ".join(map(str, value)) or "none"
    if key == "mix":
        return ",".join(f"{op}={100 * share:.3g}" for op, share in value.items())
    if isinstance(value, dict):
        return " ".join(requested_text(*item) for item in value.items() if item[1] is not None)
    if isinstance(value, str):
        return path_name(value) if key == "memory_path" else value
    if key in ("reads", "hit_rate"):
        return f"{100 * value:.10g}%"
    if key.endswith(("size", "working_set", "bytes_per_second")):
        return units.size(value) + ("/s" if key == "bytes_per_second" else "")
    return f"{value:,.10g}{_UNITS.get(key, '')}"


def requested_differently(run: Run, others: Sequence[Run]) -> list[str]:
    """Return the name and value of each requested setting in which another run differs."""
    return [
        f"{key.replace('_', ' ')} {requested_text(key, value)}"
        for key, value in msgspec.to_builtins(run.requested).items()
        if any(getattr(other.requested, key) != getattr(run.requested, key) for other in others)
    ]
