"""The figures on a report's first page. To add one, write a function and name it in `_MAIN`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from iobench import units
from iobench.analysis import best, inference, labels, training
from iobench.analysis.caveats import CAVEATS, Caveat, caveats_of
from iobench.analysis.measurements import (
    Measurement,
    Spread,
    by_op,
    fastest,
    grouped,
    measurements,
    trusted,
)
from iobench.analysis.neighbours import SHORTEST_SECONDS, client_busy
from iobench.analysis.warnings import FILLED_SHARE
from iobench.results.model import Run
from iobench.spec.ops import RESTORE, SAVE

Unit = Literal["bytes/s", "requests/s", "objects/s", "seconds", "utilization"]
_MOST_MAIN_WITH_OTHERS = 6  # beyond this, the page has no room for the lesser figures
_MOST_WORKLOADS = 3
_SAME = 0.15  # rates that differ by less may have met the same limit
_LIMITS = {
    "rate": "the offered rate",
    "concurrency": "too few requests in flight",
    "client-cpu": "the clients' CPUs",
    "client-memory": "copying in the clients' memory",
    "network": "the network",
    "pcie": "PCIe",
    "gpu-copy": "the copy to the GPU",
    "compute": "the GPUs' own demand",
    "storage": "the storage",
}


@dataclass(frozen=True)
class Headline:
    name: str
    measured: Measurement
    figure: Callable[[Run], float]
    unit: Unit
    wording: str = "{}"  # of the result, around the figure's median, which it may withhold
    conditions: str = ""  # by default, the load of the runs
    limit: str = ""  # by default, their bottleneck

    @property
    def spread(self) -> Spread:
        return Spread([self.figure(run) for run in self.measured.runs])

    @property
    def margin(self) -> float | None:
        """Return the relative margin at 95% of a single run's rate, if it ran long enough."""
        run = self.measured.example
        if self.unit.endswith("/s") and run.bytes_per_second and run.bytes_per_second_interval:
            return run.bytes_per_second_interval[1] / run.bytes_per_second - 1
        return None


def finished(runs: Sequence[Run], where: Callable[[Run], object]) -> list[Measurement]:
    """Return the measurements of this kind that can give a headline, trusted or not."""
    return measurements(runs, where=lambda run: run.status == "ok" and run.requests and where(run))


def _limit(measured: Measurement, runs: Sequence[Run]) -> str:
    """Name what limited a measurement, or else say what is known."""
    run = measured.example
    if run.bottleneck and run.bottleneck.kind in _LIMITS:
        return _LIMITS[run.bottleneck.kind]
    if measured.doubt or run.seconds < SHORTEST_SECONDS or not run.evidence.cpus:
        return "unknown"
    # Few settings are tried at several loads, and only those can prove the storage to be the limit.
    for other in trusted(finished(runs, lambda each: each.is_plain and each.writes == run.writes)):
        found, ratio = other.example.bottleneck, units.per(measured.speed, other.speed)
        is_mixed = run.mix or (run.kvcache and run.kvcache.misses)
        are_alike = other.example.targets == run.targets and not run.is_metadata and not is_mixed
        are_large = not any(map(best.has_small_requests, (run, other.example)))
        if (
            found
            and found.kind == "storage"
            and are_alike
            and are_large
            and abs(ratio - 1) <= _SAME
        ):
            number = other.numbers[other.runs.index(other.example)]
            return f"probably the storage, as in run {number}"
    return f"unknown (client {min(client_busy(run), 1):.0%} busy)"


def _reads_and_writes(runs: Sequence[Run]) -> Iterator[tuple[str, list[Measurement]]]:
    for group in by_op(finished(runs, lambda run: run.is_plain)):
        yield "Write" if group[0].example.writes else "Read", trusted(group) or group


def _bandwidth(runs: Sequence[Run]) -> Iterator[Headline]:
    for direction, group in _reads_and_writes(runs):
        large = [m for m in group if not best.has_small_requests(m.example)]
        if (measured := fastest(large or group)).bytes_per_second:
            yield Headline(f"{direction} bandwidth", measured, lambda r: r.speed, "bytes/s")


def _iops(runs: Sequence[Run]) -> Iterator[Headline]:
    for direction, group in _reads_and_writes(runs):
        if small := [m for m in group if best.has_small_requests(m.example)]:
            most = min(small, key=lambda m: (m.example.request_size, -m.requests_per_second))
            yield Headline(f"{direction} IOPS", most, lambda r: r.requests_per_second, "requests/s")


