"""Every option of the measuring commands, declared once.

The Spec, the command line, `--help` and the manual's tables are all derived from these classes.
Results record a command with its options in the order of this file.
"""

from dataclasses import dataclass, fields
from typing import Literal

from iobench.catalogue.gpus import GpuModel, find_gpu
from iobench.catalogue.models import KvGeometry, model_name
from iobench.catalogue.workloads import TrainingWorkload, find_workload
from iobench.spec import error_limit, kv_geometry, s3
from iobench.spec import parsers as p
from iobench.spec.declaration import Option, option, switch
from iobench.spec.names import ALL, AUTO, PATH_NAMES, WARNING_CODES
from iobench.spec.ops import Op
from iobench.spec.quantities import Price, Rate, size_items
from iobench.spec.requirements import Requirement
from iobench.spec.sizes import MAX_SIZE, Size

DEFAULT_CONCURRENCY = 32
DEFAULT_RETRIES = 3
MAX_OBJECTS = 10**9
MAX_CONCURRENCY = 16384
MAX_PREFETCH = 1024
MAX_GPUS = 4096
MAX_RANKS = 256
MAX_TOKENS = 2**27
MAX_RUNS = 2000
MAX_COMPRESS_RATIO, MAX_DEDUPE_RATIO = 50, 100
_PER_GPU_HOUR, _PER_TB_MONTH = "(GPU[-/ ])?h(r|our)?", "TB([-/ ]mo(nth)?)?"

Pairs = tuple[tuple[str, str], ...]
CountOrAuto = int | Literal["auto"]
TimeOrAuto = float | Literal["auto"]

# fmt: off

@dataclass(frozen=True)
class LoadSpec:
    """The load to put on the storage. None leaves a choice to iobench."""

    objects: int | None = option(
        "N", p.count(1, MAX_OBJECTS), "Transfer this many objects, once each, over all nodes.",
        otherwise="twice the nodes times the concurrency, and at least 64",
        more="With `--existing`, they are the first N by name. With `--working-set`, the default "
        "is enough to fill it.",
    )
    size: tuple[Size, ...] = option(
        "SIZE*", p.list_of(p.object_size, size_items),
        "Bytes per object, or a mix of sizes: 4KiB..64MiB, or 4KiB:70%+1MiB:30%.",
        unset=(), otherwise="64MiB", more="It may be 0. See [data that varies](data.md).",
    )
    duration: TimeOrAuto | None = option(
        "TIME", p.or_auto(p.time(0.001)),
        "Cycle over the objects for this long, or with auto until throughput is steady.",
        more="`put` overwrites them in place.",
    )
    warmup: float = option("TIME", p.time(0), "Run this long first, uncounted.", default="0s")
    repeat: int = option(
        "N", p.count(1, MAX_RUNS), "Measure each combination N times, interleaved.", default="1"
    )
    concurrency: tuple[CountOrAuto, ...] = option(
        "N*", p.list_of(p.or_auto(p.count(1, MAX_CONCURRENCY))),
        "Requests in flight (queue depth) per node, or auto to find where more stops paying.",
        default=str(DEFAULT_CONCURRENCY), more="It counts over all threads and targets.",
    )
    threads: tuple[int | None, ...] = option(
        "N*", p.list_of(p.count(1, 1024)), "Worker threads per node.",
        unset=(None,), otherwise="a quarter of the concurrency, up to the usable CPUs or 64",
        more="There are never more than the concurrency, or than the objects of a `put`.",
    )
    request_size: tuple[int | None, ...] = option(
        "SIZE*", p.list_of(p.size(1), size_items), "Bytes per request (block size).",
        unset=(None,), otherwise="4MiB on files, whole objects on S3",
        more="On files it is a multiple of the drive's sector. On S3 it sets ranged GETs and "
        "multipart parts, and without it a PUT above 128MiB goes in parts of 64MiB.",
    )
    order: str = option(
        "ORDER", p.order,
        "The order of the requests: sequential, random, or for reads with a hot set, zipf[:S].",
        default="sequential", more="See [a hot set](data.md#a-hot-set).",
    )
    rate: tuple[Rate | None, ...] = option(
        "RATE*", p.list_of(p.rate, size_items),
        "Offer this load per node: 2GiB/s, or 50k/s for requests.",
        unset=(None,), otherwise="no limit",
    )
    device: tuple[str, ...] = option(
        "DEVICE*", p.list_of(p.device),
        "The memory to use: cpu, cuda (every visible GPU), cuda:1 or cuda:0-3.", default="cpu",
    )
    memory_path: tuple[str | None, ...] = option(
        "NAME*", p.list_of(p.choice(*PATH_NAMES, ALL)),
        "direct, bounce, pageable, mapped, compat, or all for those of the first four that work.",
        unset=(None,), otherwise="direct, or bounce on cuda",
        more="See [memory paths](memory-paths.md).",
    )
    nodes: tuple[int, ...] = option(
        "N*", p.node_counts, "The number of client nodes.",
        unset=(1,), otherwise="every host, or every rank under mpiexec or srun, or else 1",
        more="See [clusters](clusters.md).",
    )
    hosts: tuple[str, ...] = option(
        "HOST,...", p.host_list,
        "Start the nodes on these hosts, as in 'c[01-32]', or with slurm on the allocation's.",
        unset=(), otherwise="this machine",
    )
    engine: tuple[str, ...] = option(
        "NAME*", p.list_of(p.choice(AUTO, "io_uring", "aio", uring="io_uring", libaio="aio")),
        "io_uring, aio, or auto, which takes io_uring or else warns and takes aio.", default=AUTO,
    )
    reads: float = option(
        "SHARE", p.read_share, "The share of the requests that read.",
        default="70%", commands="mixed suite",
    )
    mix: tuple[tuple[Op, float], ...] = option(
        "OP=SHARE,...", p.mix,
        "In place of --reads, shares of whole objects: get=45,stat=30,put=15,delete=10.",
        unset=(), commands="mixed", more="See [mixes](metadata.md#in-a-mix).",
    )


