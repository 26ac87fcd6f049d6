"""The client's own stalls are told apart from the storage's."""

import ctypes
import signal
import threading
import time

import pytest
from support.cli import codes, wait_until

import iobench

BUCKET = "s3://bucket/x"


def test_a_stopped_client_is_named(cli, s3):
    s3.objects["x/a"] = b"x"
    release = threading.Event()
    s3.on("get", lambda request: release.wait() and None)
    process = cli.start("get", BUCKET, "--existing", "--endpoint", s3.endpoint)
    wait_until(lambda: s3.seen("get"))
    process.send_signal(signal.SIGSTOP)
    time.sleep(0.2)  # until every thread has stopped
    release.set()
    time.sleep(0.8)
    process.send_signal(signal.SIGCONT)
    done = cli.finish(process)
    assert "client-stall" in done.warnings
    assert 0.7 < done.run["evidence"]["stalled_seconds"] < done.run["seconds"] + 0.1


@pytest.mark.alone
def test_slow_storage_and_a_held_gil_are_no_stall(s3):
    s3.objects["x/a"] = b"x"
    sleep_with_gil = ctypes.PyDLL(None).usleep
    s3.on("get", lambda request: sleep_with_gil(800_000) or None)
    [run] = iobench.get(BUCKET, existing=True, **s3.options).runs
    assert run.latency_ns.max > 0.7e9 and "client-stall" not in codes(run)
