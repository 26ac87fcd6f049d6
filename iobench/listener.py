"""How a measurement tells its caller what is going on, in this process or in another."""

import msgspec

from iobench.results.model import Result, Run
from iobench.results.resuming import FailedPart

# The upper bounds of a Sample's buckets, from 10 us to 50 s. One more bucket holds the rest.
LATENCY_BOUNDS_NS = tuple(step * 10**power for power in range(3, 10) for step in (10, 25, 50))


class Message(msgspec.Struct, array_like=True, tag=str.lower):
    """What one process sends to another. As JSON, it is `[name, *fields]`."""


class ResultOpened(Message):
    result: Result  # it has its plan and only earlier runs, and no data has been written yet


class PlanExtended(Message):
    line: str


class RunKept(Message):
    run: Run


class DatasetNamed(Message):
    name: str  # of a temporary dataset that is about to be made


class PartFailed(Message):
    failure: FailedPart


class Noted(Message):
    text: str


class Activity(Message):
    """Work has begun whose progress can be shown. It ends after `requests`, or else `seconds`."""

    title: str
    requests: int | None
    seconds: float | None
    size_bytes: int | None = None  # of all its requests
    phase: str = "measure"


class Advanced(Message):
    size_bytes: int  # it falls when a large request fails, since its first pieces have been counted
    requests: int
    errors: int = 0

    def __add__(self, other: "Advanced") -> "Advanced":
        return Advanced(
            self.size_bytes + other.size_bytes,
            self.requests + other.requests,
            self.errors + other.errors,
        )


class Buckets(msgspec.Struct, array_like=True):
    counts: list[int]
    sum_ns: float


class Sample(Message):
    """What one node has counted of one operation since its last Sample. Only --metrics asks."""

    op: str
    counts: dict[str, int]
    latency: Buckets
    first_byte: Buckets
    rank: int = 0


class ActivityEnded(Message): ...


class Counted(Message):
    """A listing or a removal is taking long, and has come this far."""

    title: str
    objects: int
    total: int | None
    seconds: float


class CountEnded(Message): ...


class SuiteProgress(Message):
    """Which part a suite is in, and the time that all the rest of it is expected to take."""

    number: int
    parts: int
    name: str
    seconds_left: float


ResultEvent = ResultOpened | PlanExtended | RunKept | DatasetNamed | PartFailed
ProgressEvent = SuiteProgress | Activity | Advanced | ActivityEnded | Counted | CountEnded | Sample
Event = ResultEvent | ProgressEvent | Noted


class Listener:
    """Turns each call into an Event for `handle`, which a subclass overrides to show or send it.

    It is called on the caller's thread, whose CPU time is not counted.
    """

    always_saves = False  # the result is saved even if no folder was named
    muted = False  # rank 0 prints the outcome, so this rank should not

    @property
    def stop_requested(self) -> bool:
        return False

    def handle(self, event: Event) -> None: ...

    def concluded(self, result: Result, folder: str | None) -> None:
        """Receive the final result, which has been saved in `folder` unless that is None."""

    def result_opened(self, result: Result) -> None:
        self.handle(ResultOpened(result))

    def plan_extended(self, line: str) -> None:
        self.handle(PlanExtended(line))

    def run_kept(self, run: Run) -> None:
        self.handle(RunKept(run))

    def dataset_named(self, name: str) -> None:
        self.handle(DatasetNamed(name))

    def part_failed(self, failure: FailedPart) -> None:
        self.handle(PartFailed(failure))

    def noted(self, text: str) -> None:
        self.handle(Noted(text))

    def began(self, activity: Activity) -> None:
        self.handle(activity)

    def advanced(self, progress: Advanced) -> None:
        self.handle(progress)

    def ended(self) -> None:
        self.handle(ActivityEnded())
