"""What every measuring command provides."""

from abc import ABC, abstractmethod

from iobench.coordinator.runner import Runner
from iobench.workloads.earlier_runs import EarlierRuns


class Workload(ABC):
    """Making one plans it and refuses what cannot work, but writes nothing. `run` measures it."""

    def __init__(self) -> None:
        self.lines: list[str] = []  # of the plan that is printed before anything is written
        self.skipped: list[str] = []
        self.is_finished = False  # by the command that is being resumed

    @abstractmethod
    def resume(self, earlier: EarlierRuns) -> None:
        """Claim each planned measurement from the earlier runs, and skip those that are there."""

    def require_room(self) -> None:  # noqa: B027
        """Refuse if what is still to be written no longer fits."""

    @abstractmethod
    def run(self, runner: Runner) -> None: ...
