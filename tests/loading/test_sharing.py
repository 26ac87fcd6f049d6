"""One Reader among threads and processes, and what it leaves behind."""

import contextlib
import gc
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.cli import wait_until
from support.loading import MIB, Guarded, output_of, start_program

import iobench
from iobench import IobenchError


def loader_threads():
    names = []
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # it has just ended
            names.append((task / "comm").read_text())
    return names.count("iobench-loader\n")


def test_threads_share_a_reader_and_one_failure_spoils_no_other_read(reader, store, data):
    source = store("data", data[: 4 * MIB])

    def read(number):
        size = [1000, 3 * MIB, 70_000][number % 3]
        guarded = Guarded(size, number)
        if number % 5 == 0:
            with pytest.raises(IobenchError, match="-gone"):
                reader.read_many(
                    [(guarded.array, source, 0, size), (bytearray(), f"{source}-gone")]
                )
        reader.read_into(guarded.array, source, number, size)
        return guarded.holds_only(data[number : number + size])

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(read, range(36)))


@pytest.mark.parametrize("closes", [True, False], ids=["closed", "dropped"])
def test_a_reader_leaves_no_thread_and_no_descriptor(store, s3, data, closes):
    source = store("data", data[: 3 * MIB])
    gc.collect()
    threads, descriptors = loader_threads(), len(os.listdir("/proc/self/fd"))
    reader = iobench.Reader(**s3.options)
    with pytest.raises(IobenchError):
        reader.read_many([(bytearray(3 * MIB), source)] * 3 + [(bytearray(1), source)])
    assert loader_threads() > threads
    if closes:
        reader.close()
        with pytest.raises(IobenchError, match="closed"):
            reader.read_into(bytearray(1), source, 0, 1)
    else:
        del reader
        gc.collect()
    wait_until(lambda: loader_threads() <= threads, seconds=5)
    wait_until(lambda: len(os.listdir("/proc/self/fd")) <= descriptors, seconds=5)


def test_read_into_keeps_only_a_few_readers_however_its_options_vary(target):
    (target / "data").write_bytes(bytes(3 * MIB))
    array, counts = iobench.empty(3 * MIB), []
    array.fill(0)
    for number in range(30):
        iobench.read_into(array, target / "data", region=f"region-{number}")
        counts.append(loader_threads())
    assert max(counts[20:]) <= max(counts[:10]) + 8


def test_a_pickled_reader_has_the_same_options(s3):
    s3.objects["data"] = b"data"
    with iobench.Reader(**s3.options) as first, pickle.loads(pickle.dumps(first)) as second:
        assert second.read_into(bytearray(4), "s3://bucket/data") == 4


def test_children_read_after_a_fork_in_mid_read_and_nobody_hangs_at_exit(target, s3, data):
    (target / "data").write_bytes(data[: 3 * MIB])
    s3.objects["data"] = data[: 3 * MIB]
    text = """
        import functools, gc, iobench, os, pathlib, signal, sys, threading
        path, endpoint = sys.argv[1:]
        data, reader = pathlib.Path(path).read_bytes(), iobench.Reader(endpoint=endpoint)
        spoilt = []

        def read_all():
            for read in reader.read_into, functools.partial(iobench.read_into, endpoint=endpoint):
                for source in path, "s3://bucket/data":
                    for size in 5000, len(data):
                        read(array := iobench.empty(size), source, 0, size)
                        if array.tobytes() != data[:size]:
                            spoilt.append(source)

        def read_forever():
            while True:
                read_all()

        read_all()
        threading.Thread(target=read_forever, daemon=True).start()
        for _ in range(3):
            if not (child := os.fork()):
                signal.alarm(30)
                read_all()
                reader.close()
                gc.collect()
                sys.exit(len(spoilt))
            print(os.waitpid(child, 0)[1], flush=True)
        read_all()
        print(spoilt)
    """
    assert output_of(start_program(text, target / "data", s3.endpoint)) == "0\n0\n0\n[]\n"
