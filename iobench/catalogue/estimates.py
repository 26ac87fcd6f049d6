"""The time of a training step on a GPU for which none is published.

A step bound by compute scales with the ratio of FLOPS, and one bound by memory with the ratio of
bandwidth. Kernel launches and the host's work scale with neither, so a real step changes by less:
from A100 to H100 the ratios are 3.17 and 2.15, yet published steps gain only 1.57 to 1.97. The
range therefore also takes in the square root of each ratio, which is halfway to no change at all
and is the same rule in both directions. Those published pairs are its only evidence.
"""

import math
from dataclasses import dataclass

from iobench.catalogue.gpus import GpuModel, find_gpu
from iobench.catalogue.workloads import TrainingWorkload


@dataclass(frozen=True)
class StepTime:
    seconds: float  # The geometric middle of the range.
    low: float
    high: float
    estimated: bool

    @classmethod
    def known(cls, seconds: float) -> "StepTime":
        return cls(seconds, seconds, seconds, estimated=False)

    def times(self, factor: float) -> "StepTime":
        """Return the time for a batch that many times as large, if time grows in proportion."""
        if factor == 1:
            return self
        return StepTime(self.seconds * factor, self.low * factor, self.high * factor, True)


def step_time(workload: TrainingWorkload, gpu: GpuModel) -> StepTime:
    """Return the published time, or else an estimate from the most similar GPU that has one."""
    nearest = min(map(find_gpu, workload.step_seconds), key=lambda other: _distance(other, gpu))
    return scaled(workload.step_seconds[nearest.name], nearest, gpu)


def scaled(seconds: float, measured_on: GpuModel, gpu: GpuModel) -> StepTime:
    """Estimate what a step that takes `seconds` on one GPU takes on another."""
    if gpu == measured_on:
        return StepTime.known(seconds)
    ratios = _time_ratios(measured_on, gpu)
    times = [seconds * factor for ratio in ratios for factor in (ratio, math.sqrt(ratio))]
    low, high = min(times), max(times)
    return StepTime(math.sqrt(low * high), low, high, estimated=True)


def _time_ratios(measured_on: GpuModel, gpu: GpuModel) -> tuple[float, float]:
    return (
        measured_on.fp16_flops / gpu.fp16_flops,
        measured_on.memory_bytes_per_second / gpu.memory_bytes_per_second,
    )


def _distance(one: GpuModel, other: GpuModel) -> float:
    return sum(abs(math.log(ratio)) for ratio in _time_ratios(one, other))
