"""`--sessions auto`: finds the most sessions whose restores keep to the required latency.

It is the search of `--gpus auto`. Once the storage is saturated, latency grows in proportion to the
sessions, just as utilisation falls in proportion to the GPUs.
"""

from collections.abc import Callable, Sequence

from iobench.analysis import gpu_search
from iobench.results.inference import SessionProbe
from iobench.results.model import Run
from iobench.results.workloads import GpuProbe
from iobench.spec.requirements import Requirement

_AT_THE_LIMIT = 0.9  # the utilisation that stands for restores which take all the time allowed


def longest_limit_seconds(requirements: Sequence[Requirement]) -> float:
    return max(each.limit for each in requirements if each.of_restores) / 1e9


def probe_of(run: Run, requirements: Sequence[Requirement]) -> SessionProbe:
    """Return how near a run came to the tightest of the limits on restores."""
    assert run.kvcache
    latency = run.kvcache.restore_ns
    shares = (
        getattr(latency, each.metric) / each.limit for each in requirements if each.of_restores
    )
    return SessionProbe(sessions=run.kvcache.sessions, share_of_limit=max(shares))


def _as_gpus(probe: SessionProbe) -> GpuProbe:
    utilization = min(1.0, _AT_THE_LIMIT / probe.share_of_limit)
    return GpuProbe(gpus=probe.sessions, utilization=utilization, delivered_bytes_per_second=0)


def search(
    trial: Callable[[int], SessionProbe],
    full_run: Callable[[int, Sequence[SessionProbe], bool], SessionProbe],
) -> int:
    """Return the count that ran last. The functions are as for `gpu_search.search`."""
    probes: list[SessionProbe] = []

    def noted(probe: SessionProbe) -> GpuProbe:
        probes.append(probe)
        return _as_gpus(probe)

    return gpu_search.search(
        _AT_THE_LIMIT,
        lambda count: noted(trial(count)),
        lambda count, _, may_retry: noted(full_run(count, list(probes), may_retry)),
    )
