"""How long a copy took to make, and when it has paid for itself."""

import math
from collections.abc import Iterator, Sequence

from iobench import units
from iobench.analysis.doubt import is_cached
from iobench.analysis.staging import (
    UNLIKE,
    fits_in_a_month,
    is_complete,
    overwrite_caveat,
    tiers_are_close,
)
from iobench.reporting.document import Table
from iobench.reporting.phrases import gib, gib_and_gb
from iobench.reporting.sections.model import AnalysisSection
from iobench.results.model import Run
from iobench.results.staging import Payoff, Staging

_DOUBTS = {
    "cached": "A cache served one of the reads",
    "blank": "The data is zeros, which storage can return without reading",
    "partly read": "One of the reads missed some of the data",
    UNLIKE: "The two reads were not alike",
}
_CAVEATS = {
    "client-bound": "The client limited the read of the {}, which may be faster than this.",
    "retries": "The epoch of the {} includes waits for requests that were tried again.",
}


def _time(seconds: float) -> str:
    return units.long_time(seconds) if seconds >= 120 else units.seconds(seconds)


def _money(amount: float, currency: str) -> str:
    if 0 < amount < 0.01:
        return f"less than {units.money(0.01, currency)}"
    return units.money(amount, currency)


def _epochs(count: float) -> str:
    return units.counted(max(1, math.ceil(count)), "epoch")


def _fill_conclusion(run: Run, staging: Staging) -> Iterator[str]:
    if run.requests:
        yield (
            f"Copying {units.counted(run.objects, 'object')} ({units.size(run.bytes)}) took "
            f"{_time(run.seconds)}, at {gib_and_gb(run.bytes_per_second)}. With listing and "
            f"checking, the fill took {_time(staging.fill_seconds)}."
        )
    else:
        yield "Nothing was copied."
    if is_cached(run):
        yield "Memory took it in, so this is not the rate of a drive."
    if caveat := overwrite_caveat(staging):
        yield caveat
    if staging.conflicts:
        yield f"{units.counted(staging.conflicts, 'conflict')} left the copy incomplete."
    if staging.unreadable:
        yield (
            f"{units.counted(staging.unreadable, 'object')} could not be read from the source: "
            "another run copies what is missing."
        )
    if staging.conflicts or staging.unreadable:
        return
    if not is_complete(staging):
        yield "The copy is incomplete: another run copies what is missing."
    elif not run.requests:
        yield "The destination has it all."


def _fill(run: Run, staging: Staging) -> AnalysisSection:
    rows = [
        ["in the source", f"{staging.objects:,}", units.size(staging.total_bytes)],
        ["copied", f"{staging.copied_objects:,}", units.size(staging.copied_bytes)],
        ["there already", f"{staging.present_objects:,}", units.size(staging.present_bytes)],
        *([["in conflict", f"{staging.conflicts:,}", "-"]] if staging.conflicts else []),
        *([["unreadable", f"{staging.unreadable:,}", "-"]] if staging.unreadable else []),
        *([["passed over", f"{staging.skipped:,}", "-"]] if staging.skipped else []),
    ]
    return AnalysisSection(
        f"From {staging.source} to {staging.destination}",
        Table(["", "objects", "size"], rows),
        " ".join(_fill_conclusion(run, staging)),
        f"The nodes have {staging.copies:,} folders of their own, and each gets a whole copy."
        if staging.copies > 1
        else "",
    )


def _time_saved(staging: Staging, payoff: Payoff) -> Iterator[str]:
    if (saved := payoff.saved_seconds_per_epoch) is None:
        # A result from before `doubt` was kept could only have had a cache.
        cause = _DOUBTS.get(payoff.doubt or "cached", "One of the reads is in doubt")
        yield f"{cause}, so they cannot show whether the copy pays off."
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
    if tiers_are_close(payoff):
        yield "The tiers are so close that another run may say otherwise."


def _caveats(reads: Sequence[Run], staging: Staging, payoff: Payoff) -> Iterator[str]:
    for name in payoff.unlike_settings:
        values = " and ".join(str(getattr(run, name, "unknown")) for run in reads)
        yield f"The tiers could not be read with the same {name.replace('_', ' ')} ({values})."
    if payoff.saved_seconds_per_epoch is None:
        return
    for run in reads:
        yield from (
            words.format(run.requested.tier) for code, words in _CAVEATS.items() if run.warns(code)
        )
    if staging.linked_bytes:
        yield (
            f"In the source, {units.size(staging.linked_bytes)} of an epoch are hard links to "
            "files that it has read already, which a cache may serve. Each copy stands alone."
        )


def _money_saved(payoff: Payoff) -> Iterator[str]:
    saved, cost = payoff.saved_seconds_per_epoch or 0, payoff.destination_cost_per_month
    if cost is not None:
        yield f"Keeping it costs {_money(cost, payoff.currency)} a month."
    if (source := payoff.source_cost_per_month) is not None:
        yield f"That is on top of the source, which costs {_money(source, payoff.currency)}."
    if saved <= 0 or (cost is None and payoff.gpu_price is None):
        return
    worth = payoff.saved_cost_per_epoch
    yield (
        f"On {units.counted(payoff.gpus, 'GPU')}, an epoch saves up to "
        f"{_time(saved * payoff.gpus)} of GPU time"
        f"{'' if worth is None else f', worth {_money(worth, payoff.currency)}'}."
    )
    if (epochs := payoff.break_even_epochs_per_month) is None:
        return
    if not fits_in_a_month(epochs, payoff):
        yield "No month has room for enough epochs to cover the storage."
    else:
        yield f"That covers the storage from {_epochs(epochs)} a month."


def _tiers(reads: Sequence[tuple[int, Run]], staging: Staging, payoff: Payoff) -> AnalysisSection:
    costs = payoff.source_cost_per_month, payoff.destination_cost_per_month
    priced = costs != (None, None)
    rows = [
        [
            f"{number}{' (cached)' if is_cached(run) else ''}",
            run.requested.tier or "",
            _time(run.seconds),
            gib(run.bytes_per_second),
            *["-" if cost is None else _money(cost, payoff.currency)] * priced,
        ]
        for (number, run), cost in zip(reads, costs, strict=False)
    ]
    caveats = _caveats([run for _, run in reads], staging, payoff)
    footnote = (
        "An epoch is one read of all the data, and nothing else: where compute hides the reads, "
        "less is saved. Both tiers were read right after the fill, so a cache on the storage side "
        "may have helped either."
    )
    if priced:
        footnote += " A TB is 10^12 bytes. Fees for requests and traffic are not counted."
    return AnalysisSection(
        "The tiers compared",
        Table(["#", "tier", "epoch", "GiB/s", *["per month"] * priced], rows),
        " ".join([*_time_saved(staging, payoff), *caveats, *_money_saved(payoff)]),
        footnote,
    )


def sections(runs: Sequence[Run]) -> list[AnalysisSection]:
    found, numbered = [], list(enumerate(runs, start=1))
    for number, run in numbered:
        if run.staging and run.staging.payoff:  # it follows the read of the source
            found.append(_tiers(numbered[number - 2 : number], run.staging, run.staging.payoff))
        elif run.staging:
            found.append(_fill(run, run.staging))
    return found
