"""How the engine scales with threads. On `null:`, only what the threads share can hold it back."""

from functools import partial

from benchmarks.interleave import on_cpus, ours

import iobench
from iobench import units

DEPTH_PER_THREAD = 32
LOADS = {
    "reads of 4 KiB objects": (iobench.get, {}),
    "random reads of 4 KiB objects": (iobench.get, {"order": "random"}),
    "Zipf reads of 4 KiB objects": (iobench.get, {"order": "zipf"}),
    "reads of 4 KiB objects, with a --rate": (iobench.get, {"rate": "100TiB/s"}),
    "writes of 4 KiB objects": (iobench.put, {}),
}


def cases(_, options):
    cpus = len(options.all_cpus)
    counts = sorted({cpus, *(2**power for power in range(cpus.bit_length()))}, reverse=True)
    settings = {"size": "4KiB", "objects": 1_000_000, "duration": options.seconds}
    with on_cpus(options.all_cpus):
        for case, (function, load) in LOADS.items():
            measure = partial(ours, function, "null:", **settings, **load)
            yield (
                f"null: {case}",
                {
                    units.counted(count, "thread"): partial(
                        measure, threads=count, concurrency=count * DEPTH_PER_THREAD
                    )
                    for count in counts
                },
            )
