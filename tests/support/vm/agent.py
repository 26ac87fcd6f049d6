"""The guest's first process. It runs each shell script that arrives on the virtual serial port."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path


def _run(script, seconds):
    # Files, since a pipe would stay open in what the script leaves running.
    with tempfile.TemporaryFile(dir="/run") as out, tempfile.TemporaryFile(dir="/run") as err:
        shell = subprocess.Popen(
            ["bash", "-ec", script],
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        try:
            status = shell.wait(seconds)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            status = None
        out.seek(0)
        err.seek(0)
        return [status, *(file.read().decode(errors="replace") for file in (out, err))]


def _serve():
    (device,) = Path("/dev").glob("vport*")
    with (
        open(device, "rb+", buffering=0) as port,
        open(port.fileno(), "rb", closefd=False) as lines,
    ):
        while True:
            if not (line := lines.readline()):
                time.sleep(0.1)  # the host is not connected
                continue
            reply = json.dumps(_run(*json.loads(line))).encode() + b"\n"
            while reply:
                reply = reply[port.write(reply) :]


if __name__ == "__main__":
    os.environ["PATH"] = f"/opt/venv/bin:{os.environ['PATH']}"
    if not os.fork():
        _serve()
    while True:
        os.wait()  # the first process inherits every orphan
