"""A scripted S3 whose capacity is known: it serves a fixed number of reads at once."""

import itertools
import threading
import time


def serve_at_most(server, slots=8, seconds=0.02, *, objects=64, size=1000, holds=None):
    """Fill s3://b/data, and serve `slots` reads at once. `holds` delays replies by their number."""
    server.objects |= {f"data/{number:05}": bytes([1]) * size for number in range(objects)}
    lock, free_at, numbers = threading.Lock(), [0.0] * slots, itertools.count()

    def read(_):
        # By the clock, so that a busy machine delays a reply without costing capacity.
        with lock:
            slot = free_at.index(min(free_at))
            free_at[slot] = done = max(free_at[slot], time.monotonic()) + seconds
            held = (holds or {}).get(next(numbers), 0)
        server.ending.wait(max(0, done + held - time.monotonic()))

    server.on("get", read)
    return {"existing": True, **server.options}
