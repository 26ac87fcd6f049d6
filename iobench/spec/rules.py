"""Refuses options that are each well formed, but do not go together."""

import math

from iobench.errors import IobenchError
from iobench.spec import hosts, inference_rules, orders, s3
from iobench.spec.commands import COMMANDS
from iobench.spec.declaration import flag_name
from iobench.spec.keywords import ConnectionOptions
from iobench.spec.model import Spec
from iobench.spec.names import AUTO, NULL_TARGET
from iobench.spec.ops import COLDSTART, DELETE, GET, KVCACHE, METADATA, PUT, STAT, op_named
from iobench.spec.options import MAX_RUNS, OPTIONS
from iobench.spec.requirements import Requirement

S3_ONLY = (
    *ConnectionOptions.__annotations__,
    "create_bucket",
    "allow_undeletable",
    "header",
    "sign_payload",
    "checksum",
)
_S3_DESTINATION_ONLY = (
    *("dest_endpoint", "dest_profile", "dest_region", "dest_sse_c_key"),
    *("create_bucket", "header", "sign_payload", "checksum"),
)
_CURRENCY_CODES = {"$": "USD", "€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW"}


def _check_command(spec: Spec) -> None:
    command = spec.command
    for name in sorted(spec.given):
        refusal = f"{command.name} does not take {flag_name(name)}"
        if not OPTIONS[name].is_for(command.name):
            raise IobenchError(refusal, f"It is an option of {OPTIONS[name].commands[0]}.")
        if why := command.refuses.get(name):
            raise IobenchError(f"{refusal}: {why[0]}", why[1])
    if command.name == PUT.name and orders.zipf_exponent(spec.load.order):
        raise IobenchError(
            "--order zipf is for reads: put writes every object equally often",
            "Give --order random, or use get or mixed.",
        )
    for requirement in spec.results.require:
        _check_requirement(spec, requirement)
    if spec.results.resume and not spec.results.output:
        raise IobenchError(
            "--resume needs --output", "Name the folder that holds the earlier result.json."
        )


def _check_requirement(spec: Spec, requirement: Requirement) -> None:
    """Refuse a requirement that none of the command's runs could show."""
    command, scope = spec.command, requirement.scope
    has_one_kind = command.copies and not spec.stage.compare_tiers
    has_one_kind |= command.name == "train" and not spec.training.checkpoint_size
    scopes = [command.name, *([] if has_one_kind else command.scopes)]
    if spec.metadata.ops or (command.name == METADATA.name and spec.data.existing):
        asked = [op.name for op in spec.metadata.ops]
        scopes = [command.name, *(asked or (name for name in scopes[1:] if name != DELETE.name))]
    if spec.load.mix:
        scopes = [command.name, *(op.name for op, _ in spec.load.mix)]
    if spec.suite.quick:
        scopes = [name for name in scopes if name not in (COLDSTART.name, KVCACHE.name)]
        scope = KVCACHE.name if requirement.of_restores else scope
    if scope and scope not in scopes:
        raise IobenchError(
            f"this {command.name} makes no {scope} runs, so it cannot meet '{requirement.text}'",
            f"Leave out the scope, or choose from: {', '.join(scopes)}.",
        )
    if requirement.of_restores:
        inference_rules.check_restore_requirement(spec, requirement)
    what = scope or command.name
    feeds_gpus = what in COMMANDS and COMMANDS[what].feeds_gpus
    if requirement.metric in ("utilization", "gpus") and not feeds_gpus:
        raise IobenchError(
            f"{what} feeds no GPUs, so it has no utilisation to require", "Use train."
        )
    ops = [op for op, _ in spec.load.mix if what == command.name] or [op_named(what)]
    moves_no_bytes = what == METADATA.name or all(op.metadata for op in ops)
    if moves_no_bytes and (requirement.metric == "throughput" or requirement.of_first_byte):
        raise IobenchError(
            f"{'this mix' if ops[1:] else what} moves no bytes, so it cannot meet "
            f"'{requirement.text}'",
            "Require a rate or a latency, as in 'objects>=50k/s' or 'p99<=10ms'.",
        )
    only_writes = any(op.writes for op in ops) and not any(op.reads for op in ops)
    only_writes &= bool(scope) or not spec.stage.compare_tiers
    if requirement.of_first_byte and (only_writes or not any(map(s3.names_bucket, spec.targets))):
        raise IobenchError(
            f"only reads from S3 have a time to first byte, so none can meet '{requirement.text}'",
            "Require a latency, as in 'p99<=10ms'.",
        )


