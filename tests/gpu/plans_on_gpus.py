"""Trains and mixes on each path to two GPUs. A program, since CUDA is chosen as one starts."""

import contextlib
import json
import sys
from dataclasses import replace
from pathlib import Path

from support.plans import KIB, MS, Place, finished, plan_of, run, total
from support.scripted_s3 import scripted_s3

from iobench.engine.plan import ThreadPlacement, TrainingPlan
from iobench.memory import cuda, cufile, cupy_arrays


def on_path(path):
    gpus = cuda.devices_named("cuda:0-1")
    placements = tuple(
        ThreadPlacement(
            None if path == "mapped" else cupy_arrays.new_destination(gpu, 2, 16 * KIB),
            gpu.ordinal,
            cupy_arrays.kernel_addresses(gpu),
            b"\1\1",
            (),
        )
        for gpu in (gpus[0], gpus[1], gpus[0])
    )
    shape = {"threads": 3, "concurrency": 6, "placements": placements}
    return shape | {"gpu_path": path, "buffered": path == "pageable"}


def try_path(stack, folder, s3, path, engine):
    old, new = (Place(stack, folder / f"{path}-{name}", s3) for name in ("old", "new"))
    stored, shape = old.generated(4, 40_000), on_path(path) | {"engine": engine}
    trained = run(plan_of(stored, training=TrainingPlan(2, 2, MS, 1, steps=3), **shape))
    fresh = new.generated(4, 20_000, stored=False, write=True)
    with finished(plan_of(stored, fresh, **shape)) as load:
        mixed = [load.counts(action) for action in ("read", "write")]
    reread = run(plan_of(replace(fresh, write=False)))
    return {
        "errors": sum(counts.errors for counts in (trained, *mixed, reread)),
        "steps": trained.training.steps,
        "second_gpu": trained.thread_totals[1].bytes,
        "bytes": [total(counts, "bytes") for counts in (trained, *mixed, reread)],
    }


cufile.open_driver(compat=False)
with contextlib.ExitStack() as stack:
    folder, server = Path(sys.argv[1]), stack.enter_context(scripted_s3())
    outcomes = [
        try_path(stack, folder, s3, path, sys.argv[2])
        for s3 in (None, server)
        for path in ["bounce", "pageable", "mapped", *([] if s3 else ["direct"])]
    ]
print(json.dumps(outcomes))