def _latency(runs: Sequence[Run]) -> Iterator[Headline]:
    """Yield the latency of the smallest requests under the lightest load."""

    def load(measured: Measurement) -> tuple[float, ...]:
        run = measured.example
        offered = measured.requests_per_second if run.rate else float("inf")
        return run.request_size, offered, run.concurrency * run.nodes, -measured.speed

    for direction, group in _reads_and_writes(runs):
        measured = min(group, key=load)
        run, p99 = measured.example, units.duration(measured.latency_ns("p99") or 0)
        # A bottleneck explains a rate. It bears on latency only where requests waited for it.
        is_idle = run.concurrency * run.nodes == 1 and not run.rate
        has_room = run.bottleneck and run.bottleneck.kind in ("rate", "concurrency")
        yield Headline(
            f"{direction} latency",
            measured,
            lambda r: (r.latency_ns.p50 or 0) / 1e9,
            "seconds",
            wording=f"p50 {{}}, p99 {p99}",
            limit="the time of one request alone" if is_idle else "-" if has_room else "",
        )


def _gpus_fed(runs: Sequence[Run]) -> Iterator[Headline]:
    for group in list(training.training_groups(runs).values())[:_MOST_WORKLOADS]:
        if not (ended := [m for m in group if m.example.status == "ok"]):
            continue
        usable = trusted(ended) or ended
        fed, starved = training.most_fed(usable), training.fewest_starved(usable)
        measured = fed or starved
        assert measured
        run, gpus = measured.example, measured.total_gpus
        if starved:
            by_saves = training.is_held_back_by_saves(starved.example)
            limit = "saving checkpoints" if by_saves else _limit(starved, runs)
        elif trial := measured.first_starved_trial:
            limit = f"reads: {trial.gpus * run.nodes:,} GPUs starved in a trial"
        else:
            limit = "the count of GPUs tried"
        if not fed:
            count = "none: 1 ran" if gpus == 1 else f"fewer than {gpus:,}, which ran"
        elif starved or measured.first_starved_trial:
            count = f"{gpus:,},"
        else:
            count = f"at least {gpus:,},"
        wording = f"{count} at {{}} utilisation"
        if measured.doubt == "too few steps":
            wording, limit = "not judged: too few steps", "-"
        conditions = [f"emulated {measured.training.gpu_model or 'GPU'}s"]
        conditions += [f"{run.nodes:,} nodes"] * (run.nodes > 1)
        conditions += [f"target: at least {measured.training.threshold:.0%}"]
        conditions += training.departures([measured])
        yield Headline(
            f"GPUs fed for {name}" if (name := measured.training.workload) else "GPUs fed",
            measured,
            training.lowest_utilization,
            "utilization",
            wording=wording,
            conditions=", ".join(conditions),
            limit=limit,
        )


def _checkpoints(runs: Sequence[Run]) -> Iterator[Headline]:
    """Yield the times of the largest checkpoint. Saves during training are in their own section."""

    def rank(measured: Measurement) -> tuple[bool, int, float]:
        assert measured.example.checkpoint
        return not measured.doubt, measured.example.checkpoint.total_bytes, measured.speed

    found = finished(runs, lambda run: run.checkpoint and not run.requested.checkpoint_size)
    for op in (SAVE, RESTORE):
        if measured := max((m for m in found if m.example.op == op.name), key=rank, default=None):
            run, checkpoint = measured.example, measured.example.checkpoint
            assert checkpoint
            shards = units.counted(checkpoint.ranks, "shard")
            parts = [checkpoint.model, f"{units.size(checkpoint.total_bytes)} in {shards}"]
            parts += [f"{run.nodes:,} nodes"] * (run.nodes > 1)
            yield Headline(
                f"Checkpoint {op.name}",
                measured,
                lambda r: r.seconds,
                "seconds",
                conditions=", ".join(filter(None, parts)),
            )


