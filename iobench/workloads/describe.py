"""The plan, as the lines that every run opens with."""

from collections.abc import Iterable, Sequence

from iobench import units
from iobench.node.config import RunConfig
from iobench.node.placement import Site
from iobench.node.resources import Resources
from iobench.spec.names import AUTO
from iobench.targets.base import Target

_VERBS = {"mixed": "get", "train": "train on"}


def _each(values: Iterable[object]) -> str:
    return " / ".join(dict.fromkeys(map(str, values)))


def describe(
    what: str, where: str, requests: Sequence[int], steps: Sequence[tuple[RunConfig, Resources]]
) -> str:
    """One line for all the combinations that are measured on the same objects."""
    first = steps[0][0]
    spec, shapes = first.spec, [shape for _, shape in steps]
    searched = any(step.point.concurrency == AUTO for step, _ in steps)
    depths = (AUTO if step.point.concurrency == AUTO else step.concurrency for step, _ in steps)
    threads = _each(
        step.point.threads or AUTO if step.point.concurrency == AUTO else shape.threads
        for step, shape in steps
    )
    amount = _each(f"{count:,}" for count in requests)
    amount = f"{units.seconds(spec.duration)} of" if spec.duration else amount
    parts = [
        f"{amount} {spec.order} requests of {_each(units.size(s.request_bytes) for s in shapes)}",
        f"{_each(depths)} in flight on {threads} thread{'' if threads == '1' else 's'}",
        _each(shape.engine for shape in shapes),
        f"{'at least ' if searched else ''}"
        f"{units.size(max(shape.buffers.total_bytes for shape in shapes))} of buffers",
    ]
    if spec.nodes != (1,):
        nodes = _each(f"{count:,}" for count in spec.nodes)
        parts[1] += f" on each of {nodes} client nodes"
    if any(step.point.memory_path or shape.path.gpus for step, shape in steps):
        parts.append(f"memory path {_each(shape.path.name for shape in shapes)}")
        parts[-1] += f" on {_each(step.point.device for step, _ in steps)}"
    if first.point.rate:
        rates = _each(step.point.rate for step, _ in steps)
        parts.append(f"limited to {rates}" if spec.job else f"offering {rates}")
    if (runs := len(steps) * spec.repeat) > 1:
        parts.append(f"{runs} runs")
    return f"{_VERBS.get(first.op, first.op)} {what} in {where}: {', '.join(parts)}"


def describe_pairing(site: Site, targets: Sequence[Target]) -> str:
    assert site.gpu
    node = "" if site.node is None else f", NUMA node {site.node}"
    names = ", ".join(targets[index].name for index in site.targets)
    return f"{site.gpu} ({site.gpu.name}{node}) is paired with {names}."
