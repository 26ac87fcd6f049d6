"""What a reader must know before trusting a figure, and in which direction it may be wrong."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from iobench.analysis.best import mostly_overwrites, shards_overwritten
from iobench.analysis.measurements import Measurement
from iobench.results.model import Run

Effect = Literal["overstates", "uncertain", "understates"]


class Caveat(NamedTuple):
    effect: Effect
    text: str


# By the code of a warning, or by a name of `_codes`. The gravest come first.
CAVEATS = {
    "no storage": Caveat("overstates", "no storage took part, so this is the client alone"),
    "cached": Caveat("overstates", "memory served the data, and not the storage"),
    "blank": Caveat("overstates", "the data is zeros, which storage can return without reading"),
    "client's cache": Caveat("overstates", "the client's own cache may have answered"),
    "not flushed": Caveat("overstates", "writes were not flushed, so they may not be durable"),
    "backlog": Caveat("overstates", "requests fell due and were never sent"),
    "too-few-steps": Caveat("overstates", "training ended before it reached a steady state"),
    "reread": Caveat("overstates", "a cache on the storage side may have served reads"),
    "just-written": Caveat("overstates", "the storage may have cached the model as it was written"),
    "small-dataset": Caveat("overstates", "caches could serve more of the data than in a real job"),
    "short-run": Caveat("overstates", "runs were too brief to show what is sustained"),
    "reducible": Caveat("overstates", "the data could be compressed or deduplicated"),
    "partly stored": Caveat("overstates", "only part of the checkpoint was stored at a time"),
    "errors": Caveat("uncertain", "requests failed, and the figures are those of the others"),
    "unverified-direct": Caveat("uncertain", "the direct path to the GPU is not proved"),
    "few-contexts": Caveat("uncertain", "too few contexts were restored for a sure p99"),
    "unsteady": Caveat("uncertain", "throughput drifted or swung"),
    "straggler": Caveat("uncertain", "one node, target or endpoint lagged the others"),
    "retries": Caveat("uncertain", "requests had to be repeated"),
    "overwrites": Caveat("uncertain", "most writes replaced data that was already there"),
    "no-knee": Caveat("uncertain", "no load was found at which throughput stops growing"),
    "other-interface": Caveat("uncertain", "traffic may have gone by another network interface"),
    "client-bound": Caveat("understates", "the clients were at their limit"),
    "client-stall": Caveat("understates", "a client did not run for a while"),
    "underfilled": Caveat("understates", "fewer requests were in flight than asked for"),
    "shared-host": Caveat("understates", "client nodes shared a machine"),
    "slow-tail": Caveat("understates", "the last few requests lowered the mean"),
    "fallback-engine": Caveat("understates", "io_uring was refused"),
    "unpinned": Caveat("understates", "buffers could not be pinned"),
    "few-keys": Caveat("understates", "keys were overwritten faster than some stores allow"),
    "old-versions": Caveat("understates", "old versions were being removed meanwhile"),
}


def _codes(run: Run) -> Iterator[str]:
    facts = {
        "no storage": run.has_no_storage,
        "client's cache": run.evidence.client_cache in ("answered", "possible"),
        "not flushed": run.fsync is False and not run.has_no_storage,
        "backlog": run.left_a_backlog,
        "reducible": run.ratios,
        "partly stored": shards_overwritten(run),
        "overwrites": mostly_overwrites(run) and not run.has_no_storage,
    }
    yield from (code for code, holds in facts.items() if holds)
    yield from (warning.code for warning in run.warnings)


def caveats_of(measured: Measurement) -> list[Caveat]:
    """Return the caveats of any of the repeats, the gravest first."""
    codes = {code for run in measured.runs for code in _codes(run)}
    known = [caveat for code, caveat in CAVEATS.items() if code in codes]
    unknown = sorted(codes - CAVEATS.keys())  # from a later release
    return known + [Caveat("uncertain", f"the warning {code} was raised") for code in unknown]
