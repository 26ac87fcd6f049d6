"""How the throughput of one run compares with that of others which differ in one setting."""

import statistics
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from iobench.analysis.doubt import doubt_of
from iobench.analysis.figures import client_busy
from iobench.analysis.measurements import grouped, workload_key
from iobench.analysis.training import reads_keep_up
from iobench.results.model import Run

SHORTEST_SECONDS = 0.25  # of a run that can show a limit
_NETWORK_QUEUE_NS = 2_000_000
_SCATTER = 0.2  # of the median, which is as much as the rules take for a real gain
_ROOM = 0.8  # a client that is less busy than this could have done more
# After one of these, a run's mean says little about the load that was put on.
DISTURBANCES = ("client-stall", "errors", "slow-tail", "straggler", "unsteady")


@dataclass(frozen=True)
class Load:
    """The requests that were in flight on all nodes, and the requests per second that they gave."""

    in_flight: float
    requests_per_second: float
    queued_in_network: bool
    is_scattered: bool = False  # most of its repeats were far from their median

    @property
    def latency_seconds(self) -> float:
        """By Little's law."""
        return self.in_flight / self.requests_per_second


def client_had_room(run: Run) -> bool:
    """Return False if the client was busy. In a brief run it always is, with starting up."""
    is_busy = run.seconds >= SHORTEST_SECONDS and client_busy(run) >= _ROOM
    return not is_busy and not run.warns("client-bound")


def queued_in_network(run: Run) -> bool:
    """Return whether a round trip to the server took far longer under the load than before it."""
    idle, loaded = run.evidence.idle_round_trip_ns, run.evidence.loaded_round_trip_ns
    return bool(idle and loaded and loaded - idle >= max(idle, _NETWORK_QUEUE_NS))


def _is_evidence(run: Run) -> bool:
    held_back = run.rate or reads_keep_up(run) or run.requested.checkpoint_size
    disturbed = run.seconds < SHORTEST_SECONDS or doubt_of(run) or any(map(run.warns, DISTURBANCES))
    return run.asked_for and bool(run.requests) and not held_back and not disturbed


def _load_key(run: Run) -> Hashable:
    loading = "concurrency", "threads", "gpus", "prefetch", "sessions", "tensor_parallel"
    return workload_key(run, *loading), run.memory_path


def _path_key(run: Run) -> Hashable:
    return workload_key(run, "device", "memory_path"), run.concurrency, run.gpus


def _median(runs: Iterable[Run], figure: Callable[[Run], float]) -> float:
    return statistics.median(map(figure, runs))


def _whole_rate(run: Run) -> float:
    """Return the requests per second, which in a mix are those of all its runs, as its depth is."""
    return run.requests_per_second / run.mix_share


def _load_of(repeats: Sequence[Run]) -> Load:
    rate = _median(repeats, _whole_rate)
    return Load(
        _median(repeats, lambda run: run.evidence.mean_in_flight * run.nodes),
        rate,
        _median(repeats, queued_in_network) >= 0.5,
        _median(repeats, lambda run: abs(_whole_rate(run) - rate)) > _SCATTER * rate,
    )


class Neighbours:
    """The undisturbed runs of a result, as medians over their repeats."""

    def __init__(self, runs: Sequence[Run]) -> None:
        evidence = list(filter(_is_evidence, runs))
        self._by_load = grouped(evidence, _load_key)
        self._by_path = grouped(evidence, _path_key)

    def loads(self, run: Run) -> tuple[Load, list[Load], list[Load]]:
        """Return a run's own load, the other loads, and those of them that left the client room."""

        def setting(each: Run) -> Hashable:
            sessions, asked = each.kvcache and each.kvcache.sessions, each.requested
            return each.concurrency, each.threads, each.gpus, asked.prefetch, sessions

        repeats = grouped(self._by_load.get(_load_key(run), []), setting)
        own = _load_of(repeats.pop(setting(run), [run]))
        # The search's trials keep no evidence on the client, but at the same rate it works alike.
        trials = [
            Load(
                probe.concurrency * run.nodes,
                probe.requests_per_second / run.mix_share,  # a mix's are those of its first run
                probe.queued_in_network,
            )
            for probe in run.concurrency_search
            if probe.requests_per_second and not run.warns("no-knee")
        ]
        others = [(_load_of(group), all(map(client_had_room, group))) for group in repeats.values()]
        steady = [load for load, _ in others if not load.is_scattered]
        with_room = [load for load, had_room in others if had_room and not load.is_scattered]
        return own, steady + trials, with_room + trials

    def without_copy(self, run: Run) -> float | None:
        """Return the throughput of the same load on the direct path into host memory."""
        same = self._by_path.get(_path_key(run), [])
        direct = [each for each in same if (each.device, each.memory_path) == ("cpu", "direct")]
        return _median(direct, lambda each: each.bytes_per_second) if direct else None