@dataclass(frozen=True)
class MetadataSpec:
    """The operations that move no bytes."""

    ops: tuple[Op, ...] = option(
        "NAME,...", p.metadata_ops, "The operations to measure: stat, list and delete.",
        unset=(), otherwise="all three, or with --existing the first two", commands="metadata",
        more="See [metadata](metadata.md).",
    )
    delete_batch: tuple[int, ...] = option(
        "N*", p.list_of(p.count(1, 1000)), "Objects that one request deletes, on S3.",
        default="1", commands="metadata", more="Above 1 it is a DeleteObjects, of up to 1,000.",
    )


@dataclass(frozen=True)
class TrainingSpec:
    """The GPUs to emulate, and the job that they run."""

    workload: TrainingWorkload | None = option(
        "NAME", lambda name: find_workload(str(name)), "unet3d, resnet50, cosmoflow or retinanet.",
        commands="train suite", more="See [training](training.md).",
    )
    gpu_model: GpuModel | None = option(
        "NAME", lambda name: find_gpu(str(name)),
        "V100, A100, H100, H200, GH200, B200, RTX-3090, RTX-4090 or DGX-Spark.",
        otherwise="the GPU in --device, or else H100, or one whose step time is published",
        commands="train suite",
    )
    gpus: tuple[CountOrAuto, ...] = option(
        "N*", p.list_of(p.or_auto(p.count(1, MAX_GPUS))),
        "Emulated GPUs per node, or auto for the most that stay busy.",
        default="1", commands="train suite stage",
    )
    batch: tuple[int | None, ...] = option(
        "N*", p.list_of(p.count(1, 1_000_000)), "Samples per GPU and step.",
        unset=(None,), otherwise="the workload's, or 1", commands="train",
        more="A workload's step time is scaled to it, as an estimate.",
    )
    size_spread: bool = switch(
        "Vary the samples' sizes as the workload's published ones do.", commands="train"
    )
    step_time: float | None = option(
        "TIME", p.time(1e-6), "The compute time of one step.",
        otherwise="the workload's on that GPU", commands="train",
    )
    prefetch: tuple[int, ...] = option(
        "N*", p.list_of(p.count(0, MAX_PREFETCH)), "Batches to read ahead of the one in use.",
        default="2", commands="train suite",
    )
    sample_size: int | None = option(
        "SIZE", p.size(1), "Read the objects as shards that hold samples of this mean size.",
        otherwise="found from --existing .tar and .parquet files", commands="train",
        more="`--size` is then that of a shard. See [shards](training.md#shards).",
    )
    checkpoint_size: int | None = option(
        "SIZE", p.size(1), "Save checkpoints of this size while training, over all nodes.",
        commands="train", more="See [saving while training](training.md#saving-while-training).",
    )
    checkpoint_every: float | None = option(
        "TIME", p.time(0.001), "The compute time between two saves.", commands="train"
    )
    checkpoint_mode: str = option(
        "MODE", p.choice("sync", "async"),
        "sync, where training waits for each save, or async, where it goes on.",
        default="sync", commands="train",
    )
    checkpoint_to: str | None = option(
        "TARGET", p.path, "Put the temporary checkpoints in this folder or S3 prefix.",
        otherwise="the targets, unless their data is --existing", commands="train",
    )
    gpu_price: Price | None = option(
        "PRICE", p.price(_PER_GPU_HOUR),
        "The price of a GPU-hour, rented or amortised, to put a cost on waiting.",
        commands="train suite stage coldstart",
    )
    compare_gpus: bool = switch(
        "Project the result onto every GPU of the catalogue.",
        commands="train", more="`iobench report` takes it too.",
    )


