"""A model's weights, loaded cold by read_many, the safetensors library and Run:ai's streamer."""

import contextlib
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy
from benchmarks import nginx
from benchmarks.interleave import PeerFailed, Sample, on_cpus, run_peer
from benchmarks.model_loaders import LOADERS, digest_of
from safetensors.numpy import save_file

SHARDS, LAYERS_IN_SHARD = 4, 4
HIDDEN, KV, INTERMEDIATE = 2048, 512, 8192  # as in Llama 3.2 1B
LAYER = {
    **dict.fromkeys(["q_proj", "o_proj"], (HIDDEN, HIDDEN)),
    **dict.fromkeys(["k_proj", "v_proj"], (KV, HIDDEN)),
    **dict.fromkeys(["gate_proj", "up_proj", "down_proj"], (INTERMEDIATE, HIDDEN)),
    **dict.fromkeys(["input_layernorm", "post_attention_layernorm"], (HIDDEN,)),
}


def write_model(folder):
    """Return the size of each shard by its name, and the digest of all the tensors."""
    folder.mkdir(parents=True)
    chance, sizes, digest = numpy.random.default_rng(0), {}, 0
    for shard in range(SHARDS):
        tensors = {
            f"layers.{layer}.{name}": chance.integers(2**16, size=shape, dtype="u2").view("f2")
            for layer in range(shard * LAYERS_IN_SHARD, (shard + 1) * LAYERS_IN_SHARD)
            for name, shape in LAYER.items()
        }
        save_file(tensors, path := folder / f"model-{shard + 1:05}-of-{SHARDS:05}.safetensors")
        sizes[path.name], digest = path.stat().st_size, digest + digest_of(tensors)
    os.sync()
    return sizes, digest


def load_cold(loader, endpoint, files, digest):
    for path in () if endpoint else files:
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    words = (f"{name}={size}" for name, size in files.items())
    printed, *_ = run_peer(
        sys.executable, "-m", "benchmarks.model_loaders", loader, endpoint, *words
    )
    seconds, cpu_seconds, found = printed.splitlines()[-1].split()
    if int(found) != digest:
        raise PeerFailed("it loaded other bytes")
    return Sample(sum(files.values()), float(seconds), float(cpu_seconds))


def contenders(where, endpoint, sizes, digest):
    files = {f"{where}/{name}": size for name, size in sizes.items()}
    return {loader: partial(load_cold, loader, endpoint, files, digest) for loader in LOADERS}


def file_cases(folder, options):
    model = write_model(where := Path(folder, "model"))
    with on_cpus(options.all_cpus):
        yield "a model of 1.8 GiB from a disk, on every CPU", contenders(where, "", *model)


def s3_cases(_, options):
    with contextlib.ExitStack() as stack:
        memory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        model = write_model(memory / "buckets/model")
        with on_cpus(options.server_cpus):
            server, _ = stack.enter_context(nginx.serve(memory))
        yield "a model of 1.8 GiB from S3", contenders("s3://model", server["endpoint"], *model)
