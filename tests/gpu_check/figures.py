"""The comparisons that no single command makes. Each writes its part of the check's report."""

import importlib.util
import os
import statistics
import sys
import time
import traceback
from functools import cache, partial
from pathlib import Path

import numpy
from gpu_check import obstacles
from tabulate import tabulate

import iobench
from iobench import units
from iobench.memory import cuda, cufile, gpu_survey

GIB, MIB, KIB = units.GIB, units.MIB, units.KIB


def interleaved(ways, rounds):
    """Each way's figures, by round. The order turns, so that no way always follows another."""
    found, names = {name: [] for name in ways}, list(ways)
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            found[name].append(ways[name]())
    return found


def table(found, against):
    """Takes pairs of bytes per second and CPU-seconds per GiB."""

    def row(name, figures):
        ratios = [ours[0] / other[0] for ours, other in zip(figures, found[against], strict=True)]
        speed, cpu = (statistics.median(column) for column in zip(*figures, strict=True))
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        cells = [units.number(speed / GIB), units.number(cpu) if cpu else "-"]
        return [name, *cells, "1" if name == against else spread]

    rows = [row(*item) for item in found.items()]
    headers = ["", "GiB/s", "CPU s/GiB", f"Rate against {against}"]
    return tabulate(rows, headers, "github", disable_numparse=True)


def measured(target, **options):
    run = iobench.get(target, **options).runs[-1]
    return run.bytes_per_second, run.cpu_seconds / run.bytes * GIB


def modes(data, device, small):
    yield "## cuFile"
    yield f"Direct: {obstacles.of_opening(compat=False) or 'it opens'}."
    yield f"In compatibility mode: {obstacles.of_compat(data, device) or 'it opens and reads'}."


def copies(data, device, small):
    gpu, seconds, rounds = cuda.devices_named(device)[0], 0.05 if small else 0.5, 2 if small else 5
    ways = {"the pinned copy": lambda: (gpu_survey.copy_rates(gpu).pinned_bytes_per_second, 0)}
    for size, threads in [("4MiB", None), ("4MiB", 1), ("128KiB", None), ("4KiB", None)]:
        name = f"`bounce`, {size} requests" + (", one thread" if threads else "")
        options = {"device": str(gpu), "request_size": size, "threads": threads}
        ways[name] = lambda options=options: measured("null:", duration=seconds, **options)
    yield f"## Copies to the GPU ({gpu.name})"
    yield f"Reads from `null:`, with 32 in flight. Medians of {rounds} interleaved rounds."
    yield table(interleaved(ways, rounds), "the pinned copy")


def registration(data, device, small):
    yield "## Registering buffers with cuFile"
    path = "compat" if cufile.obstacle(compat=False) else "direct"
    if path == "compat" and (obstacle := obstacles.of_compat(data, device)):
        yield f"Not measured: {obstacle}."
        return

    def way(each_slot):
        cufile.register_each_slot = each_slot
        stored = {"dataset": "registration", "size": MIB, "objects": 8 if small else 256}
        options = {"request_size": "64KiB", "order": "random", "duration": 0.05 if small else 1}
        return measured(data, device=device, memory_path=path, **stored, **options)

    ways = {"one per thread": lambda: way(False), "one per request": lambda: way(True)}
    yield f"Random reads of 64 KiB on the path `{path}`, with 32 in flight."
    yield table(interleaved(ways, 3), "one per thread")
    if path == "compat":
        yield "Registering does nothing in this mode, so only the direct path can tell them apart."


def our_ways(reader, device, paths, size):
    """Each is a name, what to do before the clock starts, the read, and how to get its bytes."""

    def reading(parts):
        return lambda: reader.read_many(list(zip(parts, paths, strict=True)))

    array = iobench.empty(size * len(paths), device)
    yield "iobench into CuPy", None, reading(rows(array, size)), array.get
    if importlib.util.find_spec("torch") and "Stand-in" not in cuda.devices_named(device)[0].name:
        import torch

        tensor = torch.zeros(size * len(paths), dtype=torch.uint8, device=device)
        parts = [row.view(torch.bfloat16) for row in rows(tensor, size)]
        yield "iobench into PyTorch", None, reading(parts), lambda: tensor.cpu().numpy()


