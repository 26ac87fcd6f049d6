"""The memory paths of one workload set side by side, and what a bounce buffer costs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from iobench import units
from iobench.analysis.doubt import ABOUT_COMPLETION, ABOUT_MEMORY_PATH, doubt_of, is_cached
from iobench.analysis.figures import cpu_seconds_per_gib
from iobench.analysis.measurements import Measurement, Spread, varied_in
from iobench.results.hardware import CudaGpu
from iobench.results.model import Run
from iobench.spec.ops import GET


def cores_for_100_gbit(cpu_seconds_per_gib: float) -> float:
    return cpu_seconds_per_gib * (100e9 / 8 / units.GIB)


@dataclass(frozen=True)
class PathComparison:
    """One workload on several paths. Ratios are taken within a repeat, whose runs ran together."""

    example: Run
    paths: dict[str, Measurement]  # without cached repeats, where there are others
    doubts: dict[str, str | None]  # why each may not be the path that it is named for

    def doubt_of_figures(self, path: str) -> str | None:
        return "cached" if any(map(is_cached, self.paths[path].runs)) else self.doubts[path]

    def _by_repeat(self, path: str, figure: Callable[[Run], float | None]) -> dict[int, float]:
        runs = self.paths[path].runs
        return {run.repeat: figure(run) or 0 for run in runs if not is_cached(run)}

    def _speeds(self, path: str) -> dict[int, float]:
        return self._by_repeat(path, lambda run: run.bytes_per_second)

    def moves_bytes(self, path: str) -> bool:
        """Return False for the path that has nothing to do where there is no storage."""
        return not (self.example.has_no_storage and path == "direct")

    def share_of_best(self, path: str) -> Spread | None:
        """Return a path's throughput over that of the fastest, or None if it was cached."""
        rivals = {path, *filter(self.moves_bytes, self.paths)}
        shares = [
            speed / max(self._speeds(other).get(repeat, 0) for other in rivals)
            for repeat, speed in self._speeds(path).items()
        ]
        return Spread(shares) if shares else None

    def baseline(self, gpus: Sequence[CudaGpu]) -> str:
        """Return the path that the bounce is measured against."""
        has_direct = "direct" in self.paths and not self.doubts["direct"]
        # Mapped memory avoids the bounce only where the GPU's memory is one with the host's.
        unified = all(gpu.memory != "separate" for gpu in gpus)
        return "mapped" if unified and not has_direct and "mapped" in self.paths else "direct"

    def bounce_cost(self, baseline: str) -> tuple[Spread, Spread] | None:
        """Return the bounce's extra CPU-seconds per GiB and throughput ratio. None means cached."""
        speeds, base_speeds = self._speeds("bounce"), self._speeds(baseline)
        costs, base_costs = (self._by_repeat(p, cpu_seconds_per_gib) for p in ("bounce", baseline))
        if not (repeats := speeds.keys() & base_speeds.keys()):
            return None
        extra_cpu = Spread([costs[n] - base_costs[n] for n in repeats])
        return extra_cpu, Spread([speeds[n] / base_speeds[n] for n in repeats])


def compare_paths(runs: Sequence[Run]) -> list[PathComparison]:
    """Return a comparison for each workload that was measured on several paths."""

    def counts(run: Run) -> bool:
        return bool(run.bytes) and not doubt_of(run, about=ABOUT_COMPLETION)

    return [
        PathComparison(
            next(iter(paths.values())).runs[0],
            {path: m.without_cached() for path, m in paths.items()},
            {path: doubt_of(*m.runs, about=ABOUT_MEMORY_PATH) for path, m in paths.items()},
        )
        for paths in varied_in("memory_path", runs, where=counts)
    ]


def best_for_bounce_cost(comparisons: Sequence[PathComparison]) -> PathComparison | None:
    """Return the comparison nearest to large reads into GPU memory, which show that cost best."""
    return min(
        (c for c in comparisons if "bounce" in c.paths and c.paths.keys() & {"direct", "mapped"}),
        key=lambda c: (
            c.example.device == "cpu",
            c.example.op != GET.name,
            -c.example.request_size,
        ),
        default=None,
    )
