"""`--gpus auto`: finds the most GPUs on each node that stay above the workload's threshold."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from iobench.analysis.training import are_close, lowest_utilization
from iobench.node.config import RunConfig
from iobench.results.model import Run
from iobench.results.workloads import GpuProbe
from iobench.spec.options import MAX_GPUS

_PROBE_SECONDS, _PROBE_STEPS = 1.0, 6  # whichever is longer
_GROWTH = 4
_MOST_TRIALS = 3


def next_count(probes: Sequence[GpuProbe], threshold: float) -> int | None:
    """Return the count to try next, or None once the fed and the starved counts are close."""
    fed = most_fed(probes, threshold)
    starved = [probe for probe in probes if probe.utilization < threshold]
    if not starved:
        return min(max(1, fed * _GROWTH), MAX_GPUS) if fed < MAX_GPUS else None
    fewest = min(starved, key=lambda probe: probe.gpus)
    if are_close(fed, fewest.gpus):
        return None
    gap = fewest.gpus - fed
    # Starving GPUs show the supply. The margin keeps a poor guess from creeping.
    guess, margin = int(fewest.gpus * fewest.utilization / threshold), max(1, gap // 4)
    return min(max(guess, fed + margin), fewest.gpus - margin)


def most_fed(probes: Sequence[GpuProbe], threshold: float) -> int:
    """Return the largest count that was fed, below every count that starved."""
    starved = min((p.gpus for p in probes if p.utilization < threshold), default=MAX_GPUS + 1)
    return max((probe.gpus for probe in probes if probe.gpus < starved), default=0)


def _probe(run: Run) -> GpuProbe:
    assert run.gpus and run.training
    return GpuProbe(
        gpus=run.gpus,
        utilization=lowest_utilization(run),
        delivered_bytes_per_second=run.training.delivered_bytes_per_second or 0,
    )


def measure_most(config: RunConfig, measure: Callable[[RunConfig], Run]) -> RunConfig:
    """Search with brief trials, then measure in full. Return the configuration to repeat."""
    assert config.job and config.duration
    threshold = config.job.threshold
    probes: list[GpuProbe] = []
    step_seconds = config.job.step_time(config.point.batch).seconds
    seconds = min(config.duration, max(_PROBE_SECONDS, _PROBE_STEPS * step_seconds))
    while count := next_count(probes, threshold):
        probes.append(_probe(measure(replace(config, gpus=count).lasting(seconds, "search"))))
    count, trials = max(1, most_fed(probes, threshold)), 0
    while True:
        config = replace(config, gpus=count, gpu_search=tuple(probes))
        trials += 1
        run = measure(replace(config, on_trial=count > 1 and trials < _MOST_TRIALS))
        if run.asked_for:
            return config
        # What held for a moment did not last.
        probes.append(_probe(run))
        # Aim at the threshold, but give the last trial the margin of being fully busy.
        aim = threshold if trials + 1 < _MOST_TRIALS else 1
        count = max(1, min(count - 1, int(count * probes[-1].utilization / aim)))
