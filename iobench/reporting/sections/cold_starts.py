"""The time until new replicas have their weights."""

from collections.abc import Callable, Sequence

from iobench import units
from iobench.analysis import inference, labels
from iobench.analysis.inference import Start
from iobench.analysis.measurements import grouped, trusted
from iobench.reporting.phrases import gib, were_in_doubt
from iobench.reporting.sections.model import AnalysisSection, measurements_table
from iobench.results.model import Run

_FOOTNOTE = (
    "Ready is the time until the slowest node had read all its weights. It is the least that this "
    "storage allows: a real loader also builds tensors."
)


def _scale(start: Start) -> float:
    """Return what turns the times of one run into those of a median between two."""
    return units.per(start.ready_seconds, start.coldest.seconds)


def _cost(start: Start) -> str:
    facts = start.coldest.coldstart
    if not facts or facts.cost_per_start is None:
        return ""
    return units.money(facts.cost_per_start * _scale(start), facts.currency)


def _range(start: Start) -> str:
    seconds = start.seconds
    return (
        f"{units.seconds(seconds.low)} to {units.seconds(seconds.high)}" if start.runs[1:] else ""
    )


def _first_node(start: Start) -> str:
    nodes = start.coldest.per_node
    return units.seconds(_scale(start) * min(node.seconds for node in nodes)) if nodes[1:] else ""


def _if_ready(figure: Callable[[Start], str]) -> Callable[[Start], str]:
    """Withhold a time of a start that ended before it had all its weights."""
    return lambda start: figure(start) if start.example.status == "ok" else ""


_FIGURES: dict[str, Callable[[Start], str]] = {
    "ready": _if_ready(lambda start: units.seconds(start.ready_seconds)),
    "first node": _if_ready(_first_node),
    "repeats": _if_ready(_range),
    "total GiB/s": lambda start: gib(units.per(start.coldest.bytes, start.ready_seconds)),
    "cost per node": _cost,
    "notes": lambda start: "may be warm" if inference.may_be_warm(start.coldest) else "",
}


def _by_nodes(series: Sequence[Start], which: str) -> str:
    (fewest, first), (most, last) = (
        (s.example.nodes, s.ready_seconds) for s in (series[0], series[-1])
    )
    nodes = "one node is" if fewest == 1 else f"{fewest:,} nodes that start at once are"
    text = f"{nodes} ready in {units.seconds(first)}{which}"
    if series[1:]:
        text += (
            f". When {most:,} start at once, the last is ready in {units.seconds(last)}, or "
            f"{units.number(last / first)} times as long"
        )
    if cost := _cost(series[-1]):
        gpus = "GPU" if (ranks := series[-1].facts.tensor_parallel) == 1 else f"{ranks:,} GPUs"
        text += f". The wait costs {cost} for each node's {gpus}"
    return text


def _conclusion(group: Sequence[Start]) -> str:
    if not (every := inference.starts_by_nodes(trusted(group))):
        doubt = were_in_doubt(group[0].doubt)
        return f"These starts {doubt}, so they do not show how long a cold start takes."
    series = min(every, key=lambda each: (-each[-1].example.nodes, each[-1].ready_seconds))
    settings = labels.varying_settings([each[0].example for each in every], ["threads"])
    text = _by_nodes(series, labels.in_brackets(series[0].example, settings))
    text = (f"At best, {text}" if every[1:] else text[0].upper() + text[1:]) + "."
    if any(start.later_starts_were_warm for start in series):
        text += " Repeats were much quicker, as from a cache, so the first start counts."
    if any(inference.may_be_warm(start.coldest) for start in series):
        text += " The storage's cache may have held the model, so a cold start may take longer."
    return text + (" The speed was limited by --rate." if series[0].example.rate else "")


def title_of(start: Start) -> str:
    facts = start.facts
    name = f"The {facts.model} model," if facts.model else "A model of"
    return f"{name} {units.size(facts.model_bytes)} in {units.counted(facts.shards, 'shard')}"


def sections(runs: Sequence[Run]) -> list[AnalysisSection]:
    return [
        AnalysisSection(
            title, measurements_table(group, _FIGURES, ["threads"]), _conclusion(group), _FOOTNOTE
        )
        for title, group in grouped(inference.starts(runs), title_of).items()
    ]
