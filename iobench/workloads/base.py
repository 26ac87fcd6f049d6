"""What every measuring command provides."""

from abc import ABC, abstractmethod

from iobench.coordinator.runner import Runner


class Workload(ABC):
    """Making one plans it and refuses what cannot work, but writes nothing. `run` measures it."""

    def __init__(self) -> None:
        self.lines: list[str] = []  # of the plan that is printed before anything is written
        self.skipped: list[str] = []

    @abstractmethod
    def run(self, runner: Runner) -> None: ...