@dataclass(frozen=True)
class CheckpointSpec:
    """The model to save and restore."""

    model: str | None = option(
        "NAME", lambda name: model_name(str(name)),
        "The model to save: 8b, 70b, 405b or 1t.", commands="checkpoint suite coldstart kvcache",
        more="`coldstart` and `kvcache` serve 8b, 70b, 405b or deepseek-v3.",
    )
    ranks: int | None = option(
        "N", p.count(1, MAX_OBJECTS), "Save the checkpoint as this many equal shards.",
        otherwise="the model's, or 8 per node", commands="checkpoint",
    )
    every: float | None = option(
        "TIME", p.time(0.001), "The training time between two saves, to give what saving costs.",
        commands="checkpoint suite",
    )


@dataclass(frozen=True)
class InferenceSpec:
    """How a model is loaded, and how its KV cache is used."""

    tensor_parallel: tuple[int | None, ...] = option(
        "N*", p.list_of(p.count(1, MAX_RANKS)), "Divide the model among this many ranks per node.",
        unset=(None,), otherwise="the GPUs in --device, or 1", commands="coldstart",
        more="See [inference](inference.md).",
    )
    model_config: KvGeometry | None = option(
        "FILE", kv_geometry.parse, "In place of --model, any model's config.json.",
        commands="kvcache",
    )
    kv_cache_dtype: int | None = option(
        "TYPE", kv_geometry.value_bytes, "The type of the cache's values: fp8, fp16 or fp32.",
        otherwise="what config.json says, or else fp16", commands="kvcache",
    )
    context: tuple[int, ...] = option(
        "TOKENS*", p.list_of(p.tokens(MAX_TOKENS)), "The length of a context. 32k is 32,768.",
        default="8k", commands="kvcache",
    )
    chunk_tokens: int = option(
        "TOKENS", p.tokens(MAX_TOKENS), "Tokens in each chunk, which is one object.",
        default="256", commands="kvcache",
    )
    sessions: tuple[CountOrAuto, ...] = option(
        "N*", p.list_of(p.or_auto(p.count(1, MAX_GPUS))),
        "Contexts under way at once per node, or auto for the most that keep to a --require such "
        "as 'restore-p99<=500ms'.",
        default="1", commands="kvcache",
    )
    hit_rate: float = option(
        "SHARE", p.hit_rate, "The share of the contexts that are restored. The others are stored.",
        default="80%", commands="kvcache",
    )
    prefill_rate: float | None = option(
        "RATE", p.token_rate,
        "Tokens per second at which your GPUs compute a context, to compare restoring with.",
        commands="kvcache", more="As in every rate, `k` is 1,000.",
    )


