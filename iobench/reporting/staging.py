"""How long a copy took to make, and when it has paid for itself."""

import math
from collections.abc import Iterator, Sequence

from iobench import units
from iobench.analysis.training import HOURS_PER_MONTH
from iobench.reporting import content
from iobench.reporting.content import Section
from iobench.results.model import Run
from iobench.results.staging import Payoff, Staging

_NOISE = 0.1  # of an epoch: a smaller difference between two single reads may be chance


def _time(seconds: float) -> str:
    return units.long_time(seconds) if seconds >= 120 else units.seconds(seconds)


def _money(amount: float, currency: str) -> str:
    if 0 < amount < 0.01:
        return f"less than {units.money(0.01, currency)}"
    return units.money(amount, currency)


def _epochs(count: float) -> str:
    return units.counted(max(1, math.ceil(count)), "epoch")


def _fill_conclusion(run: Run, staging: Staging) -> str:
    if run.requests:
        speed = run.bytes_per_second
        text = (
            f"Copying {units.counted(run.objects, 'object')} ({units.size(run.bytes)}) took "
            f"{_time(run.seconds)}, at {units.throughput(speed)} "
            f"({units.number(speed / 1e9)} GB/s). With listing and checking, the fill took "
            f"{_time(staging.fill_seconds)}."
        )
    else:
        text = "Nothing was copied."
    if run.warns("cached"):
        text += " Memory took it in, so this is not the rate of a drive."
    wanted = staging.objects * staging.copies
    if staging.conflicts:
        text += f" {units.counted(staging.conflicts, 'conflict')} left the copy incomplete."
    elif staging.present_objects + staging.copied_objects < wanted:
        text += " The copy is incomplete: another run copies what is missing."
    elif not run.requests:
        text += " The destination has it all."
    return text


def _fill(run: Run, staging: Staging) -> Section:
    rows = [
        ["in the source", f"{staging.objects:,}", units.size(staging.total_bytes)],
        ["copied", f"{staging.copied_objects:,}", units.size(staging.copied_bytes)],
        ["there already", f"{staging.present_objects:,}", units.size(staging.present_bytes)],
        *([["in conflict", f"{staging.conflicts:,}", "-"]] if staging.conflicts else []),
        *([["passed over", f"{staging.skipped:,}", "-"]] if staging.skipped else []),
    ]
    return Section(
        f"From {staging.source} to {staging.destination}",
        (["", "objects", "size"], rows),
        _fill_conclusion(run, staging),
        f"The nodes have {staging.copies:,} folders of their own, and each gets a whole copy."
        if staging.copies > 1
        else "",
    )


def _on_time(staging: Staging, payoff: Payoff) -> Iterator[str]:
    if (saved := payoff.saved_seconds_per_epoch) is None:
        yield "A cache served one of the reads, so they cannot show whether the copy pays off."
    elif saved <= 0:
        yield "The destination reads no faster than the source, so the copy never pays for itself."
    elif payoff.break_even_epochs is None:
        yield (
            f"The copy saves {_time(saved)} in each epoch. Most of it was there already, so the "
            "time that it has to repay is unknown."
        )
    else:
        yield (
            f"The copy saves {_time(saved)} in each epoch, and has paid for itself after "
            f"{_epochs(payoff.break_even_epochs)}."
        )
        if staging.present_objects:
            whole = _time(staging.whole_fill_seconds or 0)
            yield f"That takes a whole fill to be {whole}, an estimate from the part copied now."
    if saved is not None and abs(saved) < _NOISE * payoff.source_epoch_seconds:
        yield "The tiers are so close that another run may say otherwise."


def _on_money(payoff: Payoff) -> Iterator[str]:
    saved, rent = payoff.saved_seconds_per_epoch or 0, payoff.destination_cost_per_month
    if rent is not None:
        yield f"Keeping it costs {_money(rent, payoff.currency)} a month."
    if (lake := payoff.source_cost_per_month) is not None:
        yield f"That is on top of the source, which costs {_money(lake, payoff.currency)}."
    if saved <= 0 or (rent is None and payoff.gpu_price is None):
        return
    worth = payoff.saved_cost_per_epoch
    yield (
        f"On {units.counted(payoff.gpus, 'GPU')}, an epoch saves up to "
        f"{_time(saved * payoff.gpus)} of GPU time"
        f"{'' if worth is None else f', worth {_money(worth, payoff.currency)}'}."
    )
    if (epochs := payoff.break_even_epochs_per_month) is None:
        return
    if epochs * payoff.destination_epoch_seconds > HOURS_PER_MONTH * 3600:
        yield "No month has room for enough epochs to cover the storage."
    else:
        yield f"That covers the storage from {_epochs(epochs)} a month."


def _tiers(reads: Sequence[tuple[int, Run]], staging: Staging, payoff: Payoff) -> Section:
    costs = payoff.source_cost_per_month, payoff.destination_cost_per_month
    priced = costs != (None, None)
    rows = [
        [
            f"{number}{' (cached)' if run.warns('cached') else ''}",
            run.requested.tier or "",
            _time(run.seconds),
            content.gib(run.bytes_per_second),
            *["-" if cost is None else _money(cost, payoff.currency)] * priced,
        ]
        for (number, run), cost in zip(reads, costs, strict=False)
    ]
    small_print = (
        "An epoch is one read of all the data, and nothing else: where compute hides the reads, "
        "less is saved. Both tiers were read right after the fill, so a cache on the storage side "
        "may have helped either."
    )
    if priced:
        small_print += " A TB is 10^12 bytes. Fees for requests and traffic are not counted."
    return Section(
        "The tiers compared",
        (["#", "tier", "epoch", "GiB/s", *["per month"] * priced], rows),
        " ".join([*_on_time(staging, payoff), *_on_money(payoff)]),
        small_print,
    )


def sections(runs: Sequence[Run]) -> list[Section]:
    found, numbered = [], list(enumerate(runs, start=1))
    for number, run in numbered:
        if run.staging and run.staging.payoff:  # it follows the read of the source
            found.append(_tiers(numbered[number - 2 : number], run.staging, run.staging.payoff))
        elif run.staging:
            found.append(_fill(run, run.staging))
    return found
