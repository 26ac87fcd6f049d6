"""What the runs of coldstart and kvcache add to the result format."""

from dataclasses import dataclass, field

from iobench.results import merge_rules as merge
from iobench.results.latency import Latency


@dataclass(frozen=True, kw_only=True)
class ColdStart:
    """The run's `seconds` is the time until the last node was ready, and `per_node` has each."""

    model: str | None
    model_bytes: int
    shards: int
    tensor_parallel: int
    just_written: bool  # by this command, so that a cache may have kept it
    gpu_price: float | None = None
    currency: str = ""
    cost_per_start: float | None = None  # of one node's GPUs until it was ready, as a mean


@dataclass(frozen=True, kw_only=True)
class SessionProbe:
    """One step of `--sessions auto`."""

    sessions: int
    share_of_limit: float  # that the restores took. Above 1, the requirement was missed


@dataclass(frozen=True, kw_only=True)
class KvCache:
    """Counts and rates are totals over the nodes. Each latency is that of a whole context."""

    model: merge.Same[str | None]
    bytes_per_token: merge.Same[int]
    context_tokens: merge.Same[int]  # that are in whole chunks
    chunk_tokens: merge.Same[int]
    sessions: merge.Same[int]  # on each node
    stored_contexts: merge.Sum[int]  # from which the hits drew
    contexts: merge.Sum[int]
    hits: merge.Sum[int]
    misses: merge.Sum[int]
    restore_ns: merge.Histogram[Latency]  # with the lookups
    lookup_ns: merge.Histogram[Latency]
    store_ns: merge.Histogram[Latency]
    lookups: merge.Sum[int]  # which the run's requests leave out
    chunk_lookup_ns: merge.Histogram[Latency]  # of each of those
    tokens_per_second: merge.Later[float] = 0.0  # that were restored
    stored_tokens_per_second: merge.Later[float] = 0.0
    prefill_rate: merge.Same[float | None] = None  # as the user gave it, in tokens per second
    share_of_limit: merge.Later[float | None] = None  # as in a SessionProbe, after a search
    session_search: merge.Same[list[SessionProbe]] = field(default_factory=list)

    @property
    def chunks(self) -> int:
        return self.context_tokens // self.chunk_tokens
