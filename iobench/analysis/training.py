"""What follows from the steps of a training run: utilisation, demand and the cost of idling."""

import statistics
from dataclasses import replace

from iobench.catalogue.gpus import GpuModel
from iobench.results.model import Run

HOURS_PER_MONTH = 730
_CLOSE_ENOUGH = 0.03


def lowest_utilization(run: Run) -> float:
    """The slowest node's, whose pace a job over all of them would keep."""
    return min(share.gpu_utilization or 0 for share in run.per_node)


def are_close(fed: int, starved: int) -> bool:
    """Whether these counts of GPUs leave nothing worth trying between them."""
    return starved - fed <= max(1, _CLOSE_ENOUGH * fed)


def percent(share: float) -> str:
    """Rounded down, so that nothing short of a threshold reads as having met it."""
    return f"{int(share * 1000 + 1e-6) / 10:.1f}%"


def keeps_gpus_busy(run: Run) -> bool:
    return run.training is not None and lowest_utilization(run) >= run.training.threshold


def with_figures(run: Run, gpu: GpuModel | None) -> Run:
    """Of all the nodes together."""
    assert run.training and run.gpus
    training, gpus = run.training, run.gpus * run.nodes
    demand = gpus * training.batch / training.step_seconds
    training = replace(training, needed_bytes_per_second=demand * training.sample_bytes)
    known = [share.gpu_utilization for share in run.per_node if share.gpu_utilization is not None]
    if len(known) < run.nodes:
        return replace(run, training=training)
    utilization = statistics.fmean(known)
    delivered = utilization * training.needed_bytes_per_second
    training = replace(training, delivered_bytes_per_second=delivered)
    if gpu and gpu.unified:
        # A byte is written to memory as it arrives, and each copy reads and writes it again.
        traffic = delivered / gpus * (1 + 2 * run.copies_per_byte)
        training = replace(training, memory_bandwidth_share=traffic / gpu.memory_bytes_per_second)
    if training.gpu_price is not None:
        cost = training.gpu_price * gpus * (1 - utilization) * HOURS_PER_MONTH
        training = replace(training, idle_cost_per_month=cost)
    return replace(
        run, training=training, gpu_utilization=utilization, samples_per_second=utilization * demand
    )
