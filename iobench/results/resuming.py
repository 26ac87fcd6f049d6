"""What unfinished and resumed commands add to the result format."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class FailedPart:
    """A part of a suite that ended with an error, after which the others went on."""

    part: str
    message: str
    remedy: str


@dataclass(frozen=True, kw_only=True)
class Resumption:
    """One use of `--resume`."""

    started: str
    kept_runs: int
    earlier_failures: list[str]  # their runs are no longer in the result


@dataclass(frozen=True, kw_only=True)
class ChosenLayout:
    size: int | str  # the text is a mix of sizes
    objects: int
    stored: int


@dataclass(kw_only=True)
class ResumeState:
    """What `--resume` needs beyond the runs. Free space changes, so choices from it are kept."""

    layouts: list[list[ChosenLayout]] = field(default_factory=list)  # in the order of planning
    room_bytes: int | None = None  # that a suite fitted its parts into
    datasets: list[str] = field(default_factory=list)  # the temporary ones that it has made
