"""Loads a model into resident arrays in one way, and prints what that cost.

Usage: python -m benchmarks.model_loaders LOADER ENDPOINT FILE=SIZE...
Each load has a process of its own, so that none finds memory that was touched before.
"""

import io
import json
import os
import sys
import time
import zlib


def with_iobench(endpoint):
    import numpy

    import iobench

    options = {"endpoint": endpoint} if endpoint else {}
    iobench.empty(1)  # imports the API

    def load(files):
        arrays, tensors = [iobench.empty(size) for size in files.values()], {}
        with iobench.Reader(**options) as reader:
            reader.read_many(list(zip(arrays, files, strict=True)))
        for array in arrays:
            start = 8 + int(array[:8].view("<u8")[0])
            for name, facts in json.loads(array[8:start].tobytes()).items():
                if name != "__metadata__":
                    data = array[start:][slice(*facts["data_offsets"])]
                    tensors[name] = data.view(numpy.float16).reshape(facts["shape"])
        return tensors

    return load


def with_safetensors(endpoint):
    """It reads only files, so from S3 boto3 first downloads each shard into memory."""
    import boto3
    from safetensors.numpy import load as load_bytes
    from safetensors.numpy import load_file

    def download(client, url):
        client.download_fileobj(*url.removeprefix("s3://").split("/"), file := io.BytesIO())
        return load_bytes(file.getvalue())

    def load(files):
        client = endpoint and boto3.client("s3", endpoint_url=endpoint)
        shards = [download(client, name) if client else load_file(name) for name in files]
        return {name: tensor for shard in shards for name, tensor in shard.items()}

    return load


def with_model_streamer(endpoint):
    # With no limit it reads the whole model into one buffer, so its tensors need no copy to stay.
    os.environ["RUNAI_STREAMER_MEMORY_LIMIT"] = "-1"
    os.environ["RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING"] = "0"
    os.environ |= {"AWS_ENDPOINT_URL": endpoint} if endpoint else {}
    from runai_model_streamer import SafetensorsStreamer

    def load(files):
        with SafetensorsStreamer() as streamer:
            streamer.stream_files(list(files))
            return {name: tensor.numpy() for name, tensor in streamer.get_tensors()}

    return load


LOADERS = {
    "iobench": with_iobench,
    "safetensors": with_safetensors,
    "Model Streamer": with_model_streamer,
}


def digest_of(tensors):
    return sum(zlib.crc32(tensor, zlib.crc32(name.encode())) for name, tensor in tensors.items())


if __name__ == "__main__":
    loader, endpoint, *words = sys.argv[1:]
    files = {name: int(size) for name, _, size in (word.rpartition("=") for word in words)}
    load = LOADERS[loader](endpoint)
    start, cpu_before = time.monotonic(), time.process_time()
    tensors = load(files)
    print(time.monotonic() - start, time.process_time() - cpu_before, digest_of(tensors))
