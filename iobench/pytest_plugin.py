"""The `storage_benchmark` fixture.

pytest loads this in every project where iobench is installed, so it has no hooks, and imports
neither the engine nor pytest-benchmark.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from iobench.results.model import Result


@pytest.fixture
def storage_benchmark(benchmark: Any, request: pytest.FixtureRequest) -> Callable[..., Result]:
    """Give pytest-benchmark the times that iobench measured, one round for each repeat.

    storage_benchmark(iobench.get, "/mnt/data", size="4MiB", duration="10s")
    """
    from iobench.analysis.rounds import Rounds, rounds_of
    from iobench.errors import IobenchError

    marker = request.node.get_closest_marker("benchmark")
    settings = marker.kwargs if marker else {}
    repeat = settings.get("min_rounds", request.config.getoption("benchmark_min_rounds"))

    def run(measure: Callable[..., Result], /, *targets: Any, **options: Any) -> Result:
        options.setdefault("repeat", repeat if benchmark.enabled else 1)

        def once() -> tuple[Result, Rounds]:
            result = measure(*targets, **options)
            return result, rounds_of(result, timed=benchmark.enabled)

        try:
            measured: tuple[Result, Rounds] = benchmark.pedantic(once)
        except IobenchError as error:
            __tracebackhide__ = True
            raise error.with_traceback(None) from None  # its cause and remedy say it all
        result, rounds = measured
        benchmark.extra_info.update(rounds.extra_info)
        if benchmark.enabled:
            # pytest-benchmark timed the whole call, with the dataset's writing and removal.
            benchmark.stats.stats.data[:] = rounds.seconds
        return result

    return run