@dataclass(frozen=True)
class StageSpec:
    """The destination of a copy, and the comparison of the two tiers."""

    dest_endpoint: tuple[str, ...] = option(
        "URL,...", p.endpoint_list, "The destination's S3 servers.",
        unset=(), otherwise="as --endpoint", commands="stage",
    )
    dest_profile: str | None = option(
        "NAME", p.text, "The destination's AWS profile.", otherwise="as --profile",
        commands="stage", more="With it, `--anonymous` is for the source alone.",
    )
    dest_region: str | None = option(
        "NAME", s3.region, "The destination's region.", otherwise="as --region", commands="stage"
    )
    source_sse_c_key: Pairs = option(
        "env:VARIABLE", s3.customer_key, "Read the source with the SSE-C key in this variable.",
        unset=(), commands="stage", more="The key is 32 bytes, in base64.",
    )
    dest_sse_c_key: Pairs = option(
        "env:VARIABLE", s3.customer_key, "Encrypt the copies with the SSE-C key in this variable.",
        unset=(), commands="stage",
    )
    compare_tiers: bool = switch(
        "Then read all the data from each tier, to find when the copy has paid for itself.",
        commands="stage", more="Prices need it, and must all be in one currency.",
    )
    source_price: Price | None = option(
        "PRICE", p.price(_PER_TB_MONTH), "The source's price per TB-month.", commands="stage"
    )
    dest_price: Price | None = option(
        "PRICE", p.price(_PER_TB_MONTH), "The destination's price per TB-month.", commands="stage"
    )


@dataclass(frozen=True)
class SuiteSpec:
    quick: bool = switch(
        "Take about a minute, with fewer sizes, shorter runs and no repeats.", commands="suite"
    )


@dataclass(frozen=True)
class DataSpec:
    """What is stored, kept and checked."""

    verify: bool = switch(
        "Check every byte that is read, and not just 16 at each end of a request.",
        more="`put` reads its objects back. `--existing` data is checked for its length only.",
    )
    no_fsync: bool = switch("Count a written object without waiting until it is durable.")
    dataset: str | None = option(
        "NAME", p.dataset_name, "Keep the objects in TARGET/iobench-NAME/, and reuse them.",
        otherwise="a temporary dataset",
    )
    working_set: int | None = option(
        "SIZE", p.size(1, 1024 * MAX_SIZE), "Store only this much, and cycle over it."
    )
    compress_ratio: float | None = option(
        "N", p.ratio(MAX_COMPRESS_RATIO), "Write data that compresses N to 1.",
        otherwise="1, or that of a kept dataset",
        more="See [data that reduces](data.md#data-that-reduces).",
    )
    dedupe_ratio: float | None = option(
        "N", p.ratio(MAX_DEDUPE_RATIO), "Write data whose 4 KiB blocks deduplicate N to 1.",
        otherwise="1, or that of a kept dataset",
    )
    cache_size: int | None = option(
        "SIZE", p.size(0, 1024 * MAX_SIZE),
        "The size of the storage's cache, for the warnings reread and small-dataset.",
        otherwise="the clients' memory",
    )
    existing: bool = switch(
        "Read what is already under the target.", more="Links and other mounts are not followed."
    )


