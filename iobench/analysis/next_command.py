"""Writes the command that repeats one run of a result, with some of its options changed."""

import shlex
from collections.abc import Mapping

from iobench import units
from iobench.results.model import Pace, Result, Run
from iobench.spec import command_lines, orders
from iobench.spec.commands import COMMANDS
from iobench.spec.declaration import flag_name
from iobench.spec.keywords import ConnectionOptions
from iobench.spec.names import AUTO, NULL_TARGET
from iobench.spec.ops import DELETE
from iobench.spec.options import DEFAULT_CONCURRENCY, GROUP_OF, MAX_OBJECTS, OPTIONS
from iobench.spec.rules import S3_ONLY
from iobench.spec.s3 import names_bucket
from iobench.spec.sizes import as_option

Changes = Mapping[str, object]  # by option; None leaves one out
_FOR_THE_CLIENT_ALONE = ("size", "request_size", "concurrency", "threads", "device", "memory_path")


def _rate(rate: Pace | None) -> str | None:
    if rate and rate.bytes_per_second:
        return f"{units.exact_size(round(rate.bytes_per_second))}/s"
    return f"{rate.requests_per_second:.10g}/s" if rate else None


def _settings(run: Run) -> dict[str, object]:
    """Return this run's value of each option that takes a list."""
    asked = run.requested
    size = run.checkpoint.total_bytes if run.checkpoint else asked.size
    return {
        "size": asked.size_mix if size is None else units.exact_size(size),
        "request_size": asked.request_size and units.exact_size(asked.request_size),
        "concurrency": run.concurrency,
        "threads": asked.threads,
        "rate": _rate(run.rate),
        "device": asked.device,
        "memory_path": asked.memory_path,
        "nodes": run.nodes,
        "engine": asked.engine,
        "gpus": run.gpus,
        "batch": asked.batch,
        "prefetch": asked.prefetch,
        "delete_batch": asked.delete_batch,
        "tensor_parallel": asked.tensor_parallel,
        "context": asked.context,
        "sessions": run.kvcache and run.kvcache.sessions,
    }


