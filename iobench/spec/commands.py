"""The measuring commands: their help, and the shared options that each refuses or rewords."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    details: str
    examples: tuple[str, ...]  # each follows "iobench NAME"
    refuses: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # cause and remedy
    own_help: Mapping[str, str] = field(default_factory=dict)  # an empty text hides the option
    copies: bool = False  # its targets are a source and a destination
    feeds_gpus: bool = False
    scopes: tuple[str, ...] = ()  # that a requirement may have, beside the command's own name


_LEAVE_OUT = "Leave it out."
_WRITES_ITS_OWN = {
    "existing": (
        "iobench writes only to files that it has made",
        "To read what is there, use `iobench get --existing`.",
    )
}
_METADATA_SCOPES = ("stat", "list", "delete")
_SERVED_MODELS = "Llama 3.1 as 8b, 70b or 405b, or deepseek-v3."
_COMMANDS = [
    Command(
        "get",
        "Measure reading.",
        "A dataset is written first, and removed afterwards. A file, a block device, or with "
        "--existing a whole tree, is only read.",
        (
            "/mnt/nvme --request-size 4KiB --order random --duration 30s",
            "s3://bucket --endpoint http://minio:9000 --size 128KiB,64MiB",
        ),
    ),
    Command(
        "put",
        "Measure writing.",
        "Objects go into a new folder of their own, which is removed afterwards.",
        ("/mnt/nvme --size 1MiB,64MiB --duration 30s",),
        refuses=_WRITES_ITS_OWN,
        own_help={"cache_size": ""},
    ),
    Command(
        "mixed",
        "Measure reading and writing at once.",
        "Reads and writes have datasets of their own, and are reported apart.",
        (
            "/mnt/nvme --reads 70% --duration 30s",
            "s3://bucket --mix get=45,stat=30,put=15,delete=10 --size 10MiB --duration 30s",
        ),
        refuses=_WRITES_ITS_OWN,
        own_help={"objects": "Objects to read and to write, in all."},
        scopes=("get", "put"),
    ),
    Command(
        "metadata",
        "Measure stat, list and delete.",
        "A dataset is written first. Only temporary objects that this command wrote are deleted, "
        "and with --existing nothing is.",
        (
            "/mnt/nfs --objects 100000 --concurrency 64",
            "s3://bucket --endpoint http://minio:9000 --ops delete --delete-batch 1,1000",
        ),
        refuses={
            **dict.fromkeys(
                ["request_size", "device", "memory_path", "verify", "cache_size"],
                ("its requests move no bytes", _LEAVE_OUT),
            ),
            "working_set": ("its rates depend on the count of objects", "Give --objects."),
        },
        own_help={
            "size": "Bytes per object. Default: 4KiB.",
            "objects": "Objects to examine, list and delete. Default: 10,000 for each node.",
            "duration": "Repeat stat and list for this long, or with auto until they are steady. "
            "A delete ends sooner if its objects run out.",
            "rate": "Offer this load per node, as in 50k/s.",
        },
        scopes=_METADATA_SCOPES,
    ),
    Command(
        "train",
        "Find how many GPUs the storage keeps busy.",
        "Emulated GPUs take batches of real, shuffled reads. Give --workload, or your own --size "
        "(or --existing), --batch and --step-time. Without --objects, it runs for 30s.",
        (
            "/mnt/nvme --workload resnet50 --gpu-model H100 --gpus auto",
            "/data/imagenet --existing --batch 256 --step-time 100ms",
        ),
        refuses={"order": ("its samples or shards are always shuffled", _LEAVE_OUT)},
        own_help={
            "size": "Bytes per sample, or with --sample-size per shard. Default: the workload's.",
            "objects": "Objects in the dataset, read once. Default: from the space there is.",
            "rate": "Limit each node's supply: 2GiB/s, or 50k/s for requests.",
        },
        feeds_gpus=True,
        scopes=("save",),
    ),
    Command(
        "checkpoint",
        "Time saving and restoring a model.",
        "Give --model, or the whole checkpoint's --size. Each rank has one shard.",
        ("/mnt/nvme --model 8b --every 30m",),
        refuses={
            **_WRITES_ITS_OWN,
            "objects": ("each rank saves one shard", "Give --ranks."),
            "no_fsync": ("a save counts only once it is durable", _LEAVE_OUT),
            "dataset": ("its checkpoints are always removed", _LEAVE_OUT),
            "order": ("shards are written from start to end", _LEAVE_OUT),
            **dict.fromkeys(
                ["duration", "warmup"],
                ("it times whole checkpoints", "For more of them, use --repeat."),
            ),
        },
        own_help={"size": "Bytes in the whole checkpoint.", "repeat": "Save and restore N times."},
        scopes=("save", "restore"),
    ),
    Command(
        "coldstart",
        "Time how long new replicas wait for their weights.",
        "Every node reads the whole model at once. Give --model, the weights' --size, or "
        "--existing with a Hugging Face folder or prefix.",
        (
            "/mnt/shared --model 70b --tensor-parallel 8 --hosts 'c[01-32]' --nodes 1,8,32",
            "s3://models/llama-8b --existing --require 'time<=60s'",
        ),
        refuses={
            **dict.fromkeys(
                ["objects", "working_set"], ("each node reads the whole model", "Give --size.")
            ),
            **dict.fromkeys(
                ["duration", "warmup"],
                ("it times one whole start", "For more of them, use --repeat."),
            ),
            "order": ("each rank reads its part from start to end", _LEAVE_OUT),
        },
        own_help={
            "model": _SERVED_MODELS,
            "size": "Bytes of all the weights, in shards of up to 5GB.",
            "existing": "Read the safetensors files of the model that is under the target.",
            "repeat": "Start N times. Only the first start can be sure of a cold cache.",
            "concurrency": "Requests in flight (queue depth) per node. Default: 32, or 16 for each "
            "rank if that is more.",
            "request_size": "Bytes per request. Default: 4MiB on files, 8MiB on S3.",
            "rate": "Limit each node's supply: 2GiB/s, or 50k/s for requests.",
        },
    ),
    Command(
        "kvcache",
        "Time restoring contexts from an offloaded KV cache.",
        "Sessions restore stored contexts, and store new ones. Give --model or --model-config, and "
        "--prefill-rate to set restoring against recomputing.",
        (
            "/mnt/nvme --model 70b --context 1k,8k,32k --prefill-rate 12k",
            "s3://bucket --model 8b --sessions auto --require 'restore-p99<=500ms'",
        ),
        refuses={
            "existing": ("it writes contexts of its own", "To reuse them, give --dataset."),
            "size": ("the model sets the size of a chunk", "Give --chunk-tokens."),
            "objects": ("its sessions run for a time", "Give --duration or --working-set."),
        },
        own_help={
            "model": _SERVED_MODELS,
            "duration": "Begin contexts for this long, or with auto until throughput is steady. "
            "Default: 30s.",
            "working_set": "The most to store, for hits and misses together. Default: 32 of the "
            "longest contexts for each node, if there is room.",
            "order": "How hits choose a context: zipf[:S], or random. Default: zipf:1.2.",
            "concurrency": "Requests in flight (queue depth) per node, which its sessions share. "
            "Default: 32.",
            "rate": "Limit each node's supply: 2GiB/s, or 50k/s for requests.",
        },
    ),
    Command(
        "stage",
        "Copy data to a hot tier, and time it.",
        "The copy stays. The source is never changed, nothing is overwritten, and a second run "
        "copies only what is missing.",
        ("s3://lake/imagenet /mnt/nvme/imagenet --compare-tiers",),
        refuses=dict.fromkeys(
            [
                *("objects", "size", "duration", "warmup", "repeat", "order", "device"),
                *("memory_path", "verify", "no_fsync", "dataset", "working_set", "existing"),
                *("allow_undeletable", "compress_ratio", "dedupe_ratio"),
            ],
            ("it copies all that is under the source, once and durably", _LEAVE_OUT),
        ),
        own_help={"gpus": "The GPUs that would wait for this data, per node. Default: 1."},
        copies=True,
        scopes=("get",),
    ),
    Command(
        "suite",
        "Qualify a storage system, in one report.",
        "It measures PUT and GET by size and of mixed sizes, the concurrency knee, memory paths, "
        "node counts, mixed, metadata, train and checkpoint, and without --quick also coldstart "
        "and kvcache. Options override its choices, and --dry-run shows them.",
        ('/mnt/nvme --label "Acme X1" --quick',),
        refuses={**_WRITES_ITS_OWN, "dataset": ("its datasets are always removed", _LEAVE_OUT)},
        own_help={
            "size": "Object sizes. Default: from 4KiB to 1GiB.",
            "objects": "Objects for each PUT and GET. Default: from the space there is.",
            "duration": "The length of each run. Default: 10s, or 3s with --quick.",
            "repeat": "Measure each combination N times. Default: 3, or 1 with --quick.",
            "memory_path": "direct, bounce, pageable, mapped, compat or all. Default: all.",
            "device": "The memory to use: cpu, cuda, cuda:1 or cuda:0-3. Default: all that work.",
            "gpus": "Emulated GPUs per node. Default: auto, for the most that stay busy.",
        },
        feeds_gpus=True,
        scopes=(
            *("get", "put", "mixed", "train", "checkpoint", "save", "restore"),
            *("metadata", *_METADATA_SCOPES, "coldstart", "kvcache"),
        ),
    ),
]
COMMANDS = {command.name: command for command in _COMMANDS}