def _check_null(spec: Spec) -> None:
    if spec.command.copies:
        raise IobenchError(
            f"{NULL_TARGET} stores nothing, so stage can copy neither from it nor to it",
            "Name a folder or a bucket.",
        )
    if spec.command.name == METADATA.name or any(op.metadata for op, _ in spec.load.mix):
        raise IobenchError(
            f"{NULL_TARGET} stores nothing, so it has no metadata", "Name a folder or a bucket."
        )
    if spec.targets[1:]:
        raise IobenchError(
            f"{NULL_TARGET} cannot share a load with another target", "Name it alone."
        )
    if name := next((name for name in ("verify", "dataset") if name in spec.given), None):
        raise IobenchError(
            f"{NULL_TARGET} stores nothing, so {flag_name(name)} does not apply",
            "Leave it out, or name a folder or a bucket.",
        )


def _check_kind_of_target(spec: Spec) -> None:
    on_s3 = {s3.names_bucket(target) for target in spec.targets} or {False}
    if len(on_s3) > 1 and not spec.command.copies:
        raise IobenchError("S3 and files cannot share one load", "Measure them apart.")
    if on_s3 == {False} and spec.connection.interfaces:
        raise IobenchError(
            "--interfaces is for S3: a filesystem's mount chooses its own network interfaces",
            "Leave it out. To load several cards, mount the storage by each, and name every mount.",
        )
    uses_s3 = True in on_s3 or s3.names_bucket(spec.training.checkpoint_to or "")
    if not uses_s3 and (name := next((n for n in S3_ONLY if spec.value_of(n)), None)):
        raise IobenchError(
            f"{flag_name(name)} is for S3, but the target is not", "Name it as s3://bucket/prefix."
        )
    if on_s3 == {True} and spec.data.no_fsync:
        raise IobenchError("--no-fsync is for files: S3 has no such choice", "Leave it out.")
    if spec.connection.sign_payload and spec.load.device != ("cpu",):
        raise IobenchError(
            "--sign-payload cannot hash bytes that are on a GPU", "Use --device cpu."
        )
    if spec.connection.requester_pays and spec.connection.anonymous and not spec.stage.dest_profile:
        raise IobenchError(
            "--requester-pays needs an account to charge, and --anonymous names none",
            "Leave out one of the two.",
        )
    if spec.connection.checksum and any("-checksum-" in name for name, _ in spec.connection.header):
        raise IobenchError("--checksum and a --header both name a checksum", "Give only one.")
    if spec.connection.insecure and spec.connection.ca_bundle:
        raise IobenchError("--insecure would ignore --ca-bundle", "Leave out one of the two.")


def _check_lists(spec: Spec) -> None:
    if spec.load.rate != (None,) and AUTO in spec.load.concurrency:
        raise IobenchError(
            "--concurrency auto seeks the highest throughput, which --rate would cap",
            "Leave out one of the two.",
        )
    lists = (spec.value_of(name) for name, option in OPTIONS.items() if option.sweeps)
    require_few_runs(math.prod(len(values) or 1 for values in lists) * spec.load.repeat)


def require_few_runs(runs: int) -> None:
    if runs > MAX_RUNS:
        raise IobenchError(
            f"these lists and repeats make {runs:,} runs, and the limit is {MAX_RUNS:,}",
            "Shorten a list, or lower --repeat.",
        )


