"""When a staged copy has paid for itself."""

from dataclasses import dataclass, replace

from iobench.analysis.doubt import ABOUT_EPOCH, doubt_of
from iobench.analysis.training import HOURS_PER_MONTH
from iobench.results.model import Run
from iobench.results.staging import Payoff, Staging

TERABYTE = 10**12
_NOISE = 0.1  # of an epoch: a smaller difference between two single reads may be chance
_SETTINGS = ("request_size", "concurrency", "threads", "order", "memory_path", "engine", "nodes")
UNLIKE = "unlike settings"


@dataclass(frozen=True, kw_only=True)
class Prices:
    currency: str
    source: float | None  # per TB-month
    destination: float | None
    gpu: float | None  # per hour


def payoff(
    staging: Staging,
    epoch_seconds: tuple[float, float],
    gpus: int,
    prices: Prices,
    doubt: str | None = None,
) -> Payoff:
    """Return what a copy saves, given an epoch's time from the source and from the destination."""
    terabytes, fill = staging.total_bytes / TERABYTE, staging.whole_fill_seconds
    source_terabytes = (staging.total_bytes - staging.linked_bytes) / TERABYTE
    saved = None if doubt else epoch_seconds[0] - epoch_seconds[1]
    gain = max(saved or 0, 0)
    monthly_cost = (
        None if prices.destination is None else prices.destination * terabytes * staging.copies
    )
    worth = None if prices.gpu is None or doubt else gain / 3600 * gpus * prices.gpu
    return Payoff(
        source_epoch_seconds=epoch_seconds[0],
        destination_epoch_seconds=epoch_seconds[1],
        gpus=gpus,
        currency=prices.currency,
        gpu_price=prices.gpu,
        source_cost_per_month=None if prices.source is None else prices.source * source_terabytes,
        destination_cost_per_month=monthly_cost,
        doubt=doubt,
        saved_seconds_per_epoch=saved,
        break_even_epochs=fill / gain if fill and gain else None,
        saved_cost_per_epoch=worth,
        break_even_epochs_per_month=monthly_cost / worth
        if monthly_cost is not None and worth
        else None,
    )


def compare_tiers(
    staging: Staging, source: Run, destination: Run, gpus: int, prices: Prices
) -> Payoff:
    """Return the payoff that two reads show, with no verdict unless both are sound and alike."""
    unlike = [name for name in _SETTINGS if getattr(source, name) != getattr(destination, name)]
    doubt = doubt_of(source, destination, about=ABOUT_EPOCH) or (UNLIKE if unlike else None)
    found = payoff(staging, (source.seconds, destination.seconds), gpus, prices, doubt)
    return replace(found, unlike_settings=unlike)


def is_complete(staging: Staging) -> bool:
    return staging.present_objects + staging.copied_objects >= staging.objects * staging.copies


def tiers_are_close(payoff: Payoff) -> bool:
    saved = payoff.saved_seconds_per_epoch
    return saved is not None and abs(saved) < _NOISE * payoff.source_epoch_seconds


def fits_in_a_month(epochs: float, payoff: Payoff) -> bool:
    return epochs * payoff.destination_epoch_seconds <= HOURS_PER_MONTH * 3600


def overwrite_caveat(staging: Staging) -> str | None:
    """Return what cannot be promised of a destination that lacks conditional writes."""
    if not (kinds := staging.unconditional_writes):
        return None
    words = {"whole": "single PUTs", "multipart": "multipart uploads"}
    return (
        "The destination does not honour If-None-Match for "
        f"{' or '.join(words.get(kind, kind) for kind in kinds)}, so iobench looks at each name "
        "before it writes, and the copy's time includes that. It cannot promise to spare an object "
        "that another client writes between the look and the end of the write."
    )
