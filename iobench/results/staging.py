"""What a run of `stage` adds to the result format."""

from dataclasses import dataclass, field

_MAX_EXTRAPOLATION = 10


@dataclass(frozen=True, kw_only=True)
class Payoff:
    """An epoch is one read of all the data. None means unknown, or never."""

    source_epoch_seconds: float
    destination_epoch_seconds: float
    gpus: int  # over all the nodes
    currency: str = ""
    gpu_price: float | None = None  # per hour
    source_cost_per_month: float | None = None
    destination_cost_per_month: float | None = None
    unlike_settings: list[str] = field(default_factory=list)  # keys in which the two reads differ
    doubt: str | None = None  # why the reads support no verdict
    # These are left out if there is a doubt.
    saved_seconds_per_epoch: float | None = None
    break_even_epochs: float | None = None
    saved_cost_per_epoch: float | None = None
    break_even_epochs_per_month: float | None = None  # as many as pay for the destination


@dataclass(frozen=True, kw_only=True)
class Staging:
    """The counts at the destination are over all its `copies`."""

    source: str
    destination: str
    objects: int = 0  # in the source
    total_bytes: int = 0
    linked_bytes: int = 0  # of those, in further hard links to files that are counted already
    skipped: int = 0
    copies: int = 1  # more than one, where nodes have folders of their own
    copied_objects: int = 0
    copied_bytes: int = 0
    present_objects: int = 0
    present_bytes: int = 0
    conflicts: int = 0
    unreadable: int = 0  # objects that were left out, because the source could not give them
    # The kinds of write, whole or multipart, for which the destination lacks If-None-Match.
    unconditional_writes: list[str] = field(default_factory=list)
    fill_seconds: float = 0.0  # the run's time, plus that of listing, checking and flushing
    payoff: Payoff | None = None  # on the last run of `--compare-tiers`

    @property
    def whole_fill_seconds(self) -> float | None:
        """The time to fill an empty destination, or None if too little was copied to tell."""
        whole_bytes = self.total_bytes * self.copies
        if not self.present_objects:
            return self.fill_seconds
        if not self.copied_bytes or self.copied_bytes * _MAX_EXTRAPOLATION < whole_bytes:
            return None
        return self.fill_seconds * whole_bytes / self.copied_bytes
