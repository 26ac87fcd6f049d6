"""The client's own stalls are told apart from the storage's."""

import ctypes
import signal
import threading
import time

import pytest
from support.cli import codes, wait_until

import iobench
from iobench.system import machine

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


@pytest.mark.parametrize(
    ("files", "seconds"),
    [
        ({"cpu.max": "50000 100000", "cpu.stat": "nr_throttled 9\nthrottled_usec 500000"}, 0.5),
        ({"cpu.max": "max 100000", "cpu.stat": "nr_throttled 9\nthrottled_usec 500000"}, 0),
        (
            {
                "cpu.cfs_quota_us": "50000",
                "cpu.cfs_period_us": "100000",
                "cpu.stat": "nr_throttled 9\nthrottled_time 500000000",
            },
            0.5,
        ),
    ],
)
def test_throttled_time_is_read_where_there_is_a_quota(tmp_path, monkeypatch, files, seconds):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_cgroups", lambda controller: [tmp_path])
    assert machine.throttling() == {
        "throttled_cpu_seconds": seconds,
        "throttled_period_seconds": pytest.approx(0.9 if seconds else 0),
    }