def currency_of(spec: Spec) -> str:
    """Return the currency of the prices. A price without one is taken to be in the others'."""
    prices = spec.training.gpu_price, spec.stage.dest_price, spec.stage.source_price
    named = [price.currency for price in prices if price and price.currency]
    if len({_CURRENCY_CODES.get(name, name) for name in named}) > 1:
        raise IobenchError(
            f"the prices are in different currencies: {', '.join(dict.fromkeys(named))}",
            "Convert them into one.",
        )
    return named[0] if named else ""


def _check_prices(spec: Spec) -> None:
    for name in ("source_price", "dest_price", "gpu_price", "gpus"):
        if name in spec.given and not spec.stage.compare_tiers:
            raise IobenchError(
                f"{flag_name(name)} is used only to compare the tiers", "Add --compare-tiers."
            )
    if spec.stage.source_price and not spec.stage.dest_price:
        raise IobenchError(
            "--source-price alone does not say what the copy costs", "Give --dest-price too."
        )
    currency_of(spec)


def _check_customer_keys(spec: Spec) -> None:
    if spec.stage.source_sse_c_key and not s3.names_bucket(spec.targets[0]):
        raise IobenchError(
            "--source-sse-c-key is for a source on S3, but this one is not",
            "Name it as s3://bucket/prefix, or leave that out.",
        )
    if not (of_key := spec.stage.dest_sse_c_key):
        return
    headers = spec.connection.header
    if any(name.startswith("x-amz-server-side-encryption") for name, _ in headers):
        raise IobenchError(
            "--dest-sse-c-key and a --header both say how to encrypt the copies", "Give only one."
        )
    if len(headers) > (most := s3.MAX_HEADERS - len(of_key) - 1):
        raise IobenchError(
            "--dest-sse-c-key and the mark of each copy take headers of their own",
            f"Give at most {most} headers.",
        )


def _check_stage(spec: Spec) -> None:
    if len(spec.targets) != 2:
        raise IobenchError(
            "stage takes two places: a source and a destination",
            "Write it like `iobench stage s3://lake/images /mnt/nvme/images`.",
        )
    for name in ("nodes", "request_size", "concurrency", "threads", "rate", "engine", "gpus"):
        if (values := spec.value_of(name))[1:] or (name != "engine" and AUTO in values):
            raise IobenchError(
                f"stage copies once, so {flag_name(name)} takes one value, not a list or auto",
                "To compare settings, use `iobench get --existing` and `iobench put`.",
            )
    for name in _S3_DESTINATION_ONLY:
        if spec.value_of(name) and not s3.names_bucket(spec.targets[1]):
            raise IobenchError(
                f"{flag_name(name)} is for a destination on S3, but this one is not",
                "Name it as s3://bucket/prefix, or leave that out.",
            )
    if len(spec.connection.header) >= s3.MAX_HEADERS or any(
        "iobench" in name for name, _ in spec.connection.header
    ):
        raise IobenchError(
            "stage marks each copy with a header of its own",
            f"Give at most {s3.MAX_HEADERS - 1} headers, and none with iobench in its name.",
        )
    _check_customer_keys(spec)
    _check_prices(spec)


def _check_metadata(spec: Spec) -> None:
    ops, batches = spec.metadata.ops, spec.metadata.delete_batch
    if spec.data.existing and (DELETE in ops or "delete_batch" in spec.given):
        raise IobenchError(
            "iobench deletes only objects that it has made, so delete cannot go with --existing",
            "Leave out --existing to have objects written for it, or give --ops stat,list.",
        )
    if "delete_batch" in spec.given and ops and DELETE not in ops:
        raise IobenchError("--delete-batch is for delete, which --ops leaves out", "Add it there.")
    if batches != (1,) and not any(map(s3.names_bucket, spec.targets)):
        raise IobenchError("--delete-batch is for S3: files go one at a time", "Leave it out.")
    if orders.zipf_exponent(spec.load.order):
        raise IobenchError(
            "--order zipf is for reads: metadata takes every object equally often",
            "Give --order random.",
        )
    if any(rate and rate.of_bytes for rate in spec.load.rate):
        raise IobenchError("metadata has no bytes to pace", "Give --rate as in 50k/s.")


