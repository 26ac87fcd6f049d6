"""A healthy rank must never seem silent."""

import subprocess
import sys
import time

from support.hosts import MPIEXEC

from iobench.cluster import transport

PROGRAM = """
import os, sys, time
from iobench.cluster import job, transport
own = transport.MpiTransport(job.join(60), job.Timeouts(30, 60))
if own.rank:
    for _ in range(20):
        own.send(0, b"x")
    own._poll()
    os.mkdir(sys.argv[1])
else:
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.01)
    own._poll()
    print(own.received.qsize())
"""


def test_a_poll_takes_in_all_that_has_come(tmp_path, job):
    words = [MPIEXEC, "-n", "2", sys.executable, "-c", PROGRAM, tmp_path / "sent"]
    assert subprocess.check_output(words, text=True, timeout=60) == "20\n"


def test_time_for_which_this_process_was_paused_is_not_a_peers_silence(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", iter([100, 100.25, 700, 700.5]).__next__)
        now = transport._RunningClock()
        readings = [now(), now(), now()]
    assert readings == [0.25, 1.25, 1.75]
