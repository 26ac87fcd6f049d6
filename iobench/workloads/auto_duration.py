"""`--duration auto`: measures for longer and longer, until one run is steady from end to end."""

from collections.abc import Callable
from dataclasses import replace

from iobench import units
from iobench.node.config import RunConfig
from iobench.results.model import AutoDuration, Run

LENGTHS_SECONDS = (10.0, 20.0, 40.0, 80.0, 150.0)  # five minutes in all
FIRST = AutoDuration(seconds=LENGTHS_SECONDS[0], earlier_seconds=0.0)


def seconds_of(duration: float | str | None) -> float | None:
    """Return the length of a run, or with auto that of the first attempt."""
    return LENGTHS_SECONDS[0] if isinstance(duration, str) else duration


def until_steady(
    measure: Callable[[RunConfig], Run], note: Callable[[str], None], config: RunConfig
) -> Run:
    """Make a run. The attempts that are not steady count as its warm-up, and are not kept."""
    if not config.auto_duration:
        return measure(config)
    for attempt, seconds in enumerate(LENGTHS_SECONDS, start=1):
        length = AutoDuration(seconds=seconds, earlier_seconds=sum(LENGTHS_SECONDS[: attempt - 1]))
        may_lengthen = attempt < len(LENGTHS_SECONDS)
        run = measure(
            replace(config, duration=seconds, auto_duration=length, may_lengthen=may_lengthen)
        )
        if run.phase != "warm-up":
            break
        note(
            f"Throughput was not steady over {units.long_time(seconds)}, so it is measured again "
            f"for {units.long_time(LENGTHS_SECONDS[attempt])}."
        )
    return run
