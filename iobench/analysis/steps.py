"""What the steps of a training run show, given that the first few are fed by one burst of reads."""

from iobench.results.model import Run
from iobench.results.workloads import Training

_USUAL_PREFETCH = 2


def fewest_steps(prefetch: int) -> int:
    """Return the steps that show a steady state: over twice those that the first burst feeds."""
    return 2 * (prefetch + 1) + 2


def _busy_share(training: Training) -> float:
    return training.compute_seconds / (training.compute_seconds + training.stall_seconds)


def utilization(training: Training, gpus: int, read_seconds: float) -> float | None:
    """Return one node's GPU utilisation, which is never above what its reads could sustain.

    The step clock alone would flatter: however slow the storage is, the first steps never wait.
    """
    if not training.compute_seconds:
        return None
    steps_supplied = training.samples_read / (gpus * training.batch)
    return min(_busy_share(training), steps_supplied * training.step_seconds / read_seconds)


def are_too_few(run: Run) -> bool:
    """Return whether this is a training run that ended before it reached a steady state."""
    if not (training := run.training):
        return False
    # GPUs that have had to wait have used up what was read ahead, however much that was.
    waited = training.compute_seconds and _busy_share(training) < training.threshold
    ahead = min(training.steps_ahead, _USUAL_PREFETCH) if waited else training.steps_ahead
    if training.steps < fewest_steps(ahead) * len(run.per_node):
        return True
    # The reads' time includes a wait for the first and for the last. If those waits are long, they
    # can pull GPUs that never stalled below the threshold.
    waits_seconds = 2 * (run.latency_ns.p50 or 0) / 1e9
    disagree = _busy_share(training) >= training.threshold > (run.gpu_utilization or 0)
    return disagree and waits_seconds > (training.steps_ahead + 1) * training.step_seconds
