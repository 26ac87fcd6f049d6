"""What limited each run. A limit is named only on evidence; docs/method.md has the rules."""

import math
from collections.abc import Sequence
from dataclasses import replace

from iobench import units
from iobench.analysis import ceilings, labels, next_command, training
from iobench.analysis.doubt import doubt_of
from iobench.analysis.figures import client_busy, is_underfilled, mix_around, share_of_rate
from iobench.analysis.neighbours import (
    DISTURBANCES,
    SHORTEST_SECONDS,
    Load,
    Neighbours,
    client_had_room,
    queued_in_network,
)
from iobench.analysis.warnings import OUT_OF_QUOTA, SATURATED
from iobench.results.model import Bottleneck, BottleneckKind, Result, Run
from iobench.spec.names import AUTO
from iobench.spec.ops import STAGE
from iobench.spec.options import MAX_CONCURRENCY, MAX_GPUS, MAX_PREFETCH

_AT_THE_RATE = 0.95
_MORE_LOAD = 1.5  # loads that differ by less say nothing about each other
_SAME = 1.1  # throughput that gains no more than this for each doubling of the load is flat
_FASTER = 1.2
_NO_QUEUE = 1.25  # of the mean latency over the least
_FEWEST_ROUNDS = 4
_LARGER = 16  # times the size of a checkpoint or a model that took too little time
_CURED_BY_TIME = ("too few steps", "slow-tail", "unsteady")
_SMALL_REQUEST_BYTES = 128 * units.KIB


def _depths(*depths: int) -> str:
    return ",".join(dict.fromkeys(str(min(max(depth, 1), MAX_CONCURRENCY)) for depth in depths))


def _requests_in_step(run: Run) -> float:
    """Return the requests that one node makes for a training step."""
    assert run.training
    if run.training.shards:
        return (run.gpus or 1) * run.training.batch * run.training.sample_bytes / run.request_size
    of_sample = math.ceil(run.training.sample_bytes / (run.request_size or 1))
    return (run.gpus or 1) * run.training.batch * max(of_sample, 1)


def _whole_bytes(run: Run) -> int | None:
    """Return the size of a checkpoint or a model, whose commands take no --duration."""
    if run.checkpoint:
        return run.checkpoint.total_bytes
    return run.coldstart.model_bytes if run.coldstart else None


