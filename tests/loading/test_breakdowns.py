"""The engine itself fails in the middle of a list."""

import os
import subprocess
from pathlib import Path

import pytest
from support import kernel
from support.cli import wait_until
from support.loading import MIB, output_of, start_program
from support.scripted_s3 import Reply

PRELUDE = """
import ctypes, iobench, os, sys, time
path = sys.argv[1]

def switch(name, value):
    ctypes.c_int.in_dll(ctypes.CDLL(None), name).value = value

def descriptors_of(path):
    return [os.path.realpath(link) for link in os.scandir("/proc/self/fd")].count(path)

def refusal(reader, reads):
    try:
        reader.read_many(reads)
    except iobench.IobenchError as error:
        return error.cause
"""


@pytest.fixture
def run(target, tmp_path):
    kernel.require_engine("io_uring")
    source, library = Path(__file__).with_name("breakdowns.c"), tmp_path / "breakdowns.so"
    words = ["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", source, "-o", library, "-ldl"]
    subprocess.run(words, check=True)
    with (target / "data").open("wb", buffering=0) as file:
        file.write(b"x" * 2 * MIB)
        os.fsync(file.fileno())
    preload = f"{os.environ.get('LD_PRELOAD', '')} {library}"
    env = os.environ | {"LD_PRELOAD": preload}
    return lambda text, *more: output_of(
        start_program(PRELUDE + text, target / "data", *more, env=env)
    )


@pytest.mark.parametrize(
    ("failures", "moments"), [(1, "1,2,3,4,5,6"), (2**30, "4")], ids=["once", "for-good"]
)
def test_nothing_arrives_after_io_uring_has_failed(run, failures, moments):
    text = """
arrays = iobench.empty(64 << 21).reshape(64, -1)
reads = [(array, path) for array in arrays]
with iobench.Reader(threads=1, timeout=3) as reader:
    for moment in sys.argv[3].split(","):
        reader.read_many(reads)  # so that the next files go through the ring
        switch("good_submissions", int(moment))
        switch("failing_enters", int(sys.argv[2]))
        cause = refusal(reader, reads)
        arrays[:, -1] = 0
        time.sleep(0.1)
        print(cause, arrays[:, -1].any(), descriptors_of(path))
        switch("failing_enters", 0)
"""
    lines = run(text, failures, moments).splitlines()
    assert set(lines) == {"cannot read with io_uring: Input/output error False 0"}


def test_no_descriptor_is_left_when_no_pool_thread_can_start(run):
    text = """
array, causes = iobench.empty(2 << 20), set()
for threads_left in range(3):
    switch("pool_threads_left", threads_left)
    with iobench.Reader(threads=2, retries=2) as reader:
        causes.add(refusal(reader, [(array, path)] * 64))
print(f"cannot read {path}: Resource temporarily unavailable" in causes, descriptors_of(path))
"""
    assert run(text) == "True 0\n"


def test_nothing_arrives_from_s3_after_io_uring_has_failed(run, s3, target):
    def answer(request):
        yield Reply(200, b"x" * MIB).wire()[: -MIB // 2]
        wait_until((target / "raised").exists)
        yield b"x" * (MIB // 2)

    s3.on("get", answer)
    text = """
import threading
array = iobench.empty(1 << 20)
array.fill(0)

def break_once_half_is_there():
    while not array[(1 << 19) - 1]:
        time.sleep(0.01)
    switch("failing_enters", 1 << 30)

threading.Thread(target=break_once_half_is_there, daemon=True).start()
with iobench.Reader(endpoint=sys.argv[2]) as reader:
    cause = refusal(reader, [(array, "s3://bucket/data")])
    open(os.path.join(os.path.dirname(path), "raised"), "w").close()
    time.sleep(0.3)
print(cause, array[1 << 19 :].any())
"""
    assert run(text, s3.endpoint) == "cannot read with io_uring: Input/output error False\n"