def _check_mix(spec: Spec) -> None:
    ops = {op for op, _ in spec.load.mix}
    if "reads" in spec.given:
        raise IobenchError("--mix and --reads both give the shares", "Give only one.")
    if "request_size" in spec.given:
        raise IobenchError(
            "with --mix each request is a whole object, so --request-size does not apply",
            "Leave it out, or use --reads.",
        )
    if any(op.metadata for op in ops) and any(rate and rate.of_bytes for rate in spec.load.rate):
        raise IobenchError("stat and delete have no bytes to pace", "Give --rate as in 50k/s.")
    if orders.zipf_exponent(spec.load.order) and GET not in ops:
        raise IobenchError("--order zipf is for get, which this mix lacks", "Give --order random.")
    if spec.data.verify and GET not in ops:
        raise IobenchError(
            "in a mix --verify checks what get reads, and this one has no get",
            "Leave it out. To check what is written, use `iobench put --verify`.",
        )
    for name in () if ops & {GET, PUT} else sorted(spec.given & {"device", "memory_path"}):
        raise IobenchError(
            f"stat and delete move no bytes, so {flag_name(name)} does not apply", "Leave it out."
        )
    if spec.data.dataset and not ops & {GET, STAT}:
        raise IobenchError(
            "only get and stat use --dataset, and this mix has neither",
            "Leave it out: put and delete always act on temporary objects.",
        )


def _check_saves(spec: Spec) -> None:
    asked, duration = spec.training, spec.load.duration
    if not (given := sorted(name for name in spec.given if name.startswith("checkpoint_"))):
        return
    if not (asked.checkpoint_size and asked.checkpoint_every):
        missing = "--checkpoint-every" if asked.checkpoint_size else "--checkpoint-size"
        raise IobenchError(
            f"{flag_name(given[0])} needs {missing}",
            "Write it like --checkpoint-size 100GiB --checkpoint-every 60s.",
        )
    if isinstance(duration, str) or (duration and duration < asked.checkpoint_every):
        raise IobenchError(
            "a run with saves needs a --duration of at least one --checkpoint-every",
            "Give one, or leave --duration out.",
        )
    if asked.compare_gpus:
        raise IobenchError(
            "--compare-gpus cannot project the time that saves take", "Leave out one of the two."
        )


def _check_nodes(spec: Spec, ranks: int) -> None:
    if ranks > 1 and spec.load.hosts:
        raise IobenchError(
            "--hosts would start a second MPI job from within this one",
            "Leave out --hosts, or run iobench without mpiexec or srun.",
        )
    most = len(spec.load.hosts) or (ranks if ranks > 1 else hosts.MAX_NODES)
    if spec.load.nodes[-1] > most:
        have = (
            f"--hosts names only {most:,}" if spec.load.hosts else f"this job has {ranks:,} ranks"
        )
        raise IobenchError(
            f"--nodes asks for {spec.load.nodes[-1]:,} client nodes, and {have}",
            "Lower --nodes, or add hosts.",
        )


def check(spec: Spec, job_ranks: int) -> None:
    _check_command(spec)
    if NULL_TARGET in spec.targets:
        _check_null(spec)
    if spec.command.copies:
        _check_stage(spec)
    if spec.command.name == METADATA.name:
        _check_metadata(spec)
    if spec.load.mix:
        _check_mix(spec)
    if spec.checkpoint.model:
        inference_rules.check_model(spec)
    if spec.command.name in (COLDSTART.name, KVCACHE.name):
        inference_rules.check(spec)
    _check_saves(spec)
    _check_nodes(spec, job_ranks)
    _check_kind_of_target(spec)
    _check_lists(spec)
