"""Writes the line of the plan that describes the runs on one set of objects."""

from collections.abc import Iterable, Sequence

from iobench import units
from iobench.node.config import RunConfig
from iobench.node.resources import Resources
from iobench.spec import orders
from iobench.spec.names import AUTO
from iobench.spec.ops import DELETE, LIST
from iobench.spec.sizes import SizeMix
from iobench.targets.links import Duplicates
from iobench.workloads.auto_duration import LENGTHS_SECONDS

Planned = Sequence[tuple[RunConfig, Resources]]


def _each(values: Iterable[object]) -> str:
    return " / ".join(dict.fromkeys(map(str, values)))


def describe_links(objects: int, total_bytes: int, duplicates: Duplicates) -> str:
    files, size_bytes = objects - duplicates.objects, total_bytes - duplicates.bytes
    return (
        f"Hard links were found: the {objects:,} names lead to {units.counted(files, 'file')} "
        f"({units.size(size_bytes)})."
    )


def describe(what: str, requests: Sequence[int], planned: Planned) -> str:
    first, chosen = planned[0][0], [resources for _, resources in planned]
    points = [config.point for config, _ in planned]
    threads = _each(
        point.threads or AUTO if point.concurrency == AUTO else resources.threads
        for point, resources in zip(points, chosen, strict=True)
    )
    amount = _each(f"{count:,}" for count in requests)
    amount = f"{units.seconds(first.duration)} of" if first.duration else amount
    if orders.zipf_exponent(first.order) and not first.duration:  # larger objects take more
        amount = f"about {amount}"
    if first.auto_duration:
        amount = f"until steady, for at most {units.long_time(sum(LENGTHS_SECONDS))},"
    request_sizes = _each(units.size(resources.request_bytes) for resources in chosen)
    up_to = "up to " if isinstance(first.point.size, SizeMix) and not first.weights else ""
    parts = [
        f"{amount} {first.order} requests of {up_to}{request_sizes}",
        f"{_each(point.concurrency for point in points)} in flight on {threads} "
        f"thread{'' if threads == '1' else 's'}",
        _each(resources.engine for resources in chosen),
        f"{'at least ' if any(point.concurrency == AUTO for point in points) else ''}"
        f"{units.size(max(resources.buffers.total_bytes for resources in chosen))} of buffers",
    ]
    if first.kv_cache:
        parts[0] = f"{amount} requests of {request_sizes}, with contexts in the order {first.order}"
    if first.op.metadata:
        amount = f"at most {amount}" if first.op == DELETE and first.duration else amount
        kind = "paged" if first.op == LIST else first.order
        parts = [f"{amount} {kind} requests".lstrip(), *parts[1:3]]
    if (nodes := sorted({point.nodes for point in points})) != [1]:
        parts[1] += f" on each of {_each(f'{count:,}' for count in nodes)} client nodes"
    if any(config.point.memory_path or resources.path.gpus for config, resources in planned):
        parts.append(f"memory path {_each(resources.path.name for resources in chosen)}")
        parts[-1] += f" on {_each(point.device for point in points)}"
    if first.point.rate:
        rates = _each(point.rate for point in points)
        is_limit = first.job or first.weights or first.kv_cache
        parts.append(f"limited to {rates}" if is_limit else f"offering {rates}")
    if (runs := len(planned) * first.repeats) > 1:
        parts.append(f"{runs} runs")
    return f"{'mix' if first.mix else first.op.verb or first.op.name} {what}: {', '.join(parts)}"
