"""The small form of `soak.py calls`."""

import collections
import gc
import threading

from reliability.usage import api_calls, make_calls, own_usage
from support.cli import contents, wait_until


def growth_over(calls, rounds, server_threads=0):
    """Resident memory is too coarse for so few calls, so objects and mappings stand for it."""
    python_threads = threading.active_count()
    make_calls(calls, len(calls), threads=2)
    before, objects = own_usage(), len(gc.get_objects())
    make_calls(calls, rounds * len(calls), threads=2)
    wait_until(lambda: threading.active_count() <= python_threads + server_threads)
    wait_until(lambda: own_usage().descriptors <= before.descriptors)
    wait_until(lambda: own_usage().threads <= before.threads)
    return own_usage().mappings - before.mappings, len(gc.get_objects()) - objects


def test_calls_from_two_threads_leave_nothing_in_the_process_or_a_folder(target):
    (target / "object").write_bytes(b"data")
    mappings, objects = growth_over(api_calls(target, target / "object"), rounds=10)
    assert mappings < 30 and objects < 50  # under one for each of the 60 calls
    assert contents(target) == {"object": b"data"}


def test_calls_from_two_threads_leave_nothing_in_the_process_or_a_bucket(s3):
    s3.objects["object"], s3.requests = b"data", collections.deque(maxlen=0)
    calls = api_calls("s3://b", "s3://b/object", **s3.options)
    # read_into keeps its connection for later calls, and the server has a thread for it.
    _, objects = growth_over(calls, rounds=1, server_threads=1)
    assert objects < 2000  # a single client that stays has several times as many
    assert s3.objects == {"object": b"data"}
