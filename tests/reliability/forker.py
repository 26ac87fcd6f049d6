"""Runs each call of the API in a process of its own, without paying for the imports each time."""

import contextlib
import gc
import json
import os
import signal
import subprocess
import sys
import threading
import traceback


class Forker:
    def __init__(self, process):
        self._process, self._started = process, threading.Event()
        self.environment = {}  # variables to set for the calls

    def __call__(self, function, target, die_at_rename=None, **options):
        """Returns whether the call was killed. Otherwise it must succeed."""
        self._started.clear()
        call = json.dumps([function, target, options, die_at_rename, self.environment], default=str)
        print(call, file=self._process.stdin, flush=True)
        self._child = int(self._process.stdout.readline())
        self._started.set()
        status = int(self._process.stdout.readline())
        assert status in (0, -signal.SIGKILL), f"{function} failed: see the captured stderr"
        return status != 0

    def kill(self):
        """From another thread, which is keeping the call waiting."""
        self._started.wait()
        os.kill(self._child, signal.SIGKILL)


@contextlib.contextmanager
def forker():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, __file__], **pipes) as process:
        yield Forker(process)


def _call(function, target, options, die_at_rename, environment):
    import iobench

    os.environ.update(environment)
    renames = []

    def audit(event, _):
        if event == "os.rename":
            if len(renames) == die_at_rename:
                os.kill(os.getpid(), signal.SIGKILL)
            renames.append(event)

    if die_at_rename is not None:
        sys.addaudithook(audit)
    getattr(iobench, function)(*(target if isinstance(target, list) else [target]), **options)


def _preload_s3():
    """Reading botocore's models of the API would take most of a small call's time."""
    import boto3
    from botocore.loaders import JSONFileLoader

    read, load_file = {}, JSONFileLoader.load_file

    def load_once(loader, path):
        if path not in read:
            read[path] = load_file(loader, path)
        return read[path]

    JSONFileLoader.load_file = load_once
    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
    client = boto3.Session(**keys).client("s3", "us-east-1", endpoint_url="http://127.0.0.1:9")
    client.get_paginator("list_objects_v2")
    gc.freeze()  # or each child would walk through them, and so copy them


def _serve():
    import iobench.api
    import iobench.system.bandwidth
    import iobench.targets.s3.target  # noqa: F401

    _preload_s3()
    iobench.system.bandwidth.memory_copy_rates = lambda _: []  # it takes a second
    for line in sys.stdin:
        if not (child := os.fork()):
            try:
                _call(*json.loads(line))
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        print(child, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
