"""Types for the keyword arguments of the public functions. A test checks them against OPTIONS."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TypedDict

PathName = str | os.PathLike[str]
Amount = int | str
Time = float | str | timedelta


class ConnectionOptions(TypedDict, total=False):
    """Keyword arguments that say how S3 is reached."""

    endpoint: str | Sequence[str] | None
    region: str | None
    profile: str | None
    ca_bundle: PathName | None
    insecure: bool
    anonymous: bool
    requester_pays: bool
    addressing: str | None
    interfaces: str | Sequence[str] | None


class Options(ConnectionOptions, total=False):
    """Keyword arguments that the measuring functions share. None stands for the default."""

    objects: Amount | None
    size: Amount | Sequence[Amount] | None
    duration: Time | None
    warmup: Time | None
    repeat: Amount | None
    concurrency: Amount | Sequence[Amount] | None
    threads: Amount | Sequence[Amount] | None
    request_size: Amount | Sequence[Amount] | None
    order: str | None
    rate: str | Sequence[str] | None
    device: str | Sequence[str] | None
    memory_path: str | Sequence[str] | None
    nodes: Amount | Sequence[Amount] | None
    hosts: str | Sequence[str] | None
    engine: str | Sequence[str] | None
    verify: bool
    no_fsync: bool
    dataset: str | None
    working_set: Amount | None
    compress_ratio: float | str | None
    dedupe_ratio: float | str | None
    cache_size: Amount | None
    existing: bool
    timeout: Time | None
    retries: Amount | None
    max_errors: Amount | None
    create_bucket: bool
    allow_undeletable: bool
    header: str | Sequence[str] | Mapping[str, str] | None
    sign_payload: bool
    checksum: str | None
    label: str | None
    note: str | Sequence[str] | Mapping[str, object] | None
    require: str | Sequence[str] | None
    fail_on: str | Sequence[str] | None
    metrics: int | str | None
    dry_run: bool
    output: PathName | None
    resume: bool


class _ReadsOptions(Options, total=False):
    reads: float | str | None


class MixedOptions(_ReadsOptions, total=False):
    mix: str | Sequence[str] | Mapping[str, float] | None


class MetadataOptions(Options, total=False):
    ops: str | Sequence[str] | None
    delete_batch: Amount | Sequence[Amount] | None


class _GpuOptions(Options, total=False):
    workload: str | None
    gpu_model: str | None
    gpus: Amount | Sequence[Amount] | None
    prefetch: Amount | Sequence[Amount] | None
    gpu_price: float | str | None


class TrainOptions(_GpuOptions, total=False):
    batch: Amount | Sequence[Amount] | None
    size_spread: bool
    step_time: Time | None
    sample_size: Amount | None
    checkpoint_size: Amount | None
    checkpoint_every: Time | None
    checkpoint_mode: str | None
    checkpoint_to: PathName | None
    compare_gpus: bool


class _ModelOptions(Options, total=False):
    model: str | None
    every: Time | None


class CheckpointOptions(_ModelOptions, total=False):
    ranks: Amount | None


class ColdStartOptions(Options, total=False):
    model: str | None
    tensor_parallel: Amount | Sequence[Amount] | None
    gpu_price: float | str | None


class KvCacheOptions(Options, total=False):
    model: str | None
    model_config: PathName | None
    kv_cache_dtype: str | None
    context: Amount | Sequence[Amount] | None
    chunk_tokens: Amount | None
    sessions: Amount | Sequence[Amount] | None
    hit_rate: float | str | None
    prefill_rate: float | str | None


class StageOptions(Options, total=False):
    dest_endpoint: str | Sequence[str] | None
    dest_profile: str | None
    dest_region: str | None
    source_sse_c_key: str | None
    dest_sse_c_key: str | None
    compare_tiers: bool
    source_price: float | str | None
    dest_price: float | str | None
    gpus: Amount | None
    gpu_price: float | str | None


class SuiteOptions(_ReadsOptions, _GpuOptions, _ModelOptions, total=False):
    quick: bool
