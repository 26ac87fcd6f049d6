"""read_into and read_many beside plain Python, obstore and boto3. Every client fills an array."""

import asyncio
import contextlib
import functools
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import boto3
import numpy
from benchmarks import nginx
from benchmarks.interleave import PeerFailed, Sample, on_cpus, ours
from benchmarks.s3 import LARGE, MEDIUM
from botocore.config import Config

import iobench
from iobench.units import MIB, PAGE_BYTES

SMALL_FILE_BYTES, LARGE_FILE_BYTES = 110_000, 512 * MIB
THREADS, PART_BYTES = 8, 8 * MIB


def repeated(seconds, read, *arguments, **options):
    """Return a contender that calls `read`, which gives a count of bytes, until the time is up."""

    def measure():
        read(*arguments, **options)  # the first call makes threads and connections
        size, start, cpu_before = 0, time.monotonic(), time.process_time()
        while time.monotonic() < start + seconds:
            size += read(*arguments, **options)
        return Sample(size, time.monotonic() - start, time.process_time() - cpu_before)

    return measure


def bare_direct_read(array, path):
    fd = os.open(path, os.O_RDONLY | os.O_DIRECT)
    count = os.preadv(fd, [array], 0)
    os.close(fd)
    return count


def threads_of_preadv(array, path, pool):
    fd = os.open(path, os.O_RDONLY | os.O_DIRECT)
    starts = range(0, len(array), PART_BYTES)
    count = sum(pool.map(lambda at: os.preadv(fd, [array[at : at + PART_BYTES]], at), starts))
    os.close(fd)
    return count


def buffered_read(array, path):
    """Dropping the pages afterwards is part of its time, or it would be reading from memory."""
    with open(path, "rb", buffering=0) as file:
        count = file.readinto(array)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return count


def each_in_pool(pool, read, reads):
    return sum(pool.map(lambda pair: read(*pair), reads))


def all_at_once(reader, reads):
    return sum(reader.read_many(reads))


def arrays_for(load):
    return list(iobench.empty(load.objects * load.size).reshape(load.objects, load.size))


def file_cases(folder, options):
    timed = partial(repeated, options.seconds)
    nginx.write_objects(many := Path(folder, "many"), MEDIUM.objects, MEDIUM.size)
    (small := Path(folder, "small")).write_bytes(os.urandom(SMALL_FILE_BYTES))
    with (large := Path(folder, "large")).open("wb") as file:
        file.writelines(os.urandom(MIB) for _ in range(LARGE_FILE_BYTES // MIB))
    os.sync()
    small, large = str(small), str(large)
    with iobench.Reader() as reader:
        array = iobench.empty(SMALL_FILE_BYTES + -SMALL_FILE_BYTES % PAGE_BYTES)
        yield (
            "a file of 110 KB",
            {
                "iobench": timed(iobench.read_into, array, small),
                "iobench, unaligned array": timed(iobench.read_into, array[1:], small),
                "one O_DIRECT read": timed(bare_direct_read, array, small),
                "readinto": timed(buffered_read, array, small),
            },
        )
        wider = iobench.empty(LARGE_FILE_BYTES + 1)
        array = wider[:-1]
        with (
            on_cpus(options.all_cpus),
            ThreadPoolExecutor(THREADS) as pool,
            iobench.Reader() as unconfined,
        ):
            yield (
                "a file of 512 MiB, on every CPU",
                {
                    "iobench": timed(unconfined.read_into, array, large),
                    "iobench, unaligned array": timed(unconfined.read_into, wider[1:], large),
                    "one O_DIRECT read": timed(bare_direct_read, array, large),
                    "8 threads of preadv": timed(threads_of_preadv, array, large, pool),
                    "readinto": timed(buffered_read, array, large),
                },
            )
        reads = [(array, f"{many}/{key}") for key, array in enumerate(arrays_for(MEDIUM))]
        with ThreadPoolExecutor(MEDIUM.depth) as pool:
            yield (
                "1,000 files of 128 KiB",
                {
                    "iobench": timed(all_at_once, reader, reads),
                    "iobench get": partial(
                        ours, iobench.get, many, existing=True, duration=options.seconds
                    ),
                    "32 threads of preadv": timed(each_in_pool, pool, bare_direct_read, reads),
                },
            )


def fill(array, data):
    array[: len(data)] = numpy.frombuffer(data, "u1")
    return len(data)


@functools.cache
def obstore_of(endpoint, bucket):
    from obstore.store import S3Store

    return S3Store(bucket, endpoint=endpoint, client_options={"allow_http": True})


def obstore_read(server, load, array, key):
    return fill(array, obstore_of(server["endpoint"], load.bucket).get(key).bytes())


def obstore_read_many(server, load, reads):
    store, remaining = obstore_of(server["endpoint"], load.bucket), iter(reads)

    async def work():
        size = 0
        for array, key in remaining:
            size += fill(array, await (await store.get_async(key)).bytes_async())
        return size

    async def gather():
        return sum(await asyncio.gather(*(work() for _ in range(load.depth))))

    return asyncio.run(gather())


def boto3_read(client, load, array, key):
    size = fill(array, client.get_object(Bucket=load.bucket, Key=key)["Body"].read())
    if size != load.size:
        raise PeerFailed(f"it read {size} bytes")
    return size


def s3_cases(_, options):
    timed = partial(repeated, options.seconds)
    with contextlib.ExitStack() as stack:
        memory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        for load in LARGE, MEDIUM:
            nginx.add_bucket(memory, load.bucket, load.objects, load.size)
        with on_cpus(options.server_cpus):
            server, _ = stack.enter_context(nginx.serve(memory))
        config = Config(max_pool_connections=MEDIUM.depth, parameter_validation=False)
        client = boto3.client("s3", endpoint_url=server["endpoint"], config=config)
        for load, title in (MEDIUM, "an S3 object of 128 KiB"), (LARGE, "an S3 object of 64 MiB"):
            array = iobench.empty(load.size)
            yield (
                title,
                {
                    "iobench": timed(iobench.read_into, array, f"s3://{load.bucket}/0", **server),
                    "obstore": timed(obstore_read, server, load, array, "0"),
                    "boto3": timed(boto3_read, client, load, array, "0"),
                },
            )
        by_key = [(array, str(key)) for key, array in enumerate(arrays_for(MEDIUM))]
        by_url = [(array, f"s3://{MEDIUM.bucket}/{key}") for array, key in by_key]
        reader = stack.enter_context(iobench.Reader(**server))
        pool = stack.enter_context(ThreadPoolExecutor(MEDIUM.depth))
        get = partial(ours, iobench.get, f"s3://{MEDIUM.bucket}", existing=True, **server)
        yield (
            "1,000 S3 objects of 128 KiB",
            {
                "iobench": timed(all_at_once, reader, by_url),
                "iobench get": partial(get, duration=options.seconds),
                "obstore, 32 tasks": timed(obstore_read_many, server, MEDIUM, by_key),
                "boto3, 32 threads": timed(
                    each_in_pool, pool, partial(boto3_read, client, MEDIUM), by_key
                ),
            },
        )