def _of_suite(run: Run) -> dict[str, object]:
    """Return what a suite chose for this run, where the run's own command would choose else."""
    settings, asked = _settings(run), run.requested
    chosen = {name: settings[name] for name in ("memory_path", "gpus")}
    chosen |= {"device": None if run.device == "cpu" else run.device}
    chosen |= {"concurrency": None if run.concurrency == DEFAULT_CONCURRENCY else run.concurrency}
    if run.training:
        chosen |= {"workload": asked.workload, "size": None, "request_size": None, "objects": None}
    elif run.coldstart:
        chosen |= {"model": asked.model, "size": settings["size"], "request_size": None}
    elif run.kvcache:
        chosen |= {"model": asked.model, "request_size": None}
        chosen |= {name: settings[name] for name in ("context", "sessions")}
    elif run.is_metadata:
        chosen |= {"size": None, "objects": run.working_set // (run.size or 1)}
    else:
        chosen["size"] = None if asked.model else settings["size"]
    return chosen | ({"duration": f"{asked.duration:g}s"} if asked.duration else {})


def _of_kept_data(run: Run) -> dict[str, object]:
    """Return what a run on temporary objects took from a kept dataset, in place of its name."""
    ratios = {"compress_ratio": run.ratios.compress, "dedupe_ratio": run.ratios.dedupe}
    given = {name: f"{ratio:g}" for name, ratio in ratios.items() if ratio > 1}
    return {"dataset": None, "size": _settings(run)["size"], **given}


def _asks_for_zipf(options: Mapping[str, list[str]]) -> bool:
    return any(orders.ZIPF in order.lower() for order in options.get("order", []))


def _command_of(run: Run, typed: str) -> str:
    if run.staging or run.requested.tier:  # a second stage would find nothing to copy
        return "get"
    if typed != "suite" and run.asked_for:
        return typed
    if run.is_metadata:
        return "metadata"
    return "checkpoint" if run.checkpoint else "mixed" if run.mix else run.op


def _line(command: str, targets: list[str], options: Mapping[str, list[str]]) -> str:
    words = ["iobench", command, *targets]
    for name in filter(options.__contains__, OPTIONS):
        flag = flag_name(name)
        words += [word for value in options[name] for word in (flag, value)] or [flag]
    return shlex.join(words)


def _changed(options: Mapping[str, list[str]], changes: Changes) -> dict[str, list[str]]:
    kept = {name: values for name, values in options.items() if name not in changes}
    return kept | {name: [str(value)] for name, value in changes.items() if value is not None}


def _alone(result: Result, run: Run) -> tuple[str, list[str], dict[str, list[str]]]:
    """Return the parts of the command that makes only this run, and saves and judges nothing."""
    typed, targets, options = command_lines.read(result.command)
    command, settings = _command_of(run, typed), _settings(run)
    options = _changed(options, {name: settings[name] for name in options if name in settings})
    is_temporary = not run.asked_for or (command == "metadata" and run.op == DELETE.name)
    if is_temporary and "dataset" in options:
        options = _changed(options, _of_kept_data(run))
    if not run.asked_for:  # it must not replace or fill a kept dataset
        sizes = {"size": settings["size"], "request_size": None}
        options = _changed(options, {"dataset": None, "working_set": None, **sizes})
    elif typed == "suite":
        options = _changed(options, _of_suite(run))
    if command == "metadata":
        options = _changed(options, {"ops": run.op})
    if command in ("put", "metadata") and _asks_for_zipf(options):  # which was for other runs
        options = _changed(options, {"order": None})
    if "checkpoint_to" in options and command != "train" and not any(map(names_bucket, targets)):
        options = _changed(options, dict.fromkeys(S3_ONLY))  # only the saves went to S3
    if run.requested.gpus == AUTO and run.planned_seconds and "duration" not in options:
        # With a count of GPUs in place of auto, --objects would be read only once.
        options = _changed(options, {"duration": f"{run.planned_seconds:g}s"})
    if typed == "stage":
        reads_copy = run.requested.tier == "destination"
        targets = [targets[reads_copy]]
        for name in ("endpoint", "profile", "region"):
            if reads_copy and f"dest_{name}" in options:
                options[name] = options[f"dest_{name}"]
        unused = ["header", "sign_payload", "checksum", "create_bucket", "request_size", "rate"]
        unused += [] if targets[0].lower().startswith("s3:") else ConnectionOptions.__annotations__
        options = _changed(options, dict.fromkeys(unused)) | {"existing": []}
    own = {
        name: values
        for name, values in options.items()
        if OPTIONS[name].is_for(command)
        and name not in COMMANDS[command].refuses
        and GROUP_OF[name] != "results"
    }
    return command, targets, own


def of_saves(result: Result, run: Run, changes: Changes) -> str:
    """Return the command that makes the saves of a training run without the training."""
    _, targets, options = command_lines.read(result.command)
    targets = options.get("checkpoint_to", targets)
    kept = ["hosts", "engine", "threads", "timeout"]
    if targets and targets[0].lower().startswith("s3:"):
        kept += [name for name in options if GROUP_OF[name] == "connection"]
    own = {name: values for name, values in options.items() if name in kept}
    settings: Changes = {
        "size": units.exact_size(run.requested.checkpoint_size or 0),
        "nodes": run.nodes if "nodes" in options else None,
        "concurrency": run.concurrency,
    }
    refused = COMMANDS["checkpoint"].refuses
    allowed = {name: value for name, value in changes.items() if name not in refused}
    return _line("checkpoint", targets, _changed(own, {**settings, **allowed}))


def again(result: Result, run: Run, changes: Changes) -> str:
    if run.writes and run.requested.checkpoint_size:
        return of_saves(result, run, changes)
    command, targets, options = _alone(result, run)
    allowed = {name: v for name, v in changes.items() if name not in COMMANDS[command].refuses}
    if command == "metadata" and run.op == DELETE.name and allowed.pop("duration", None):
        allowed |= {"objects": min(10 * run.objects, MAX_OBJECTS), "duration": None}  # they run out
    return _line(command, targets, _changed(options, allowed or {"repeat": 3}))


def without_storage(run: Run) -> str:
    """Return the command that shows the most that the client can do with this run's requests."""
    settings = _settings(run) | {"size": run.object_size and as_option(run.object_size)}
    if run.coldstart:
        settings["size"] = units.exact_size(run.coldstart.model_bytes // run.coldstart.shards)
    settings |= {"request_size": run.request_size and units.exact_size(run.request_size)}
    if run.memory_path in ("direct", "compat"):  # cuFile needs a real file
        settings |= {"device": None, "memory_path": None}
    changes = {name: settings[name] or None for name in _FOR_THE_CLIENT_ALONE} | {"duration": "5s"}
    return _line("put" if run.writes else "get", [NULL_TARGET], _changed({}, changes))


def doctor(result: Result, run: Run) -> str:
    _, targets, options = _alone(result, run)
    if run.writes and run.requested.checkpoint_size:
        targets = options.get("checkpoint_to", targets)
    connection = {
        n: values for n, values in options.items() if n in ConnectionOptions.__annotations__
    }
    return _line("doctor", targets, connection)
