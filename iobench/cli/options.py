"""The options of the measuring commands. Their values stay text, for the API to read."""

from inspect import Parameter
from typing import Annotated, Any

import typer

from iobench.spec.commands import NOT_FOR, ONLY_FOR

LISTS = (
    "Options marked * take a comma list, and every combination is then measured. "
    "Sizes: 64MiB or 64M is 2^26 bytes, 64MB is 64,000,000. Times: 500ms, 30s, 1m30s."
)
Targets = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="TARGET",
        help="Paths, s3://bucket/prefix, or null: for no storage. "
        "Default: $IOBENCH_TARGET, else the current folder.",
        show_default=False,
    ),
]
SourceAndDestination = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="SOURCE DEST", help="Each a folder or s3://bucket/prefix.", show_default=False
    ),
]

# Name, placeholder (None for a switch) and help. Those that end in * or ... may be repeated.
_Option = tuple[str, str | None, str]
_CONNECTION: list[_Option] = [
    ("endpoint", "URL,...", "S3 servers, as in 'http://minio{1...4}:9000'. Default: boto3's."),
    ("region", "NAME", "The bucket's region. Default: boto3's, or as the server says."),
    ("profile", "NAME", "The AWS profile. Keys come from there or from the environment."),
    ("ca_bundle", "FILE", "Trust the certificate authorities in this PEM file."),
    ("insecure", None, "Do not check the server's certificate."),
    ("anonymous", None, "Send S3 requests unsigned."),
]
_CLEANING: list[_Option] = [
    ("dataset", "NAME", "Remove this kept dataset."),
    ("dry_run", None, "Say what would be removed, and remove nothing."),
    *_CONNECTION,
]
_DIAGNOSING: list[_Option] = [*_CONNECTION, ("json", None, "Print the findings as JSON.")]
_MEASURING: list[_Option] = [
    ("quick", None, "Take about a minute: fewer sizes, shorter runs, no repeats."),
    ("reads", "SHARE", "The share of the requests that read. Default: 70%."),
    ("workload", "NAME", "unet3d, resnet50, cosmoflow or retinanet."),
    ("gpu_model", "NAME", "V100, A100, H100, H200, GH200, B200, RTX-3090, RTX-4090 or DGX-Spark."),
    ("gpus", "N*", "Emulated GPUs per node, or auto for the most that stay busy."),
    ("batch", "N*", "Samples per GPU and step. Default: the workload's, or 1."),
    ("step_time", "TIME", "Compute per step. Default: the workload's on that GPU."),
    ("prefetch", "N*", "Batches read ahead of the one in use. Default: 2."),
    ("gpu_price", "PRICE", "Per GPU-hour, rented or amortised, to put a price on waiting."),
    ("compare_gpus", None, "Project the result onto every GPU of the catalogue."),
    ("model", "NAME", "The model whose checkpoint it is: 8b, 70b, 405b or 1t."),
    ("ranks", "N", "Shards of the checkpoint. Default: the model's, or 8 per node."),
    ("every", "TIME", "Training between two saves, to give the share that saving costs."),
    ("dest_endpoint", "URL,...", "The destination's S3 servers. Default: as --endpoint."),
    ("dest_profile", "NAME", "The destination's AWS profile. Default: as --profile."),
    ("dest_region", "NAME", "The destination's region. Default: as --region."),
    ("compare_tiers", None, "Also read both tiers, to find when the copy has paid for itself."),
    ("source_price", "PRICE", "The source's price per TB-month."),
    ("dest_price", "PRICE", "The destination's price per TB-month."),
    ("objects", "N", "Objects to transfer. Default: twice nodes times concurrency, at least 64."),
    ("size", "SIZE*", "Bytes per object. Default: 64MiB."),
    ("duration", "TIME", "Cycle over the objects for this long."),
    ("warmup", "TIME", "Run this long first, uncounted."),
    ("repeat", "N", "Measure each combination N times, interleaved."),
    (
        "concurrency",
        "N*",
        "Requests in flight per node, or auto to find where it stops paying. Default: 32.",
    ),
    ("threads", "N*", "Worker threads per node. Default: from the CPUs that iobench may use."),
    ("request_size", "SIZE*", "Bytes per request. Default: 4MiB on files, whole objects on S3."),
    ("order", "ORDER", "sequential (the default) or random."),
    ("rate", "RATE*", "Offer this load per node: 2GiB/s, or 50k/s for requests."),
    ("device", "DEVICE*", "Whose memory: cpu (the default), cuda, cuda:1 or cuda:0-3."),
    (
        "memory_path",
        "NAME*",
        "direct, bounce, pageable, mapped, compat, or all for the first four. "
        "Default: direct; on cuda, bounce.",
    ),
    ("nodes", "N*", "Client nodes. Default: every host, or every rank under mpiexec or srun."),
    ("hosts", "HOST,...", "Start the nodes on these, as in 'c[01-32]'. Default: on this machine."),
    ("engine", "NAME*", "auto (the default), io_uring or aio."),
    ("verify", None, "Check every byte, not just both ends of each request."),
    ("no_fsync", None, "Count an object without waiting until it is durable."),
    ("dataset", "NAME", "Keep the objects in TARGET/iobench-NAME/, and reuse them."),
    ("working_set", "SIZE", "Store only this much, and cycle over it."),
    ("cache_size", "SIZE", "The storage's cache, for the reread check. Default: client memory."),
    ("existing", None, "Read what is already under the target."),
    ("timeout", "TIME", "Fail a request that makes no progress for this long. Default: 30s."),
    ("retries", "N", "Attempts after a passing error. Default: 3."),
    *_CONNECTION,
    ("host", "HOST", "Other tools' name for --endpoint, taken only to say so."),
    ("create_bucket", None, "Create the bucket if it is missing. It is never removed."),
    ("header", "NAME:VALUE...", "Add to each PUT. A VALUE of env:VARIABLE keeps a key secret."),
    ("sign_payload", None, "Hash each body, for servers that demand it."),
    ("label", "TEXT", "Name the system under test in the report."),
    ("note", "KEY=VALUE...", "Describe it: servers, drives, erasure coding."),
    ("require", "LIMIT...", "Exit 1 unless met: 'throughput>=45GiB/s', 'p99<=10ms'."),
    ("fail_on", "CODE,...", "Exit 1 on these warnings."),
    ("dry_run", None, "Print the plan and stop."),
    ("output", "DIR", "Where results go. Default: reports/<date>-<time>-<command>/."),
    ("json", None, "Print the result as JSON in place of the table."),
]
_HIDDEN = {"put": ["cache_size"]}
_OWN_OPTIONS = {"clean": _CLEANING, "doctor": _DIAGNOSING}
_OWN_HELP = {
    ("checkpoint", "size"): "Bytes in the whole checkpoint.",
    ("checkpoint", "repeat"): "Save and restore N times.",
    ("mixed", "objects"): "Objects to read and to write, in all.",
    ("stage", "gpus"): "The GPUs that would wait for this data, per node. Default: 1.",
    ("suite", "size"): "Object sizes. Default: from 4KiB to 1GiB.",
    ("suite", "objects"): "Objects for each PUT and GET. Default: from the space there is.",
    ("suite", "duration"): "Of each run. Default: 10s, or 3s with --quick.",
    ("suite", "repeat"): "Measure each combination N times. Default: 3, or 1 with --quick.",
    ("suite", "memory_path"): "direct, bounce, pageable, mapped, compat or all. Default: all.",
    ("suite", "device"): "Whose memory: cpu, cuda, cuda:1 or cuda:0-3. Default: all that work.",
    ("train", "size"): "Bytes per sample. Default: the workload's.",
    ("train", "objects"): "Objects in the dataset, read once. Default: from the space there is.",
    ("train", "rate"): "Limit each node's supply: 2GiB/s, or 50k/s for requests.",
}


def parameters_of(command: str) -> list[Parameter]:
    places = SourceAndDestination if command == "stage" else Targets
    parameters = [Parameter("targets", Parameter.KEYWORD_ONLY, default=None, annotation=places)]
    # These are taken, so that they can be refused with a reason.
    refused = [name for other, names in NOT_FOR.items() if other == command for name in names]
    hidden = {"host", *refused, *_HIDDEN.get(command, ())}
    for name, placeholder, text in _OWN_OPTIONS.get(command, _MEASURING):
        if command not in ONLY_FOR.get(name, [command]):
            continue
        kind: Any = bool
        if placeholder:
            kind = list[str] | None if placeholder.endswith(("*", "...")) else str | None
        option = typer.Option(
            None if placeholder else False,
            "--" + name.replace("_", "-"),
            metavar=placeholder,
            help=_OWN_HELP.get((command, name), text),
            show_default=False,
            hidden=name in hidden,
        )
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=option, annotation=kind))
    return parameters