def _cold_start(runs: Sequence[Run]) -> Iterator[Headline]:
    """Yield the quickest start of the largest model on the most nodes."""

    def rank(start: inference.Start) -> tuple[bool, int, int, float]:
        run = start.coldest
        return not start.doubt, start.facts.model_bytes, run.nodes, -run.seconds

    if not (ended := [each for each in inference.starts(runs) if each.example.status == "ok"]):
        return
    start = max(ended, key=rank)
    # Repeats that a cache sped up must not lower the median.
    measured = start.only(lambda run: run is start.coldest or not start.later_starts_were_warm)
    parts = [start.facts.model, labels.objects_of(run := start.coldest)]
    parts += [f"{run.nodes:,} nodes at once"] * (run.nodes > 1)
    conditions = ", ".join(filter(None, parts))
    yield Headline("Cold start", measured, lambda r: r.seconds, "seconds", conditions=conditions)


def _restores(runs: Sequence[Run]) -> Iterator[Headline]:
    """Yield the time to restore the longest context under the heaviest load."""

    def rank(each: inference.Restores) -> tuple[bool, int, int, float]:
        sessions = each.cache.sessions * each.example.nodes
        return not each.doubt, each.cache.context_tokens, sessions, each.speed

    ended = [m for m in inference.restores(runs) if m.example.status == "ok" and m.cache.hits]
    if not (measured := max(ended, key=rank, default=None)):
        return
    cache, nodes = measured.cache, measured.example.nodes
    sessions = units.counted(cache.sessions, "session") + f" on each of {nodes:,} nodes" * (
        nodes > 1
    )
    # More sessions would bring more throughput, but no quicker restore.
    run = measured.example
    is_underfilled = run.evidence.mean_in_flight < FILLED_SHARE * run.concurrency
    has_room = is_underfilled and run.bottleneck and run.bottleneck.kind == "concurrency"
    parts = [cache.model, f"{labels.tokens(cache.context_tokens)} tokens", sessions]
    yield Headline(
        "KV-cache restore",
        measured,
        lambda r: (r.kvcache.restore_ns.p50 or 0) / 1e9 if r.kvcache else 0,
        "seconds",
        wording=f"p50 {{}}, p99 {units.seconds(measured.seconds_to('restore', 'p99') or 0)}",
        conditions=", ".join(filter(None, parts)),
        limit="-" if has_room else "",
    )


def _mixes(runs: Sequence[Run]) -> Iterator[Headline]:
    """Yield the operations of the fastest mix. They ran at once, so none is another mix's best."""
    for together in best.mixes(finished(runs, lambda run: run.mix))[:1]:
        for measured in together:
            run = measured.example
            name = f"{run.op.upper()} in a mix"
            conditions = (
                f"{run.mix_share:.0%} of the requests; {labels.conditions(run, brief=True)}"
            )
            unit: Unit = "objects/s" if run.is_metadata else "bytes/s"
            yield Headline(name, measured, lambda r: r.speed, unit, conditions=conditions)


def _metadata(runs: Sequence[Run]) -> Iterator[Headline]:
    found = finished(runs, lambda run: run.is_metadata and not run.mix)
    for op, group in grouped(found, lambda m: m.example.op).items():
        yield Headline(f"{op.capitalize()} rate", fastest(group), lambda r: r.speed, "objects/s")


def _copies(runs: Sequence[Run]) -> Iterator[Headline]:
    if found := finished(runs, lambda run: run.staging and run.writes):
        yield Headline("Copy bandwidth", fastest(found), lambda r: r.speed, "bytes/s")


_MAIN = (_bandwidth, _iops, _latency, _gpus_fed, _checkpoints, _cold_start, _restores)
_OTHERS = (_mixes, _metadata, _copies)


def headlines(runs: Sequence[Run]) -> list[Headline]:
    """Return the figures in the order of the page. One in doubt stands in only for want of any."""
    found = [headline for find in _MAIN for headline in find(runs)]
    if len(found) <= _MOST_MAIN_WITH_OTHERS:
        found += [headline for find in _OTHERS for headline in find(runs)]
    return [replace(each, limit=each.limit or _limit(each.measured, runs)) for each in found]


def caveats(shown: Sequence[Headline]) -> dict[Caveat, list[Headline]]:
    """Return each caveat with the figures that it bears on, the gravest first."""
    pairs = [(caveat, each) for each in shown for caveat in caveats_of(each.measured)]
    order = list(dict.fromkeys([*CAVEATS.values(), *(caveat for caveat, _ in pairs)]))
    groups = grouped(sorted(pairs, key=lambda pair: order.index(pair[0])), lambda pair: pair[0])
    return {caveat: [each for _, each in own] for caveat, own in groups.items()}