@dataclass(frozen=True)
class ConnectionSpec:
    """How the storage is reached. All but the first three options are for S3."""

    timeout: float = option(
        "TIME", p.time(0.001),
        "Give up on storage that is silent, or moves under 1 KiB a second, for this long.",
        default="30s",
    )
    retries: int | None = option(
        "N", p.count(0, 100), "Further attempts after a passing error.",
        otherwise=f"{DEFAULT_RETRIES}, and as many as fit in --timeout while the server throttles",
    )
    max_errors: error_limit.ErrorLimit = option(
        "N|P%", error_limit.parse,
        "Go on through this many failed requests in each run, or this share of them.",
        default="0", more="See [failed requests](errors.md).",
    )
    endpoint: tuple[str, ...] = option(
        "URL,...", p.endpoint_list, "The S3 servers, as in 'http://minio{1...4}:9000'.",
        unset=(), otherwise="as boto3 finds it",
        more="They must all belong to one system. A URL may have a path.",
    )
    region: str | None = option(
        "NAME", s3.region, "The bucket's region.", otherwise="as boto3 finds it",
        more="If the server names another, iobench says so and uses that.",
    )
    profile: str | None = option(
        "NAME", p.text, "The AWS profile. Keys come from there, or from the environment."
    )
    ca_bundle: str | None = option(
        "FILE", p.path, "Trust the certificate authorities in this PEM file.",
        more="Without it iobench tries `AWS_CA_BUNDLE`, the profile, `REQUESTS_CA_BUNDLE` and "
        "boto3's own list, but never the system's store.",
    )
    insecure: bool = switch("Do not check the server's certificate.")
    anonymous: bool = switch("Send S3 requests unsigned.")
    requester_pays: bool = switch("Agree to pay for the requests to a requester-pays bucket.")
    addressing: str | None = option(
        "STYLE", p.choice("path", "virtual"),
        "Put the bucket in the URL's path, or in its host's name: path or virtual.",
        otherwise="as boto3 chooses",
    )
    interfaces: tuple[str, ...] = option(
        "NAME,...", p.list_of(p.interface_name),
        "Spread each node's connections over these network interfaces.",
        unset=(), otherwise="as the routes choose",
        more="See [several network cards](network-cards.md).",
    )
    create_bucket: bool = switch("Create the bucket if it is missing. It is never removed.")
    allow_undeletable: bool = switch(
        "Write temporary data although the bucket will not let iobench remove it.",
        more="All that is written then stays, and is billed.",
    )
    header: Pairs = option(
        "NAME:VALUE...", p.header_list,
        "Add this header to each PUT. A VALUE of env:VARIABLE keeps a key secret.", unset=(),
    )
    sign_payload: bool = switch(
        "Hash each body with SHA-256, for servers that demand it.",
        more="That costs more CPU than all the rest.",
    )
    checksum: str | None = option(
        "NAME", p.choice("crc32c", "crc64nvme"),
        "Send a checksum with each upload, as the AWS SDKs do: crc32c or crc64nvme.",
        otherwise="none", more="See [checksums](s3.md#checksums).",
    )

    @property
    def most_retries(self) -> int:
        return DEFAULT_RETRIES if self.retries is None else self.retries


@dataclass(frozen=True)
class ResultsSpec:
    """How the results are labelled, judged and saved."""

    label: str | None = option("TEXT", p.label, "Name the system under test in the report.")
    note: Pairs = option(
        "KEY=VALUE...", p.notes, "Describe that system: servers, drives, erasure coding.", unset=()
    )
    require: tuple[Requirement, ...] = option(
        "LIMIT...", p.requirement_list,
        "Exit 1 unless every measured run meets this: 'throughput>=45GiB/s', 'p99<=10ms'.",
        unset=(), more="With a scope, as in `'get:p99<=10ms'`, only those runs are judged.",
    )
    fail_on: tuple[str, ...] = option(
        "CODE,...", p.list_of(p.choice(*WARNING_CODES)),
        "Exit 1 if a measured run has one of these warnings.",
        unset=(), more="See [warnings](warnings.md).",
    )
    metrics: tuple[str, int] | None = option(
        "[ADDRESS:]PORT", p.listening_address,
        "Serve live Prometheus metrics of all nodes, on 127.0.0.1 unless an address is given.",
        more="See [metrics](metrics.md).",
    )
    dry_run: bool = switch(
        "Print the plan and stop.", more="It cannot try S3's permissions to write."
    )
    output: str | None = option(
        "DIR", p.path, "Save result.json and report.md here.",
        otherwise="reports/DATE-TIME-COMMAND/",
        more="An earlier result there is replaced. An edited report or another program's file is "
        "not.",
    )
    resume: bool = switch(
        "With the same command and --output, keep the finished runs and measure the rest.",
        more="See [resuming](resuming.md).",
    )

# fmt: on

# Each key is a field of the Spec, and also a heading in --help.
GROUPS: dict[str, type] = {
    "load": LoadSpec,
    "metadata": MetadataSpec,
    "training": TrainingSpec,
    "checkpoint": CheckpointSpec,
    "inference": InferenceSpec,
    "stage": StageSpec,
    "suite": SuiteSpec,
    "data": DataSpec,
    "connection": ConnectionSpec,
    "results": ResultsSpec,
}
GROUP_OF = {field.name: name for name, group in GROUPS.items() for field in fields(group)}
OPTIONS: dict[str, Option] = {
    field.name: field.metadata[Option] for group in GROUPS.values() for field in fields(group)
}
