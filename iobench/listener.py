"""How a measurement tells its caller what is going on."""

from dataclasses import dataclass

from iobench.results.model import Result, Run


@dataclass(frozen=True)
class Activity:
    """Work whose progress can be shown. It ends after `requests`, or else after `seconds`."""

    title: str
    requests: int | None
    seconds: float | None


class Listener:
    """Silent. Its methods are called on the caller's thread, whose CPU time is not counted."""

    stop_requested = False
    always_saves = False  # in a folder of its own choice, if none is named
    muted = False  # this rank's outcome is rank 0's, which tells it

    def planned(self, lines: list[str]) -> None:
        """Nothing has been written before this."""

    def result_opened(self, result: Result) -> None:
        """The result has its plan, and no runs yet."""

    def plan_extended(self, line: str) -> None: ...

    def run_kept(self, run: Run) -> None: ...

    def noted(self, text: str) -> None: ...

    def began(self, activity: Activity) -> None: ...

    def advanced(self, size_bytes: int, requests: int) -> None: ...

    def ended(self) -> None: ...

    def concluded(self, result: Result, folder: str | None) -> None:
        """The result is final, and is in `folder` unless that is None."""