class _Inquiry:
    """Each rule returns a bottleneck if the run has its evidence. The first that does wins."""

    def __init__(self, result: Result, run: Run, neighbours: Neighbours) -> None:
        self._result, self._run, self._neighbours = result, run, neighbours

    def bottleneck(self) -> Bottleneck | None:
        run = self._run
        if run.op == STAGE.name and run.status == "ok" and not (run.requests or run.errors):
            return None  # there was nothing to copy
        rules = (
            self._unfinished,
            self._fed,
            self._saving,
            self._at_the_rate,
            self._too_brief,
            self._at_a_ceiling,
            self._slowed_by_copying,
            self._out_of_cpu,
            self._behind_a_network_queue,
            self._disturbed,
            self._underfilled,
            self._by_other_loads,
            self._never_queued,
        )
        return next(filter(None, (rule() for rule in rules)), None) or self._unknown()

    def _found(self, kind: BottleneckKind, reason: str, **changes: object) -> Bottleneck:
        command = next_command.again(self._result, self._run, changes)
        return Bottleneck(kind=kind, reason=reason, next=command)

    def _at_depths(self, *depths: int) -> dict[str, object]:
        """Return the changes that put these many requests in flight, for long enough to tell."""
        run = self._run
        changes: dict[str, object] = {"concurrency": _depths(*depths), "rate": None}
        if run.warns("short-run") and not run.planned_seconds:
            changes["duration"] = "10s"
        if run.training and (batches := math.ceil(max(depths) / _requests_in_step(run))) > (
            run.training.prefetch + 1
        ):
            changes["prefetch"] = min(batches, MAX_PREFETCH)
        if run.coldstart:  # each rank needs a request
            changes["concurrency"] = _depths(
                *(max(d, run.coldstart.tensor_parallel) for d in depths)
            )
        return changes

    def _speed(self, load: Load) -> str:
        run = self._run
        if run.bytes < _SMALL_REQUEST_BYTES * run.requests:
            return f"{units.number(load.requests_per_second)} requests/s"
        return f"{units.size(round(load.requests_per_second * run.bytes / run.requests))}/s"

    def _unfinished(self) -> Bottleneck | None:
        if self._run.status != "ok":
            return self._found("unknown", "The run did not finish.")
        return None if self._run.requests else self._found("unknown", "No request succeeded.")

    def _fed(self) -> Bottleneck | None:
        run = self._run
        if not training.keeps_gpus_busy(run) or not run.gpus:
            return None
        busy = training.percent(training.lowest_utilization(run))
        reason = f"The GPUs were {busy} busy, so their own demand set the pace."
        if run.requested.gpus != AUTO:
            return self._found("compute", reason, gpus=AUTO)
        depths = _depths(run.concurrency, 4 * run.concurrency)
        return self._found("compute", reason, gpus=min(2 * run.gpus, MAX_GPUS), concurrency=depths)

    def _saving(self) -> Bottleneck | None:
        run = self._run
        if not (run.training and (saving := run.training.saving)) or doubt_of(run):
            return None
        reason = f"Saves cost {training.percent(saving.training_lost)} of the time"
        if training.is_held_back_by_saves(run):
            reason += ", while the reads alone kept up."
            command = next_command.of_saves(self._result, run, {})
            return Bottleneck(kind="unknown", reason=reason, next=command)
        without = dict.fromkeys(f"checkpoint_{name}" for name in ("size", "every", "mode", "to"))
        reason += ", and the reads fell short too. Only a run without saves can show why."
        return self._found("unknown", reason, **without)

    def _at_the_rate(self) -> Bottleneck | None:
        run = self._run
        if not run.rate or (share := share_of_rate(run)) < _AT_THE_RATE:
            return None
        reason = f"It reached {share:.0%} of the {labels.pace(run.rate)} that --rate allowed."
        return self._found("rate", reason, rate=None)

    def _too_brief(self) -> Bottleneck | None:
        run = self._run
        if run.seconds >= SHORTEST_SECONDS:
            return None
        reason = f"A run of {units.seconds(run.seconds)} is too brief to tell."
        if not (whole := _whole_bytes(run)) or run.requested.existing:
            return self._found("unknown", reason, duration="10s")
        larger = units.exact_size(_LARGER * whole)
        return self._found(
            "unknown", reason, size=larger, model=None, working_set=None, dataset=None
        )

    def _at_a_ceiling(self) -> Bottleneck | None:
        run = self._run
        if run.warns("cached") or not (ceiling := ceilings.reached(self._result, run)):
            return None
        share = run.bytes_per_second / ceiling.bytes_per_second
        reason = f"It reached {share:.0%} of a ceiling ({ceiling.name})."
        if ceiling.measured:
            return self._found(ceiling.kind, reason, device=None, memory_path=None)
        command = next_command.doctor(self._result, run)
        return Bottleneck(kind=ceiling.kind, reason=reason, next=command)

    def _slowed_by_copying(self) -> Bottleneck | None:
        run, on_host = self._run, self._run.device == "cpu"
        # A copy on the host takes a worker's time, while one to a GPU leaves it waiting.
        if run.memory_path != "bounce" or on_host == client_had_room(run):
            return None
        if (direct := self._neighbours.without_copy(run) or 0) < _FASTER * run.bytes_per_second:
            return None
        reason = (
            f"Without the copy {'in host memory' if on_host else 'to or from the GPU'}, the same "
            f"load reached {units.throughput(direct)}, against "
            f"{units.throughput(run.bytes_per_second)} with it."
        )
        if on_host:
            return self._found("client-memory", reason, memory_path="direct")
        return self._found("gpu-copy", reason, memory_path="all")

    def _out_of_cpu(self) -> Bottleneck | None:
        run = self._run
        if (share := run.evidence.quota_exhausted_share) >= OUT_OF_QUOTA:
            reason = f"A cgroup's CPU quota ran out in {share:.0%} of its periods."
            command = next_command.without_storage(run)
            return Bottleneck(kind="client-cpu", reason=reason, next=command)
        if (busy := client_busy(run)) < SATURATED:
            return None
        reason = f"The client was running or waiting for a CPU {min(busy, 1):.0%} of the time"
        if ceiling := ceilings.requests_without_storage(self._result, run):
            reason += f"; with no storage it makes {units.number(ceiling)} requests/s"
        threads = min(2 * run.threads, run.concurrency, math.floor(run.evidence.cpus / run.nodes))
        if threads > run.threads:
            return self._found("client-cpu", f"{reason}.", threads=threads)
        if run.is_metadata:  # which has no run without storage to compare with
            return self._found("client-cpu", f"{reason}.", repeat=3)
        command = next_command.without_storage(run)
        return Bottleneck(kind="client-cpu", reason=f"{reason}.", next=command)

    def _behind_a_network_queue(self) -> Bottleneck | None:
        idle, loaded = (
            self._run.evidence.idle_round_trip_ns,
            self._run.evidence.loaded_round_trip_ns,
        )
        if not (idle and loaded and queued_in_network(self._run)):
            return None
        reason = (
            f"A TCP handshake with the server took {units.duration(loaded)} under this load, and "
            f"{units.duration(idle)} before it, so packets were queuing on a link."
        )
        command = next_command.doctor(self._result, self._run)
        return Bottleneck(kind="network", reason=reason, next=command)

    def _disturbed(self) -> Bottleneck | None:
        run = self._run
        if run.has_no_storage:
            return self._found("unknown", "There was no storage, and the client had room.")
        if not (doubt := doubt_of(run) or next(filter(run.warns, DISTURBANCES), None)):
            return None
        reason = f"The run is in doubt ({doubt}), so its mean does not show a limit."
        if doubt in ("cached", "blank", "unverified"):  # no other length or repeat cures these
            command = next_command.doctor(self._result, run)
            return Bottleneck(kind="unknown", reason=reason, next=command)
        if doubt in _CURED_BY_TIME and not run.auto_duration:
            return self._found("unknown", reason, duration=AUTO)
        return self._found("unknown", reason, repeat=3)

    def _underfilled(self) -> Bottleneck | None:
        run, in_flight = self._run, self._run.evidence.mean_in_flight
        if run.rate or not is_underfilled(run):
            return None
        own, _, with_room = self._neighbours.loads(run)
        if self._saturating(own, with_room):  # even these few were more than enough
            return None
        reason = f"On average only {units.number(in_flight)} of {run.concurrency:,} requests were "
        if run.kvcache:
            reason += (
                f"in flight, as {units.counted(run.kvcache.sessions, 'session')} asked for no more."
            )
            return self._found("concurrency", reason, **self._more_sessions())
        if not run.training:
            reason += "in flight: it ran out of work."
            if not (run.planned_seconds or _whole_bytes(run)):
                return self._found("unknown", reason, duration="10s")
            most = math.ceil(in_flight)  # more time brings no more objects
            return self._found("unknown", reason, **self._at_depths(most // 2, most))
        reason += "in flight, as --prefetch allowed no more reading ahead."
        ahead = min(4 * (run.training.prefetch + 1), MAX_PREFETCH)
        return self._found("concurrency", reason, prefetch=ahead)

    @staticmethod
    def _saturating(own: Load, others: list[Load]) -> tuple[Load, Load] | None:
        """Return this load and another, the lower first, if the higher one gave no more."""
        for other in sorted(others, key=lambda load: -load.in_flight):
            low, high = sorted((own, other), key=lambda load: load.in_flight)
            if high.in_flight < _MORE_LOAD * low.in_flight or not low.in_flight:
                continue
            doublings = max(1, math.log2(high.in_flight / low.in_flight))
            if high.requests_per_second <= _SAME**doublings * low.requests_per_second:
                return low, high
        return None

    def _by_other_loads(self) -> Bottleneck | None:
        run = self._run
        own, others, with_room = self._neighbours.loads(run)
        if own.is_scattered:
            reason = "The repeats of this run differ too much to show a limit."
            return self._found("unknown", reason, duration=AUTO, repeat=5)
        in_flight = f"{'reads and writes' if run.requested.reads else 'requests'} in flight"
        in_flight += " over all nodes" if run.nodes > 1 else ""
        higher = [load for load in others if load.in_flight >= _MORE_LOAD * own.in_flight]
        best = max(higher, key=lambda load: load.requests_per_second, default=own)
        if best.requests_per_second >= _FASTER * own.requests_per_second:
            reason = (
                f"With {best.in_flight:,.0f} {in_flight} in place of {own.in_flight:,.0f}, "
                f"throughput was {self._speed(best)} in place of {self._speed(own)}."
            )
            return self._found("concurrency", reason, **self._more_in_flight())
        if client_had_room(run) and (pair := self._saturating(own, with_room)):
            low, high = pair
            reason = (
                f"From {low.in_flight:,.0f} to {high.in_flight:,.0f} {in_flight}, latency "
                f"went from {units.seconds(low.latency_seconds)} to "
                f"{units.seconds(high.latency_seconds)} and throughput from {self._speed(low)} to "
                f"{self._speed(high)}, while the client was {client_busy(run):.0%} busy."
            )
            if high.queued_in_network:
                reason += " At the higher load, packets were queuing on a link."
                command = next_command.doctor(self._result, run)
                return Bottleneck(kind="network", reason=reason, next=command)
            deeper = self._at_depths(run.concurrency, 4 * run.concurrency)
            return self._found("storage", reason, **deeper, repeat=3)
        lower = [load for load in others if own.in_flight >= _MORE_LOAD * load.in_flight]
        nearest = max(lower, key=lambda load: load.in_flight, default=None)
        if nearest and not higher and own.latency_seconds <= _SAME * nearest.latency_seconds:
            reason = (
                f"From {nearest.in_flight:,.0f} to {own.in_flight:,.0f} {in_flight}, "
                f"latency stayed near {units.seconds(own.latency_seconds)}, so throughput still "
                "grew in proportion."
            )
            return self._found("concurrency", reason, **self._more_in_flight())
        return None

    def _more_in_flight(self) -> dict[str, object]:
        run = self._run
        changes = self._at_depths(4 * run.concurrency, 16 * run.concurrency)
        has_no_search = run.training or run.coldstart or run.kvcache
        return changes if has_no_search else changes | {"concurrency": AUTO}

    def _more_sessions(self) -> dict[str, object]:
        assert self._run.kvcache
        counts = (min(times * self._run.kvcache.sessions, MAX_GPUS) for times in (1, 4, 16))
        return {"sessions": ",".join(map(str, dict.fromkeys(counts)))}

    def _never_queued(self) -> Bottleneck | None:
        run, latency = self._run, self._run.latency_ns
        if not latency.mean or not latency.min:
            return None
        took = units.duration(latency.mean)
        # Large transfers that share a full link or drive also take equally long.
        waited = run.ttfb_ns and (run.ttfb_ns.mean or 0) * _NO_QUEUE >= latency.mean
        is_even = latency.mean <= _NO_QUEUE * latency.min
        is_even &= bool(waited) or run.request_size <= _SMALL_REQUEST_BYTES
        in_flight = min(run.concurrency, math.ceil(run.evidence.mean_in_flight))
        if run.concurrency == 1:
            if run.rate:  # the latency then includes the wait to be sent
                took = units.seconds(self._neighbours.loads(run)[0].latency_seconds)
            reason = f"Only one request was in flight at a time, and each took {took}."
        elif is_even and run.requests >= _FEWEST_ROUNDS * run.concurrency * run.nodes:
            reason = (
                f"With {in_flight:,} in flight, requests took {took} on average and "
                f"{units.duration(latency.min)} at best, so they hardly waited for one another."
            )
        else:
            return None
        return self._found("concurrency", reason, **self._more_in_flight())

    def _unknown(self) -> Bottleneck:
        run = self._run
        reason = (
            f"The client was {client_busy(run):.0%} busy with {run.concurrency:,} in flight, and "
            "no other run shows clearly whether more in flight would give more."
        )
        depths = self._at_depths(run.concurrency // 2, run.concurrency, 4 * run.concurrency)
        return self._found("unknown", reason, **depths)


def _deciding(runs: Sequence[Run], index: int) -> Run:
    """Return the run itself, or the side of its mix that was in flight longest and set the pace."""
    together = mix_around(runs, index) if runs[index].asked_for else [runs[index]]
    return max(together, key=lambda each: each.requests * (each.latency_ns.mean or 0))


def with_bottlenecks(result: Result) -> list[Run]:
    """Return the result's runs, each with what limited it."""
    neighbours, runs = Neighbours(result.runs), result.runs
    return [
        replace(run, bottleneck=_Inquiry(result, _deciding(runs, index), neighbours).bottleneck())
        for index, run in enumerate(runs)
    ]