@cache
def as_installed(defaults):
    """KvikIO's settings, from before the first comparison changed them."""
    return {name: defaults.get(name) for name in ("num_threads", "auto_direct_io_read")}


def kvikio_ways(paths, size):
    import cupy
    import kvikio
    import kvikio.defaults

    if obstacles.of_opening(compat=True):  # it would open cuFile too, which may hang
        kvikio.defaults.set({"compat_mode": kvikio.CompatMode.ON})

    def read(parts):
        for first in range(0, len(paths), 250):  # it keeps two descriptors for each open file
            files = [kvikio.CuFile(path, "r") for path in paths[first : first + 250]]
            for started in [f.pread(part) for f, part in zip(files, parts[first:], strict=False)]:
                started.get()
            for file in files:
                file.close()

    def configure(settings):
        kvikio.defaults.set(settings)
        with kvikio.CuFile(paths[0], "r") as file:  # so that its threads have their buffers
            file.read(cupy.empty(min(size, 128 * MIB), "uint8"))

    installed = as_installed(kvikio.defaults)
    for name, settings in {
        "KvikIO as installed": installed,
        "KvikIO, 16 threads": installed | {"num_threads": 16},
        "KvikIO, 16 threads, O_DIRECT": {"num_threads": 16, "auto_direct_io_read": True},
    }.items():
        array = cupy.zeros(size * len(paths), "uint8")
        yield name, partial(configure, settings), partial(read, rows(array, size)), array.get


def those_that_work(ways, paths):
    """A peer's failure must not cost iobench's own figures."""
    found = []
    try:
        for way in ways:
            timed(*way[1:3], paths, 1)
            found.append(way)
    except Exception:
        traceback.print_exc()
    return found


def rows(array, size):
    return [array[at : at + size] for at in range(0, len(array), size)]


def timed(prepare, read, paths, total):
    if prepare:
        prepare()
    for path in paths:
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    start, cpu = time.perf_counter(), time.process_time()
    read()
    return total / (time.perf_counter() - start), (time.process_time() - cpu) / total * GIB


def arrays(data, device, small):
    import cupy

    yield "## Reads into arrays on the GPU"
    yield "Files are dropped from the page cache before each read. Every byte was compared."
    cases = [(MIB, 1), (128 * KIB, 8)] if small else [(512 * MIB, 1), (128 * KIB, 1000)]
    for size, count in cases:
        content = numpy.frombuffer(numpy.random.default_rng(size).bytes(size * count), "uint8")
        paths = [str(Path(data, f"array-{n}")) for n in range(count)]
        for path, part in zip(paths, content.reshape(count, size), strict=True):
            part.tofile(path)
        os.sync()
        with cupy.cuda.Device(cuda.devices_named(device)[0].ordinal), iobench.Reader() as reader:
            ways = list(our_ways(reader, device, paths, size))
            ways += those_that_work(kvikio_ways(paths, size), paths)
            timers = {way[0]: partial(timed, *way[1:3], paths, size * count) for way in ways}
            interleaved(timers, 1)  # the first read of each way also makes its threads and buffers
            found = interleaved(timers, 2 if small else 5)
            for name, *_, fetch in ways:
                assert numpy.array_equal(fetch(), content), f"{name} gave wrong bytes"
        for path in paths:
            os.remove(path)
        yield f"### {units.counted(count, 'file')} of {units.size(size)}"
        yield table(found, "iobench into CuPy")
    if not any("KvikIO" in name for name in found):
        yield "KvikIO could not be imported or run here: the log says why."


if __name__ == "__main__":
    name, data, device, *small = sys.argv[1:]
    obstacles.share_with_iobench()
    with open(f"{name}.md", "w") as section:
        for paragraph in {f.__name__: f for f in (modes, copies, arrays, registration)}[name](
            data, device, bool(small)
        ):
            print(paragraph, end="\n\n", file=section, flush=True)
