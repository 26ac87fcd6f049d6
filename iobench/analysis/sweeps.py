"""Series of plain GETs or PUTs that differ only in object size, request size or load."""

from collections.abc import Callable, Iterable, Sequence

from iobench.analysis.measurements import Measurement, fastest, grouped_by_run, measurements
from iobench.results.model import Run

Series = list[Measurement]  # in ascending order of what varies
FEWEST_POINTS = 3  # two points need no chart


def _alike(runs: Sequence[Run], fixed: Callable[[Run], object]) -> list[list[Measurement]]:
    """Group the plain measurements that agree in operation, nodes, path, engine and `fixed`."""
    return grouped_by_run(
        (m for m in measurements(runs) if m.example.is_plain and m.bytes_per_second),
        lambda run: (run.op, run.nodes, run.device, run.memory_path, run.engine, fixed(run)),
    )


def _series(groups: Iterable[list[Measurement]], along: Callable[[Run], float]) -> list[Series]:
    """Keep each group's fastest measurement at each value of `along`, if it has enough values."""
    found = []
    for group in groups:
        steps = [
            step for step in map(fastest, grouped_by_run(group, along)) if along(step.example) > 0
        ]
        if len(steps) >= FEWEST_POINTS:
            found.append(sorted(steps, key=lambda step: along(step.example)))
    return found


def by_object_size(runs: Sequence[Run]) -> list[Series]:
    def tuning(run: Run) -> object:
        asked = run.requested
        return asked.concurrency, asked.threads, asked.request_size, asked.rate

    found = []
    for group in _alike(runs, lambda run: None):
        for whole in _series([group], lambda run: run.size or 0):
            parts = _series(grouped_by_run(group, tuning), lambda run: run.size or 0)
            # A suite may tune each size differently, and then its series is the best at each.
            found += parts if any(len(part) == len(whole) for part in parts) else [whole]
    return found


def by_request_size(runs: Sequence[Run]) -> list[Series]:
    def fixed(run: Run) -> object:
        return run.object_size, run.requested.concurrency, run.requested.threads, run.rate

    return _series(_alike(runs, fixed), lambda run: run.request_size)


def by_load(runs: Sequence[Run]) -> list[Series]:
    def fixed(run: Run) -> object:
        paced = run.rate and (bool(run.rate.bytes_per_second), run.concurrency)
        return run.object_size, run.request_size, run.requested.threads, paced

    def load(run: Run) -> float:
        rate = run.rate and (run.rate.bytes_per_second or run.rate.requests_per_second)
        return rate or run.concurrency

    return _series(_alike(runs, fixed), load)


def charted_searches(runs: Sequence[Run]) -> list[Run]:
    """Return a run of each setting for which `--concurrency auto` tried enough values to chart."""
    examples = (measured.example for measured in measurements(runs))
    return [run for run in examples if len(run.concurrency_search) >= FEWEST_POINTS]
