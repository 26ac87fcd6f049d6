"""Files of every kind, on filesystems that lack O_DIRECT, stall or fail."""

import errno
import os
import signal
import threading
import time
from pathlib import Path

import pytest
from support import kernel
from support.cli import wait_until
from support.loading import MIB, Guarded, output_of, start_program

import iobench
from iobench import IobenchError


@pytest.mark.parametrize("kind", ["ramfs", "tmpfs"])
def test_a_filesystem_without_a_drive_is_read(mount, reader, data, kind):
    (path := mount(kind) / "data").write_bytes(data)
    whole, part = Guarded(len(data)), Guarded(5000, 1)
    assert reader.read_many([(whole.array, path), (part.array, path, 4095, 5000)])
    assert whole.holds_only(data) and part.holds_only(data[4095:9095])


def test_a_block_device_is_read(disk, data):
    (disk / "image").write_bytes(content := data[: 3 * MIB + 512])
    with kernel.loop_device(disk / "image") as device:
        assert iobench.read_into((guarded := Guarded(4 * MIB)).array, device) == len(content)
    assert guarded.holds_only(content)


def test_links_relative_paths_and_the_home_folder_are_followed(target, monkeypatch):
    (target / "data").write_bytes(b"data")
    (target / "link").symlink_to("data")
    monkeypatch.chdir(target)
    monkeypatch.setenv("HOME", str(target))
    reads = [(bytearray(4), name) for name in ("link", "./data", "~/data", Path("~/link"))]
    with iobench.Reader() as reader:
        assert reader.read_many(reads) == [4] * 4


def test_what_is_not_a_file_is_refused_without_waiting(target, reader):
    os.mkfifo(target / "fifo")
    (target / "data").write_bytes(b"data")
    for path, cause in (target, "is a folder"), (target / "fifo", "is not a file"):
        for before in [], [(bytearray(4), target / "data")] * 64:
            with pytest.raises(IobenchError, match=f"{path} {cause}"):
                reader.read_many([*before, (bytearray(4), path)])


def test_an_aligned_array_is_filled_from_the_drive_and_through_no_buffer(target, data):
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    (target / "data").write_bytes(data)
    guarded, growth = Guarded(len(data) + 1), []
    for array in guarded.array[:-1], guarded.array[1:]:
        with iobench.Reader() as reader:
            resident, from_drive = resident_bytes(), kernel.process_io()["read_bytes"]
            reader.read_into(array, target / "data", 0, 16 * MIB)
            growth.append(resident_bytes() - resident)
        assert kernel.process_io()["read_bytes"] - from_drive >= 16 * MIB
    assert growth[0] < 2 * MIB < growth[1]


def test_it_works_where_io_uring_is_denied(target, s3, data):
    (target / "data").write_bytes(data)
    s3.objects["data"] = data
    text = """
        import iobench, pathlib, sys
        path, endpoint = sys.argv[1:]
        data = pathlib.Path(path).read_bytes()
        for source in path, "s3://bucket/data":
            iobench.read_into(array := bytearray(len(data)), source, endpoint=endpoint)
            print(array == data)
        try:
            iobench.Reader(engine="io_uring").read_into(array, path)
        except iobench.IobenchError as error:
            print(error.cause)
    """
    child = start_program(text, target / "data", s3.endpoint, preexec_fn=kernel.without_io_uring())
    assert output_of(child) == "True\nTrue\ncannot read with io_uring: Operation not permitted\n"


# The scripted filesystem is served by this process, so these read it from another.
READ_AND_REPORT = """
    import iobench, pathlib, sys, time
    with iobench.Reader(timeout=float(sys.argv[1]), retries=1) as reader:
        for path in map(pathlib.Path, sys.argv[2:]):
            array = iobench.empty(path.stat().st_size)
            array.fill(0)
            try:
                reader.read_into(array, path)
                print(path.name, "whole" if array.all() else "wrong", flush=True)
            except (iobench.IobenchError, KeyboardInterrupt) as error:
                print(getattr(error, "cause", "interrupted"), flush=True)
                array.fill(0)
                time.sleep(0.1)
                assert not array.any()
"""


def test_a_file_that_fails_or_shrinks_is_named_and_a_passing_fault_is_retried(fs):
    names = {"busy": 5000, "refusing": 5000, "short": 3 * MIB, "broken": 3 * MIB, "shrunk": 5000}
    for name, size in names.items():
        fs.add_file(name, b"x" * size)

    def script(call):
        reads = [each for each in fs.calls if each.name == "read" and each.path == call.path]
        first_fault = {"/busy": errno.EBUSY, "/refusing": errno.EINVAL}.get(call.path)
        if call.name != "read":
            return
        if first_fault and reads[0] is call:
            raise OSError(first_fault, "")
        if call.path == "/broken" and call.offset >= MIB:
            raise OSError(errno.EIO, "")
        if call.path == "/short" and reads[0] is call:
            call.size = 8192
        if call.path == "/shrunk":
            call.size = 0

    fs.script = script
    child = start_program(READ_AND_REPORT, 30, *(fs.path / name for name in names))
    assert output_of(child).splitlines() == [
        *("busy whole", "refusing whole", "short whole"),
        f"cannot read {fs.path}/broken: Input/output error",
        f"{fs.path}/shrunk changed while it was being read",
    ]


@pytest.mark.parametrize("ending", ["timeout", "interrupt"])
def test_a_read_that_the_kernel_cannot_give_up_is_waited_for(fs, ending):
    fs.add_file("stuck", b"x" * 3 * MIB)
    fs.add_file("next", b"x" * 3 * MIB)
    release = threading.Event()
    fs.script = lambda call: call.name == "read" and release.wait(20)
    timeout = 0.2 if ending == "timeout" else 30
    child = start_program(READ_AND_REPORT, timeout, fs.path / "stuck", fs.path / "next")
    wait_until(lambda: fs.peak["read"] == 3)
    for _ in range(3):
        if ending == "interrupt":
            child.send_signal(signal.SIGINT)
        time.sleep(0.2)
    os.set_blocking(child.stdout.fileno(), False)
    said_early = child.stdout.buffer.raw.read()
    os.set_blocking(child.stdout.fileno(), True)
    release.set()
    first, second = output_of(child).splitlines()
    assert said_early is None and second == "next whole"
    assert first.startswith("no answer for 200" if ending == "timeout" else "interrupted")


def test_a_file_that_is_rewritten_meanwhile_is_refused(target, reader):
    size, stop = 6 * MIB, threading.Event()
    (target / "data").write_bytes(bytes(size))

    def touch():
        with (target / "data").open("r+b", buffering=0) as file:
            while not stop.wait(0.0002):
                file.write(b"x")

    (writer := threading.Thread(target=touch)).start()
    try:
        with pytest.raises(IobenchError, match=f"{target}/data changed while"):
            for _ in range(500):
                reader.read_into(iobench.empty(size), target / "data")
    finally:
        stop.set()
        writer.join()
