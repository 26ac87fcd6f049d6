"""The measurements that sum up a result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from iobench import units
from iobench.analysis import labels, training
from iobench.analysis.doubt import ABOUT_COMPLETION, doubt_of
from iobench.analysis.measurements import (
    Measurement,
    by_op,
    fastest,
    grouped_by_run,
    measurements,
    trusted,
)
from iobench.results.model import Bottleneck, Run
from iobench.spec.ops import RESTORE, SAVE

_MIX_TOLERANCE = 0.03


def has_small_requests(run: Run) -> bool:
    """Return whether a run is better judged by its requests than by its bytes per second."""
    return run.request_size < units.MIB


def in_smallest_requests(among: Sequence[Measurement]) -> Measurement:
    """Return the fastest of the measurements that have the smallest requests."""
    return min(among, key=lambda m: (m.example.request_size, -m.requests_per_second))


def mostly_overwrites(run: Run) -> bool:
    return (run.overwritten_bytes or 0) > run.bytes / 2


def _is_headline(run: Run) -> bool:
    finished = not doubt_of(run, about=ABOUT_COMPLETION)
    return run.asked_for and run.is_plain and finished and bool(run.requests)


def headlines(runs: Sequence[Run]) -> dict[str, Measurement]:
    """Return the measurements of every plain GET and PUT that finished, by title."""
    varying = labels.varying_settings(list(filter(_is_headline, runs)))

    def title(run: Run) -> str:
        return run.title + labels.in_brackets(run, varying)

    found = measurements(runs, title, where=_is_headline, split_by_doubt=False)
    return {title(measured.example): measured for measured in found}


def transfers(runs: Sequence[Run]) -> list[Measurement]:
    """Return each operation's best throughput, then its best rate in the smallest requests."""
    large, small = [], []
    for group in by_op(m for m in measurements(runs) if _is_headline(m.example)):
        # A trusted run of any size is a better headline than a cached one of the right size.
        group = trusted(group) or group
        if among := [m for m in group if not has_small_requests(m.example)]:
            large.append(fastest(among))
        if among := [m for m in group if has_small_requests(m.example)]:
            small.append(in_smallest_requests(among))
    return large + small


def concurrency_searches(runs: Sequence[Run]) -> Iterator[Measurement]:
    """Yield each operation's fastest trusted measurement with `--concurrency auto`."""
    searched = (m for m in trusted(measurements(runs)) if m.example.concurrency_search)
    return map(fastest, by_op(searched))


def bottlenecks(runs: Sequence[Run]) -> dict[int, Bottleneck]:
    """Return, by run number, the limit of each operation's fastest measurement that finished.

    In training it is that of the fewest GPUs that starved, or else of the most that were fed.
    """
    others = [m for m in measurements(runs) if not m.example.training and m.example.status == "ok"]
    plain = [m for m in others if m.example.is_plain]
    leading: list[Measurement | None] = [*map(fastest, by_op(plain or others))]
    for group in training.training_groups(runs).values():
        usable = trusted(group) or group
        leading.append(training.fewest_starved(usable) or training.most_fed(usable))
    by_number = {
        measured.example_number: found
        for measured in filter(None, leading)
        if (found := measured.example.bottleneck) and measured.example.status == "ok"
    }
    return dict(sorted(by_number.items()))


def checkpoints(group: Sequence[Measurement], *, saves: bool) -> list[Measurement]:
    """Return the trusted saves or restores, the fastest first."""
    wanted = (SAVE if saves else RESTORE).name
    found = [m for m in trusted(group) if m.example.op == wanted]
    return sorted(found, key=lambda m: (-m.bytes_per_second, -m.requests_per_second))


def shards_overwritten(save: Run) -> bool:
    """Return whether less than the whole checkpoint was stored."""
    return save.checkpoint is not None and save.working_set < save.checkpoint.total_bytes


def mixes(group: Sequence[Measurement]) -> list[list[Measurement]]:
    """Return the trusted measurements that ran at once as a mix, the fastest first."""
    found = [m for m in trusted(group) if m.example.requests]
    pairs = grouped_by_run(found, lambda run: repr(replace(run.requested, fsync=None)))
    whole = [pair for pair in pairs if len(pair) == len(pair[0].example.mix)]
    return sorted(whole, key=lambda pair: -sum(m.bytes_per_second for m in pair))


def unexpected_read_share(pair: Sequence[Measurement]) -> float | None:
    """Return the share of a mix's first operation, if it is not the share that was asked for."""
    share = pair[0].requests_per_second / sum(m.requests_per_second for m in pair)
    return share if abs(share - pair[0].example.mix_share) > _MIX_TOLERANCE else None
