"""The conclusions of coldstart and kvcache, and the evidence that each needs."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Literal

from iobench.analysis.measurements import Measurement, Spread, grouped, measurements, workload_key
from iobench.results.inference import ColdStart, KvCache
from iobench.results.model import Run

_WARM_GAIN = 1.25  # later starts that are this much quicker than the first were not cold
_TOO_CLOSE = 0.1  # of the time to recompute
_MAY_BE_WARM = ("just-written", "reread")

Winner = Literal["restore", "restore, mostly", "neither", "recompute"]


def may_be_warm(run: Run) -> bool:
    """Return whether a cache on the storage side may have held what the run read."""
    return any(map(run.warns, _MAY_BE_WARM))


def _apart_from(setting: str, measured: Measurement) -> object:
    return workload_key(measured.example, setting), measured.example.memory_path, measured.doubt


@dataclass(frozen=True)
class Start(Measurement):
    """The repeats of one cold start."""

    @property
    def facts(self) -> ColdStart:
        assert self.runs[0].coldstart
        return self.runs[0].coldstart

    @property
    def later_starts_were_warm(self) -> bool:
        first, *later = self.runs
        if not later or not all(map(may_be_warm, later)):
            return False
        return first.seconds > _WARM_GAIN * max(run.seconds for run in later)

    @property
    def coldest(self) -> Run:
        """The run that stands for a cold start: the median one, unless a cache sped up repeats."""
        median = sorted(self.runs, key=lambda run: run.seconds)[len(self.runs) // 2]
        return self.runs[0] if self.later_starts_were_warm else median

    @property
    def ready_seconds(self) -> float:
        return self.runs[0].seconds if self.later_starts_were_warm else self.seconds.median


def starts(runs: Sequence[Run]) -> list[Start]:
    return [Start(m.runs, m.numbers) for m in measurements(runs, where=lambda run: run.coldstart)]


def starts_by_nodes(among: Sequence[Start]) -> list[list[Start]]:
    """Group the starts that differ only in their nodes, each group from its fewest nodes up."""
    ordered = sorted(among, key=lambda start: start.example.nodes)
    return list(grouped(ordered, partial(_apart_from, "nodes")).values())


@dataclass(frozen=True)
class Restores(Measurement):
    """The repeats of one KV-cache run."""

    @property
    def cache(self) -> KvCache:
        assert self.runs[0].kvcache
        return self.runs[0].kvcache

    def seconds_to(self, what: Literal["restore", "store"], percentile: str) -> float | None:
        latency_ns = self.median(
            lambda run: getattr(getattr(run.kvcache, f"{what}_ns"), percentile)
        )
        return latency_ns and latency_ns / 1e9

    @property
    def tokens_per_second(self) -> float:
        return statistics.median(run.kvcache.tokens_per_second for run in self.runs if run.kvcache)

    def prefill_rate_beaten(self, percentile: str) -> float | None:
        """Return the prefill rate at which recomputing a context takes as long as restoring it."""
        seconds = self.seconds_to("restore", percentile)
        return seconds and self.cache.context_tokens / seconds

    @property
    def recompute_seconds(self) -> float | None:
        rate = self.cache.prefill_rate
        return rate and self.cache.context_tokens / rate

    @property
    def seconds_saved(self) -> float | None:
        """By the median restore. It is None without a prefill rate, a restore, or trust in them."""
        restore, recompute = self.seconds_to("restore", "p50"), self.recompute_seconds
        return recompute - restore if restore and recompute and not self.doubt else None

    @property
    def winner(self) -> Winner | None:
        if (saved := self.seconds_saved) is None:
            return None
        recompute = self.recompute_seconds or 0
        medians = Spread([(r.kvcache.restore_ns.p50 or 0) / 1e9 for r in self.runs if r.kvcache])
        if medians.includes(recompute) or abs(saved) < _TOO_CLOSE * recompute:
            return "neither"
        if (self.seconds_to("restore", "p99") or 0) < recompute:
            return "restore"
        return "restore, mostly" if saved > 0 else "recompute"

    @property
    def fewest_sessions_that_missed(self) -> int | None:
        """Of the counts above this one that `--sessions auto` tried."""
        trials = self.cache.session_search
        missed = [t.sessions for t in trials if t.share_of_limit > 1]
        return min((count for count in missed if count > self.cache.sessions), default=None)

    @property
    def kept_to_the_limit(self) -> bool:
        """Whether every repeat met the requirement that `--sessions auto` searched by."""
        return all((run.kvcache.share_of_limit or 0) <= 1 for run in self.runs if run.kvcache)


def restores(runs: Sequence[Run]) -> list[Restores]:
    return [Restores(m.runs, m.numbers) for m in measurements(runs, where=lambda run: run.kvcache)]


def restores_by_context(among: Sequence[Restores]) -> list[list[Restores]]:
    """Group those that differ only in the length of their contexts, from the shortest up."""
    ordered = sorted(among, key=lambda each: each.cache.context_tokens)
    return list(grouped(ordered, partial(_apart_from, "context")).values())


def restores_by_sessions(among: Sequence[Restores]) -> list[list[Restores]]:
    ordered = sorted(among, key=lambda each: each.cache.sessions)
    return list(grouped(ordered, partial(_apart_from, "sessions")).values())


def break_even_tokens(by_context: Sequence[Restores]) -> list[float]:
    """Return each length at which the winner changes, between two lengths that have one."""
    known = [
        (each.cache.context_tokens, saved)
        for each in by_context
        if (saved := each.seconds_saved) and each.winner != "neither"
    ]
    return [
        shorter + (longer - shorter) * before / (before - after)
        for (shorter, before), (longer, after) in pairwise(known)
        if (before > 0) != (after > 0)
    ]
