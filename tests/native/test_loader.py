"""What one batch leaves behind in a loader, for the next batch or for a forked child."""

import signal
import time

import pytest
from support.loading import output_of, start_program
from support.scripted_s3 import HANG_UP, error

import iobench


def test_a_halted_batch_does_not_use_up_the_next_ones_renewal_of_credentials(s3):
    def expired_or_missing(request):
        if request.key == "data":
            return error(400, "ExpiredToken")
        time.sleep(0.3)  # the other request is backing off by then
        return error(404, "NoSuchKey")

    s3.objects["data"] = b"data"
    read, missing = [(bytearray(4), f"s3://bucket/{key}") for key in ("data", "missing")]
    with iobench.Reader(threads=1, concurrency=2, **s3.options) as reader:
        s3.on("get", expired_or_missing)
        with pytest.raises(iobench.IobenchError, match="missing"):
            reader.read_many([read, missing])
        s3.on("get", error(400, "ExpiredToken"), times=2)
        assert reader.read_many([read, read]) == [4, 4]


FORKS_IN_A_HANDLER = """
    import os, signal, sys, iobench

    def fork(*_):
        if child := os.fork():
            print("child", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            sys.exit()
        signal.alarm(10)  # ends a child that hangs
        if sys.argv[2] == "exits":
            sys.exit(3)

    signal.signal(signal.SIGUSR1, fork)
    try:
        iobench.read_into(bytearray(4), "s3://bucket/data", endpoint=sys.argv[1])
    except ValueError:
        os._exit(3)
"""


@pytest.mark.parametrize("child", ["exits", "returns"])
def test_a_child_forked_by_a_signal_handler_does_not_wait_for_its_parents_threads(s3, child):
    def signal_and_stall(_):
        program.send_signal(signal.SIGUSR1)
        while program.poll() is None:
            time.sleep(0.05)
        return [HANG_UP]

    s3.on("get", signal_and_stall)
    program = start_program(FORKS_IN_A_HANDLER, s3.endpoint, child)
    assert output_of(program) == "child 3\n"
