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
        ("/mnt/nvme --reads 70% --duration 30s",),
        refuses=_WRITES_ITS_OWN,
        own_help={"objects": "Objects to read and to write, in all."},
        scopes=("get", "put"),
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
        refuses={"order": ("its reads are always shuffled", _LEAVE_OUT)},
        own_help={
            "size": "Bytes per sample. Default: the workload's.",
            "objects": "Objects in the dataset, read once. Default: from the space there is.",
            "rate": "Limit each node's supply: 2GiB/s, or 50k/s for requests.",
        },
        feeds_gpus=True,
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
        "node counts, mixed, train and checkpoint. Options override its choices, and --dry-run "
        "shows them.",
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
        scopes=("get", "put", "mixed", "train", "checkpoint", "save", "restore"),
    ),
]
COMMANDS = {command.name: command for command in _COMMANDS}
