"""How fast the storage is taken to be, from the runs so far. It serves only to forecast times."""

from dataclasses import dataclass, field

from iobench import units
from iobench.results.model import Run

ASSUMED_BYTES_PER_SECOND, ASSUMED_OBJECTS_PER_SECOND = units.GIB, 2000  # for each client node
_HALF_LIFE_SECONDS = 20.0
_SMALL_BYTES = 64 * units.KIB  # up to here a request's size hardly changes its time
# Until large requests are measured, each small one stands for this much of their bandwidth.
_BYTES_FOR_A_SMALL_REQUEST = 256 * units.KIB


@dataclass
class Ratio:
    """An amount for each second, in which recent seconds count more, since storage changes pace."""

    amount: float = 0.0
    seconds: float = 0.0

    def add(self, amount: float, seconds: float) -> None:
        kept = 0.5 ** (seconds / _HALF_LIFE_SECONDS)
        self.amount, self.seconds = kept * self.amount + amount, kept * self.seconds + seconds

    @property
    def value(self) -> float:
        return units.per(self.amount, self.seconds)


@dataclass
class Speed:
    """The speed of reading or of writing, over all the client nodes."""

    assumed_nodes: float  # times the assumed speeds hold, until a run says otherwise
    _small: Ratio = field(default_factory=Ratio)
    _large: Ratio = field(default_factory=Ratio)

    def learn(self, run: Run) -> None:
        if run.request_size <= _SMALL_BYTES:
            self._small.add(run.requests, run.seconds)
        elif run.request_size >= units.MIB:
            self._large.add(run.bytes, run.seconds)

    @property
    def objects_per_second(self) -> float:
        return self._small.value or ASSUMED_OBJECTS_PER_SECOND * self.assumed_nodes

    @property
    def bytes_per_second(self) -> float:
        guess = self._small.value * _BYTES_FOR_A_SMALL_REQUEST
        return self._large.value or guess or ASSUMED_BYTES_PER_SECOND * self.assumed_nodes

    def seconds_for(self, size_bytes: float) -> float:
        """Return the time that one object or request of this size adds, under a full load."""
        return max(size_bytes / self.bytes_per_second, 1 / self.objects_per_second)
