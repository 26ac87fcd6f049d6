"""The engine's S3 PUT beside a bare sender, to a server that discards what it gets.

That server keeps no dataset, so the engine is driven by a plan and not by `iobench put`.
"""

import contextlib
import subprocess
from functools import partial

from benchmarks.interleave import PeerFailed, Sample, compiled, on_cpus, run_peer
from benchmarks.s3 import LARGE_PUT, MEDIUM_PUT, Load
from support import plans

from iobench.engine.plan import Generated, ObjectSet
from iobench.targets.s3.backend import S3Backend
from iobench.units import KIB


def engine(port, load, seconds, *, with_making=True):
    bucket = plans.bucket(f"http://127.0.0.1:{port}", "/bucket/")
    objects = ObjectSet(bucket, Generated(load.size, seed=7, folders=1), load.objects, load.objects)
    plan = plans.plan_of(
        objects,
        threads=1,
        concurrency=load.depth,
        write=True,
        fresh_passes=True,
        request_bytes=load.size,
        slot_bytes=min(load.size, S3Backend.write_piece_bytes),
        duration_ns=seconds * 10**9,
    )
    counts = plans.run(plan)
    if counts.faults:
        raise PeerFailed(counts.faults[0])
    cpu_ns = counts.cpu_ns - (0 if with_making else counts.making_ns)
    return Sample(
        plans.total(counts, "bytes"), plans.total(counts, "elapsed_ns") / 1e9, cpu_ns / 1e9
    )


def bare_sender(program, port, load, seconds):
    printed = run_peer(program, "send", port, load.size, load.depth, seconds)[0]
    return Sample(*map(float, printed.split()))


def cases(folder, options):
    program = compiled("bare_put.c", folder)
    with contextlib.ExitStack() as stack:
        with on_cpus(options.server_cpus):
            server = stack.enter_context(
                subprocess.Popen([program, "serve"], stdout=subprocess.PIPE)
            )
        stack.callback(server.kill)
        port = int(server.stdout.readline())
        for load in LARGE_PUT, MEDIUM_PUT, Load(4 * KIB, 1000, 32):
            ours = partial(engine, port, load, options.seconds)
            yield (
                f"{load.title('PUT', {'ca_bundle': None})}, discarded",
                {
                    "iobench, less making data": partial(ours, with_making=False),
                    "iobench": ours,
                    "a bare sender": partial(bare_sender, program, port, load, options.seconds),
                },
            )
