"""Results with known figures, built on the real runs of a saved one. None of it was measured."""

import math
from dataclasses import replace
from pathlib import Path

import iobench
from iobench.reporting import markdown, report, side_by_side
from iobench.results.hardware import Ceilings, CopyRate, Interface
from iobench.results.model import NodeShare, Probe, RunWarning, TargetFacts, Timeline

KIB, MIB, GIB = 2**10, 2**20, 2**30
FORMAT_1 = Path(__file__).parents[1] / "data" / "result-format-1.json"
_SAVED = iobench.load(FORMAT_1)
SIZES = [4 * KIB, 64 * KIB, MIB, 16 * MIB, 64 * MIB, 256 * MIB]
BUCKET = "s3://acme-secret/team/llm"
ENDPOINT = "https://store1.corp.example:9000"


def run(op="get", size=64 * MIB, gib=1.0, *, warns=(), seconds=5.0, asked=None, **changes):
    base = _SAVED.runs[-1]
    nodes, concurrency = changes.get("nodes", 1), changes.get("concurrency", 32)
    speed = gib * GIB
    p50 = round(concurrency * nodes * size / speed * 1e9)
    settings = {"size": size, "rate": None, "nodes": nodes, "concurrency": concurrency}
    settings |= {key: changes[key] for key in ("memory_path", "device") if key in changes}
    steps = [round(speed / 10 * (1 + math.sin(i) / 20)) for i in range(round(seconds * 10))]
    fields = {
        "op": op,
        "requested": replace(base.requested, **settings | (asked or {})),
        "targets": [BUCKET],
        "size": size,
        "request_size": size,
        "rate": None,
        "machines": nodes,
        "seconds": seconds,
        "bytes": round(speed * seconds),
        "requests": math.ceil(speed * seconds / size),
        "bytes_per_second": speed,
        "requests_per_second": speed / size,
        "cpu_seconds": gib * seconds * (0.05 + 0.1 * changes.get("copies_per_byte", 0)),
        "latency_ns": replace(base.latency_ns, p50=p50, p99=3 * p50),
        "timeline": Timeline(interval_seconds=0.1, bytes=steps, requests=[1] * len(steps)),
        "per_target": [],
        "per_node": [
            NodeShare(host=f"gpu{n:02}", bytes=GIB, seconds=seconds, cpu_seconds=1.0)
            for n in range(1, nodes + 1)
        ],
        "warnings": [RunWarning(code=code, message="why", remedy="Fix it.") for code in warns],
    }
    return replace(base, **fields | changes)


def client(number=1, gbit=100):
    link = Interface(
        name="eth0",
        state="up",
        loopback=False,
        bits_per_second=gbit and gbit * 10**9,
        mtu=9000,
        driver="mlx5_core",
        members=[],
        pci=None,
    )
    target = TargetFacts(
        target=BUCKET, endpoints=[ENDPOINT], addresses=["10.1.2.3"], interfaces=["eth0"]
    )
    return replace(_SAVED.system, host=f"gpu{number:02}", targets=[target], network=[link])


def result(runs, **changes):
    fields = {
        "command": f"iobench suite {BUCKET} --endpoint {ENDPOINT} --note drives=24 --note code=8+3",
        "label": "Acme X1",
        "notes": {"drives": "24", "code": "8+3"},
        "system": client(),
        "plan": [f"Bucket acme-secret is at {ENDPOINT} (1 address), in region us-east-1."],
        "requirements": [],
        "runs": runs,
    }
    return replace(_SAVED, **fields | changes)


def report_of(*results):
    """Return the markdown of the report on one result, or on several side by side."""
    several = len(results) > 1
    return markdown.render(side_by_side.document(results) if several else report.document(*results))


def suite(scale=1.0, **changes):
    """Its best GET is 20 GiB/s on four nodes, and a cached run claims 90."""
    runs = []
    for size, gib in zip(SIZES, (0.25, 2, 7, 9.5, 10, 10.5), strict=True):
        runs.append(run("put", size, 99, phase="dataset"))
        for repeat, noise in ((1, 0.98), (2, 1), (3, 1.02)):
            runs += [run("put", size, gib * scale * noise / 2, repeat=repeat)]
            runs += [run("get", size, gib * scale * noise, repeat=repeat)]
    probes = [
        Probe(concurrency=2**n, bytes_per_second=gib * GIB * scale, requests_per_second=1.0)
        for n, gib in enumerate((1, 2, 3.8, 6, 6.9, 7, 7))
    ]
    auto = {"concurrency": "auto"}
    runs += [
        run("get", MIB, 6.9 * scale, concurrency=16, asked=auto, concurrency_search=probes),
        run(gib=8 * scale, memory_path="bounce", copies_per_byte=1),
        run(gib=90, memory_path="pageable", copies_per_byte=2, warns=["cached"]),
        run(gib=19 * scale, nodes=2),
        run(gib=20 * scale, nodes=4, warns=["unsteady"]),
    ]
    copies = [CopyRate(threads=16, buffer_bytes=GIB, bytes_per_second=40.0 * GIB)]
    clients = [client(number) for number in range(1, 5)]
    return result(runs, **{"clients": clients, "ceilings": Ceilings(memory_copy=copies)} | changes)
